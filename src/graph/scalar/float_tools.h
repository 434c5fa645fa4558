#pragma once

// What the float ops share: the fields of a float, polynomials, and sums of two floats. Nothing here converts between
// 64-bit integers and floats or shifts them arithmetically, which AVX2 cannot do.

#include <numbers>

#include "graph/scalar/value.h"

namespace hotstart::graph::scalar {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

constexpr double two_to(int exponent) { return std::bit_cast<double>(static_cast<uint64_t>(1023 + exponent) << 52); }

template <class T>
struct Format {
  static constexpr int kWidth = 8 * sizeof(T);
  static constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
  static constexpr int kBias = std::numeric_limits<T>::max_exponent - 1;
  static constexpr Bits<T> kSignBit = Bits<T>{1} << (kWidth - 1);
  static constexpr Bits<T> kExponentUnit = Bits<T>{1} << kFractionBits;
  static constexpr Bits<T> kExponentMask = kSignBit - kExponentUnit;
  /// Adding this to a small number rounds it to an integer, which the low bits of the sum then hold.
  static constexpr T kRounder = 1.5 * two_to(kFractionBits);

  static constexpr Bits<T> bits(double value) { return std::bit_cast<Bits<T>>(static_cast<T>(value)); }
};

template <FloatValue V>
using FormatOf = Format<ElementOf<V>>;

template <FloatValue V>
Mask<V> is_nan(V x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

template <FloatValue V>
Mask<V> is_finite(V x) {
  return abs(x) < kInfinity;
}

template <FloatValue V>
Mask<V> has_sign_bit(V x) {
  return bitcast<std::make_signed_t<Bits<ElementOf<V>>>>(x) < 0;
}

/// False for zeros, subnormals, infinities, NaNs and all that is negative.
template <FloatValue V>
Mask<V> is_positive_normal(V x) {
  using F = FormatOf<V>;
  return bits_of(x) - F::kExponentUnit < F::kExponentMask - F::kExponentUnit;
}

/// False for infinities, which `x == trunc(x)` counts as integers, and so as even ones.
template <FloatValue V>
Mask<V> is_odd_integer(V x) {
  return abs(fma(trunc(x * 0.5), -2, x)) == 1;
}

/// `x`, negated where `sign` has its sign bit set.
template <FloatValue V>
V times_sign(V x, V sign) {
  return bitcast<ElementOf<V>>(bits_of(x) ^ (bits_of(sign) & FormatOf<V>::kSignBit));
}

/// The bits of a positive finite `x`, as if the exponent field went on below zero and so no number were subnormal.
template <FloatValue V>
auto normalized_bits(V x) {
  using F = FormatOf<V>;
  const auto scaled = bits_of(x * two_to(F::kFractionBits)) - F::kFractionBits * F::kExponentUnit;
  return select(bits_of(x) < F::kExponentUnit, scaled, bits_of(x));
}

/// 2^n, for an integer n in the range of normal exponents.
template <FloatValue V>
V power_of_two(V n) {
  using F = FormatOf<V>;
  return bitcast<ElementOf<V>>(bits_of(n + (F::kRounder + F::kBias)) << F::kFractionBits);
}

/// x * 2^doublings = mantissa, which is in (sqrt(1/2), sqrt(2)].
template <class V>
struct Normalized {
  V mantissa;
  V doublings;
  V scale;  // 2^doublings, if that is a normal number.
};

/// Takes the bits of a positive normal number, or `normalized_bits`.
template <class T, IntegerValue U>
auto normalize(U bits) {
  using F = Format<T>;
  const U distance = F::bits(std::numbers::sqrt2) - bits;
  const U exponent = distance & ~(F::kExponentUnit - 1);
  const auto doublings = [&] {
    if constexpr (sizeof(T) == 4) {
      return cast<T>(bitcast<int32_t>(distance) >> F::kFractionBits);
    } else {
      const U biased = (distance + F::kSignBit) >> F::kFractionBits;
      return bitcast<T>(biased | F::bits(F::kRounder)) - (F::kRounder + (F::kSignBit >> F::kFractionBits));
    }
  }();
  return Normalized<typename U::template As<T>>{bitcast<T>(bits + exponent), doublings,
                                                bitcast<T>(exponent + F::bits(1))};
}

/// A polynomial, lowest coefficient first, in the fewest instructions and with the least rounding error.
template <FloatValue V, size_t N>
V horner(V x, const std::array<ElementOf<V>, N>& coefficients) {
  V sum = lift(x, coefficients[N - 1]);
  for (size_t i = N - 1; i-- > 0;) sum = fma(sum, x, coefficients[i]);
  return sum;
}

/// A polynomial as a tree, whose latency is logarithmic in the degree.
template <FloatValue V, class C, size_t N>
V estrin(V x, const std::array<C, N>& coefficients) {
  if constexpr (N == 2) {
    return fma(x, coefficients[1], coefficients[0]);
  } else {
    std::array<V, (N + 1) / 2> pairs;
    for (size_t i = 0; i < N / 2; ++i) pairs[i] = fma(x, coefficients[2 * i + 1], coefficients[2 * i]);
    if constexpr (N % 2 == 1) pairs.back() = lift(x, coefficients.back());
    return estrin(x * x, pairs);
  }
}

/// The number high + low, in twice the precision.
template <class V>
struct Sum {
  V high;
  V low;
};

template <FloatValue V>
Sum<V> exact_product(V x, V y) {
  const V high = x * y;
  return {high, fma(x, y, -high)};
}

/// For `large` zero or no smaller in magnitude than `small`.
template <FloatValue V>
Sum<V> exact_ordered_sum(V large, V small) {
  const V high = large + small;
  return {high, (large - high) + small};
}

template <FloatValue V>
Sum<V> exact_sum(V x, V y) {
  const V high = x + y;
  const V y_part = high - x;
  const V x_error = x - (high - y_part);
  return {high, x_error + (y - y_part)};
}

}  // namespace hotstart::graph::scalar
