#include <optional>
#include <utility>

#include "passes/dims.h"
#include "passes/library_calls.h"
#include "passes/passes.h"
#include "passes/products.h"
#include "passes/rewriter.h"

namespace hotstart::passes {

using namespace graph;
using library::MatmulSpec;

namespace {

// Below these numbers of multiplications, in all and for one of a batch, packing costs more than it saves, and a
// fusion can merge with its neighbours and run inside a loop's kernel.
constexpr int64_t kSmallProduct = 1 << 15;
constexpr int64_t kTinyProduct = 1 << 9;
/// A sum this short is written out, at less cost than storing its result.
constexpr int64_t kShortSum = 4;
/// A float operand whose elements are each used more often than this repays a widened copy, for the faster kernels.
constexpr int64_t kMaxUsesOfNarrowFloats = 32;

/// Where a tensor's elements lie inside `base`.
struct StridedView {
  Value base;
  int64_t offset = 0;
  Dims strides;
  std::optional<ElementType> stored;  // The type of those in `base`, if they have been widened since.
};

/// The strides of the same elements under another shape, if there are any.
std::optional<Dims> reshape_strides(const Dims& from, const Dims& strides, const Dims& to) {
  Dims result(to.size());
  size_t next = from.size();
  int64_t run = 1;  // The elements left in the current evenly strided run.
  int64_t stride = 1;
  for (size_t i = to.size(); i-- > 0;) {
    while (run % to[i] != 0) {
      --next;
      if (from[next] == 1) continue;
      if (run == 1) stride = strides[next];
      if (strides[next] != stride * run) return std::nullopt;
      run *= from[next];
    }
    result[i] = stride;
    stride *= to[i];
    run /= to[i];
  }
  return result;
}

StridedView dense_view(const Rewriter& r, Value value) { return {value, 0, row_major_strides(r.shape(value))}; }

StridedView view_through_producers(const Rewriter& r, Value value, bool widens, int depth = 8) {
  if (const std::optional<Widening> widening = widens ? as_widening(r, value) : std::nullopt) {
    StridedView view = view_through_producers(r, widening->source, false, depth);
    view.stored = widening->stored;
    return view;
  }
  const Op* op = r.producer(value);
  if (op == nullptr || depth == 0 || !(op->is<Transpose>() || op->is<Slice>() || op->is<Reshape>())) {
    return dense_view(r, value);
  }
  StridedView view = view_through_producers(r, op->operands[0], widens, depth - 1);
  if (const auto* transpose = op->as<Transpose>()) {
    view.strides = pick(view.strides, transpose->permutation);
  } else if (const auto* slice = op->as<Slice>()) {
    for (size_t i = 0; i < view.strides.size(); ++i) {
      view.offset += slice->start[i] * view.strides[i];
      view.strides[i] *= slice->strides[i];
    }
  } else if (std::optional<Dims> strides = reshape_strides(r.shape(op->operands[0]), view.strides, r.shape(value))) {
    view.strides = std::move(*strides);
  } else {
    return dense_view(r, value);
  }
  return view;
}

/// An operand of a product, as a batch of matrices.
struct Factor {
  Value value;
  Dims batch, rows, columns;

