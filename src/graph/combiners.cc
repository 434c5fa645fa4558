#include "graph/combiners.h"

#include <algorithm>
#include <functional>

namespace hotstart::graph {

namespace {

const Op* producer_in(const Region& region, Value value) {
  const auto found =
      std::find_if(region.ops.begin(), region.ops.end(), [&](const Op& op) { return contains(op.results, value); });
  return found != region.ops.end() ? &*found : nullptr;
}

using Pattern = std::function<bool(Value)>;

Pattern is(Value wanted) {
  return [=](Value value) { return value == wanted; };
}

Pattern applies(const Region& region, ScalarOp wanted, const std::vector<Pattern>& operands) {
  return [=, &region](Value value) {
    const Op* op = producer_in(region, value);
    if (op == nullptr || !op->is(wanted)) return false;
    const auto match = [](const Pattern& pattern, Value operand) { return pattern(operand); };
    return std::equal(operands.begin(), operands.end(), op->operands.begin(), match) ||
           (is_commutative(wanted) && std::equal(operands.begin(), operands.end(), op->operands.rbegin(), match));
  };
}

}  // namespace

std::optional<ScalarOp> monoid_at(const Region& combiner, size_t position) {
  const Op* op = producer_in(combiner, combiner.results[position]);
  if (op == nullptr || !op->is<Elementwise>() || op->operands.size() != 2) return std::nullopt;
  const ScalarOp scalar_op = op->as<Elementwise>()->op;
  const bool combines = contains(op->operands, combiner.parameters[position]) &&
                        contains(op->operands, combiner.parameters[combiner.results.size() + position]);
  return combines && is_monoid(scalar_op) ? std::optional(scalar_op) : std::nullopt;
}

bool has_only_monoids(const Region& combiner) {
  for (size_t position = 0; position < combiner.results.size(); ++position) {
    if (!monoid_at(combiner, position)) return false;
  }
  return true;
}

std::optional<ScalarOp> extremum_of(const Region& combiner) {
  using enum ScalarOp;
  if (combiner.results.size() != 2) return std::nullopt;
  const Pattern a = is(combiner.parameters[0]);
  const Pattern a_index = is(combiner.parameters[1]);
  const Pattern b = is(combiner.parameters[2]);
  const Pattern b_index = is(combiner.parameters[3]);
  const auto op = [&](ScalarOp wanted, const std::vector<Pattern>& operands) {
    return applies(combiner, wanted, operands);
  };
  for (const ScalarOp extremum : {Maximum, Minimum}) {
    const Pattern wins = op(Or, {extremum == Maximum ? op(Less, {b, a}) : op(Less, {a, b}), op(NotEqual, {a, a})});
    const Pattern ties = op(And, {op(Equal, {a, b}), op(Less, {a_index, b_index})});
    if (op(Select, {wins, a, b})(combiner.results[0]) &&
        op(Select, {op(Or, {wins, ties}), a_index, b_index})(combiner.results[1])) {
      return extremum;
    }
  }
  return std::nullopt;
}

}  // namespace hotstart::graph
