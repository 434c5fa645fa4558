#pragma once

// From a ScalarOp to its definition, for any builder.

#include <span>

#include "graph/scalar/arithmetic.h"
#include "graph/scalar/error_function.h"
#include "graph/scalar/exponential.h"
#include "graph/scalar/logarithm.h"
#include "graph/scalar/power.h"
#include "graph/scalar/special.h"
#include "graph/scalar/trigonometry.h"
#include "graph/scalar_op.h"

namespace hotstart::graph::scalar {

template <ScalarOp Op>
struct Tag {};

// `define(Tag<Op>(), operands...)` is the definition of every op but the casts.
#define HOTSTART_UNARY(id, ...)         \
  template <AnyValue V>                 \
  auto define(Tag<ScalarOp::id>, V x) { \
    return __VA_ARGS__;                 \
  }
#define HOTSTART_BINARY(id, ...)             \
  template <AnyValue V>                      \
  auto define(Tag<ScalarOp::id>, V x, V y) { \
    return __VA_ARGS__;                      \
  }

HOTSTART_BINARY(Add, add(x, y))
HOTSTART_BINARY(Subtract, x - y)
HOTSTART_BINARY(Multiply, multiply(x, y))
HOTSTART_BINARY(Divide, divide(x, y))
HOTSTART_BINARY(Remainder, remainder(x, y))
HOTSTART_BINARY(MulHi, mul_hi(x, y))
HOTSTART_UNARY(Negate, -x)
HOTSTART_UNARY(Abs, magnitude(x))
HOTSTART_UNARY(Sign, sign(x))
HOTSTART_BINARY(Maximum, maximum(x, y))
HOTSTART_BINARY(Minimum, minimum(x, y))
HOTSTART_BINARY(Power, power(x, y))
HOTSTART_BINARY(And, (x & y))
HOTSTART_BINARY(Or, x | y)
HOTSTART_BINARY(Xor, x ^ y)
HOTSTART_UNARY(Not, ~x)
HOTSTART_BINARY(ShiftLeft, shift_left(x, y))
HOTSTART_BINARY(ShiftRightLogical, shift_right_logical(x, y))
HOTSTART_BINARY(ShiftRightArithmetic, shift_right_arithmetic(x, y))
HOTSTART_UNARY(Popcount, popcount(x))
HOTSTART_UNARY(CountLeadingZeros, count_leading_zeros(x))
HOTSTART_BINARY(Equal, equal(x, y))
HOTSTART_BINARY(NotEqual, not_equal(x, y))
HOTSTART_BINARY(Less, less(x, y))
HOTSTART_BINARY(LessEqual, less_equal(x, y))
HOTSTART_UNARY(IsFinite, is_finite(x))
HOTSTART_UNARY(Floor, floor(x))
HOTSTART_UNARY(Ceil, ceil(x))
HOTSTART_UNARY(RoundNearestEven, round_even(x))
HOTSTART_UNARY(RoundNearestAway, round_away(x))
HOTSTART_BINARY(NextAfter, next_after(x, y))
HOTSTART_UNARY(Sqrt, sqrt(x))
HOTSTART_UNARY(Rsqrt, rsqrt(x))
HOTSTART_UNARY(Cbrt, cbrt(x))
HOTSTART_UNARY(Exp, exp(x))
HOTSTART_UNARY(Expm1, expm1(x))
HOTSTART_UNARY(Log, log(x))
HOTSTART_UNARY(Log1p, log1p(x))
HOTSTART_UNARY(Logistic, logistic(x))
HOTSTART_UNARY(Sin, sin(x))
HOTSTART_UNARY(Cos, cos(x))
HOTSTART_UNARY(Tan, tan(x))
HOTSTART_UNARY(Tanh, tanh(x))
HOTSTART_BINARY(Atan2, atan2(x, y))
HOTSTART_UNARY(Asin, asin(x))
HOTSTART_UNARY(Acos, acos(x))
HOTSTART_UNARY(Atan, atan(x))
HOTSTART_UNARY(Sinh, sinh(x))
HOTSTART_UNARY(Cosh, cosh(x))
HOTSTART_UNARY(Asinh, asinh(x))
HOTSTART_UNARY(Acosh, acosh(x))
HOTSTART_UNARY(Atanh, atanh(x))
HOTSTART_UNARY(Erf, erf(x))
HOTSTART_UNARY(Erfc, erfc(x))
HOTSTART_UNARY(ErfInv, erf_inv(x))
HOTSTART_UNARY(Lgamma, cast<ElementOf<V>>(lgamma(cast<double>(x))))
HOTSTART_UNARY(Digamma, cast<ElementOf<V>>(digamma(cast<double>(x))))
HOTSTART_BINARY(Polygamma, cast<ElementOf<V>>(polygamma(cast<double>(x), cast<double>(y))))
HOTSTART_BINARY(Zeta, cast<ElementOf<V>>(zeta(cast<double>(x), cast<double>(y))))
HOTSTART_UNARY(BesselI1e, bessel_i1e(x))

#undef HOTSTART_UNARY
#undef HOTSTART_BINARY

template <AnyValue V>
V define(Tag<ScalarOp::Fma>, V x, V y, V z) {
  return fma(x, y, z);
}

template <AnyValue V>
V define(Tag<ScalarOp::Select>, Mask<V> mask, V x, V y) {
  return select(mask, x, y);
}

/// Applies an op to operands of type T. The builder's `load<T>` and `store` convert from and to `Untyped`.
template <ScalarOp Op, int Operands, TypeSet Types, class T, class B, class Untyped>
Untyped expand_op(B builder, ElementType result, std::span<const Untyped> operands) {
  const auto operand = [&]<class U = T>(size_t i) {
    return Value<B, U>{builder, builder.template load<U>(operands[i])};
  };
  if constexpr (!has_type(Types, element_type_of<T>())) {
    UNREACHABLE();
  } else if constexpr (Op == ScalarOp::Convert) {
    return with_type(result, [&]<class To>(To) { return builder.store(convert<To>(operand(0)).raw); });
  } else if constexpr (Op == ScalarOp::Bitcast) {
    return with_type(result, [&]<class To>(To) -> Untyped {
      if constexpr (sizeof(To) == sizeof(T) && std::is_same_v<To, bool> == std::is_same_v<T, bool>) {
        return builder.store(bitcast<To>(operand(0)).raw);
      }
      UNREACHABLE();
    });
  } else if constexpr (Op == ScalarOp::Select) {
    return builder.store(define(Tag<Op>(), operand.template operator()<bool>(0), operand(1), operand(2)).raw);
  } else if constexpr (Operands == 1) {
    return builder.store(define(Tag<Op>(), operand(0)).raw);
  } else if constexpr (Operands == 2) {
    return builder.store(define(Tag<Op>(), operand(0), operand(1)).raw);
  } else {
    return builder.store(define(Tag<Op>(), operand(0), operand(1), operand(2)).raw);
  }
}

/// Applies an op that is known only at run time. `type` is that of the last operand.
template <class B, class Untyped>
Untyped expand(B builder, ScalarOp op, ElementType type, ElementType result, std::span<const Untyped> operands) {
  INVARIANT(std::ssize(operands) == info(op).operands);
  return with_type(type, [&]<class T>(T) -> Untyped {
    switch (op) {
#define HOTSTART_CASE(id, name, count, types, ...) \
  case ScalarOp::id: return expand_op<ScalarOp::id, count, types, T>(builder, result, operands);
      HOTSTART_SCALAR_OPS(HOTSTART_CASE)
#undef HOTSTART_CASE
    }
    UNREACHABLE();
  });
}

}  // namespace hotstart::graph::scalar
