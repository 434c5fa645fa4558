// The ops with exact results, against plain C++.

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>

#include "base/cpu.h"
#include "graph/scalar_samples.h"

namespace hotstart::graph {
namespace {

using enum ScalarOp;
using Wide = __int128_t;

constexpr int kRandomSamples = 2000;

void expect_result(ScalarOp op, std::span<const Scalar> operands, Scalar expected) {
  const Scalar result = evaluate(op, expected.type, operands);
  ASSERT_TRUE(same_result(result, expected))
      << describe(op, operands) << fmt::format(" gives {:#x}, not {:#x}", result.bits, expected.bits);
}

/// Compares `op` on all samples of `type` with `reference`, which takes three operands.
void check(ScalarOp op, ElementType type, const std::function<Scalar(Scalar, Scalar, Scalar)>& reference) {
  const int count = info(op).operands;
  with_type(type, [&]<class T>(T) {
    for (const auto& [x, y, z] : sample_operands<T>(count, kRandomSamples)) {
      const std::array operands{op == Select ? Scalar::of(x != 0) : Scalar::of(x), Scalar::of(y), Scalar::of(z)};
      expect_result(op, std::span(operands).first(count), reference(operands[0], operands[1], operands[2]));
      if (testing::Test::HasFatalFailure()) return;
    }
  });
}

Wide value_of(Scalar x) { return is_signed(x.type) ? Wide{x.to_int()} : Wide{x.bits}; }

Wide integer_power(Wide base, Wide exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? integer_power(base, -exponent) : 0;
  if (exponent == 0) return 1;
  const auto root = static_cast<uint64_t>(integer_power(base, exponent / 2));
  return root * root * (exponent % 2 == 1 ? static_cast<uint64_t>(base) : 1);
}

/// On unbounded integers; the caller wraps the result, or for a bool compares it with zero.
Wide integer_reference(ScalarOp op, Scalar a, Scalar b, Scalar c) {
  const Wide x = value_of(a);
  const Wide y = value_of(b);
  const int width = bit_width(b.type);
  const bool oversized = y < 0 || y >= width;
  const Wide as_signed = a.bits - (Wide{a.bits} >> (width - 1) << width);
  const __uint128_t product = static_cast<__uint128_t>(x) * y;
  switch (op) {
    case Add: return x + y;
    case Subtract: return x - y;
    case Multiply: return static_cast<Wide>(product);
    case MulHi: return static_cast<Wide>(product >> width);
    case Divide: return y == 0 ? -1 : x / y;
    case Remainder: return y == 0 ? x : x % y;
    case Negate: return -x;
    case Abs: return x < 0 ? -x : x;
    case Sign: return (x > 0) - (x < 0);
    case Maximum: return std::max(x, y);
    case Minimum: return std::min(x, y);
    case Power: return integer_power(x, y);
    case And: return x & y;
    case Or: return x | y;
    case Xor: return x ^ y;
    case Not: return (Wide{1} << width) - 1 - x;
    case ShiftLeft: return oversized ? 0 : a.bits << y;
    case ShiftRightLogical: return oversized ? 0 : a.bits >> y;
    case ShiftRightArithmetic: return as_signed >> (oversized ? width : y);
    case Popcount: return std::popcount(a.bits);
    case CountLeadingZeros: return width - static_cast<int>(std::bit_width(a.bits));
    case Equal: return x == y;
    case NotEqual: return x != y;
    case Less: return x < y;
    case LessEqual: return x <= y;
    case Select: return x != 0 ? y : value_of(c);
    default: UNREACHABLE();
  }
}

TEST(ScalarExact, IntegersAndBools) {
  const ScopedSubnormals mode(Subnormals::Keep);
  for (const ElementType type : kElementTypes) {
    for (const ScalarOpInfo& op : scalar_ops()) {
      if (is_float(type) || !has_type(op.types, type) || op.typing == Typing::Cast) continue;
      const ElementType result = op.typing == Typing::Predicate ? ElementType::Bool : type;
      check(op.op, type, [&](Scalar x, Scalar y, Scalar z) {
        const Wide value = integer_reference(op.op, x, y, z);
        return Scalar::from_int(result, result == ElementType::Bool ? value != 0 : static_cast<int64_t>(value));
      });
    }
  }
}

template <class T>
Scalar float_reference(ScalarOp op, Scalar a, Scalar b, Scalar c) {
  if (op == Select) return a.bits != 0 ? b : c;
  const T x = a.as<T>();
  const T y = b.as<T>();
  const bool x_first = x == y ? std::signbit(x) : x < y;
  switch (op) {
    case Add: return Scalar::of(x + y);
    case Subtract: return Scalar::of(x - y);
    case Multiply: return Scalar::of(x * y);
    case Divide: return Scalar::of(x / y);
    case Remainder: return Scalar::of(std::fmod(x, y));
    case Fma: return Scalar::of(std::fma(x, y, c.as<T>()));
    case Negate: return Scalar::of(-x);
    case Abs: return Scalar::of(std::abs(x));
    case Sign: return x > 0 ? Scalar::of<T>(1) : x < 0 ? Scalar::of<T>(-1) : a;
    case Maximum: return std::isunordered(x, y) ? Scalar::of(x + y) : x_first ? b : a;
    case Minimum: return std::isunordered(x, y) ? Scalar::of(x + y) : x_first ? a : b;
    case Equal: return Scalar::of(x == y);
    case NotEqual: return Scalar::of(x != y);
    case Less: return Scalar::of(x < y);
    case LessEqual: return Scalar::of(x <= y);
    case IsFinite: return Scalar::of(std::isfinite(x));
    case Floor: return Scalar::of(std::floor(x));
    case Ceil: return Scalar::of(std::ceil(x));
    case RoundNearestEven: return Scalar::of(std::rint(x));
    case RoundNearestAway: return Scalar::of(std::round(x));
    case NextAfter: return Scalar::of(std::nextafter(x, y));
    default: UNREACHABLE();
  }
}

TEST(ScalarExact, Floats) {
  const ScopedSubnormals mode(Subnormals::Keep);
  for (const ScalarOp op : {Add,
                            Subtract,
                            Multiply,
                            Divide,
                            Remainder,
                            Fma,
                            Negate,
                            Abs,
                            Sign,
                            Maximum,
                            Minimum,
                            Equal,
                            NotEqual,
                            Less,
                            LessEqual,
                            IsFinite,
                            Select,
                            Floor,
                            Ceil,
                            RoundNearestEven,
                            RoundNearestAway,
                            NextAfter}) {
    check(op, ElementType::F32, std::bind_front(float_reference<float>, op));
    check(op, ElementType::F64, std::bind_front(float_reference<double>, op));
  }
}

Scalar converted(Scalar from, ElementType to) {
  const long double x = is_float(from.type) ? from.to_double() : static_cast<long double>(value_of(from));
  return with_type(to, [&]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    if (is_integer(to) && !is_float(from.type)) return Scalar::from_int(to, from.to_int());
    if (!is_integer(to)) return Scalar::of(static_cast<T>(x));
    return Scalar::of(static_cast<T>(std::isnan(x) ? 0 : std::clamp<long double>(x, Limits::min(), Limits::max())));
  });
}

TEST(ScalarExact, Casts) {
  const ScopedSubnormals mode(Subnormals::Keep);
  for (const ElementType from : kElementTypes) {
    for (const ElementType to : kElementTypes) {
      check(Convert, from, [&](Scalar x, Scalar, Scalar) { return converted(x, to); });
      if (bit_width(from) != bit_width(to)) continue;
      check(Bitcast, from, [&](Scalar x, Scalar, Scalar) { return Scalar{to, x.bits}; });
    }
  }
}

TEST(ScalarExact, FlushedSubnormalsCountAsZeros) {
  const Scalar tiny{ElementType::F32, 5};
  const Scalar minus_tiny{ElementType::F32, 0x80000005};
  const ScopedSubnormals mode(Subnormals::Flush);
  expect_result(Maximum, std::array{tiny, minus_tiny}, Scalar::of(0.0F));
  expect_result(Minimum, std::array{tiny, minus_tiny}, Scalar::of(-0.0F));
  expect_result(Floor, std::array{minus_tiny}, Scalar::of(-0.0F));
  expect_result(Log, std::array{tiny}, Scalar::of(-INFINITY));
  expect_result(Power, std::array{tiny, Scalar::of(-0.5F)}, Scalar::of(INFINITY));
  expect_result(Exp, std::array{Scalar::of(-90.0F)}, Scalar::of(0.0F));
  expect_result(Remainder, std::array{Scalar::of(1.0F), tiny}, Scalar::of(NAN));
}

}  // namespace
}  // namespace hotstart::graph
