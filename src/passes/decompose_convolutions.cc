#include <algorithm>
#include <bit>
#include <optional>
#include <unordered_map>
#include <utility>

#include "passes/convolution_plan.h"
#include "passes/dims.h"
#include "passes/library_calls.h"
#include "passes/passes.h"
#include "passes/products.h"
#include "passes/rewriter.h"
#include "passes/shape_ops.h"
#include "passes/windows.h"

namespace hotstart::passes {

using namespace graph;

namespace {

// Up to this many multiplications in all, or for each output of a filter with one channel, a fusion does as well, and
// it can merge with its neighbours and run inside a loop's kernel.
constexpr int64_t kSmallConvolution = 1 << 12;
constexpr int64_t kShortFilter = 9;

/// For each result of a convolution that is transposed, the permutation.
using WantedOrders = std::unordered_map<Value, Dims, IdHash>;

void find_wanted_orders(const Region& region, WantedOrders& orders) {
  for (const Op& op : region.ops) {
    for (const Region& inner : op.regions) find_wanted_orders(inner, orders);
    if (op.is<Convolution>()) orders[op.results[0]] = {};
    if (!op.is<Transpose>()) continue;
    if (const auto found = orders.find(op.operands[0]); found != orders.end()) {
      found->second = op.as<Transpose>()->permutation;
    }
  }
}

/// The order in which the value's dimensions lie in what it is transposed from.
Dims order_of(const Rewriter& r, Value value) {
  const Op* op = r.producer_if<Transpose>(value);
  return op != nullptr ? inverse_of(op->as<Transpose>()->permutation) : sequence(r.shape(value).size());
}

/// Where a tensor's elements lie inside `base`.
struct KernelView {
  Value base;
  int64_t offset = 0;
  Dims strides;
};

KernelView view_through_producers(const Rewriter& r, Value value, int depth = 4) {
  const Op* op = r.producer(value);
  if (op == nullptr || depth == 0 || !(op->is<Transpose>() || op->is<Reverse>())) {
    return {value, 0, row_major_strides(r.shape(value))};
  }
  KernelView view = view_through_producers(r, op->operands[0], depth - 1);
  if (const auto* transpose = op->as<Transpose>()) {
    view.strides = pick(view.strides, transpose->permutation);
    return view;
  }
  for (const int64_t dim : op->as<Reverse>()->dimensions) {
    view.offset += (r.shape(value)[dim] - 1) * view.strides[dim];
    view.strides[dim] = -view.strides[dim];
  }
  return view;
}

class Decomposer {
 public:
  Decomposer(Rewriter& r, const Op& op, Dims wanted_order)
      : r_(r),
        op_(op),
        kind_(*op.as<Convolution>()),
        input_(r.shape(op.operands[0])),
        kernel_(r.shape(op.operands[1])),
        result_(r.type(op.results[0])),
        rank_(input_.size()),
        wanted_order_(wanted_order.empty() ? sequence(rank_) : std::move(wanted_order)) {}

  Value run() {
    if (product(input_) == 0 || product(kernel_) == 0) return r_.splat({result_.element}, result_.shape);
    choose_type();
    std::optional<Value> sums;
    if (is_pointwise()) {
      sums = multiply_matrices();
    } else if (is_float(element_) && !is_small()) {
      sums = call_convolve();
    }
    if (!sums) sums = multiply_and_sum();
    if (is_exact_) sums = r_.cast(ScalarOp::Convert, *sums, signed_of_size(size_of(element_)));
    return r_.cast(ScalarOp::Convert, *sums, result_.element);
  }

 private:
  int64_t terms() const { return product(kernel_) / kernel_.back(); }

  bool is_small() const {
    const bool is_filter =
        input_.back() == 1 && kernel_.back() == 1 && kind_.window.base_dilation == Dims(rank_ - 2, 1);
    return result_.elements() <= kSmallConvolution / terms() || (is_filter && terms() <= kShortFilter);
  }

  bool is_pointwise() const {
    return terms() == kernel_[rank_ - 2] && kind_.feature_groups * kind_.batch_groups == 1 &&
           kind_.window == plain_window(rank_ - 2) && order_of(r_, op_.operands[0]) == sequence(rank_) &&
           wanted_order_ == sequence(rank_);
  }

  /// Integers so narrow that floats hold all their sums exactly run as floats.
  void choose_type() {
    element_ = sum_type(r_, op_);
    int bits = std::bit_width(static_cast<uint64_t>(terms() - 1));
    for (const Value operand : op_.operands) {
      const ElementType element = r_.type(operand).element;
      bits += bit_width(element) - (is_signed(element) ? 1 : 0);
      if (result_.element == ElementType::Bool && element != ElementType::Bool) bits += 64;
    }
    is_exact_ = !is_float(element_) && !is_small() && bits <= 53;
    if (is_exact_) element_ = bits <= 24 ? ElementType::F32 : ElementType::F64;
  }

