#pragma once

// Functions that do the same to the same bytes share their code.

#include <bit>

#include "dispatch/functions/catalog.h"

namespace hotstart::dispatch {

/// The unsigned type of the same size.
constexpr ElementType bits_type(ElementType type) {
  using enum ElementType;
  return std::array{U8, U16, U32, U64}[std::countr_zero(static_cast<unsigned>(size_of(type)))];
}

constexpr bool ignores_sign(graph::ScalarOp op) {
  using enum graph::ScalarOp;
  return is_bitwise(op) || op == Add || op == Subtract || op == Multiply || op == Negate || op == Not ||
         op == ShiftLeft || op == ShiftRightLogical || op == ShiftRightArithmetic || op == Popcount ||
         op == CountLeadingZeros || op == Equal || op == NotEqual;
}

constexpr FunctionKey shared_conversion(FunctionKey key) {
  using enum ElementType;
  const bool copies = key.type == key.to;
  const bool drops_sign = is_integer(key.type) && !is_float(key.to) && size_of(key.to) <= size_of(key.type);
  if (copies || drops_sign || key.type == Bool) key.type = bits_type(key.type);
  if (copies || (!is_float(key.type) && is_integer(key.to))) key.to = bits_type(key.to);
  return key;
}

constexpr FunctionKey shared_operation(FunctionKey key) {
  using enum graph::ScalarOp;
  if (key.type == ElementType::Bool) {
    if (key.op == Add || key.op == Maximum) key.op = Or;
    if (key.op == Multiply || key.op == Minimum) key.op = And;
    if (key.op == NotEqual) key.op = Xor;
  }
  if (key.op == Select || is_bitwise(key.op) || (is_signed(key.type) && ignores_sign(key.op))) {
    key.type = bits_type(key.type);
  }
  return key;
}

/// The function whose code serves `key`.
constexpr FunctionKey shared_key(FunctionKey key) {
  using enum Family;
  if (key.family == Convert) return shared_conversion(key);
  if (key.family == Apply || key.family == Update || key.family == Fold || key.family == Halve) {
    return shared_operation(key);
  }
  return key;
}

}  // namespace hotstart::dispatch
