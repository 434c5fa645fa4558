#pragma once

// The builder that runs the scalar ops of graph/scalar on vectors.

#include "dispatch/functions/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace hotstart::dispatch::HWY_NAMESPACE {
namespace {

using scalar::Bits;
using scalar::Primitive;

/// The same lanes, which the compiler can no longer fold.
template <class T, int N>
HWY_INLINE Lanes<T, N> hidden(Lanes<T, N> x) {
  Bits<T> zero = 0;
  asm("" : "+r"(zero));
  return bitcast_lanes<T>(Lanes<Bits<T>, N>{bitcast_lanes<Bits<T>>(x).v ^ zero});
}

template <Primitive P, class V>
HWY_INLINE V on_register(V x, V y, V z) {
  using enum Primitive;
  if constexpr (P == Fma) return hn::MulAdd(x, y, z);
  if constexpr (P == Min) return hn::Min(x, y);
  if constexpr (P == Max) return hn::Max(x, y);
  if constexpr (P == Sqrt) return hn::Sqrt(x);
  if constexpr (P == Floor) return hn::Floor(x);
  if constexpr (P == Ceil) return hn::Ceil(x);
  if constexpr (P == Trunc) return hn::Trunc(x);
  if constexpr (P == RoundEven) return hn::Round(x);
}

template <Primitive P, class T>
HWY_INLINE T on_element(T x, T y, T z) {
  using enum Primitive;
  // Rounding instructions flush their operand, but a library's routines need not.
  if constexpr (!kComputesInVectors && (P == Floor || P == Ceil)) x *= hidden(splat<1>(T{1})).v[0];
  if constexpr (P == Fma) return std::fma(x, y, z);
  if constexpr (P == Min) return x < y ? x : y;
  if constexpr (P == Max) return x > y ? x : y;
  if constexpr (P == Sqrt) return __builtin_elementwise_sqrt(x);
  if constexpr (P == Floor) return std::floor(x);
  if constexpr (P == Ceil) return std::ceil(x);
  if constexpr (P == Trunc) return std::trunc(x);
  if constexpr (P == RoundEven) return std::nearbyint(x);
}

/// The float primitives that have no operator.
template <Primitive P, class T, int N>
HWY_INLINE Lanes<T, N> float_function(Lanes<T, N> x, Lanes<T, N> y, Lanes<T, N> z) {
  if constexpr (N == 1) {
    return {{on_element<P, T>(x.v[0], y.v[0], z.v[0])}};
  } else if constexpr (N > kComputeLanes<T>) {
    return join(float_function<P>(lower_half(x), lower_half(y), lower_half(z)),
                float_function<P>(upper_half(x), upper_half(y), upper_half(z)));
  } else if constexpr (sizeof x.v < 16) {
    return lower_half(float_function<P>(join(x, x), join(y, y), join(z, z)));
  } else {
    using V = hn::Vec<hn::FixedTag<T, N>>;
    return {on_register<P>(V{x.v}, V{y.v}, V{z.v}).raw};
  }
}

template <Primitive P, std::floating_point T, int N>
HWY_INLINE Lanes<T, N> compute(Lanes<T, N> x, Lanes<T, N> y = {}, Lanes<T, N> z = {}) {
  using enum Primitive;
  if constexpr (P == Add) {
    return {x.v + y.v};
  } else if constexpr (P == Sub) {
    return {x.v - y.v};
  } else if constexpr (P == Mul) {
    return {x.v * y.v};
  } else if constexpr (P == Div) {
    return {x.v / y.v};
  } else if constexpr (P == Neg) {
    return {-x.v};
  } else if constexpr (P == Abs) {
    return {__builtin_elementwise_abs(x.v)};
  } else {
    return float_function<P>(x, y, z);
  }
}

/// No CPU here divides vectors of integers, but a float of twice the width gives the exact quotient.
template <class T, int N>
HWY_INLINE Lanes<T, N> quotient(Lanes<T, N> x, Lanes<T, N> y) {
  if constexpr (N == 1 || sizeof(T) == 8) {
    return {x.v / y.v};
  } else {
    using Float = std::conditional_t<sizeof(T) == 4, double, float>;
    return convert_lanes<T>(Lanes<Float, N>{convert_lanes<Float>(x).v / convert_lanes<Float>(y).v});
  }
}

template <class T, int N>
HWY_INLINE Lanes<T, N> high_product(Lanes<T, N> x, Lanes<T, N> y) {
  if constexpr (sizeof(T) == 8) {
    using Wide = std::conditional_t<std::is_signed_v<T>, __int128_t, __uint128_t>;
    for (int i = 0; i < N; ++i) x.v[i] = static_cast<T>(static_cast<Wide>(x.v[i]) * y.v[i] >> 64);
    return x;
  } else {
    using Wide = hwy::MakeWide<T>;
    return convert_lanes<T>(Lanes<Wide, N>{convert_lanes<Wide>(x).v * convert_lanes<Wide>(y).v >> (8 * sizeof(T))});
  }
}

/// Sums the bits in pairs, nibbles, bytes and so on.
template <std::unsigned_integral T, int N>
HWY_INLINE Lanes<T, N> count_ones(Lanes<T, N> x) {
  constexpr T kOnes = std::numeric_limits<T>::max();
  x.v -= (x.v >> 1) & T{kOnes / 3};
  x.v = (x.v & T{kOnes / 5}) + ((x.v >> 2) & T{kOnes / 5});
  x.v = (x.v + (x.v >> 4)) & T{kOnes / 17};
  for (size_t shift = 8; shift < 8 * sizeof(T); shift *= 2) x.v += x.v >> static_cast<T>(shift);
  return {x.v & T{127}};
}

template <std::unsigned_integral T, int N>
HWY_INLINE Lanes<T, N> leading_zeros(Lanes<T, N> x) {
  for (size_t shift = 1; shift < 8 * sizeof(T); shift *= 2) x.v |= x.v >> static_cast<T>(shift);
  return count_ones(Lanes<T, N>{~x.v});
}

template <Primitive P, std::integral T, int N>
HWY_INLINE Lanes<T, N> compute(Lanes<T, N> x, Lanes<T, N> y = {}) {
  using enum Primitive;
  constexpr T kShiftMask = 8 * sizeof(T) - 1;
  constexpr bool kWraps = P == Add || P == Sub || P == Mul || P == Neg || P == Shl || P == Popcount || P == Clz;
  if constexpr (std::is_signed_v<T> && kWraps) {
    return bitcast_lanes<T>(compute<P>(bitcast_lanes<Bits<T>>(x), bitcast_lanes<Bits<T>>(y)));
  } else {
    if constexpr (P == Add) return {x.v + y.v};
    if constexpr (P == Sub) return {x.v - y.v};
    if constexpr (P == Mul) return {x.v * y.v};
    if constexpr (P == Div) return quotient(x, y);
    if constexpr (P == Rem) return compute<Sub>(x, compute<Mul>(quotient(x, y), y));
    if constexpr (P == MulHi) return high_product(x, y);
    if constexpr (P == Neg) return {-x.v};
    if constexpr (P == Abs) return {x.v < 0 ? compute<Neg>(x).v : x.v};
    if constexpr (P == Min) return {x.v < y.v ? x.v : y.v};
    if constexpr (P == Max) return {x.v > y.v ? x.v : y.v};
    if constexpr (P == And) return {x.v & y.v};
    if constexpr (P == Or) return {x.v | y.v};
    if constexpr (P == Xor) return {x.v ^ y.v};
    if constexpr (P == Not) return {~x.v};
    if constexpr (P == Shl) return {x.v << (y.v & kShiftMask)};
    if constexpr (P == Shr) return {x.v >> (y.v & kShiftMask)};
    if constexpr (P == Popcount) return count_ones(x);
    if constexpr (P == Clz) return leading_zeros(x);
  }
}

template <Primitive P, class Mask, class T, int N>
HWY_INLINE Lanes<Mask, N> compare(Lanes<T, N> x, Lanes<T, N> y) {
  using Vector = typename Lanes<Mask, N>::Vector;
  // A compiler that sees a test for zero may test the bits instead, which would not flush.
  if constexpr (std::is_floating_point_v<T> && (P == Primitive::Eq || P == Primitive::Ne)) y = hidden(y);
  if constexpr (P == Primitive::Eq) return {__builtin_convertvector(x.v == y.v, Vector)};
  if constexpr (P == Primitive::Ne) return {__builtin_convertvector(x.v != y.v, Vector)};
  if constexpr (P == Primitive::Lt) return {__builtin_convertvector(x.v < y.v, Vector)};
  if constexpr (P == Primitive::Le) return {__builtin_convertvector(x.v <= y.v, Vector)};
}

template <class Mask, int N>
HWY_INLINE bool any(Lanes<Mask, N> mask) {
  if constexpr (N == 1) {
    return mask.v[0] != 0;
  } else if constexpr (sizeof mask.v < 16) {
    return any(join(mask, mask));
  } else {
    const hn::FixedTag<Mask, N> tag;
    return !hn::AllFalse(tag, hn::MaskFromVec(__builtin_bit_cast(hn::Vec<decltype(tag)>, mask.v)));
  }
}

/// What an element of type T is in memory.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

/// A bool is a lane of the signed integer `Mask`, with all its bits alike.
template <class Mask, int N>
struct VectorBuilder {
  template <class T>
  using Raw = Lanes<std::conditional_t<std::is_same_v<T, bool>, Mask, T>, N>;

