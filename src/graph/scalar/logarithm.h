#pragma once

// log, and the functions built on it.

#include "graph/scalar/coefficients.h"
#include "graph/scalar/float_tools.h"

namespace hotstart::graph::scalar {

/// log(1 + f) - doublings * log(2), for 1 + f in [sqrt(1/2), sqrt(2)]. Without doublings, a zero keeps its sign. A
/// long polynomial beats the usual short one behind a division, in latency and in throughput.
template <FloatValue V>
V reduced_log(V f, V doublings) {
  using T = ElementOf<V>;
  const V square = f * f;
  const V linear = fma(doublings, -kLn2<T>[0], f);
  return fma(square, estrin(f, kLog<T>), linear);
}

/// For any x: the doublings that give `reduced_log` its result. They are infinite for zero and infinity.
template <FloatValue V>
V general_doublings(V x, V doublings) {
  const V not_positive = select(x == 0, kInfinity, lift(x, kNan));
  return select(x > 0, select(x < kInfinity, doublings, -x), not_positive);
}

template <FloatValue V>
V log(V x) {
  const Mask<V> unusual = ~is_positive_normal(x);
  const auto normalized = normalize<ElementOf<V>>(rarely(unusual, bits_of(x), [&] { return normalized_bits(x); }));
  const V doublings = rarely(unusual, normalized.doublings, [&] { return general_doublings(x, normalized.doublings); });
  return reduced_log(normalized.mantissa - 1, doublings);
}

template <FloatValue V>
V log1p(V x) {
  using T = ElementOf<V>;
  using F = Format<T>;
  const V sum = x + 1;
  const auto normalized = normalize<T>(bits_of(sum));
  const Mask<V> unusual = bits_of(sum) - F::kExponentUnit >= F::bits(two_to(F::kBias - 1)) - F::kExponentUnit;
  // The rounded sum only chooses the scale. The reduced argument comes from x itself, and keeps the sign of a zero.
  const V f =
      rarely(unusual, fma(x, normalized.scale, -(1 - normalized.scale)), [&] { return normalized.mantissa - 1; });
  return reduced_log(
      f, rarely(unusual, normalized.doublings, [&] { return general_doublings(sum, normalized.doublings); }));
}

/// log(1 + near), or log(2 x) where x is so large that the two agree and `near` may have overflowed.
template <FloatValue V>
V log1p_or_log_twice(V near, V x) {
  const Mask<V> large = x > two_to(FormatOf<V>::kFractionBits);
  const V logarithm = log1p(select(large, x, near));
  return select(large, logarithm + std::numbers::ln2, logarithm);
}

template <FloatValue V>
V asinh(V x) {
  const V size = abs(x);
  const V near = fma(size, size / (sqrt(fma(x, x, 1)) + 1), size);
  return times_sign(log1p_or_log_twice(near, size), x);
}

template <FloatValue V>
V acosh(V x) {
  const V excess = x - 1;
  const V near = excess + sqrt(fma(excess, excess, excess + excess));
  return log1p_or_log_twice(select(x < 1, kNan, near), x);
}

/// log(1 + 2 |x| / (1 - |x|)) / 2, with the quotient arranged so that its rounding is lost on a small x.
template <FloatValue V>
V atanh(V x) {
  const V size = min(2, abs(x));
  const V twice = size + size;
  return times_sign(log1p(fma(twice, size / (1 - size), twice)) * 0.5, x);
}

}  // namespace hotstart::graph::scalar
