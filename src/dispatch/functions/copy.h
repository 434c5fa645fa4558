#pragma once

// Copies between strided layouts, for unsigned T. Strides are in elements.

#include "dispatch/functions/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace hotstart::dispatch::HWY_NAMESPACE {
namespace {

/// The last `count % (2 * N)` of `count` elements, in the pieces of `load_first`.
template <int N, class T>
HWY_INLINE void copy_pieces(T* to, const T* from, int64_t count) {
  if constexpr (N > 0) {
    const int64_t i = count & -(2 * N);
    if ((count & N) != 0) [[likely]] {
      store(to + i, load<N>(from + i));
    }
    copy_pieces<N / 2>(to, from, count);
  }
}

template <class T>
HWY_INLINE void copy_run(T* to, const T* from, int64_t count) {
  constexpr int kLanes = kRegisterLanes<T>;
  if (count >= kLanes) {
    int64_t i = 0;
    HOTSTART_ROLLED
    for (; i + 4 * kLanes <= count; i += 4 * kLanes) store(to + i, load<4 * kLanes>(from + i));
    HOTSTART_ROLLED
    for (; i + kLanes <= count; i += kLanes) store(to + i, load<kLanes>(from + i));
    if (i == count) return;
  }
  copy_pieces<kLanes / 2>(to, from, count);
}

template <class T>
HWY_INLINE void fill_run(T* to, T value, int64_t count) {
  constexpr int kLanes = kRegisterLanes<T>;
  int64_t i = 0;
  HOTSTART_ROLLED
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) store(to + i, splat<4 * kLanes>(value));
  HOTSTART_ROLLED
  for (; i + kLanes <= count; i += kLanes) store(to + i, splat<kLanes>(value));
  store_first(to + i, splat<kLanes>(value), count);
}

struct Axis {
  int64_t extent = 1;
  int64_t to = 0;
  int64_t from = 0;
};

/// N elements that lie `Stride` apart, which is -1, 0 or 1.
template <int N, int Stride, class T>
HWY_INLINE Lanes<T, N> load_along(const T* from) {
  if constexpr (Stride == 0) {
    return splat<N>(read<T>(from));
  } else if constexpr (Stride == 1) {
    return load<N>(from);
  } else {
    const Lanes<T, N> reversed = load<N>(from - (N - 1));
    return pick<N - 1, -1>(reversed, reversed, kIndices<N>);
  }
}

/// The widest move along a row: a cache line, or two.
template <class T>
constexpr int kWidestMove = 2 * kRegisterLanes<T>;

/// Writes a dense row of at least N, and less than 2 * N unless N is the widest. The last move overlaps the one before.
template <int N, int Stride, class T>
HWY_INLINE void copy_row(T* to, const T* from, int64_t length) {
  const int64_t last = length - N;
  store(to, load_along<N, Stride>(from));
  if constexpr (N == kWidestMove<T>) {
    HOTSTART_ROLLED
    for (int64_t i = N; i < last; i += N) store(to + i, load_along<N, Stride>(from + i * Stride));
  }
  store(to + last, load_along<N, Stride>(from + last * Stride));
}

/// Writes dense rows of `length` > 0 with the widest moves that fit, up to N.
template <int N, int Stride, class T>
HWY_INLINE void copy_rows(T* to, const T* from, Axis rows, int64_t length) {
  if constexpr (N > 1) {
    if (length < N) return copy_rows<N / 2, Stride>(to, from, rows, length);
  }
  if (length == N) {
    HWY_UNROLL(2)
    for (int64_t r = 0; r < rows.extent; ++r) store(to + r * rows.to, load_along<N, Stride>(from + r * rows.from));
  } else if constexpr (N > 1) {
    HOTSTART_ROLLED
    for (int64_t r = 0; r < rows.extent; ++r) copy_row<N, Stride>(to + r * rows.to, from + r * rows.from, length);
  }
}

/// N lanes, made of runs of `Run` elements that lie `stride` apart.
template <int N, int Run, class T>
HWY_INLINE Lanes<T, N> load_runs(const T* from, int64_t stride) {
  if constexpr (N == Run) {
    return load<N>(from);
  } else {
    return join(load_runs<N / 2, Run>(from, stride), load_runs<N / 2, Run>(from + N / 2 / Run * stride, stride));
  }
}

/// Alternates the lanes of the lower or upper halves of each 16 bytes.
template <int Half, class T, int N, int... I>
HWY_INLINE Lanes<T, N> interleave(Lanes<T, N> x, Lanes<T, N> y, std::integer_sequence<int, I...>) {
  constexpr int kSide = 16 / sizeof(T);
  return {__builtin_shufflevector(x.v, y.v, (I / kSide * kSide + Half * kSide / 2 + I % kSide / 2 + I % 2 * N)...)};
}