  template <class T>
  HWY_INLINE static scalar::Value<VectorBuilder, T> from_memory(Lanes<Stored<T>, N> x) {
    if constexpr (std::is_same_v<T, bool>) {
      return {{}, {-convert_lanes<Mask>(x).v}};
    } else {
      return {{}, x};
    }
  }

  template <class T>
  HWY_INLINE static Lanes<Stored<T>, N> to_memory(scalar::Value<VectorBuilder, T> x) {
    if constexpr (std::is_same_v<T, bool>) {
      return {convert_lanes<uint8_t>(x.raw).v & 1};
    } else {
      return x.raw;
    }
  }

  template <class T>
  HWY_INLINE static Raw<T> constant(T value) {
    if constexpr (std::is_same_v<T, bool>) {
      return splat<N, Mask>(value ? -1 : 0);
    } else {
      return splat<N>(value);
    }
  }

  template <Primitive P, class Result, class T, class... Rest>
  HWY_INLINE static Raw<Result> emit(Lanes<T, N> x, Rest... rest) {
    using enum Primitive;
    if constexpr (P == Eq || P == Ne || P == Lt || P == Le) {
      return compare<P, Mask>(x, rest...);
    } else if constexpr (P == Select) {
      return choose(x, rest...);
    } else if constexpr (P == Bitcast) {
      return bitcast_lanes<Result>(x);
    } else if constexpr (P == Convert) {
      return convert_lanes<Result>(x);
    } else if constexpr (P == Opaque) {
      return hidden(x);
    } else {
      return compute<P>(x, rest...);
    }
  }

