#include <cmath>
#include <utility>
#include <vector>

#include "passes/dims.h"
#include "passes/library_calls.h"
#include "passes/passes.h"
#include "passes/rewriter.h"
#include "passes/shape_ops.h"

namespace hotstart::passes {

using namespace graph;
using library::CholeskySpec;
using library::TriangularSolveSpec;

namespace {

/// c - a * b, with the library's rounding.
Value minus_product(Rewriter& r, Value c, Value a, Value b) {
  return r.apply(ScalarOp::Fma, {r.apply(ScalarOp::Negate, {a}), b, c});
}

Value write_out(Rewriter& r, const CholeskySpec& spec, Value operand) {
  const int64_t n = spec.n;
  const Value a = r.reshape(operand, {spec.batch, n * n});
  const Value zero = r.splat({spec.element}, {spec.batch});
  const auto at = [&](int64_t i, int64_t j) { return spec.lower ? j * n + i : i * n + j; };  // In the upper factor.
  Values factor(n * n, zero);
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = i; j < n; ++j) {
      Value rest = take(r, a, 1, at(i, j));
      for (int64_t k = 0; k < i; ++k) rest = minus_product(r, rest, factor[at(k, i)], factor[at(k, j)]);
      factor[at(i, j)] = j == i ? r.apply(ScalarOp::Sqrt, {rest}) : r.apply(ScalarOp::Divide, {rest, factor[at(i, i)]});
    }
  }
  // A pivot that is not positive makes every later one NaN.
  const Value positive = r.apply(ScalarOp::Less, {zero, factor.back()});
  const Value nan = r.splat(Scalar::from_float(spec.element, NAN), {spec.batch});
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = i; j < n; ++j) factor[at(i, j)] = r.apply(ScalarOp::Select, {positive, factor[at(i, j)], nan});
  }
  return r.reshape(stack(r, std::move(factor), 1), r.shape(operand));
}

Value write_out(Rewriter& r, const TriangularSolveSpec& spec, Value triangle, Value sides) {
  const int64_t n = spec.n;
  const Value a = r.reshape(triangle, {spec.batch, n * n});
  const Value b = r.reshape(sides, spec.left_side ? Dims{spec.batch, n, spec.count} : Dims{spec.batch, spec.count, n});
  const int64_t dimension = spec.left_side ? 1 : 2;
  const bool transposed = spec.transpose == spec.left_side;
  const auto coefficient = [&](int64_t i, int64_t k) {
    return r.broadcast(take(r, a, 1, transposed ? k * n + i : i * n + k), {0}, {spec.batch, spec.count});
  };
  const auto solved_at = [&](int64_t step) { return spec.lower == transposed ? n - 1 - step : step; };
  Values x(n);
  for (int64_t step = 0; step < n; ++step) {
    const int64_t i = solved_at(step);
    Value rest = take(r, b, dimension, i);
    for (int64_t k = 0; k < step; ++k) rest = minus_product(r, rest, coefficient(i, solved_at(k)), x[solved_at(k)]);
    x[i] = spec.unit_diagonal ? rest : r.apply(ScalarOp::Divide, {rest, coefficient(i, i)});
  }
  return r.reshape(stack(r, std::move(x), dimension), r.shape(sides));
}

Values decompose_cholesky(Rewriter& r, const Op& op) {
  const TensorType& type = r.type(op.results[0]);
  const CholeskySpec spec{.element = type.element,
                          .complex = op.results.size() == 2,
                          .batch = leading_product(type.shape, type.shape.size() - 2),
                          .n = type.shape.back(),
                          .lower = op.as<Cholesky>()->lower};
  if (is_tiny_matrix(spec.complex, spec.n, type.elements())) return {write_out(r, spec, op.operands[0])};
  return call_library(r, {spec}, op.operands, std::vector(op.results.size(), type.shape));
}

/// Whether the value is the transpose of each matrix of another.
bool transposes_matrices(const Rewriter& r, Value value) {
  const Op* op = r.producer_if<Transpose>(value);
  return op != nullptr && op->as<Transpose>()->permutation == swap_of_last_two(r.shape(value).size());
}

Values decompose_solve(Rewriter& r, const Op& op) {
  const TriangularSolve& solve = *op.as<TriangularSolve>();
  const TensorType& type = r.type(op.results[0]);
  const size_t parts = op.results.size();
  const size_t rank = type.shape.size();
  TriangularSolveSpec spec{.element = type.element,
                           .complex = parts == 2,
                           .batch = leading_product(type.shape, rank - 2),
                           .n = r.shape(op.operands[0]).back(),
                           .count = type.shape[rank - (solve.left_side ? 1 : 2)],
                           .left_side = solve.left_side,
                           .lower = solve.lower,
                           .unit_diagonal = solve.unit_diagonal,
                           .transpose = solve.transpose};
  Values operands = op.operands;
  if (transposes_matrices(r, operands[0]) && transposes_matrices(r, operands[parts - 1])) {
    for (size_t i = 0; i < parts; ++i) operands[i] = r.producer(operands[i])->operands[0];
    spec.lower = !spec.lower;
    spec.transpose = !spec.transpose;
  }
  if (is_tiny_matrix(spec.complex, spec.n, type.elements())) return {write_out(r, spec, operands[0], operands[1])};
  return call_library(r, {spec}, std::move(operands), std::vector(parts, type.shape));
}

}  // namespace

bool decompose_factorisations(Function& function) {
  // `simplify` has removed the empty ones.
  return Rewriter::run_on(
      [](const Op& op) { return op.is<Cholesky>() || op.is<TriangularSolve>(); }, function,
      [](Rewriter& r, Op& op) { return op.is<Cholesky>() ? decompose_cholesky(r, op) : decompose_solve(r, op); });
}

}  // namespace hotstart::passes
