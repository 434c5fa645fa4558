#pragma once

// References for the inexact ops, the error that each is allowed, and arguments that cover their whole range.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <random>
#include <vector>

#include "graph/scalar_op.h"

namespace hotstart::graph::accuracy {

using Real = long double;

constexpr Real kInfinity = std::numeric_limits<Real>::infinity();
constexpr Real kNan = std::numeric_limits<Real>::quiet_NaN();
constexpr Real kPi = std::numbers::pi_v<Real>;
constexpr std::array<Real, 6> kBernoulli{1.0L / 6, -1.0L / 30, 1.0L / 42, -1.0L / 30, 5.0L / 66, -691.0L / 2730};

/// By Newton's method, from a start on the side where it converges.
inline Real erf_inv(Real x) {
  const Real size = std::abs(x);
  if (!(size < 1)) return size == 1 ? x * kInfinity : kNan;
  Real y = size < 0.5L ? size : std::sqrt(-std::log(1 - size));
  for (int i = 0; i < 6; ++i) {
    const Real slope = 2 / std::sqrt(kPi) * std::exp(-y * y);
    y += size < 0.5L ? (size - std::erf(y)) / slope : std::log(std::erfc(y) / (1 - size)) * std::erfc(y) / slope;
  }
  return std::copysign(y, x);
}

/// For s in (1, 40] and q > -100.
inline Real zeta(Real s, Real q) {
  Real sum = 0;
  int terms = 0;
  for (; terms < 40 || q + terms < 40; ++terms) sum += std::pow(q + terms, -s);
  const Real start = q + terms;
  Real rest = start / (s - 1) + 0.5L;
  Real factor = s / (2 * start);
  for (size_t k = 0; k < kBernoulli.size(); ++k) {
    rest += kBernoulli[k] * factor;
    factor *= (s + 2 * k + 1) * (s + 2 * k + 2) / ((2 * k + 3) * (2 * k + 4) * start * start);
  }
  return sum + rest * std::pow(start, -s);
}

inline Real digamma(Real x) {
  if (x <= 0) return x == std::floor(x) ? kNan : digamma(1 - x) - kPi / std::tan(kPi * (x - std::round(x)));
  Real sum = 0;
  // Near the positive root the recurrence cancels, so take the Taylor series. The root's first part is exact.
  const Real from_root = x - 1.4609375L - 6.94644968362341262659542e-4L;
  if (std::abs(from_root) < 0.02L) {
    for (int k = 12; k > 0; --k) sum = from_root * (zeta(k + 1, x - from_root) - sum);
    return sum;
  }
  for (; x < 24; ++x) sum -= 1 / x;
  Real power = 1;
  for (size_t k = 0; k < kBernoulli.size(); ++k) sum -= kBernoulli[k] / (2 * k + 2) * (power /= x * x);
  return sum + std::log(x) - 0.5L / x;
}

/// glibc's long double version takes some huge exponents of minus infinity for odd.
inline Real power(Real x, Real y) {
  return std::isinf(x) ? std::pow(static_cast<double>(x), static_cast<double>(y)) : std::pow(x, y);
}

inline Real polygamma(Real n, Real x) { return std::pow(-1.0L, n + 1) * std::tgamma(n + 1) * zeta(n + 1, x); }

inline Real bessel_i1e(Real x) {
  const Real size = std::abs(x);
  const bool near = size < 30;
  Real sum = 1;
  Real term = 1;
  for (int k = 1; std::abs(term) > 1e-21L * sum; ++k) {
    term *= near ? x * x / (4 * k * (k + 1)) : ((2 * k - 1) * (2 * k - 1) - 4) / (8 * k * size);
    sum += term;
  }
  return std::copysign(near ? sum * size / 2 * std::exp(-size) : sum / std::sqrt(2 * kPi * size), x);
}

struct Function {
  ScalarOp op;
  double f32_bound;  // In ULP.
  double f64_bound;
  Real (*reference)(Real, Real);
};

// clang-format off
inline constexpr auto kFunctions = std::to_array<Function>({
    {ScalarOp::Sqrt,      0.5, 0.501, [](Real x, Real) { return std::sqrt(x); }},
    {ScalarOp::Rsqrt,     1.5, 1.5, [](Real x, Real) { return 1 / std::sqrt(x); }},
    {ScalarOp::Cbrt,      1,   1,   [](Real x, Real) { return std::cbrt(x); }},
    {ScalarOp::Exp,       2,   2,   [](Real x, Real) { return std::exp(x); }},
    {ScalarOp::Expm1,     2,   2,   [](Real x, Real) { return std::expm1(x); }},
    {ScalarOp::Log,       2,   2,   [](Real x, Real) { return std::log(x); }},
    {ScalarOp::Log1p,     2.5, 2.5, [](Real x, Real) { return std::log1p(x); }},
    {ScalarOp::Logistic,  3,   3,   [](Real x, Real) { return 1 / (1 + std::exp(-x)); }},
    {ScalarOp::Power,     1.5, 1.5, power},
    {ScalarOp::Sin,       2,   2,   [](Real x, Real) { return std::sin(x); }},
    {ScalarOp::Cos,       2,   2,   [](Real x, Real) { return std::cos(x); }},
    {ScalarOp::Tan,       2,   2,   [](Real x, Real) { return std::tan(x); }},
    {ScalarOp::Tanh,      3,   3,   [](Real x, Real) { return std::tanh(x); }},
    {ScalarOp::Atan2,     2,   2,   [](Real y, Real x) { return std::atan2(y, x); }},
    {ScalarOp::Asin,      2,   2,   [](Real x, Real) { return std::asin(x); }},
    {ScalarOp::Acos,      2,   2,   [](Real x, Real) { return std::acos(x); }},
    {ScalarOp::Atan,      2,   2,   [](Real x, Real) { return std::atan(x); }},
    {ScalarOp::Sinh,      3,   3,   [](Real x, Real) { return std::sinh(x); }},
    {ScalarOp::Cosh,      3,   3,   [](Real x, Real) { return std::cosh(x); }},
    {ScalarOp::Asinh,     3,   3,   [](Real x, Real) { return std::asinh(x); }},
    {ScalarOp::Acosh,     3,   3,   [](Real x, Real) { return std::acosh(x); }},
    {ScalarOp::Atanh,     3,   3,   [](Real x, Real) { return std::atanh(x); }},
    {ScalarOp::Erf,       3,   3,   [](Real x, Real) { return std::erf(x); }},
    {ScalarOp::Erfc,      5,   5,   [](Real x, Real) { return std::erfc(x); }},
    {ScalarOp::ErfInv,    4,   4,   [](Real x, Real) { return erf_inv(x); }},
    {ScalarOp::Lgamma,    1,   8,   [](Real x, Real) { return std::lgamma(x); }},
    {ScalarOp::Digamma,   1,   8,   [](Real x, Real) { return digamma(x); }},
    {ScalarOp::Polygamma, 1,   8,   polygamma},
    {ScalarOp::Zeta,      1,   8,   zeta},
    {ScalarOp::BesselI1e, 8,   8,   [](Real x, Real) { return bessel_i1e(x); }},
});
// clang-format on

template <class T>
using Arguments = std::array<T, 2>;

/// In ULP of the true result; infinite for a wrong NaN, infinity or sign. On the negative axis lgamma and digamma have
/// roots where two terms cancel, so their error there is measured against at least the size of those terms.
template <class T>
double error_of(const Function& function, Arguments<T> arguments, T result) {
  using Limits = std::numeric_limits<T>;
  const Real expected = function.reference(arguments[0], arguments[1]);
  if (std::isnan(expected) || std::isnan(result)) return std::isnan(expected) && std::isnan(result) ? 0 : INFINITY;
  Real size = std::abs(expected);
  if (arguments[0] < 0 && std::isfinite(arguments[0]) &&
      (function.op == ScalarOp::Lgamma || function.op == ScalarOp::Digamma)) {
    size = std::max(size, std::abs(function.reference(1 - static_cast<Real>(arguments[0]), 0)) + 1);
  } else if (std::signbit(expected) != std::signbit(result)) {
    return INFINITY;
  }
  if (std::isinf(result) || std::isinf(static_cast<T>(expected))) {
    return result == static_cast<T>(expected) ? 0 : INFINITY;
  }
  if (expected == 0 && result != 0) return INFINITY;
  const int exponent = std::max(std::ilogb(size), Limits::min_exponent - 1);
  return static_cast<double>(std::ldexp(std::abs(result - expected), Limits::digits - 1 - exponent));
}

/// Draws evenly from all bit patterns, from the binades where functions have their features, and from around 1.
template <class T>
T random_float(std::mt19937_64& random) {
  const T any = Scalar{element_type_of<T>(), random()}.template as<T>();
  const T mantissa = std::copysign(1 + std::generate_canonical<T, 64>(random), any);
  switch (random() % 4) {
    case 0: return any;
    case 1: return std::ldexp(mantissa, static_cast<int>(random() % 64) - 20);
    case 2: return std::ldexp(mantissa, static_cast<int>(random() % 8) - 4);
    default: return 1 + std::ldexp(mantissa, -static_cast<int>(random() % std::numeric_limits<T>::digits));
  }
}

template <class T>
Arguments<T> random_arguments(ScalarOp op, std::mt19937_64& random) {
  const auto uniform = [&](double low, double high) {
    return static_cast<T>(std::uniform_real_distribution(low, high)(random));
  };
  const T x = random_float<T>(random);
  if (op == ScalarOp::Power && random() % 4 != 0) {
    // Results from below the smallest subnormal to above the largest number.
    const T y = uniform(-1.2, 1.05) * std::numeric_limits<T>::max_exponent / std::log2(std::abs(x));
    return {x, x < 0 ? std::round(y) : y};
  }
  if (op == ScalarOp::Zeta) return {1 + std::exp2(uniform(-10, 5)), std::exp2(uniform(-10, 20))};
  if (op == ScalarOp::Polygamma) return {static_cast<T>(1 + random() % 20), std::exp2(uniform(-10, 20))};
  return {x, info(op).operands == 2 ? random_float<T>(random) : 0};
}

}  // namespace hotstart::graph::accuracy
