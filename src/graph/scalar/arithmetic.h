#pragma once

// The ops whose results are exact, each defined for all inputs.

#include "graph/scalar/float_tools.h"

namespace hotstart::graph::scalar {

// Bools: false < true, and arithmetic saturates.

template <BoolValue V>
V maximum(V x, V y) {
  return x | y;
}

template <BoolValue V>
V minimum(V x, V y) {
  return x & y;
}

template <AnyValue V>
V add(V x, V y) {
  if constexpr (BoolValue<V>) {
    return x | y;
  } else {
    return x + y;
  }
}

template <AnyValue V>
V multiply(V x, V y) {
  if constexpr (BoolValue<V>) {
    return x & y;
  } else {
    return x * y;
  }
}

template <AnyValue V>
Mask<V> not_equal(V x, V y) {
  if constexpr (BoolValue<V>) {
    return x ^ y;
  } else {
    return x != y;
  }
}

template <AnyValue V>
Mask<V> equal(V x, V y) {
  if constexpr (BoolValue<V>) {
    return ~(x ^ y);
  } else {
    return x == y;
  }
}

template <AnyValue V>
Mask<V> less(V x, V y) {
  if constexpr (BoolValue<V>) {
    return ~x & y;
  } else {
    return x < y;
  }
}

template <AnyValue V>
Mask<V> less_equal(V x, V y) {
  if constexpr (BoolValue<V>) {
    return ~x | y;
  } else {
    return x <= y;
  }
}

// Integers.

template <IntegerValue V>
V maximum(V x, V y) {
  return max(x, y);
}

template <IntegerValue V>
V minimum(V x, V y) {
  return min(x, y);
}

template <AnyValue V>
V magnitude(V x) {
  if constexpr (std::is_unsigned_v<ElementOf<V>>) {
    return x;
  } else {
    return abs(x);
  }
}

template <IntegerValue V>
V sign(V x) {
  if constexpr (std::is_signed_v<ElementOf<V>>) x = max(x, -1);
  return min(x, 1);
}

/// `y`, or 1 where x / y is undefined. For the signed overflow, 1 gives the wrapped quotient and its remainder.
template <IntegerValue V>
V safe_divisor(V x, V y) {
  Mask<V> undefined = y == 0;
  if constexpr (std::is_signed_v<ElementOf<V>>) {
    undefined = undefined | ((y == -1) & (x == std::numeric_limits<ElementOf<V>>::min()));
  }
  return select(undefined, 1, y);
}

template <IntegerValue V>
V divide(V x, V y) {
  return select(y == 0, -1, x / safe_divisor(x, y));
}

template <IntegerValue V>
V remainder(V x, V y) {
  return select(y == 0, x, x % safe_divisor(x, y));
}

template <IntegerValue V>
V power(V base, V exponent) {
  using T = ElementOf<V>;
  using State = std::array<V, 3>;
  // With a negative exponent only 1 and -1 give anything but zero, and then its parity decides.
  V first = lift(base, 1);
  if constexpr (std::is_signed_v<T>) {
    first = select((exponent < 0) & (abs(base) != 1), 0, first);
    exponent = select(exponent < 0, exponent & 1, exponent);
  }
  return iterate(
      State{first, base, exponent}, [](const State& state) { return state[2] != 0; },
      [](const State& state) {
        const auto [product, square, rest] = state;
        return State{select((rest & 1) != 0, product * square, product), square * square, rest >> 1};
      })[0];
}

template <IntegerValue V>
V shift_left(V x, V amount) {
  return select(bits_of(amount) < 8 * sizeof(ElementOf<V>), x << amount, 0);
}

template <IntegerValue V>
V shift_right_logical(V x, V amount) {
  return bitcast<ElementOf<V>>(select(bits_of(amount) < 8 * sizeof(ElementOf<V>), bits_of(x) >> bits_of(amount), 0));
}

template <IntegerValue V>
V shift_right_arithmetic(V x, V amount) {
  using T = ElementOf<V>;
  using Signed = std::make_signed_t<T>;
  return bitcast<T>(bitcast<Signed>(x) >> bitcast<Signed>(min(bits_of(amount), 8 * sizeof(T) - 1)));
}

// Floats.

/// `max(y, x)` is wrong only if y is a NaN, or +0 against -0. Adding y clamped to [-0, +0] mends both. That term
/// leaves the loop if y is a constant, and is off the critical path if x is an accumulator.
template <FloatValue V>
V maximum(V x, V y) {
  const V mend = min(0.0, max(-0.0, y));
  return max(y, x) + mend;
}

/// The two orders differ only for a NaN or two zeros, where the union of their bits is right. The product flushes.
template <FloatValue V>
V minimum(V x, V y) {
  const auto one_order = bits_of(min(x, y));
  const V either = bitcast<ElementOf<V>>(one_order | bits_of(min(y, x)));
  return either * opaque(lift(x, 1));
}

template <FloatValue V>
V sign(V x) {
  return select(abs(x) > 0, times_sign(lift(x, 1), x), x);
}

template <FloatValue V>
V divide(V x, V y) {
  return x / y;
}

/// The exact remainder of positive numbers, given `quotient` = trunc(x / y) < 2^kFractionBits, which may be 1 too
/// large.
template <FloatValue V>
V short_remainder(V x, V y, V quotient) {
  const V rest = fma(-quotient, y, x);
  return select(has_sign_bit(rest), fma(1 - quotient, y, x), rest);
}

/// For x >= 0 and y >= 0. Each step of the long division takes nearly a whole significand off the quotient.
template <FloatValue V>
V long_remainder(V x, V y) {
  using T = ElementOf<V>;
  using F = Format<T>;
  using State = std::array<V, 1>;
  const V mantissa = bitcast<T>((normalized_bits(y) & (F::kExponentUnit - 1)) | F::bits(1));
  return iterate(
      State{select(is_finite(x) & (y > 0), x, kNan)}, [&](const State& state) { return state[0] >= y; },
      [&](const State& state) {
        const V rest = state[0];
        const V scale = bitcast<T>(bits_of(rest) & F::kExponentMask) * two_to(1 - F::kFractionBits);
        const V divisor = max(y, mantissa * scale);
        return State{short_remainder(rest, divisor, trunc(rest / divisor))};
      })[0];
}

template <FloatValue V>
V remainder(V x, V y) {
  const V dividend = abs(x);
  const V divisor = abs(y);
  const V quotient = trunc(dividend / divisor);
  const Mask<V> is_short = (quotient < two_to(FormatOf<V>::kFractionBits)) & (divisor < kInfinity);
  const V rest = rarely(~is_short, short_remainder(dividend, divisor, quotient),
                        [&] { return long_remainder(dividend, divisor); });
  return times_sign(rest, x);
}

template <FloatValue V>
V round_away(V x) {
  // Just under a half, or the sum would round the float before 0.5 up to 1.
  constexpr double kAlmostHalf = 0.5 - two_to(-2 - FormatOf<V>::kFractionBits);
  return trunc(x + times_sign(lift(x, kAlmostHalf), x));
}

/// Works on the bits, and so steps through subnormals in either mode.
template <FloatValue V>
V next_after(V from, V to) {
  using F = FormatOf<V>;
  const auto x = bits_of(from);
  const auto y = bits_of(to);
  const auto x_size = x & ~F::kSignBit;
  const auto y_size = y & ~F::kSignBit;
  const Mask<V> shrinks = (x_size > y_size) | ((x ^ y) >= F::kSignBit);
  const auto stepped = select(x_size == 0, (y & F::kSignBit) | 1, x + select(shrinks, -1, lift(x, 1)));
  const V next = bitcast<ElementOf<V>>(select((x == y) | ((x_size | y_size) == 0), y, stepped));
  return select(is_nan(from) | is_nan(to), kNan, next);
}

/// A float saturates to an integer type, and a NaN gives 0. All that is not zero is true.
template <class To, AnyValue V>
auto convert(V x) {
  if constexpr (std::is_same_v<To, bool> && !BoolValue<V>) {
    return x != 0;
  } else if constexpr (FloatValue<V> && std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    const auto truncated = cast<To>(max(x, Limits::min()));
    const auto saturated = select(x >= two_to(Limits::digits), Limits::max(), truncated);
    if constexpr (Limits::is_signed) {
      return select(is_nan(x), 0, saturated);
    } else {
      return saturated;
    }
  } else {
    return cast<To>(x);
  }
}

}  // namespace hotstart::graph::scalar
