// The scalar ops on plain numbers.

#include <cmath>

#include "graph/scalar/expand.h"

namespace hotstart::graph {
namespace {

using scalar::Primitive;

/// The same value, which the compiler can no longer fold.
template <class T>
T hidden(T x) {
  const volatile T copy = x;
  return copy;
}

template <Primitive P, std::floating_point T>
T compute(T x, T y = 0, T z = 0) {
  using enum Primitive;
  if constexpr (P == Opaque) return hidden(x);
  if constexpr (P == Add) return x + y;
  if constexpr (P == Sub) return x - y;
  if constexpr (P == Mul) return x * y;
  if constexpr (P == Div) return x / y;
  if constexpr (P == Fma) return std::fma(x, y, z);
  if constexpr (P == Neg) return -x;
  if constexpr (P == Abs) return std::abs(x);
  if constexpr (P == Min) return x < y ? x : y;
  if constexpr (P == Max) return x > y ? x : y;
  if constexpr (P == Sqrt) return std::sqrt(x);
  // Rounding instructions flush their operand, but a library's routines need not.
  if constexpr (P == Floor) return std::floor(x * hidden<T>(1));
  if constexpr (P == Ceil) return std::ceil(x * hidden<T>(1));
  if constexpr (P == Trunc) return std::trunc(x);
  if constexpr (P == RoundEven) return std::nearbyint(x);
}

/// In 64 bits, which the caller wraps to T.
template <Primitive P, std::integral T>
uint64_t compute(T x, T y = 0) {
  using enum Primitive;
  using Wide = std::conditional_t<std::is_signed_v<T>, __int128_t, __uint128_t>;
  constexpr int kWidth = 8 * sizeof(T);
  const auto a = static_cast<uint64_t>(static_cast<Wide>(x));
  const auto b = static_cast<uint64_t>(static_cast<Wide>(y));
  if constexpr (P == Add) return a + b;
  if constexpr (P == Sub) return a - b;
  if constexpr (P == Mul) return a * b;
  if constexpr (P == Div) return x / y;
  if constexpr (P == Rem) return x % y;
  if constexpr (P == MulHi) return static_cast<Wide>(x) * y >> kWidth;
  if constexpr (P == Neg) return -a;
  if constexpr (P == Abs) return x < 0 ? -a : a;
  if constexpr (P == Min) return x < y ? a : b;
  if constexpr (P == Max) return x > y ? a : b;
  if constexpr (P == And) return a & b;
  if constexpr (P == Or) return a | b;
  if constexpr (P == Xor) return a ^ b;
  if constexpr (P == Not) return std::is_same_v<T, bool> ? a ^ 1 : ~a;
  if constexpr (P == Shl) return a << (b % kWidth);
  if constexpr (P == Shr) return x >> (b % kWidth);
  if constexpr (P == Popcount) return std::popcount(static_cast<scalar::Bits<T>>(x));
  if constexpr (P == Clz) return std::countl_zero(static_cast<scalar::Bits<T>>(x));
}

/// A compiler that sees a comparison with zero may test the bits instead, which would not flush.
template <Primitive P, class T>
bool compare(T x, T y) {
  if constexpr (std::is_floating_point_v<T>) {
    x = hidden(x);
    y = hidden(y);
  }
  if constexpr (P == Primitive::Eq) return x == y;
  if constexpr (P == Primitive::Ne) return x != y;
  if constexpr (P == Primitive::Lt) return x < y;
  if constexpr (P == Primitive::Le) return x <= y;
}

/// The builder that computes at once, on one lane.
struct Evaluator {
  template <class T>
  using Raw = T;

  template <class T>
  T load(Scalar value) const {
    INVARIANT(value.type == element_type_of<T>());
    return value.as<T>();
  }

  template <class T>
  Scalar store(T value) const {
    return Scalar::of(value);
  }

  template <class T>
  T constant(T value) const {
    return value;
  }

  template <Primitive P, class Result, class T, class... Rest>
  Result emit(T x, Rest... rest) const {
    using enum Primitive;
    if constexpr (P == Eq || P == Ne || P == Lt || P == Le) {
      return compare<P>(x, rest...);
    } else if constexpr (P == Select) {
      return std::array{rest...}[x ? 0 : 1];
    } else if constexpr (P == Bitcast) {
      return std::bit_cast<Result>(x);
    } else if constexpr (P == Convert) {
      if constexpr (std::is_floating_point_v<T> && std::is_integral_v<Result>) {
        using Limits = std::numeric_limits<Result>;
        if (!(x >= Limits::min() && x < scalar::two_to(Limits::digits))) return 0;
      }
      return static_cast<Result>(x);
    } else {
      return static_cast<Result>(compute<P>(x, rest...));
    }
  }

  template <class T, class Make>
  T if_any(bool mask, T usual, const Make& make) const {
    return mask ? make() : usual;
  }

  template <class State, class Active, class Step>
  State while_any(State state, const Active& active, const Step& step) const {
    while (active(state)) state = step(state, true);
    return state;
  }
};

}  // namespace

Scalar evaluate(ScalarOp op, ElementType result, std::span<const Scalar> operands) {
  INVARIANT(!operands.empty());
  return scalar::expand(Evaluator(), op, operands.back().type, result, operands);
}

}  // namespace hotstart::graph
