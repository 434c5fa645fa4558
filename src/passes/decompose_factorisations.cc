#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "ffi/lapack/names.h"
#include "graph/custom_call.h"
#include "passes/dims.h"
#include "passes/expression.h"
#include "passes/library_calls.h"
#include "passes/passes.h"
#include "passes/rewriter.h"
#include "passes/shape_ops.h"

namespace hotstart::passes {

using namespace graph;
using library::CholeskySpec;
using library::LuSpec;
using library::TriangularSolveSpec;

namespace {

// Real matrices up to this size are written out as core ops, which can run inside a loop's kernel. The ops grow with
// the cube of the size. With more elements than this in all, the library's vectors are worth more.
constexpr int64_t kMaxTinySize = 6;
constexpr int64_t kMaxTinyElements = 256;

bool is_tiny(bool complex, int64_t n, int64_t elements) {
  return !complex && (n == 1 || (n <= kMaxTinySize && elements <= kMaxTinyElements));
}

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

Values write_out(Rewriter& r, const LuSpec& spec, Value operand) {
  const int64_t m = spec.rows, n = spec.columns;
  const Value flat = r.reshape(operand, {spec.batch, m * n});
  std::vector<Expr> a(m * n);
  for (int64_t at = 0; at < m * n; ++at) a[at] = {&r, take(r, flat, 1, at)};
  const Expr zero{&r, r.splat({ElementType::I32}, {spec.batch})};
  Values pivots(spec.steps());
  Expr first_zero = zero;
  for (int64_t k = 0; k < spec.steps(); ++k) {
    Expr chosen = zero.like(k + 1);
    Expr largest = abs(a[k * n + k]);
    for (int64_t i = k + 1; i < m; ++i) {
      const Expr is_larger = largest < abs(a[i * n + k]);
      chosen = select(is_larger, i + 1, chosen);
      largest = select(is_larger, abs(a[i * n + k]), largest);
    }
    pivots[k] = chosen.value;
    const std::vector<Expr> leaving(a.begin() + k * n, a.begin() + (k + 1) * n);
    for (int64_t i = k + 1; i < m; ++i) {
      const Expr swaps = equal(chosen, i + 1);
      for (int64_t j = 0; j < n; ++j) {
        a[k * n + j] = select(swaps, a[i * n + j], a[k * n + j]);
        a[i * n + j] = select(swaps, leaving[j], a[i * n + j]);
      }
    }
    const Expr is_zero = equal(a[k * n + k], 0.0);
    first_zero = select(is_zero & equal(first_zero, 0), k + 1, first_zero);
    const Expr divisor = select(is_zero, 1.0, a[k * n + k]);
    for (int64_t i = k + 1; i < m; ++i) {
      a[i * n + k] = a[i * n + k] / divisor;
      for (int64_t j = k + 1; j < n; ++j) a[i * n + j] = fma(-a[i * n + k], a[k * n + j], a[i * n + j]);
    }
  }
  Values factors(a.size());
  std::ranges::transform(a, factors.begin(), &Expr::value);
  return {stack(r, std::move(factors), 1), stack(r, std::move(pivots), 1), first_zero.value};
}

Values decompose_cholesky(Rewriter& r, const Op& op) {
  const TensorType& type = r.type(op.results[0]);
  const CholeskySpec spec{.element = type.element,
                          .complex = op.results.size() == 2,
                          .batch = leading_product(type.shape, type.shape.size() - 2),
                          .n = type.shape.back(),
                          .lower = op.as<Cholesky>()->lower};
  if (is_tiny(spec.complex, spec.n, type.elements())) return {write_out(r, spec, op.operands[0])};
  return call_library(r, {spec}, op.operands, std::vector(op.results.size(), type.shape));
}

Dims swap_of_last_two(size_t rank) {
  Dims swap = sequence(rank);
  std::swap(swap[rank - 2], swap.back());
  return swap;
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
  if (is_tiny(spec.complex, spec.n, type.elements())) return {write_out(r, spec, operands[0], operands[1])};
  return call_library(r, {spec}, std::move(operands), std::vector(parts, type.shape));
}

/// The matrices of a call of getrf that the library can take over. A call with the wrong types stays, and is refused.
const TensorType* small_lu_of(const Op& op) {
  if (!op.is<CustomCall>()) return nullptr;
  const CustomCallSpec& spec = *op.as<CustomCall>()->spec;
  const std::optional<ffi::lapack::Target> target = ffi::lapack::parse_target(spec.target);
  const auto* call = std::get_if<ffi::CallSpec>(&spec.convention);
  if (!target || target->routine != "getrf" || is_complex(target->element)) return nullptr;
  if (call == nullptr || call->operands.size() != 1 || call->results.size() != 3) return nullptr;
  const TensorType& type = call->operands[0].tensor;
  if (type.element != target->element || type.rank() < 2) return nullptr;
  const auto [least, most] = std::minmax(type.shape.back(), type.shape[type.rank() - 2]);
  const Dims batch(type.shape.begin(), type.shape.end() - 2);
  const bool is_valid = call->results[0].tensor == type &&
                        call->results[1].tensor == TensorType{ElementType::I32, join({batch, {least}})} &&
                        call->results[2].tensor == TensorType{ElementType::I32, batch};
  return is_valid && (most <= library::kMaxLuSize || type.elements() == 0) ? &type : nullptr;
}

Values decompose_lu(Rewriter& r, const Op& op) {
  const TensorType& type = *small_lu_of(op);
  if (type.elements() == 0) {
    Values zeros;
    for (const Value result : op.results) zeros.push_back(r.splat({r.type(result).element}, r.shape(result)));
    return zeros;
  }
  const size_t rank = type.shape.size();
  const LuSpec spec{type.element, leading_product(type.shape, rank - 2), type.shape[rank - 2], type.shape.back()};
  // LAPACK's matrices are stored by columns.
  const Dims swap = swap_of_last_two(rank);
  const Value a = r.transpose(r.reshape(op.operands[0], pick(type.shape, swap)), swap);
  Values results = is_tiny(false, std::max(spec.rows, spec.columns), type.elements())
                       ? write_out(r, spec, a)
                       : call_library(r, {spec}, {a}, {type.shape, r.shape(op.results[1]), r.shape(op.results[2])});
  results[0] = r.transpose(r.reshape(results[0], type.shape), swap);
  for (size_t i = 0; i < results.size(); ++i) results[i] = r.reshape(results[i], r.shape(op.results[i]));
  return results;
}

}  // namespace

bool decompose_small_lus(Function& function) {
  return Rewriter::run_on([](const Op& op) { return small_lu_of(op) != nullptr; }, function, decompose_lu);
}

bool decompose_factorisations(Function& function) {
  // `simplify` has removed the empty ones.
  return Rewriter::run_on(
      [](const Op& op) { return op.is<Cholesky>() || op.is<TriangularSolve>(); }, function,
      [](Rewriter& r, Op& op) { return op.is<Cholesky>() ? decompose_cholesky(r, op) : decompose_solve(r, op); });
}

}  // namespace hotstart::passes