  int64_t extent(const Rewriter& r, const Dims& dims) const { return product(pick(r.shape(value), dims)); }
  Value in_order(Rewriter& r) const {
    const Dims permutation = join({batch, rows, columns});
    return permutation == sequence(permutation.size()) ? value : r.transpose(value, permutation);
  }
};

struct Matrices {
  Value base;
  MatmulSpec::View view;
  Dims batch_strides;
};

/// Fails unless the rows and the columns each have one stride, and one of the two is contiguous.
std::optional<Matrices> as_matrices(const Rewriter& r, const Factor& factor, const StridedView& view) {
  bool contiguous = false;
  const auto stride_of = [&](const Dims& dims) -> std::optional<int64_t> {
    const int64_t extent = factor.extent(r, dims);
    const auto strides = reshape_strides(pick(r.shape(factor.value), dims), pick(view.strides, dims), {extent});
    if (!strides) return std::nullopt;
    contiguous |= extent > 1 && (*strides)[0] == 1;
    return (*strides)[0];
  };
  const std::optional<int64_t> row_stride = stride_of(factor.rows);
  const std::optional<int64_t> column_stride = stride_of(factor.columns);
  if (!row_stride || !column_stride || !contiguous) return std::nullopt;
  return Matrices{view.base, {view.offset, *row_stride, *column_stride, view.stored}, pick(view.strides, factor.batch)};
}

Matrices as_matrices(Rewriter& r, Factor factor, bool widens) {
  if (auto matrices = as_matrices(r, factor, view_through_producers(r, factor.value, widens)))
    return std::move(*matrices);
  // If there must be a copy, it is a narrow one.
  const std::optional<Widening> widening = widens ? as_widening(r, factor.value) : std::nullopt;
  StridedView view = dense_view(r, widening ? widening->source : factor.value);
  if (widening) view.stored = widening->stored;
  if (auto matrices = as_matrices(r, factor, view)) return std::move(*matrices);
  factor.value = view.base;
  const StridedView copy = dense_view(r, factor.in_order(r));
  return {copy.base,
          {0, factor.extent(r, factor.columns), 1, view.stored},
          pick(copy.strides, sequence(factor.batch.size()))};
}

Value call_matmul(Rewriter& r, const Factor& a, const Factor& b, const TensorType& result) {
  const int64_t m = a.extent(r, a.rows);
  const int64_t n = b.extent(r, b.columns);
  // Of floats, only the larger operand is read narrow: the other alone would not repay the slower kernels.
  const bool is_exact = !is_float(result.element);
  const Matrices left = as_matrices(r, a, is_exact || (n < m && n <= kMaxUsesOfNarrowFloats));
  const Matrices right = as_matrices(r, b, is_exact || (m <= n && m <= kMaxUsesOfNarrowFloats));
  MatmulSpec spec{result.element, m, n, b.extent(r, b.rows), left.view, right.view};
  for (size_t i = 0; i < a.batch.size(); ++i) {
    if (result.shape[i] > 1) spec.batch.push_back({result.shape[i], left.batch_strides[i], right.batch_strides[i]});
  }
  return call_library(r, {std::move(spec)}, {left.base, right.base}, {result.shape})[0];
}

/// The library sums narrow integers in 32 bits, of which the low ones are the same. A sum of bools counts the true
/// terms.
Value call_widened_matmul(Rewriter& r, Factor a, Factor b, const TensorType& result) {
  const bool may_overflow = result.element == ElementType::Bool && b.extent(r, b.rows) > UINT32_MAX;
  const ElementType wide = may_overflow ? ElementType::I64 : ElementType::I32;
  for (Value* value : {&a.value, &b.value}) {
    if (result.element == ElementType::U16) *value = r.cast(ScalarOp::Bitcast, *value, ElementType::I16);
    *value = r.cast(ScalarOp::Convert, *value, wide);
  }
  return call_matmul(r, a, b, {wide, result.shape});
}

/// The transposes are free where they fuse. Where one is hoisted out of a loop, it leaves the layout that lets
/// vectors run along the result.
Value multiply_and_sum(Rewriter& r, Factor a, Factor b, const TensorType& result) {
  if (b.extent(r, b.columns) == 1) {
    std::swap(a, b);
    std::swap(a.rows, a.columns);
    std::swap(b.rows, b.columns);
  }
  const int64_t batch = a.extent(r, a.batch);
  const int64_t m = a.extent(r, a.rows);
  const int64_t k = b.extent(r, b.rows);
  const int64_t n = b.extent(r, b.columns);
  const Dims shape{batch, m, k, n};
  const Value left = r.broadcast(r.reshape(a.in_order(r), {batch, m, k}), {0, 1, 2}, shape);
  const Value right = r.broadcast(r.reshape(b.in_order(r), {batch, k, n}), {0, 2, 3}, shape);
  const Value terms = r.apply(ScalarOp::Multiply, {left, right});
  return r.reshape(r.reduce(ScalarOp::Add, terms, r.splat({result.element}, {}), {2}), result.shape);
}

Value decompose_dot(Rewriter& r, const Op& op) {
  const DotGeneral& dot = *op.as<DotGeneral>();
  const ElementType wanted = r.type(op.results[0]).element;
  const TensorType result{sum_type(r, op), r.shape(op.results[0])};
  const Value lhs = r.cast(ScalarOp::Convert, op.operands[0], result.element);
  const Value rhs = r.cast(ScalarOp::Convert, op.operands[1], result.element);
  const Factor a{lhs, dot.lhs_batching, other_dims(r.shape(lhs).size(), join({dot.lhs_batching, dot.lhs_contracting})),
                 dot.lhs_contracting};
  const Factor b{rhs, dot.rhs_batching, dot.rhs_contracting,
                 other_dims(r.shape(rhs).size(), join({dot.rhs_batching, dot.rhs_contracting}))};

  const int64_t k = b.extent(r, b.rows);
  const int64_t outputs = a.extent(r, a.rows) * b.extent(r, b.columns);
  if (result.elements() > kMaxElements / k) {
    throw Error(StatusCode::ResourceExhausted,
                fmt::format("dot_general needs more than {} multiplications", kMaxElements), op.location);
  }
  const bool fuses =
      outputs == 1 || k <= kShortSum || outputs * k <= kTinyProduct || result.elements() * k <= kSmallProduct;
  if (fuses) return r.cast(ScalarOp::Convert, multiply_and_sum(r, a, b, result), wanted);
  const bool is_narrow = size_of(result.element) < 4;
  return r.cast(ScalarOp::Convert, is_narrow ? call_widened_matmul(r, a, b, result) : call_matmul(r, a, b, result),
                wanted);
}

}  // namespace

bool decompose_dots(Function& function) {
  return Rewriter::run_on([](const Op& op) { return op.is<DotGeneral>(); }, function,
                          [](Rewriter& r, Op& op) { return Values{decompose_dot(r, op)}; });
}

}  // namespace hotstart::passes
