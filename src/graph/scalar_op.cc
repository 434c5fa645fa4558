#include "graph/scalar_op.h"

#include <algorithm>
#include <array>
#include <limits>

namespace hotstart::graph {

bool takes_complex(ScalarOp op) {
  using enum ScalarOp;
  static constexpr std::array kOps{Add,   Subtract, Multiply, Divide,    Negate, Abs,     Sign, Maximum, Minimum, Power,
                                   Equal, NotEqual, Less,     LessEqual, Select, Convert, Sqrt, Rsqrt,   Cbrt,    Exp,
                                   Expm1, Log,      Log1p,    Logistic,  Sin,    Cos,     Tan,  Tanh,    Atan2,   Asin,
                                   Acos,  Atan,     Sinh,     Cosh,      Asinh,  Acosh,   Atanh};
  return std::ranges::find(kOps, op) != kOps.end();
}

bool is_commutative(ScalarOp op) {
  using enum ScalarOp;
  return is_monoid(op) || op == Equal || op == NotEqual || op == MulHi;
}

std::optional<Scalar> identity_of(ScalarOp op, ElementType type) {
  return with_type(type, [&]<class T>(T) -> std::optional<Scalar> {
    using Limits = std::numeric_limits<T>;
    switch (op) {
      case ScalarOp::Add: return Scalar::of(static_cast<T>(-0.0));
      case ScalarOp::Or:
      case ScalarOp::Xor: return Scalar::from_int(type, 0);
      case ScalarOp::Multiply: return Scalar::from_int(type, 1);
      case ScalarOp::And: return Scalar::from_int(type, -1);
      case ScalarOp::Maximum: return Scalar::of<T>(Limits::has_infinity ? -Limits::infinity() : Limits::lowest());
      case ScalarOp::Minimum: return Scalar::of<T>(Limits::has_infinity ? Limits::infinity() : Limits::max());
      default: return std::nullopt;
    }
  });
}

}  // namespace hotstart::graph
