#include <optional>

#include "graph/combiners.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace hotstart::passes {

using namespace graph;

namespace {

/// Bounds the recursion, and the work for one long sum.
constexpr int kMaxUpdates = 16;

bool is_zero(const Rewriter& r, Value value) {
  const std::optional<Scalar> splat = r.splat_of(value);
  return splat && splat->to_double() == 0;
}

/// What a dynamic update adds to its operand's window, if that is all it does.
std::optional<Value> added_to_window(const Rewriter& r, const Op& update) {
  if (is_zero(r, update.operands[0])) return update.operands[1];
  const Op* sum = r.producer(update.operands[1]);
  const Op* old = sum != nullptr && sum->is(ScalarOp::Add) ? r.producer_if<DynamicSlice>(sum->operands[0]) : nullptr;
  const bool is_same_window =
      old != nullptr && old->operands[0] == update.operands[0] &&
      std::ranges::equal(std::span(old->operands).subspan(1), std::span(update.operands).subspan(2));
  return is_same_window ? std::optional(sum->operands[1]) : std::nullopt;
}

/// Whether `value` is zeros with a few things added to them, and only this sum needs it.
bool is_sparse(const Rewriter& r, Value value, int updates = kMaxUpdates) {
  const Op* op = r.producer(value);
  if (op == nullptr || updates == 0 || !r.has_one_use(value)) return false;
  if (op->is<Reshape>()) return is_sparse(r, op->operands[0], updates - 1);
  const bool adds = op->is<Scatter>() ? monoid_of(op->regions[0]) == ScalarOp::Add
                                      : op->is<DynamicUpdateSlice>() && added_to_window(r, *op);
  return adds && (is_zero(r, op->operands[0]) || is_sparse(r, op->operands[0], updates - 1));
}

/// base + sparse, in the shape of `sparse`.
Value add_onto(Rewriter& r, Value base, Value sparse) {
  if (is_zero(r, sparse)) return r.reshape(base, r.shape(sparse));
  const Op& op = *r.producer(sparse);
  const TensorType& type = r.type(sparse);
  Values operands = op.operands;
  operands[0] = add_onto(r, base, operands[0]);
  if (op.is<Reshape>()) return r.reshape(operands[0], type.shape);
  if (op.is<Scatter>()) return r.make(op.kind, std::move(operands), {type}, r.combiner(ScalarOp::Add, type.element))[0];
  Values window = operands;
  window.erase(window.begin() + 1);
  const Value old = r.make(DynamicSlice{}, std::move(window), r.type(operands[1]));
  operands[1] = r.apply(ScalarOp::Add, {old, *added_to_window(r, op)});
  return r.make(op.kind, std::move(operands), type);
}

}  // namespace

bool add_in_place(Function& function) {
  const auto wanted = [](const Op& op) { return op.is(ScalarOp::Add); };
  if (!has_op(function.body, updates_in_place)) return false;
  return Rewriter::run_on(wanted, function, [](Rewriter& r, Op& op) -> Rewriter::Replacement {
    for (const size_t i : {1, 0}) {
      if (is_sparse(r, op.operands[i])) return Values{add_onto(r, op.operands[1 - i], op.operands[i])};
    }
    return std::nullopt;
  });
}

}  // namespace hotstart::passes
