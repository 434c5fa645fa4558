#pragma once

// exp, and the functions built on it.

#include "graph/scalar/coefficients.h"
#include "graph/scalar/float_tools.h"

namespace hotstart::graph::scalar {

/// Below this magnitude, exp(x) and the power of two nearest to it are normal numbers with room to spare.
template <class T>
constexpr double kOrdinaryExp = by_type<T>(80.0, 660.0);

/// Past this magnitude, exp(x) has overflowed or rounded to zero.
template <class T>
constexpr double kSaturatedExp = by_type<T>(105.0, 747.0);

/// x = count * Step * log(2) + rest, where the logarithm is rounded to T. That makes `rest` exact.
template <class V>
struct ExpReduction {
  V count;
  V rest;
  V scale;  // 2^count, if that is a normal number.
};

template <int Step = 1, FloatValue V>
ExpReduction<V> reduce_exp(V x) {
  using T = ElementOf<V>;
  using F = Format<T>;
  constexpr T kBiasedRounder = F::kRounder + F::kBias;
  const V biased = fma(x, std::numbers::log2e / Step, kBiasedRounder);
  const V count = biased - kBiasedRounder;
  return {count, fma(count, -Step * kLn2<T>[0], x), bitcast<T>(bits_of(biased) << F::kFractionBits)};
}

/// exp(r) - 1 for |r| <= log(2) / 2.
template <FloatValue V>
V small_expm1(V r) {
  return fma(r * r, horner(r, kExp<ElementOf<V>>), r);
}

/// exp(x) = factor * root * root, in that order. Splitting the power of two lets the last product overflow, or round
/// to a subnormal, just when it should.
template <class V>
struct SplitExp {
  V factor;
  V root;

  V value() const { return factor * root * root; }
};

/// Of the argument x + `low`, if that is given, where |x| <= kSaturatedExp.
template <FloatValue V, std::same_as<V>... Low>
SplitExp<V> split_exp(V x, Low... low) {
  using T = ElementOf<V>;
  const auto [count, rest, root] = reduce_exp<2>(x);
  const V r = (fma(count, -2 * kLn2<T>[1], rest) + ... + low);
  return {fma(fma(horner(r, kWideExp<T>), r, 1), r, 1), root};
}

template <FloatValue V>
V clamped_exp(V x) {
  constexpr double kLimit = kSaturatedExp<ElementOf<V>>;
  return split_exp(min(kLimit, max(-kLimit, x))).value();
}

template <FloatValue V>
V exp(V x) {
  using T = ElementOf<V>;
  if constexpr (sizeof(T) == 4) {
    // No branch: a masked softmax is full of arguments that underflow.
    return clamped_exp(x);
  } else {
    // The shortest chain, for serial loops.
    const auto [count, rest, scale] = reduce_exp(x);
    const V r = fma(count, -kLn2<T>[1], rest);
    const V linear = fma(r, scale, scale);
    const V scaled_square = r * r * scale;
    const V usual = fma(scaled_square, estrin(r, kExp<T>), linear);
    return rarely(abs(x) > kOrdinaryExp<T>, usual, [&] { return clamped_exp(x); });
  }
}

template <FloatValue V>
V expm1(V x) {
  using T = ElementOf<V>;
  const auto [count, rest, scale] = reduce_exp(max(-kOrdinaryExp<T>, x));
  const V small = small_expm1(fma(count, -kLn2<T>[1], rest));
  const V usual = abs(fma(scale, small, scale - 1));
  return rarely(x > kOrdinaryExp<T>, times_sign(usual, x), [&] { return clamped_exp(x); });
}

/// With e = exp(-|x|), this is 1 - e / (1 + e), times e if x is negative. That damps the error of the quotient.
template <FloatValue V>
V logistic(V x) {
  const V small = split_exp(max(-kSaturatedExp<ElementOf<V>>, -abs(x))).value();
  const V factor = select(x < 0, small, 1);
  return fma(-factor, small / (small + 1), factor);
}

/// e / (e + 2) for e = exp(2 |x|) - 1. The result damps the error of a one-term log(2) faster than that grows.
template <FloatValue V>
V tanh(V x) {
  const V size = min(by_type<ElementOf<V>>(10, 20), abs(x));
  const auto [count, rest, scale] = reduce_exp(size + size);
  const V small = small_expm1(rest);
  const V e = fma(scale, small, scale - 1);
  return times_sign(e / (e + 2), x);
}

/// exp(|x|) / 2, which is finite for a little longer than exp(|x|).
template <FloatValue V>
V half_exp(V x) {
  const auto [factor, root] = split_exp(min(kSaturatedExp<ElementOf<V>>, abs(x)));
  return SplitExp<V>{factor * 0.5, root}.value();
}

template <FloatValue V>
V sinh(V x) {
  const V half = half_exp(x);
  const V far = times_sign(half - 0.25 / half, x);
  const V square = x * x;
  const V near = fma(x, square * horner(square, kSinh<ElementOf<V>>), x);
  return select(square < 4, near, far);
}

template <FloatValue V>
V cosh(V x) {
  const V half = half_exp(x);
  const V sum = half + 0.25 / half;
  return select(sum < 1, 1, sum);
}

}  // namespace hotstart::graph::scalar
