#include "passes/types/complex_dot.h"

#include <utility>

#include "passes/dims.h"
#include "passes/shape_ops.h"

namespace hotstart::passes {

using namespace graph;

namespace {

constexpr int64_t kMinLargeElements = 1 << 14;
constexpr int64_t kMaxUses = 16;

/// Along a new dimension.
Expr stack(Expr first, Expr second, int64_t dim) {
  return {first.r, passes::stack(*first.r, {first.value, second.value}, dim)};
}

/// The inverse of `stack`.
ComplexExpr unstack(Expr both, int64_t dim) {
  const auto half = [&](int64_t i) { return Expr{both.r, take(*both.r, both.value, dim, i)}; };
  return {half(0), half(1)};
}

Dims free_extents(const Dims& shape, const Dims& batching, const Dims& contracting) {
  return pick(shape, other_dims(shape.size(), join({batching, contracting})));
}

Expr real_dot(const DotGeneral& dot, Expr lhs, Expr rhs) {
  const Dims shape =
      join({pick(lhs.shape(), dot.lhs_batching), free_extents(lhs.shape(), dot.lhs_batching, dot.lhs_contracting),
            free_extents(rhs.shape(), dot.rhs_batching, dot.rhs_contracting)});
  return {lhs.r, lhs.r->make(dot, {lhs.value, rhs.value}, {lhs.element(), shape})};
}

/// The two parts of the small operand become rows of one matrix.
ComplexExpr small_times_large(DotGeneral dot, ComplexExpr small, const ComplexFactor& large) {
  for (Dims* dims : {&dot.lhs_batching, &dot.lhs_contracting}) {
    for (int64_t& dim : *dims) ++dim;
  }
  const auto batch = std::ssize(dot.lhs_batching);
  const auto small_rank = std::ssize(small.re.shape());
  const auto large_rank = std::ssize(large.parts.re.shape());
  const Expr pairs{small.re.r, large.pairs};
  if (pairs.value.valid() && !dot.rhs_contracting.empty() && dot.rhs_contracting.back() == large_rank - 1) {
    // The sum runs over the parts too.
    dot.lhs_contracting.push_back(small_rank + 1);
    dot.rhs_contracting.push_back(large_rank);
    const Expr rows = stack(stack(small.re, -small.im, small_rank), stack(small.im, small.re, small_rank), 0);
    return unstack(real_dot(dot, rows, pairs), batch);
  }
  const Expr rows = stack(small.re, small.im, 0);
  ComplexExpr products;
  if (pairs.value.valid() && !contains(join({dot.rhs_batching, dot.rhs_contracting}), large_rank - 1)) {
    const Expr all = real_dot(dot, rows, pairs);
    products = unstack(all, std::ssize(all.shape()) - 1);
  } else {
    products = {real_dot(dot, rows, large.parts.re), real_dot(dot, rows, large.parts.im)};
  }
  const ComplexExpr by_real = unstack(products.re, batch);
  const ComplexExpr by_imaginary = unstack(products.im, batch);
  return {by_real.re - by_imaginary.im, by_real.im + by_imaginary.re};
}

}  // namespace

std::optional<ComplexExpr> thin_dot(Rewriter& r, DotGeneral dot, ComplexFactor lhs, ComplexFactor rhs) {
  const bool swaps = product(lhs.parts.re.shape()) > product(rhs.parts.re.shape());
  if (swaps) {
    std::swap(lhs, rhs);
    dot = {dot.rhs_batching, dot.lhs_batching, dot.rhs_contracting, dot.lhs_contracting};
  }
  const Dims rows = free_extents(lhs.parts.re.shape(), dot.lhs_batching, dot.lhs_contracting);
  const Dims columns = free_extents(rhs.parts.re.shape(), dot.rhs_batching, dot.rhs_contracting);
  if (product(rhs.parts.re.shape()) < kMinLargeElements || product(rows) > kMaxUses ||
      product(columns) < 4 * product(rows)) {
    return std::nullopt;
  }
  const ComplexExpr result = small_times_large(dot, lhs.parts, rhs);
  if (!swaps) return result;
  const size_t batch = dot.lhs_batching.size();
  const Dims back =
      join({sequence(batch), sequence(columns.size(), batch + rows.size()), sequence(rows.size(), batch)});
  return ComplexExpr{{&r, r.transpose(result.re.value, back)}, {&r, r.transpose(result.im.value, back)}};
}

}  // namespace hotstart::passes
