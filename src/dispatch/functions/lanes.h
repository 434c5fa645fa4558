#pragma once

// Vectors of any power of two of lanes. Highway's end at one register and lack many integer operations and conversions,
// so values are held in the compiler's vector types, which Highway's wrap, and pass to Highway a register at a time.

#include "dispatch/functions/target.h"

HWY_BEFORE_NAMESPACE();
namespace hotstart::dispatch::HWY_NAMESPACE {
namespace {

/// The alignment keeps a short vector from being passed as an integer, which it would stay even after inlining.
template <class T, int N>
struct alignas(std::max<size_t>(32, N * sizeof(T))) Lanes {
  using Vector [[gnu::vector_size(N * sizeof(T))]] = T;
  Vector v;
};

template <int N, class T>
HWY_INLINE Lanes<T, N> load(const T* from) {
  Lanes<T, N> x;
  __builtin_memcpy(&x.v, from, N * sizeof(T));
  return x;
}

template <class T, int N>
HWY_INLINE void store(T* to, Lanes<T, N> x) {
  __builtin_memcpy(to, &x.v, N * sizeof(T));
}

/// Lane i of the result is lane First + i * Stride of `x` followed by `y`.
template <int First, int Stride, class T, int N, int... I>
HWY_INLINE Lanes<T, sizeof...(I)> pick(Lanes<T, N> x, Lanes<T, N> y, std::integer_sequence<int, I...>) {
  return {__builtin_shufflevector(x.v, y.v, (First + I * Stride)...)};
}

template <int N>
constexpr std::make_integer_sequence<int, N> kIndices;

template <int N, class T>
HWY_INLINE Lanes<T, N> splat(T value) {
  const Lanes<T, 1> one{{value}};
  return pick<0, 0>(one, one, kIndices<N>);
}

template <class T, int N>
HWY_INLINE Lanes<T, N / 2> lower_half(Lanes<T, N> x) {
  return pick<0, 1>(x, x, kIndices<N / 2>);
}

template <class T, int N>
HWY_INLINE Lanes<T, N / 2> upper_half(Lanes<T, N> x) {
  return pick<N / 2, 1>(x, x, kIndices<N / 2>);
}

template <class T, int N>
HWY_INLINE Lanes<T, 2 * N> join(Lanes<T, N> lower, Lanes<T, N> upper) {
  return pick<0, 1>(lower, upper, kIndices<2 * N>);
}

template <class To, class T, int N>
HWY_INLINE Lanes<To, N> convert_lanes(Lanes<T, N> x) {
  return {__builtin_convertvector(x.v, typename Lanes<To, N>::Vector)};
}

template <class To, class T, int N>
HWY_INLINE Lanes<To, N> bitcast_lanes(Lanes<T, N> x) {
  return {__builtin_bit_cast(typename Lanes<To, N>::Vector, x.v)};
}

// A short run is always cut into the same pieces, one for each bit of its length and the longest first. Each load then
// meets the one store that wrote its bytes, and the CPU forwards them; masked moves get no such help.

/// For 0 < count < N. The other lanes repeat elements, and so take no rare path of their own.
template <int N, class T>
HWY_INLINE Lanes<T, N> load_first(const T* from, int64_t count) {
  if constexpr (N == 2) {
    return splat<2>(read<T>(from));
  } else {
    const int64_t head = count & (N / 2);
    if (count == head) return join(load<N / 2>(from), load<N / 2>(from));
    const Lanes<T, N / 2> rest = load_first<N / 2>(from + head, count - head);
    return join(head != 0 ? load<N / 2>(from) : rest, rest);
  }
}

/// Stores `count % N` lanes.
template <class T, int N>
HWY_INLINE void store_first(T* to, Lanes<T, N> x, int64_t count) {
  if constexpr (N > 1) {
    Lanes<T, N / 2> rest = lower_half(x);
    if ((count & (N / 2)) != 0) {
      store(to, rest);
      to += N / 2;
      rest = upper_half(x);
    }
    store_first(to, rest, count);
  }
}

}  // namespace
}  // namespace hotstart::dispatch::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
