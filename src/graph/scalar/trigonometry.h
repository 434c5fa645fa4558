#pragma once

// The circular functions and their inverses.

#include "graph/scalar/coefficients.h"
#include "graph/scalar/float_tools.h"

namespace hotstart::graph::scalar {

/// Up to this magnitude, three terms of pi / 2 reduce an angle to full precision.
template <class T>
constexpr double kNearAngle = two_to(by_type<T>(16, 40));

/// The angle quadrant * pi / 2 + rest, where |rest| <= pi / 4, or very nearly.
template <class V>
struct Angle {
  V quadrant;  // Plus kRounder, so that it is in the low bits.
  Sum<V> rest;
  V square;  // Of the rest, roughly.
};

template <FloatValue V>
Angle<V> make_angle(V quadrant, V high, V low) {
  const Sum<V> rest = exact_ordered_sum(high, low);
  return {quadrant, rest, rest.high * rest.high};
}

/// Leaves the low part of the rest at zero. The terms are positive so that a zero keeps its sign.
template <FloatValue V>
Angle<V> reduce_near(V x) {
  using T = ElementOf<V>;
  const V quadrant = fma(x, 2 * std::numbers::inv_pi, Format<T>::kRounder);
  const V count = quadrant - Format<T>::kRounder;
  constexpr auto kTerms = kPositiveHalfPi<T>;
  const V rough = fma(count, -kTerms[1], fma(count, -kTerms[0], x));
  // The square need not wait for the last term, which matters only to a rest near zero.
  return {quadrant, {fma(count, -kTerms[2], rough), lift(x, 0)}, rough * rough};
}

template <FloatValue V>
Angle<V> reduce_near_precisely(V x) {
  using T = ElementOf<V>;
  constexpr auto kTerms = kPositiveHalfPi<T>;
  const V quadrant = fma(x, 2 * std::numbers::inv_pi, Format<T>::kRounder);
  const V count = quadrant - Format<T>::kRounder;
  const Sum<V> second = exact_product(count, lift(x, -kTerms[1]));
  const Sum<V> sum = exact_sum(fma(count, -kTerms[0], x), second.high);
  return make_angle(quadrant, sum.high, fma(count, -kTerms[2], sum.low + second.low));
}

/// The digits of 2 / pi that decide x * 2 / pi modulo 4. Those before them only add multiples of 4.
template <class V>
struct DigitWindow {
  static constexpr size_t kDigits = 5;
  V x;  // Divided by the base once for each digit that was skipped.
  std::array<V, kDigits> digits;
};

/// A barrel shifter of selects, which needs no table in memory.
template <FloatValue V>
DigitWindow<V> digit_window(V x) {
  using T = ElementOf<V>;
  constexpr int kDigitBits = std::numeric_limits<T>::digits;
  constexpr size_t kKept = DigitWindow<V>::kDigits;
  constexpr size_t kAll = kTwoOverPiDigits<T>.size();
  std::array<V, kAll> digits;
  for (size_t i = 0; i < kAll; ++i) digits[i] = lift(x, kTwoOverPiDigits<T>[i]);
  for (size_t step = std::bit_floor(kAll - kKept); step > 0; step /= 2) {
    const int skipped_bits = kDigitBits * static_cast<int>(step);
    const Mask<V> skip = abs(x) >= two_to(skipped_bits + kDigitBits + 1);
    x = select(skip, x * two_to(-skipped_bits), x);
    for (size_t i = 0; i < kKept + step - 1 && i + step < kAll; ++i) {
      digits[i] = select(skip, digits[i + step], digits[i]);
    }
  }
  return {x, {digits[0], digits[1], digits[2], digits[3], digits[4]}};
}

/// Payne and Hanek's reduction, for any x past kNearAngle. Whole quadrants leave the sum after each digit, so that it
/// stays exact for as long as it cancels. An infinity gives a NaN.
template <FloatValue V>
Angle<V> reduce_far(V x) {
  using T = ElementOf<V>;
  using State = std::array<V, 10>;
  constexpr double kPerDigit = two_to(-std::numeric_limits<T>::digits);
  const auto modulo_four = [](V v) { return fma(round_even(v * 0.25), -4, v); };
  const auto [scaled, d] = digit_window(x);
  const V zero = lift(x, 0);
  const State last = iterate(
      State{lift(x, d.size()), lift(x, Format<T>::kRounder), zero, zero, scaled, d[0], d[1], d[2], d[3], d[4]},
      [](const State& state) { return state[0] > 0; },
      [&](const State& state) {
        const auto [left, quadrant, high, low, before, d0, d1, d2, d3, d4] = state;
        const V factor = before * kPerDigit;
        const Sum<V> product = exact_product(factor, d0);
        const Sum<V> first = exact_sum(high, modulo_four(product.high));
        const Sum<V> second = exact_sum(first.high, modulo_four(product.low));
        const V whole = round_even(second.high);
        const Sum<V> sum = exact_sum(second.high - whole, low + first.low + second.low);
        return State{left - 1, quadrant + whole, sum.high, sum.low, factor, d1, d2, d3, d4, d4};
      });
  const Sum<V> rest = exact_product(last[2], lift(x, kHalfPi<T>[0]));
  const V low = fma(last[3], kHalfPi<T>[0], fma(last[2], kHalfPi<T>[1], rest.low));
  return make_angle(last[1], rest.high, low);
}

/// The sine of the angle plus `Turns` quadrants.
template <int Turns, FloatValue V>
V sine_of(const Angle<V>& angle) {
  using T = ElementOf<V>;
  using F = Format<T>;
  auto quadrant = bits_of(angle.quadrant);
  if constexpr (Turns != 0) quadrant = quadrant + Turns;
  const Mask<V> is_cosine = (quadrant & 1) != 0;
  const V r = angle.rest.high;
  const V square = angle.square;
  const V cosine_tail = estrin(square, kCos<T>);
  const V tail = select(is_cosine, cosine_tail, estrin(square, kSin<T>));
  const V lead = times_sign(select(is_cosine, 1, r), bitcast<T>(quadrant << (F::kWidth - 2)));
  // Adding +0 makes the correction of a zero -0, as the tail is negative, and so sin(-0) = -0.
  return fma(fma(lead, square, 0), tail, lead);
}

template <FloatValue V>
V tangent_of(const Angle<V>& angle) {
  const auto [r, r_low] = angle.rest;
  const V square = angle.square;
  const V shift = fma(r_low, square, r_low);
  const V cube = r * square;
  const Sum<V> tangent = exact_ordered_sum(r, fma(cube, horner(square, kTan<ElementOf<V>>), shift));
  const V inverse = -1 / tangent.high;
  const V error = fma(inverse, tangent.low, fma(inverse, tangent.high, 1));
  return select((bits_of(angle.quadrant) & 1) != 0, fma(inverse, error, inverse), tangent.high);
}

template <int Turns, FloatValue V>
V turned_sine(V x) {
  const V usual = sine_of<Turns>(reduce_near(x));
  return rarely(abs(x) > kNearAngle<ElementOf<V>>, usual, [&] { return sine_of<Turns>(reduce_far(x)); });
}

template <FloatValue V>
V sin(V x) {
  return turned_sine<0>(x);
}

template <FloatValue V>
V cos(V x) {
  return turned_sine<1>(x);
}

template <FloatValue V>
V tan(V x) {
  const V size = abs(x);
  const V usual = tangent_of(reduce_near_precisely(size));
  return times_sign(rarely(size > kNearAngle<ElementOf<V>>, usual, [&] { return tangent_of(reduce_far(size)); }), x);
}

/// quadrants * pi / 2 + lead + lead * tail, for 0, 1 or 2 quadrants.
template <FloatValue V>
V offset_angle(V quadrants, V lead, V tail) {
  using T = ElementOf<V>;
  const Sum<V> sum = exact_ordered_sum(quadrants * kHalfPi<T>[0], lead);
  return sum.high + fma(lead, tail, fma(quadrants, kHalfPi<T>[1], sum.low));
}

/// atan(x) / x - 1 for |x| <= 1.
template <FloatValue V>
V atan_tail(V x) {
  const V square = x * x;
  return square * horner(square, kAtan<ElementOf<V>>);
}

template <FloatValue V>
V atan(V x) {
  const V size = abs(x);
  const Mask<V> steep = size > 1;
  const V lead = select(steep, -1 / size, size);
  const V tail = atan_tail(lead);
  return times_sign(offset_angle(select(steep, 1, lift(x, 0)), lead, tail), x);
}

template <FloatValue V>
V atan2(V y, V x) {
  const V rise = abs(y);
  const V run = abs(x);
  const Mask<V> steep = rise > run;
  const V smaller = select(steep, run, rise);
  V ratio = smaller / select(steep, rise, run);
  // Two zeros lie on the axis, and two infinities on the diagonal.
  ratio = select(rise == run, select(run == 0, 0, lift(x, 1)), ratio);
  const V lead = times_sign(select(steep, -ratio, ratio), x);
  const V quadrants = select(steep, 1, select(has_sign_bit(x), 2, lift(x, 0)));
  return times_sign(offset_angle(quadrants, lead, atan_tail(ratio)), y);
}

/// asin(root) = root + root * tail. Where |x| is above a half, root = sqrt((1 - |x|) / 2); elsewhere it is |x|.
template <class V>
struct Arcsine {
  Mask<V> folded;
  V root;
  V tail;
};

template <FloatValue V>
Arcsine<V> reduce_arcsine(V x) {
  const V size = abs(x);
  const Mask<V> folded = size > 0.5;
  const V complement = fma(size, -0.5, 0.5);
  const V square = select(folded, complement, x * x);
  return {folded, select(folded, sqrt(complement), size), square * horner(square, kAsin<ElementOf<V>>)};
}

template <FloatValue V>
V asin(V x) {
  const auto [folded, root, tail] = reduce_arcsine(x);
  const V lead = select(folded, root * -2, root);
  return times_sign(offset_angle(select(folded, 1, lift(x, 0)), lead, tail), x);
}

template <FloatValue V>
V acos(V x) {
  const auto [folded, root, tail] = reduce_arcsine(x);
  const V quadrants = select(folded, select(x < 0, 2, lift(x, 0)), 1);
  const V twice = root + root;
  return offset_angle(quadrants, times_sign(select(folded, twice, -root), x), tail);
}

}  // namespace hotstart::graph::scalar