  template <class T>
  HWY_INLINE static Lanes<T, N> choose(Lanes<Mask, N> mask, Lanes<T, N> if_true, Lanes<T, N> if_false) {
    return {convert_lanes<hwy::MakeSigned<T>>(mask).v < 0 ? if_true.v : if_false.v};
  }

  template <class T, class Make>
  HWY_INLINE static T if_any(Lanes<Mask, N> mask, T usual, const Make& make) {
    if (any(mask)) [[unlikely]] {
      // Out of line, it would need every value that it captures stored on the usual path.
      [[clang::always_inline]] return make();
    }
    return usual;
  }

  template <class State, class Active, class Advance>
  HWY_INLINE static State while_any(State state, const Active& active, const Advance& advance) {
    HOTSTART_ROLLED
    while (true) {
      const Lanes<Mask, N> mask = active(state);
      if (!any(mask)) return state;
      state = advance(state, mask);
    }
  }
};

template <class T, int N>
using BuilderFor = VectorBuilder<std::make_signed_t<Bits<T>>, N>;

/// An op whose operands and result are numbers of one type.
template <ScalarOp Op, class T, int N, class... Rest>
HWY_INLINE Lanes<T, N> combine(Lanes<T, N> x, Rest... rest) {
  using Value = scalar::Value<BuilderFor<T, N>, T>;
  return scalar::define(scalar::Tag<Op>(), Value{{}, x}, Value{{}, rest}...).raw;
}

}  // namespace
}  // namespace hotstart::dispatch::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
