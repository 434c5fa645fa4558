// Products, transforms and factorisations.

#include <algorithm>

#include "graph/verify/op_verifier.h"

namespace hotstart::graph::verification {

void OpVerifier::operator()(const DotGeneral& kind) const {
  arity(2, 1);
  const TensorType& lhs = operand(0);
  const TensorType& rhs = operand(1);
  const DimSet lhs_used = distinct("the lhs contracting dimensions", kind.lhs_contracting, lhs.rank(),
                                   distinct("the lhs batching dimensions", kind.lhs_batching, lhs.rank()));
  const DimSet rhs_used = distinct("the rhs contracting dimensions", kind.rhs_contracting, rhs.rank(),
                                   distinct("the rhs batching dimensions", kind.rhs_batching, rhs.rank()));
  paired("batching dimensions", lhs, kind.lhs_batching, rhs, kind.rhs_batching);
  paired("contracting dimensions", lhs, kind.lhs_contracting, rhs, kind.rhs_contracting);
  Dims shape;
  for (const int64_t batching : kind.lhs_batching) shape.push_back(lhs.shape[batching]);
  for (const int64_t extent : without(lhs.shape, lhs_used)) shape.push_back(extent);
  for (const int64_t extent : without(rhs.shape, rhs_used)) shape.push_back(extent);
  expect_result(0, result().element, shape);
}

void OpVerifier::operator()(const Convolution& kind) const {
  arity(2, 1);
  const Dims& input = operand(0).shape;
  const Dims& kernel = operand(1).shape;
  if (input.size() < 2) fail("expected a batch and a feature dimension, found {}", to_string(operand()));
  count("dimensions of the kernel", kernel.size(), input.size());
  if (kind.feature_groups < 1 || kind.batch_groups < 1 || std::min(kind.feature_groups, kind.batch_groups) > 1) {
    fail("expected positive group counts, one of them 1, found {} and {}", kind.feature_groups, kind.batch_groups);
  }
  const int64_t inputs = kernel[kernel.size() - 2];
  if (input.back() != Wide{inputs} * kind.feature_groups) {
    fail("expected {} groups of {} input features, found {}", kind.feature_groups, inputs, input.back());
  }
  if (input[0] % kind.batch_groups != 0 || kernel.back() % (kind.feature_groups * kind.batch_groups) != 0) {
    fail("the groups do not divide a batch of {} with {} output features", input[0], kernel.back());
  }
  Dims shape = windows({input.begin() + 1, input.end() - 1}, {kernel.begin(), kernel.end() - 2}, kind.window);
  shape.insert(shape.begin(), input[0] / kind.batch_groups);
  shape.push_back(kernel.back());
  expect_result(0, result().element, shape);
}

void OpVerifier::operator()(const Fft& kind) const {
  const bool from_real = kind.kind == Fft::Kind::FromReal;
  const bool to_real = kind.kind == Fft::Kind::ToReal;
  const bool split = op_.operands.size() + op_.results.size() > 2;
  arity(split && !from_real ? 2 : 1, split && !to_real ? 2 : 1);
  const ElementType real = part_type(operand().element);
  if (!is_float(real) || !is_native(real)) fail("expected parts of f32 or f64, found {}", to_string(operand()));
  const auto axes = std::ssize(kind.lengths);
  if (axes < 1 || axes > std::min(3, operand().rank()) || std::ranges::min(kind.lengths) < 0) {
    fail("expected 1 to 3 lengths for {}, found {}", to_string(operand()), show(kind.lengths));
  }
  Dims whole = operand().shape;
  std::ranges::copy(kind.lengths, whole.end() - axes);
  Dims half = whole;
  half.back() = whole.back() == 0 ? 0 : whole.back() / 2 + 1;
  const ElementType complex = split ? real : complex_type(real);
  for (size_t i = 0; i < op_.operands.size(); ++i)
    expect_operand(i, from_real ? real : complex, to_real ? half : whole);
  for (size_t i = 0; i < op_.results.size(); ++i) expect_result(i, to_real ? real : complex, from_real ? half : whole);
}

void OpVerifier::operator()(const Cholesky& /*kind*/) const {
  const size_t parts = op_.results.size() == 2 ? 2 : 1;
  arity(parts, parts);
  square_matrices();
  match("results", op_.results, op_.operands, function_);
}

void OpVerifier::operator()(const TriangularSolve& kind) const {
  const size_t parts = op_.results.size() == 2 ? 2 : 1;
  arity(2 * parts, parts);
  square_matrices();
  Dims shape = operand().shape;
  count("dimensions of b", operand(parts).rank(), shape.size());
  const size_t free = shape.size() - (kind.left_side ? 1 : 2);
  shape[free] = operand(parts).shape[free];
  for (size_t i = 0; i < parts; ++i) {
    expect_operand(parts + i, operand().element, shape);
    expect_result(i, operand().element, shape);
  }
}

void OpVerifier::square_matrices() const {
  const Dims& shape = operand().shape;
  if (!is_complex(operand().element)) floats();
  if (shape.size() >= 2 && shape.back() == shape[shape.size() - 2]) return;
  fail("expected square matrices, found {}", to_string(operand()));
}

}  // namespace hotstart::graph::verification
