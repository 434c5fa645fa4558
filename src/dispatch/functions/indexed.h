#pragma once

// Gather, Scatter and Update: the families whose rows lie at offsets that are data.

#include "dispatch/functions/builder.h"
#include "dispatch/functions/copy.h"

HWY_BEFORE_NAMESPACE();
namespace hotstart::dispatch::HWY_NAMESPACE {
namespace {

/// The operands that the three families share.
struct Rows {
  int64_t count;
  int64_t length;
  int64_t stride;
  const std::byte* offsets;
  const uint8_t* mask = nullptr;

  HWY_INLINE Rows(const Step* step, std::byte** bases)
      : count(step->count),
        length(words_of(step, bases)[0]),
        stride(words_of(step, bases)[1]),
        offsets(address(step->in[1], bases)) {
    if ((step->flags & 1) != 0) mask = address<uint8_t>(step->in[2], bases);
  }

  HWY_INLINE bool is_skipped(int64_t row) const { return mask != nullptr && mask[row] == 0; }

  template <class Index>
  HWY_INLINE int64_t offset(int64_t row) const {
    return read<Index>(offsets + row * sizeof(Index));
  }

  HWY_INLINE int64_t offset(int64_t row, ElementType index) const {
    return index == ElementType::I32 ? offset<int32_t>(row) : offset<int64_t>(row);
  }

