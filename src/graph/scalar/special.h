#pragma once

// The gamma and zeta functions, which are always computed in f64, and a Bessel function.

#include "graph/scalar/logarithm.h"
#include "graph/scalar/power.h"
#include "graph/scalar/trigonometry.h"

namespace hotstart::graph::scalar {

/// From here on, the asymptotic series of lgamma and digamma hold.
constexpr double kAsymptoticGamma = 8;

/// sin(pi x) for |x| <= 1/2.
template <FloatValue V>
V small_sin_pi(V x) {
  return sine_of<0>(reduce_near(x * std::numbers::pi));
}

/// For x >= -1/2. Below the asymptotic range, the recurrence moves x to within a half of 2.
template <FloatValue V>
V unreflected_lgamma(V x) {
  constexpr double kStirling = 0.41893853320467274;  // (log(2 pi) - 1) / 2
  const V whole = round_even(x);
  const V z = x - whole;
  V product = select(whole == 0, abs(fma(z, z, z)), select(whole == 1, x, 1));
  for (int k = 2; k < kAsymptoticGamma; ++k) product = select(whole > k, product * (z + k), product);

  const Mask<V> is_near = x < kAsymptoticGamma;
  const V logarithm = log(select(is_near, product, x));
  const V shift = select(whole < 2, -logarithm, logarithm);
  const V near = fma(z, horner(z, kLgammaNear), shift);
  const V inverse = 1 / x;
  const V series = fma(inverse, horner(inverse * inverse, kLgammaFar), kStirling);
  const V log_less_one = logarithm - 1;
  return select(is_near, near, fma(x - 0.5, log_less_one, series));
}

template <FloatValue V>
V lgamma(V x) {
  const Mask<V> reflect = x < -0.5;
  const V direct = unreflected_lgamma(select(reflect, -x, x));
  return rarely(reflect, direct, [&] {
    const V sine = small_sin_pi(x - round_even(x));
    const V reflected = -log(abs(x * sine) * std::numbers::inv_pi) - direct;
    return select(x == trunc(x), kInfinity, reflected);
  });
}

/// For x > 0. Below the asymptotic range, the recurrence moves x into [1, 2].
template <FloatValue V>
V positive_digamma(V x) {
  using State = std::array<V, 2>;
  const V inverse = 1 / x;
  const Mask<V> is_near = x < kAsymptoticGamma;
  const Mask<V> is_small = x < 1;
  const auto [moved, shift] = iterate(
      State{x, select(is_small, -inverse, 0)}, [&](const State& state) { return is_near & (state[0] > 2); },
      [](const State& state) {
        const V before = state[0] - 1;
        return State{before, state[1] + 1 / before};
      });
  const V centred = moved - select(is_small, 0.5, lift(x, 1.5));
  const V from_root = centred - (kDigammaRoot[0] - 1.5) - kDigammaRoot[1];
  const V near = fma(from_root, horner(centred, kDigammaNear), shift);
  const V series = fma(inverse, horner(inverse * inverse, kDigammaFar), -0.5);
  return select(is_near, near, fma(inverse, series, log(x)));
}

/// A NaN at the poles, zero included.
template <FloatValue V>
V digamma(V x) {
  const Mask<V> reflect = x <= 0;
  const V direct = positive_digamma(select(reflect, 1 - x, x));
  return rarely(reflect, direct, [&] {
    const V z = x - round_even(x);
    const V cosine = small_sin_pi(0.5 - abs(z));
    return select(z == 0, kNan, fma(cosine / small_sin_pi(z), -std::numbers::pi, direct));
  });
}

/// The sum of (q + k)^-s over k >= 0, for s > 1 and q > 0: some terms, and Euler and Maclaurin's series for the rest.
template <FloatValue V>
V positive_zeta(V s, V q) {
  using State = std::array<V, 3>;
  constexpr int kTerms = 10;
  const V zero = lift(s, 0);
  const auto [count, sum, last] = iterate(
      State{zero, zero, zero}, [](const State& state) { return state[0] <= kTerms; },
      [&](const State& state) {
        // The power would magnify the rounding of its base.
        const Sum<V> base = exact_sum(q, state[0]);
        const V shift = s * (base.low / base.high);
        const V term = power(base.high, -s) * select(abs(shift) < 0.5, 1 - shift, 1);
        return State{state[0] + 1, state[1] + state[2], term};
      });

  const V start = q + kTerms;
  const V inverse = 1 / start;
  V series = lift(s, kEulerMaclaurin.back());
  for (size_t k = kEulerMaclaurin.size() - 1; k > 0; --k) {
    const V rising = (s + (2 * k - 1)) * inverse;
    series = fma(series, rising * ((s + 2 * k) * inverse), kEulerMaclaurin[k - 1]);
  }
  const V integral = start / (s - 1);
  const V rest = integral + fma(series, s * inverse, 0.5);
  return select(last == 0, sum, fma(last, rest, sum));
}

/// Hurwitz's zeta function. For q <= 0 it is defined only if s is an integer.
template <FloatValue V>
V zeta(V s, V q) {
  const Mask<V> reflect = q <= 0;
  const V fraction = q - floor(q);
  const V direct = positive_zeta(s, select(reflect, fraction, q));
  const V result = rarely(reflect, direct, [&] {
    // The terms with a negative base are a difference of two sums.
    const V nearest = positive_zeta(s, ceil(q) - q);
    const V negative_terms = nearest - positive_zeta(s, 1 - q);
    const Mask<V> odd = is_odd_integer(s);
    const V pole = select(odd, kNan, lift(s, kInfinity));
    const V sum = direct + select(odd, -negative_terms, negative_terms);
    return select(s == trunc(s), select(fraction == 0, pole, sum), kNan);
  });
  return select(s > 1, result, select(s == 1, kInfinity, lift(s, kNan)));
}

/// The n-th derivative of digamma, for a whole n >= 0.
template <FloatValue V>
V polygamma(V n, V x) {
  using State = std::array<V, 2>;
  constexpr int kFirstInfiniteFactorial = 171;
  const V factorial = iterate(
      State{lift(n, 1), min(kFirstInfiniteFactorial, n)}, [](const State& state) { return state[1] > 1; },
      [](const State& state) { return State{state[0] * state[1], state[1] - 1}; })[0];
  const V size = factorial * zeta(n + 1, x);
  const V derivative = rarely(n == 0, select(is_odd_integer(n), size, -size), [&] { return digamma(x); });
  return select((n >= 0) & (n == trunc(n)), derivative, kNan);
}

/// I1(x) exp(-|x|).
template <FloatValue V>
V bessel_i1e(V x) {
  using T = ElementOf<V>;
  const V size = abs(x);
  const V series = horner(x * x, kBesselNear<T>);
  const V near = size * (series * split_exp(-size).value());
  const V scaled = horner(1 / size - 0.0625, kBesselFar<T>);
  return times_sign(select(size < 8, near, scaled / sqrt(size)), x);
}

}  // namespace hotstart::graph::scalar
