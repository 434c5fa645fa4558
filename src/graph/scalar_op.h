#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "base/types.h"

namespace hotstart::graph {

/// Sets of element types.
enum TypeSet : uint8_t {
  kBools = 1,
  kSigned = 2,
  kUnsigned = 4,
  kFloats = 8,
  kIntegers = kSigned | kUnsigned,
  kBits = kBools | kIntegers,
  kNumbers = kIntegers | kFloats,
  kAnyType = kBools | kNumbers,
};

/// How an op's types relate. "The operand type" is that of its last operand.
enum class Typing : uint8_t {
  Same,       // The operands and the result have one type.
  Predicate,  // The operands have one type, and the result is Bool.
  Select,     // The first operand is Bool, and the others have the result's type.
  Cast,       // The result has a type of its own; for Bitcast, one of the same width.
};

// Every elementwise op: X(id, name, operands, operand types, typing, cost in simple vector instructions).
// Each is defined for all inputs, once, in graph/scalar/.
// clang-format off
#define HOTSTART_SCALAR_OPS(X)                                                \
  X(Add,                  "add",                    2, kAnyType,  Same, 1)      \
  X(Subtract,             "subtract",               2, kNumbers,  Same, 1)      \
  X(Multiply,             "multiply",               2, kAnyType,  Same, 1)      \
  X(Divide,               "divide",                 2, kNumbers,  Same, 6)      \
  X(Remainder,            "remainder",              2, kNumbers,  Same, 20)     \
  X(Fma,                  "fma",                    3, kFloats,   Same, 1)      \
  X(MulHi,                "mulhi",                  2, kIntegers, Same, 4)      \
  X(Negate,               "negate",                 1, kNumbers,  Same, 1)      \
  X(Abs,                  "abs",                    1, kNumbers,  Same, 1)      \
  X(Sign,                 "sign",                   1, kNumbers,  Same, 3)      \
  X(Maximum,              "maximum",                2, kAnyType,  Same, 3)      \
  X(Minimum,              "minimum",                2, kAnyType,  Same, 3)      \
  X(Power,                "power",                  2, kNumbers,  Same, 70)     \
  X(And,                  "and",                    2, kBits,     Same, 1)      \
  X(Or,                   "or",                     2, kBits,     Same, 1)      \
  X(Xor,                  "xor",                    2, kBits,     Same, 1)      \
  X(Not,                  "not",                    1, kBits,     Same, 1)      \
  X(ShiftLeft,            "shift_left",             2, kIntegers, Same, 1)      \
  X(ShiftRightLogical,    "shift_right_logical",    2, kIntegers, Same, 1)      \
  X(ShiftRightArithmetic, "shift_right_arithmetic", 2, kIntegers, Same, 1)      \
  X(Popcount,             "popcnt",                 1, kIntegers, Same, 8)      \
  X(CountLeadingZeros,    "count_leading_zeros",    1, kIntegers, Same, 12)     \
  X(Equal,                "equal",                  2, kAnyType,  Predicate, 1) \
  X(NotEqual,             "not_equal",              2, kAnyType,  Predicate, 1) \
  X(Less,                 "less",                   2, kAnyType,  Predicate, 1) \
  X(LessEqual,            "less_equal",             2, kAnyType,  Predicate, 1) \
  X(IsFinite,             "is_finite",              1, kFloats,   Predicate, 2) \
  X(Select,               "select",                 3, kAnyType,  Select, 1)    \
  X(Convert,              "convert",                1, kAnyType,  Cast, 1)      \
  X(Bitcast,              "bitcast",                1, kAnyType,  Cast, 0)      \
  X(Floor,                "floor",                  1, kFloats,   Same, 1)      \
  X(Ceil,                 "ceil",                   1, kFloats,   Same, 1)      \
  X(RoundNearestEven,     "round_nearest_even",     1, kFloats,   Same, 1)      \
  X(RoundNearestAway,     "round_nearest_afz",      1, kFloats,   Same, 4)      \
  X(NextAfter,            "next_after",             2, kFloats,   Same, 20)     \
  X(Sqrt,                 "sqrt",                   1, kFloats,   Same, 8)      \
  X(Rsqrt,                "rsqrt",                  1, kFloats,   Same, 14)     \
  X(Cbrt,                 "cbrt",                   1, kFloats,   Same, 44)     \
  X(Exp,                  "exponential",            1, kFloats,   Same, 16)     \
  X(Expm1,                "exponential_minus_one",  1, kFloats,   Same, 20)     \
  X(Log,                  "log",                    1, kFloats,   Same, 22)     \
  X(Log1p,                "log_plus_one",           1, kFloats,   Same, 26)     \
  X(Logistic,             "logistic",               1, kFloats,   Same, 26)     \
  X(Sin,                  "sine",                   1, kFloats,   Same, 24)     \
  X(Cos,                  "cosine",                 1, kFloats,   Same, 24)     \
  X(Tan,                  "tan",                    1, kFloats,   Same, 48)     \
  X(Tanh,                 "tanh",                   1, kFloats,   Same, 22)     \
  X(Atan2,                "atan2",                  2, kFloats,   Same, 40)     \
  X(Asin,                 "asin",                   1, kFloats,   Same, 34)     \
  X(Acos,                 "acos",                   1, kFloats,   Same, 36)     \
  X(Atan,                 "atan",                   1, kFloats,   Same, 30)     \
  X(Sinh,                 "sinh",                   1, kFloats,   Same, 34)     \
  X(Cosh,                 "cosh",                   1, kFloats,   Same, 26)     \
  X(Asinh,                "asinh",                  1, kFloats,   Same, 52)     \
  X(Acosh,                "acosh",                  1, kFloats,   Same, 44)     \
  X(Atanh,                "atanh",                  1, kFloats,   Same, 38)     \
  X(Erf,                  "erf",                    1, kFloats,   Same, 24)     \
  X(Erfc,                 "erfc",                   1, kFloats,   Same, 52)     \
  X(ErfInv,               "erf_inv",                1, kFloats,   Same, 36)     \
  X(Lgamma,               "lgamma",                 1, kFloats,   Same, 220)    \
  X(Digamma,              "digamma",                1, kFloats,   Same, 240)    \
  X(Polygamma,            "polygamma",              2, kFloats,   Same, 2400)   \
  X(Zeta,                 "zeta",                   2, kFloats,   Same, 2200)   \
  X(BesselI1e,            "bessel_i1e",             1, kFloats,   Same, 56)
// clang-format on

enum class ScalarOp : uint8_t {
#define HOTSTART_ENUMERATOR(id, ...) id,
  HOTSTART_SCALAR_OPS(HOTSTART_ENUMERATOR)
#undef HOTSTART_ENUMERATOR
};

struct ScalarOpInfo {
  ScalarOp op;
  std::string_view name;  // StableHLO's or CHLO's, where they have the op.
  int operands;
  TypeSet types;
  Typing typing;
  int cost;
};

#define HOTSTART_ROW(id, name, operands, types, typing, cost) \
  ScalarOpInfo{ScalarOp::id, name, operands, types, Typing::typing, cost},
inline constexpr std::array kScalarOps{HOTSTART_SCALAR_OPS(HOTSTART_ROW)};
#undef HOTSTART_ROW

constexpr std::span<const ScalarOpInfo> scalar_ops() { return kScalarOps; }
constexpr const ScalarOpInfo& info(ScalarOp op) { return kScalarOps[static_cast<size_t>(op)]; }

constexpr bool has_type(TypeSet set, ElementType type) {
  if (type == ElementType::Bool) return (set & kBools) != 0;
  if (is_complex(type)) return false;
  if (is_float(type)) return (set & kFloats) != 0;
  return (set & (is_signed(type) ? kSigned : kUnsigned)) != 0;
}

/// Whether the graph may hold `op` on complex operands. Kernels never do.
bool takes_complex(ScalarOp op);

/// Whether swapping the two operands keeps the result, but for the bits of a NaN.
bool is_commutative(ScalarOp op);

/// Whether a fold by `op` may be reassociated and reordered.
constexpr bool is_monoid(ScalarOp op) {
  using enum ScalarOp;
  return op == Add || op == Multiply || op == Maximum || op == Minimum || op == And || op == Or || op == Xor;
}

/// The element that leaves every other unchanged, for an op that `is_monoid`.
std::optional<Scalar> identity_of(ScalarOp op, ElementType type);

/// Applies `op` to one element, in the thread's subnormal mode, with the bits that kernels give.
Scalar evaluate(ScalarOp op, ElementType result, std::span<const Scalar> operands);

}  // namespace hotstart::graph
