#pragma once

// The language in which every scalar op is written once: statically typed values over a builder, which may compute at
// once or emit code. A builder `B` is a small handle that provides
//
//   Raw<T>                          the lanes of a value of element type T;
//   constant(T)
//   emit<Primitive, Result>(raws...)
//   if_any(mask, usual, make)       `make()` if any lane of the mask is true, which is seldom, and `usual` if not;
//   while_any(state, active, step)  `state = step(state, mask)` while any lane of `mask = active(state)` is true.
//
// Builders give the same bits as long as the ops keep two rules. Both matter only where subnormals are flushed.
// - No float arithmetic has a literal identity (x * 1, x + -0), which a compiler would drop.
// - What comes out of a float `min` or `max` goes through arithmetic, as only some of their encodings flush.

#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

namespace hotstart::graph::scalar {

// The lanewise opcodes of the kernel IR, which defines them.
// clang-format off
#define HOTSTART_PRIMITIVES(X)                                                                                   \
  X(Opaque) X(Add) X(Sub) X(Mul) X(Div) X(Rem) X(MulHi) X(Fma) X(Neg) X(Abs) X(Min) X(Max) X(Sqrt) X(Floor)      \
  X(Ceil) X(Trunc) X(RoundEven) X(And) X(Or) X(Xor) X(Not) X(Shl) X(Shr) X(Popcount) X(Clz) X(Eq) X(Ne) X(Lt)    \
  X(Le) X(Select) X(Convert) X(Bitcast)
// clang-format on

enum class Primitive : uint8_t {
#define HOTSTART_ENUMERATOR(id) id,
  HOTSTART_PRIMITIVES(HOTSTART_ENUMERATOR)
#undef HOTSTART_ENUMERATOR
};

template <class B, class T>
struct Value {
  using Element = T;
  using Raw = typename B::template Raw<T>;
  template <class U>
  using As = Value<B, U>;

