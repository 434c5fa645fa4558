#pragma once

// erf, its complement and its inverse.

#include "graph/scalar/exponential.h"
#include "graph/scalar/logarithm.h"

namespace hotstart::graph::scalar {

/// 1 - exp(log(erfc(|x|))), with one polynomial for the logarithm. The larger that grows, the less its error matters.
template <FloatValue V>
V erf(V x) {
  using T = ElementOf<V>;
  const V size = min(by_type<T>(4, 6), abs(x));
  const auto [count, rest, scale] = reduce_exp(fma(size, horner(size, kErf<T>), -size));
  const V small = small_expm1(rest);
  return times_sign(fma(-scale, small, 1 - scale), x);
}

template <FloatValue V>
V erfc(V x) {
  using T = ElementOf<V>;
  const V size = min(by_type<T>(10.1, 27.3), abs(x));
  const Sum<V> exponent = exact_product(-size, size);
  const V near = fma(-x, horner(-exponent.high, kSmallErf<T>), 1);

  const auto [factor, root] = split_exp(exponent.high, exponent.low);
  const V above = size + 3;
  const V scaled = horner((size - 3) / above, kErfc<T>);
  const V tail = SplitExp<V>{factor * (scaled / fma(size, 2, 1)), root}.value();
  return select(size < 0.5, near, select(x < 0, 2 - tail, tail));
}

/// A polynomial in w = -log(1 - x^2), as Giles proposed. Its range leaves one uniform sample in 6,000 to the tail.
template <FloatValue V>
V erf_inv(V x) {
  using T = ElementOf<V>;
  constexpr double kExpMinus8 = 3.3546262790251185e-4;
  const V gap = fma(-x, x, 1);
  const auto normalized = normalize<T>(bits_of(gap));
  const V minus_w = reduced_log(normalized.mantissa - 1, normalized.doublings);
  const V ratio = rarely(gap < kExpMinus8, horner(-2 - minus_w, kErfInv<T>), [&] {
    const V tail = horner(sqrt(-minus_w) - 4, kErfInvTail<T>);
    return select(gap > 0, tail, select(gap == 0, kInfinity, lift(x, kNan)));
  });
  return x * ratio;
}

}  // namespace hotstart::graph::scalar