/// Reads 16 bytes of each of N rows, and writes them as rows of N. The loads do the moves across a register, which
/// would be the slow shuffles.
template <int N, class T>
HWY_INLINE void transpose_block(T* to, int64_t to_stride, const T* from, int64_t from_stride) {
  constexpr int kSide = 16 / sizeof(T);
  std::array<Lanes<T, N>, kSide> rows;
  HWY_UNROLL(16)
  for (int i = 0; i < kSide; ++i) rows[i] = load_runs<N, kSide>(from + i * from_stride, kSide * from_stride);
  HWY_UNROLL(4)
  for (int round = 1; round < kSide; round *= 2) {
    const auto before = rows;
    HWY_UNROLL(8)
    for (int i = 0; i < kSide / 2; ++i) {
      rows[2 * i] = interleave<0>(before[i], before[i + kSide / 2], kIndices<N>);
      rows[2 * i + 1] = interleave<1>(before[i], before[i + kSide / 2], kIndices<N>);
    }
  }
  HWY_UNROLL(16)
  for (int i = 0; i < kSide; ++i) store(to + i * to_stride, rows[i]);
}

/// The source is dense along `rows` and the destination along `columns`, each for at least 16 bytes. The last blocks
/// overlap those before.
template <int N, class T>
HWY_INLINE void transpose(T* to, const T* from, Axis rows, Axis columns) {
  constexpr int kSide = 16 / sizeof(T);
  if constexpr (N > kSide) {
    if (columns.extent < N) return transpose<N / 2>(to, from, rows, columns);
  }
  // The inner loop follows whichever side has the longer stride, so that it finishes each cache line there at once.
  const bool along_source = std::abs(columns.from) >= std::abs(rows.to);
  const Axis outer = along_source ? columns : rows;
  const Axis inner = along_source ? rows : columns;
  const int64_t outer_step = along_source ? N : kSide;
  const int64_t inner_step = along_source ? kSide : N;
  HOTSTART_ROLLED
  for (int64_t i = 0; i < outer.extent; i += outer_step) {
    const int64_t a = std::min(i, outer.extent - outer_step);
    HOTSTART_ROLLED
    for (int64_t j = 0; j < inner.extent; j += inner_step) {
      const int64_t b = std::min(j, inner.extent - inner_step);
      transpose_block<N>(to + a * outer.to + b * inner.to, rows.to, from + a * outer.from + b * inner.from,
                         columns.from);
    }
  }
}

template <class T>
HWY_INLINE void copy_elements(T* to, const T* from, Axis axis) {
  int64_t i = 0;
  if (axis.to == 1) {
    HOTSTART_ROLLED
    for (; i + 4 <= axis.extent; i += 4) store(to + i, load_runs<4, 1>(from + i * axis.from, axis.from));
  } else {
    HOTSTART_ROLLED
    for (; i + 4 <= axis.extent; i += 4) {
      for (int k = 0; k < 4; ++k) write(to + (i + k) * axis.to, read<T>(from + (i + k) * axis.from));
    }
  }
  HOTSTART_ROLLED
  for (; i < axis.extent; ++i) write(to + i * axis.to, read<T>(from + i * axis.from));
}

/// In no particular order. Neither extent is zero. Axes come apart, since a struct is copied by wide loads that stall
/// on the narrow stores which made it.
template <class T>
HWY_NOINLINE void copy_plane(T* to, const T* from, int64_t height, int64_t row_to, int64_t row_from, int64_t width,
                             int64_t column_to, int64_t column_from) {
  constexpr int kLanes = kRegisterLanes<T>;
  constexpr int kSide = 16 / sizeof(T);
  Axis rows{height, row_to, row_from};
  Axis columns{width, column_to, column_from};
  if (columns.extent == 1 || (columns.to != 1 && rows.to == 1 && rows.extent > 1)) std::swap(rows, columns);
  if (columns.to == 1) {
    if (columns.from == 1) return copy_rows<kWidestMove<T>, 1>(to, from, rows, columns.extent);
    if (columns.from == 0) return copy_rows<kWidestMove<T>, 0>(to, from, rows, columns.extent);
    if (columns.from == -1) return copy_rows<kWidestMove<T>, -1>(to, from, rows, columns.extent);
    if (rows.from == 1 && std::min(rows.extent, columns.extent) >= kSide) {
      return transpose<kLanes>(to, from, rows, columns);
    }
  }
  if (columns.extent < 8 && rows.extent > columns.extent) std::swap(rows, columns);
  HOTSTART_ROLLED
  for (int64_t r = 0; r < rows.extent; ++r) copy_elements(to + r * rows.to, from + r * rows.from, columns);
}

template <class T>
HWY_INLINE void copy_plane(T* to, const T* from, Axis rows, Axis columns) {
  copy_plane(to, from, rows.extent, rows.to, rows.from, columns.extent, columns.to, columns.from);
}

template <class T>
HWY_INLINE void copy_line(T* to, const T* from, Axis axis) {
  if (axis.to == 1 && axis.from == 1) return copy_run(to, from, axis.extent);
  if (axis.extent <= 0) return;
  if (axis.to == 1 && axis.from == 0) return fill_run(to, read<T>(from), axis.extent);
  if (axis.to == 1 && axis.from == -1) return copy_plane(to, from, Axis(), axis);
  copy_elements(to, from, axis);
}

}  // namespace
}  // namespace hotstart::dispatch::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