  [[no_unique_address]] B builder;
  Raw raw;
};

template <class V>
concept AnyValue = requires { typename V::template As<bool>; };
template <class V>
concept FloatValue = std::floating_point<typename V::Element>;
template <class V>
concept BoolValue = std::same_as<typename V::Element, bool>;
template <class V>
concept IntegerValue = std::integral<typename V::Element> && !BoolValue<V>;

template <class V>
using ElementOf = typename V::Element;
template <class V>
using Mask = typename V::template As<bool>;

/// The unsigned integer that is as wide as T.
template <class T>
using Bits = std::conditional_t<sizeof(T) <= 2, std::conditional_t<sizeof(T) == 1, uint8_t, uint16_t>,
                                std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>;

/// The first argument for f32, and the second for f64.
template <class T>
constexpr auto by_type(auto single, auto twice) {
  if constexpr (sizeof(T) == 4) {
    return single;
  } else {
    return twice;
  }
}

/// `x` as a value of the same type as `like`. This is how an operand may be a plain number.
template <AnyValue V, class X>
V lift(V like, X x) {
  if constexpr (AnyValue<X>) {
    return x;
  } else {
    return {like.builder, like.builder.constant(static_cast<ElementOf<V>>(x))};
  }
}

template <class First, class... Rest>
auto first_value(First first, Rest... rest) {
  if constexpr (AnyValue<First>) {
    return first;
  } else {
    return first_value(rest...);
  }
}

/// Applies a primitive to operands of one type. The result has that type too, unless `Result` names another.
template <Primitive P, class Result = void, class... Operands>
auto emit(Operands... operands) {
  const auto like = first_value(operands...);
  using V = decltype(like);
  using R = std::conditional_t<std::is_void_v<Result>, ElementOf<V>, Result>;
  return typename V::template As<R>{like.builder, like.builder.template emit<P, R>(lift(like, operands).raw...)};
}

#define HOTSTART_UNARY(name, primitive)   \
  template <AnyValue V>                   \
  V name(V x) {                           \
    return emit<Primitive::primitive>(x); \
  }
#define HOTSTART_BINARY(name, primitive, Result, ...)       \
  template <class X, class Y>                               \
    requires(AnyValue<X> || AnyValue<Y>)                    \
  auto name(X x, Y y) {                                     \
    return emit<Primitive::primitive, Result>(__VA_ARGS__); \
  }

HOTSTART_UNARY(operator-, Neg)
HOTSTART_UNARY(operator~, Not)
HOTSTART_UNARY(opaque, Opaque)
HOTSTART_UNARY(abs, Abs)
HOTSTART_UNARY(sqrt, Sqrt)
HOTSTART_UNARY(floor, Floor)
HOTSTART_UNARY(ceil, Ceil)
HOTSTART_UNARY(trunc, Trunc)
HOTSTART_UNARY(round_even, RoundEven)
HOTSTART_UNARY(popcount, Popcount)
HOTSTART_UNARY(count_leading_zeros, Clz)
HOTSTART_BINARY(operator+, Add, void, x, y)
HOTSTART_BINARY(operator-, Sub, void, x, y)
HOTSTART_BINARY(operator*, Mul, void, x, y)
HOTSTART_BINARY(operator/, Div, void, x, y)
HOTSTART_BINARY(operator%, Rem, void, x, y)
HOTSTART_BINARY(operator&, And, void, x, y)
HOTSTART_BINARY(operator|, Or, void, x, y)
HOTSTART_BINARY(operator^, Xor, void, x, y)
HOTSTART_BINARY(operator<<, Shl, void, x, y)
HOTSTART_BINARY(operator>>, Shr, void, x, y)
HOTSTART_BINARY(operator==, Eq, bool, x, y)
HOTSTART_BINARY(operator!=, Ne, bool, x, y)
HOTSTART_BINARY(operator<, Lt, bool, x, y)
HOTSTART_BINARY(operator<=, Le, bool, x, y)
HOTSTART_BINARY(operator>, Lt, bool, y, x)
HOTSTART_BINARY(operator>=, Le, bool, y, x)
HOTSTART_BINARY(mul_hi, MulHi, void, x, y)
// On a tie or a NaN these two give `y`.
HOTSTART_BINARY(min, Min, void, x, y)
HOTSTART_BINARY(max, Max, void, x, y)

#undef HOTSTART_UNARY
#undef HOTSTART_BINARY

template <class X, class Y, class Z>
  requires(AnyValue<X> || AnyValue<Y>)
auto fma(X x, Y y, Z z) {
  return emit<Primitive::Fma>(x, y, z);
}

template <BoolValue M, class X, class Y>
auto select(M mask, X if_true, Y if_false) {
  auto result = first_value(if_true, if_false);
  result.raw = mask.builder.template emit<Primitive::Select, ElementOf<decltype(result)>>(
      mask.raw, lift(result, if_true).raw, lift(result, if_false).raw);
  return result;
}

/// As static_cast. A float that an integer type cannot hold gives some value of that type.
template <class To, AnyValue V>
auto cast(V x) {
  if constexpr (std::is_same_v<To, ElementOf<V>>) {
    return x;
  } else {
    return emit<Primitive::Convert, To>(x);
  }
}

template <class To, AnyValue V>
auto bitcast(V x) {
  if constexpr (std::is_same_v<To, ElementOf<V>>) {
    return x;
  } else {
    return emit<Primitive::Bitcast, To>(x);
  }
}

template <AnyValue V>
auto bits_of(V x) {
  return bitcast<Bits<ElementOf<V>>>(x);
}

/// `select(mask, rare(), usual)`, where `rare` runs only if some lane needs it.
template <AnyValue V, class F>
V rarely(Mask<V> mask, V usual, const F& rare) {
  return {usual.builder, usual.builder.if_any(mask.raw, usual.raw, [&] { return select(mask, rare(), usual).raw; })};
}

/// In each lane, `while (active(state)) state = step(state)`. A lane that has finished keeps its state.
template <AnyValue V, size_t N, class Active, class Step>
std::array<V, N> iterate(const std::array<V, N>& start, const Active& active, const Step& step) {
  using Raws = std::array<typename V::Raw, N>;
  const auto builder = start[0].builder;
  const auto wrap = [&](const Raws& raws) {
    std::array<V, N> state = start;
    for (size_t i = 0; i < N; ++i) state[i].raw = raws[i];
    return state;
  };
  Raws first;
  for (size_t i = 0; i < N; ++i) first[i] = start[i].raw;
  return wrap(builder.while_any(
      first, [&](const Raws& raws) { return active(wrap(raws)).raw; },
      [&](Raws raws, typename Mask<V>::Raw mask) {
        const std::array<V, N> state = wrap(raws);
        const std::array<V, N> next = step(state);
        for (size_t i = 0; i < N; ++i) raws[i] = select(Mask<V>{builder, mask}, next[i], state[i]).raw;
        return raws;
      }));
}

}  // namespace hotstart::graph::scalar
