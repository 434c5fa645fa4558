// The matrix product's `laned` kernel. Included once for each target.

#if defined(HOTSTART_LIBRARY_MATMUL_LANED_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HOTSTART_LIBRARY_MATMUL_LANED_INL_H
#undef HOTSTART_LIBRARY_MATMUL_LANED_INL_H
#else
#define HOTSTART_LIBRARY_MATMUL_LANED_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "library/matmul_kernels.h"
#include "library/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hotstart::library::HWY_NAMESPACE {

/// Adds the upper half of `Count` values to the lower half until one is left.
template <class T, int64_t Count>
HWY_INLINE T fold_halves(T* values) {
  if constexpr (Count == 1) {
    return values[0];
  } else {
    const hn::CappedTag<T, Count / 2> d;
    constexpr int64_t kStep = hn::MaxLanes(d);
    for (int64_t i = 0; i < Count / 2; i += kStep) {
      hn::Store(hn::Add(hn::Load(d, values + i), hn::Load(d, values + Count / 2 + i)), d, values + i);
    }
    return fold_halves<T, Count / 2>(values);
  }
}

/// Computes `Columns` outputs of one row, `spacing` apart.
template <class T, int Columns>
HWY_INLINE void dot_columns(const Product<T>& p, int64_t row, int64_t column, int64_t spacing) {
  const Tag<T> d;
  constexpr int64_t kVectors = kSumLanes<T> / kLanes<T>;
  const T* a = p.a.at(row, 0);
  const T* b = p.b.at(0, column);
  const int64_t b_stride = spacing * p.b.column_stride;
  Vector<T> sums[Columns][kVectors];
  HWY_UNROLL(4)
  for (int c = 0; c < Columns; ++c) {
    HWY_UNROLL(4)
    for (int64_t v = 0; v < kVectors; ++v) sums[c][v] = hn::Zero(d);
  }

  int64_t k = 0;
  for (; k + kSumLanes<T> <= p.k; k += kSumLanes<T>) {
    HWY_UNROLL(4)
    for (int64_t v = 0; v < kVectors; ++v) {
      const int64_t at = k + v * kLanes<T>;
      const Vector<T> factor = hn::LoadU(d, a + at);
      HWY_UNROLL(4)
      for (int c = 0; c < Columns; ++c) {
        sums[c][v] = fused_multiply_add<T>(factor, hn::LoadU(d, b + c * b_stride + at), sums[c][v]);
      }
    }
  }
  if (k < p.k) {
    // The last round overlaps the one before, whose terms it skips.
    HWY_UNROLL(4)
    for (int64_t v = 0; v < kVectors; ++v) {
      const int64_t at = p.k - kSumLanes<T> + v * kLanes<T>;
      const auto done = hn::FirstN(d, std::clamp<int64_t>(k - at, 0, kLanes<T>));
      const Vector<T> factor = hn::LoadU(d, a + at);
      HWY_UNROLL(4)
      for (int c = 0; c < Columns; ++c) {
        const Vector<T> sum = fused_multiply_add<T>(factor, hn::LoadU(d, b + c * b_stride + at), sums[c][v]);
        sums[c][v] = hn::IfThenElse(done, sums[c][v], sum);
      }
    }
  }

  HWY_UNROLL(4)
  for (int c = 0; c < Columns; ++c) {
    alignas(64) T lanes[kSumLanes<T>];
    HWY_UNROLL(4)
    for (int64_t v = 0; v < kVectors; ++v) hn::Store(sums[c][v], d, lanes + v * kLanes<T>);
    *p.out.at(row, column + c * spacing) = fold_halves<T, kSumLanes<T>>(lanes);
  }
}

template <class T>
void multiply_laned(const Product<T>& p) {
  // Columns from four distant parts of `b` make four steady streams, where neighbours would make many short ones.
  constexpr int kStreams = 4;
  const int64_t spacing = p.n / kStreams;
  for (int64_t column = 0; column < spacing; ++column) {
    for (int64_t row = 0; row < p.m; ++row) dot_columns<T, kStreams>(p, row, column, spacing);
  }
  for (int64_t column = kStreams * spacing; column < p.n; ++column) {
    for (int64_t row = 0; row < p.m; ++row) dot_columns<T, 1>(p, row, column, 0);
  }
}

}  // namespace hotstart::library::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