  /// The row to prefetch while at `row`.
  HWY_INLINE int64_t ahead_of(int64_t row) const {
    constexpr int64_t kRowsAhead = 8;
    return std::min(row + kRowsAhead, count - 1);
  }
};

/// Asks for both ends of a row; the CPU follows a long one by itself. The offset may be anything, as a skipped row's
/// is.
template <class T>
HWY_INLINE void prefetch_row(const T* memory, int64_t offset, int64_t length) {
  const uintptr_t start = reinterpret_cast<uintptr_t>(memory) + offset * sizeof(T);
  __builtin_prefetch(reinterpret_cast<const void*>(start));
  __builtin_prefetch(reinterpret_cast<const void*>(start + length * sizeof(T) - 1));
}

/// Contiguous rows of at least 2, with the widest moves that fit, up to N.
template <int N, class Index, class T>
HWY_INLINE void gather_runs(T* to, const T* memory, const Rows& rows) {
  if constexpr (N > 2) {
    if (rows.length < N) return gather_runs<N / 2, Index>(to, memory, rows);
  }
  HOTSTART_ROLLED
  for (int64_t r = 0; r < rows.count; ++r, to += rows.length) {
    if (rows.is_skipped(r)) [[unlikely]] {
      static constexpr T kZero = 0;
      copy_row<N, 0>(to, &kZero, rows.length);
      continue;
    }
    if constexpr (N == kWidestMove<T>) prefetch_row(memory, rows.offset<Index>(rows.ahead_of(r)), rows.length);
    copy_row<N, 1>(to, memory + rows.offset<Index>(r), rows.length);
  }
}

template <class Index, class T>
HWY_NOINLINE const Step* gather_rows(const Step* step, std::byte** bases) {
  const Rows rows(step, bases);
  T* to = address<T>(step->out, bases);
  const T* memory = address<T>(step->in[0], bases);
  if (rows.stride == 1 && rows.length > 1) {
    gather_runs<kWidestMove<T>, Index>(to, memory, rows);
    return step + 1;
  }
  HOTSTART_ROLLED
  for (int64_t r = 0; r < rows.count; ++r, to += rows.length) {
    if (rows.is_skipped(r)) {
      fill_run(to, T{0}, rows.length);
    } else {
      copy_elements(to, memory + rows.offset<Index>(r), {rows.length, 1, rows.stride});
    }
  }
  return step + 1;
}

template <FunctionKey Key>
  requires(Key.family == Family::Gather)
HWY_NOINLINE const Step* run(const Step* step, std::byte** bases) {
  using T = TypeOf<Key.type>;
  using Index = TypeOf<Key.to>;
  const Rows rows(step, bases);
  if (rows.length != 1) return gather_rows<Index, T>(step, bases);
  T* to = address<T>(step->out, bases);
  const T* memory = address<T>(step->in[0], bases);
  if (rows.mask == nullptr) {
    HWY_UNROLL(4)
    for (int64_t r = 0; r < rows.count; ++r) write(to + r, read<T>(memory + rows.offset<Index>(r)));
    return step + 1;
  }
  // A mask may be random, so it chooses an address rather than a branch.
  static constexpr T kZero = 0;
  const auto zero = reinterpret_cast<uintptr_t>(&kZero);
  const uintptr_t distance = reinterpret_cast<uintptr_t>(memory) - zero;
  HWY_UNROLL(2)
  for (int64_t r = 0; r < rows.count; ++r) {
    const uintptr_t chosen = (distance + rows.offset<Index>(r) * sizeof(T)) & -uintptr_t{rows.mask[r]};
    write(to + r, read<T>(reinterpret_cast<const T*>(zero + chosen)));
  }
  return step + 1;
}

/// Scatters or updates N elements.
template <FunctionKey Key, int N, class T>
HWY_INLINE void deposit(T* to, const T* from) {
  if constexpr (Key.family == Family::Scatter) {
    store(to, load<N>(from));
  } else {
    store(to, combine<Key.op>(load<N>(to), load<N>(from)));
  }
}

/// Rows are long enough to share their code between the two types of offset.
template <FunctionKey Key>
HWY_NOINLINE const Step* deposit_rows(const Step* step, std::byte** bases, ElementType index) {
  using T = TypeOf<Key.type>;
  constexpr int kLanes = kComputeLanes<T>;
  const Rows rows(step, bases);
  T* memory = address<T>(step->out, bases);
  const T* from = address<T>(step->in[0], bases);
  HOTSTART_ROLLED
  for (int64_t r = 0; r < rows.count; ++r, from += rows.length) {
    if (rows.is_skipped(r)) continue;
    T* to = memory + rows.offset(r, index);
    int64_t i = 0;
    if (kComputesInVectors && rows.stride == 1) {
      prefetch_row(memory, rows.offset(rows.ahead_of(r), index), rows.length);
      HOTSTART_ROLLED
      for (; i + 2 * kLanes <= rows.length; i += 2 * kLanes) deposit<Key, 2 * kLanes>(to + i, from + i);
      if (i == rows.length) continue;
      if (i + kLanes <= rows.length) {
        deposit<Key, kLanes>(to + i, from + i);
        i += kLanes;
      }
    }
    HOTSTART_ROLLED
    for (; i < rows.length; ++i) deposit<Key, 1>(to + i * rows.stride, from + i);
  }
  return step + 1;
}

template <FunctionKey Key>
  requires(Key.family == Family::Scatter || Key.family == Family::Update)
HWY_NOINLINE const Step* run(const Step* step, std::byte** bases) {
  using T = TypeOf<Key.type>;
  using Index = TypeOf<Key.to>;
  const Rows rows(step, bases);
  if (!kComputesInVectors || rows.length != 1) {
    return deposit_rows<FunctionKey{Key.family, Key.type, Key.op}>(step, bases, Key.to);
  }
  T* memory = address<T>(step->out, bases);
  const T* from = address<T>(step->in[0], bases);
  if (rows.mask == nullptr) {
    HWY_UNROLL(2)
    for (int64_t r = 0; r < rows.count; ++r) deposit<Key, 1>(memory + rows.offset<Index>(r), from + r);
  } else {
    HOTSTART_ROLLED
    for (int64_t r = 0; r < rows.count; ++r) {
      if (rows.mask[r] != 0) deposit<Key, 1>(memory + rows.offset<Index>(r), from + r);
    }
  }
  return step + 1;
}

}  // namespace
}  // namespace hotstart::dispatch::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
