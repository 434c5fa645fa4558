#include <algorithm>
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
using library::LuSpec;

namespace {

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
  Values results = is_tiny_matrix(false, std::max(spec.rows, spec.columns), type.elements())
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

}  // namespace hotstart::passes