  Value converted(Value value) { return r_.cast(ScalarOp::Convert, value, element_); }
  Value zero() { return r_.splat({element_}, {}); }

  Value multiply_matrices() {
    const Value matrix = r_.reshape(converted(op_.operands[1]), {terms(), kernel_.back()});
    return r_.make(DotGeneral{.lhs_contracting = {std::ssize(input_) - 1}, .rhs_contracting = {0}},
                   {converted(op_.operands[0]), matrix}, {element_, result_.shape});
  }

  std::optional<Value> call_convolve() {
    const KernelView view = view_through_producers(r_, op_.operands[1]);
    const std::optional<ConvolutionPlan> plan =
        plan_convolution({kind_, element_, is_exact_, input_, kernel_, result_.shape, order_of(r_, op_.operands[0]),
                          wanted_order_, view.offset, view.strides});
    if (!plan) return std::nullopt;
    const Dims& order = plan->input_order;
    Values operands{
        pad(r_, converted(r_.transpose(op_.operands[0], order)), zero(), pick(plan->low, order),
            pick(plan->high, order)),
        converted(plan->kernel_order.empty() ? view.base : r_.transpose(op_.operands[1], plan->kernel_order))};
    if (plan->kernel_first) std::swap(operands[0], operands[1]);

    Value sums = call_library(r_, plan->routine, std::move(operands), {{plan->slices, product(plan->parts)}})[0];
    if (plan->slices > 1) sums = r_.reduce(ScalarOp::Add, sums, zero(), {0});
    sums = r_.reshape(r_.transpose(r_.reshape(sums, plan->parts), plan->permutation), plan->rounded);
    for (size_t i = 0; i < rank_; ++i) {
      sums = slice_along(r_, sums, static_cast<int64_t>(i), 0, result_.shape[wanted_order_[i]]);
    }
    // The user's transpose undoes this one.
    return r_.transpose(sums, inverse_of(wanted_order_));
  }

  /// The products have the dimensions [batch groups, batch, windows and their taps..., feature groups, inputs,
  /// outputs].
  Value multiply_and_sum() {
    const auto over_all = [](const Dims& spatial, int64_t others) { return join({{others}, spatial, {others}}); };
    const Window& given = kind_.window;
    const Window window{over_all(given.strides, 1), over_all(given.low, 0), over_all(given.high, 0),
                        over_all(given.base_dilation, 1), over_all(given.window_dilation, 1)};
    const Dims sizes = over_all({kernel_.begin(), kernel_.end() - 2}, 1);
    const int64_t outputs = kernel_.back() / kind_.feature_groups / kind_.batch_groups;
    check_window_limits(op_, input_, sizes, window, outputs);
    const Windows windows = windows_of(r_, pad_for(r_, converted(op_.operands[0]), zero(), window), sizes, window);

    const Dims& spread = r_.shape(windows.value);
    const Dims split = join({{kind_.batch_groups, result_.shape[0]},
                             {spread.begin() + 1, spread.end() - 1},
                             {kind_.feature_groups, kernel_[rank_ - 2]}});
    const Dims shape = join({split, {outputs}});
    const int64_t last = std::ssize(split);
    Dims summed = windows.taps;
    for (int64_t& dim : summed) ++dim;
    summed.push_back(last - 1);
    const Dims kernel_dims = join({summed, {0, last - 2, last}});
    const Value left = r_.broadcast(r_.reshape(windows.value, split), sequence(split.size()), shape);
    const Value right =
        r_.broadcast(r_.reshape(converted(op_.operands[1]), pick(shape, kernel_dims)), kernel_dims, shape);
    const Value sums = r_.reduce(ScalarOp::Add, r_.apply(ScalarOp::Multiply, {left, right}), zero(), summed);
    const int64_t features = kind_.feature_groups * outputs;
    const Dims by_group{kind_.batch_groups, result_.elements() / kernel_.back(), features};
    return r_.reshape(r_.transpose(r_.reshape(sums, by_group), {1, 0, 2}), result_.shape);
  }

  Rewriter& r_;
  const Op& op_;
  const Convolution& kind_;
  const Dims& input_;
  const Dims& kernel_;
  const TensorType& result_;
  size_t rank_;
  Dims wanted_order_;
  ElementType element_ = ElementType::F32;  // Of the sums.
  bool is_exact_ = false;                   // Whether they are floats that stand for integers.
};

}  // namespace

bool decompose_convolutions(Function& function) {
  WantedOrders orders;
  find_wanted_orders(function.body, orders);
  return Rewriter::run_on(
      [](const Op& op) { return op.is<Convolution>(); }, function,
      [&](Rewriter& r, Op& op) { return Values{Decomposer(r, op, orders.at(op.results[0])).run()}; });
}

}  // namespace hotstart::passes
