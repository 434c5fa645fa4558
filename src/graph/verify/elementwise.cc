// Constants, and ops that work on each element alone.

#include <algorithm>

#include "graph/verify/op_verifier.h"

namespace hotstart::graph::verification {

void OpVerifier::operator()(const Constant& kind) const {
  arity(0, 1);
  if (!kind.bytes) fail("it has no elements");
  const int64_t size = std::ssize(*kind.bytes);
  if (size != result().bytes() && size != size_of(result().element)) {
    fail("expected {} bytes for {}, found {}", result().bytes(), to_string(result()), size);
  }
}

void OpVerifier::operator()(const Iota& kind) const {
  arity(0, 1);
  dimension("the dimension", kind.dimension, result().rank());
  if (result().element == ElementType::Bool) fail("expected a result of numbers, found {}", to_string(result()));
}

void OpVerifier::operator()(const Elementwise& kind) const {
  const ScalarOpInfo& scalar = info(kind.op);
  arity(scalar.operands, 1);
  const TensorType& last = operand(scalar.operands - 1);
  if (!(is_complex(last.element) ? takes_complex(kind.op) : has_type(scalar.types, last.element))) {
    fail("it is not defined for elements of type {}", name_of(last.element));
  }
  for (int i = 0; i + 1 < scalar.operands; ++i) {
    expect_operand(i, scalar.typing == Typing::Select && i == 0 ? ElementType::Bool : last.element, last.shape);
  }
  if (scalar.typing == Typing::Cast) {
    expect_result(0, result().element, last.shape);
  } else if (kind.op == ScalarOp::Abs) {
    expect_result(0, part_type(last.element), last.shape);
  } else {
    expect_result(0, scalar.typing == Typing::Predicate ? ElementType::Bool : last.element, last.shape);
  }
  if (kind.op == ScalarOp::Bitcast && bit_width(last.element) != bit_width(result().element)) {
    fail("expected types of one width, found {} and {}", name_of(last.element), name_of(result().element));
  }
}

void OpVerifier::operator()(const Complex& /*kind*/) const {
  arity(2, 1);
  native_floats();
  expect_operand(1, operand().element, operand().shape);
  expect_result(0, complex_type(operand().element), operand().shape);
}

void OpVerifier::operator()(const Imag& /*kind*/) const {
  arity(1, 1);
  if (!is_complex(operand().element)) fail("expected a complex operand, found {}", to_string(operand()));
  expect_result(0, part_type(operand().element), operand().shape);
}

void OpVerifier::operator()(const Rebitcast& /*kind*/) const {
  arity(1, 1);
  const int from = bit_width(operand().element);
  const int to = bit_width(result().element);
  if (std::max(from, to) % std::min(from, to) != 0)
    fail("{} bits do not divide into {}", std::max(from, to), std::min(from, to));
  Dims shape = operand().shape;
  if (from == to) {
    if (is_complex(operand().element) || is_complex(result().element)) return expect_result(0, result().element, shape);
    fail("expected types of different widths, found two of {} bits", from);
  } else if (from > to) {
    shape.push_back(from / to);
  } else if (shape.empty() || shape.back() != to / from) {
    fail("expected an operand whose last dimension is {}, found {}", to / from, to_string(operand()));
  } else {
    shape.pop_back();
  }
  expect_result(0, result().element, shape);
}

void OpVerifier::operator()(const ReducePrecision& kind) const {
  arity(1, 1);
  floats();
  if (kind.exponent_bits < 1 || kind.mantissa_bits < 0 ||
      std::max(kind.exponent_bits, kind.mantissa_bits) > INT32_MAX) {
    fail("expected at least 1 exponent bit and 0 mantissa bits, each an i32, found e{}m{}", kind.exponent_bits,
         kind.mantissa_bits);
  }
  expect_result(0, operand().element, operand().shape);
}

void OpVerifier::operator()(const Barrier& /*kind*/) const {
  arity(1, 1);
  expect_result(0, operand().element, operand().shape);
}

void OpVerifier::operator()(const Check& kind) const {
  arity(2, 0);
  expect_operand(1, operand().element, operand().shape);
  if (kind.kind == Check::Kind::WithinUlps && !kind.bits_of && !is_complex(operand().element)) floats();
  if (kind.min_ulps > kind.max_ulps) fail("expected a range of ULPs, found {} to {}", kind.min_ulps, kind.max_ulps);
  if (!(kind.tolerance >= 0)) fail("expected a tolerance of at least 0, found {}", kind.tolerance);
}

void OpVerifier::native_floats() const {
  if (is_float(operand().element) && is_native(operand().element)) return;
  fail("expected an operand of f32 or f64, found {}", to_string(operand()));
}

}  // namespace hotstart::graph::verification
