#pragma once

// Powers and roots of floats. `cbrt`, and `power` with all but huge exponents, are within half an ULP before their last
// rounding, so a result that can be represented is exact.

#include "graph/scalar/exponential.h"

namespace hotstart::graph::scalar {

/// The logarithm, with as many extra bits as an exponent has. Takes `normalized_bits`.
template <class T, IntegerValue U>
auto precise_log(U bits) {
  using V = typename U::template As<T>;
  const auto [mantissa, doublings, scale] = normalize<T>(bits);

  // log(m) = 2 atanh(s) for s = (m - 1) / (m + 1). The rounding of s leaves `residual`, which adds residual / (1 + s).
  const V f = mantissa - 1;
  const V s = f / (mantissa + 1);
  const V residual = fma(-s, f, fma(s, -2, f));
  const Sum<V> square = exact_product(s, s);
  const V damping = fma(1 - s, square.high, 1 - s);
  const Sum<V> two_thirds_s = exact_product(s, lift(s, kTwoThirds<T>[0]));
  const Sum<V> cubic = exact_product(two_thirds_s.high, square.high);

  const V whole = doublings * -kShortLn2<T>[0];
  const Sum<V> to_linear = exact_ordered_sum(whole, s + s);
  const Sum<V> to_cubic = exact_ordered_sum(to_linear.high, cubic.high);

  // All the rounding errors, added as a tree for its latency.
  const V early = fma(residual, damping, doublings * -kShortLn2<T>[1]) + to_cubic.low;
  const V of_cubic = fma(fma(s, kTwoThirds<T>[1], two_thirds_s.low), square.high, cubic.low);
  const V low = early + (of_cubic + fma(two_thirds_s.high, square.low, to_linear.low));
  const V fifth_power = square.high * square.high * s;
  return exact_ordered_sum(to_cubic.high, fma(fifth_power, estrin(square.high, kPreciseLog<T>), low));
}

/// Mends x^y where x is not a positive normal number or the result is near the ends of the range. Where all is finite,
/// |x|^y = exp(exponent) = factor * 2^count.
template <FloatValue V>
V unusual_power(V x, V y, V exponent, V factor, V count) {
  constexpr double kLimit = kSaturatedExp<ElementOf<V>>;
  const V size = abs(x);
  const V half_count = floor(count * 0.5);
  V result = factor * power_of_two(half_count);
  result = result * power_of_two(count - half_count);

  exponent = select((size > 0) & (size < kInfinity), exponent, (size - 1) * y * kInfinity);
  result = select(abs(exponent) < kLimit, result, select(exponent < 0, 0, exponent * kInfinity));
  result = select((size == 1) & (abs(y) == kInfinity), 1, result);
  result = select(is_odd_integer(y), times_sign(result, x), result);
  result = select((x < 0) & (size < kInfinity) & (y != trunc(y)), kNan, result);
  return select((x == 1) | (y == 0), 1, result);
}

template <FloatValue V>
V power(V x, V y) {
  using T = ElementOf<V>;
  const Mask<V> unusual_base = ~is_positive_normal(x);
  const Sum<V> logarithm = precise_log<T>(rarely(unusual_base, bits_of(x), [&] { return normalized_bits(abs(x)); }));
  const Sum<V> exponent = exact_product(y, logarithm.high);

  const ExpReduction<V> reduced = reduce_exp(exponent.high);
  const V low = fma(reduced.count, -kLn2<T>[1], fma(y, logarithm.low, exponent.low));
  const V r = reduced.rest + low;
  const Sum<V> linear = exact_ordered_sum(lift(x, 1), reduced.rest);
  const V square = r * r;
  const V curve = estrin(r, kExp<T>);
  const V factor = linear.high + fma(square, curve, linear.low + low);

  const Mask<V> unusual = unusual_base | ~(abs(exponent.high) < kOrdinaryExp<T>);
  return rarely(unusual, factor * reduced.scale,
                [&] { return unusual_power(x, y, exponent.high, factor, reduced.count); });
}

template <FloatValue V>
V rsqrt(V x) {
  return 1 / sqrt(x);
}

template <FloatValue V>
V cbrt(V x) {
  using T = ElementOf<V>;
  constexpr double kCbrt2 = 1.2599210498948732;
  const V size = abs(x);
  const auto [mantissa, doublings, scale] = normalize<T>(normalized_bits(size));

  // size = cube * 2^(3 * third), where cube is the mantissa times 1/2, 1 or 2.
  const V third = round_even(doublings * (-1.0 / 3));
  const V spare = fma(third, -3, -doublings);
  const V cube = mantissa * power_of_two(spare);
  const V spare_root = select(spare == 0, 1, select(spare > 0, kCbrt2, lift(x, 1 / kCbrt2)));
  const V guess = estrin(mantissa - 1, kCbrt<T>) * spare_root;

  // One step of Newton's method, on an exact residual.
  const Sum<V> square = exact_product(guess, guess);
  const V residual = fma(square.low, guess, fma(square.high, guess, -cube));
  const V root = fma(residual / square.high, -1.0 / 3, guess);
  return select((size > 0) & (size < kInfinity), times_sign(root * power_of_two(third), x), x + x);
}

}  // namespace hotstart::graph::scalar
