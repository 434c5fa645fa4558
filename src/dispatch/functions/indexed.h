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

  /// Long rows can afford to share their code between the two types of offset.
  HWY_INLINE int64_t offset(int64_t row, ElementType index) const {
    return index == ElementType::I32 ? offset<int32_t>(row) : offset<int64_t>(row);
  }

  /// Asks for the start of a later row; the CPU follows a long row by itself. A skipped row's offset may be anything,
  /// which is harmless here.
  template <class T>
  HWY_INLINE void prefetch_after(int64_t row, const T* memory, ElementType index) const {
    constexpr int64_t kRowsAhead = 6;
    constexpr int64_t kLineBytes = 64;
    constexpr int64_t kMostBytes = 8 * kLineBytes;
    if (row + kRowsAhead >= count) return;
    const uintptr_t start = reinterpret_cast<uintptr_t>(memory) + offset(row + kRowsAhead, index) * sizeof(T);
    const int64_t bytes = std::min<int64_t>(length * sizeof(T), kMostBytes);
    HOTSTART_ROLLED
    for (int64_t i = 0; i < bytes; i += kLineBytes) __builtin_prefetch(reinterpret_cast<const void*>(start + i));
    __builtin_prefetch(reinterpret_cast<const void*>(start + bytes - 1));
  }
};

template <class T>
HWY_NOINLINE const Step* gather_rows(const Step* step, std::byte** bases, ElementType index) {
  const Rows rows(step, bases);
  T* to = address<T>(step->out, bases);
  const T* memory = address<T>(step->in[0], bases);
  HOTSTART_ROLLED
  for (int64_t r = 0; r < rows.count; ++r, to += rows.length) {
    if (rows.is_skipped(r)) {
      fill_run(to, T{0}, rows.length);
    } else if (rows.stride == 1) {
      rows.prefetch_after(r, memory, index);
      copy_run(to, memory + rows.offset(r, index), rows.length);
    } else {
      copy_elements(to, memory + rows.offset(r, index), {rows.length, 1, rows.stride});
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
  if (rows.length != 1) return gather_rows<T>(step, bases, Key.to);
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
      rows.prefetch_after(r, memory, index);
      HOTSTART_ROLLED
      for (; i + kLanes <= rows.length; i += kLanes) deposit<Key, kLanes>(to + i, from + i);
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
    HOTSTART_ROLLED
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
