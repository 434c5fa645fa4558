#include <algorithm>
#include <optional>

#include "passes/passes.h"
#include "passes/rewriter.h"

namespace hotstart::passes {

using namespace graph;

namespace {

// Unrolling lets the iterations fuse with each other, which saves a pass over memory for each.
constexpr int64_t kMaxUnrolledTrips = 8;
constexpr int64_t kMaxUnrolledOps = 400;

/// The number of iterations of a loop of the form `for (i = a; i < b; i += c)`, if it is at most kMaxUnrolledTrips.
std::optional<int64_t> short_trip_count(const Rewriter& r, const Op& loop) {
  const Region& condition = loop.regions[0];
  const Region& body = loop.regions[1];
  if (std::any_of(condition.ops.begin(), condition.ops.end(),
                  [](const Op& op) { return has_effect(op) || !op.regions.empty(); })) {
    return std::nullopt;
  }
  const Op* test = r.producer(condition.results[0]);
  if (test == nullptr || !test->is(ScalarOp::Less)) return std::nullopt;
  const auto found = std::find(condition.parameters.begin(), condition.parameters.end(), test->operands[0]);
  if (found == condition.parameters.end()) return std::nullopt;
  const auto position = found - condition.parameters.begin();
  const Op* next = r.producer(body.results[position]);
  if (next == nullptr || !next->is(ScalarOp::Add) || next->operands[0] != body.parameters[position]) {
    return std::nullopt;
  }
  std::optional<Scalar> counter = r.splat_of(loop.operands[position]);
  const std::optional<Scalar> bound = r.splat_of(test->operands[1]);
  const std::optional<Scalar> step = r.splat_of(next->operands[1]);
  if (!counter || !bound || !step || !is_integer(counter->type)) return std::nullopt;
  for (int64_t trips = 0; trips <= kMaxUnrolledTrips; ++trips) {
    if (evaluate(ScalarOp::Less, ElementType::Bool, std::array{*counter, *bound}).bits == 0) return trips;
    counter = evaluate(ScalarOp::Add, counter->type, std::array{*counter, *step});
  }
  return std::nullopt;
}

bool is_worth_unrolling(const Region& body, int64_t trips) {
  if (trips <= 1) return true;
  return trips * std::ssize(body.ops) <= kMaxUnrolledOps &&
         std::none_of(body.ops.begin(), body.ops.end(),
                      [](const Op& op) { return is_control_flow(op) || op.is<DotGeneral>() || op.is<Scatter>(); });
}

/// Points the users of state that never changes at its initial value. The next sweep rewrites those inside the loop,
/// and the state is then dead.
bool forward_invariant_state(Op& loop, Values& forwarded) {
  bool changed = false;
  const Region& body = loop.regions[1];
  for (size_t i = 0; i < loop.operands.size(); ++i) {
    if (body.results[i] != body.parameters[i] && body.results[i] != loop.operands[i]) continue;
    for (const Value value : {loop.results[i], loop.regions[0].parameters[i], body.parameters[i]}) {
      if (value.index >= forwarded.size()) forwarded.resize(value.index + 1);
      forwarded[value.index] = loop.operands[i];
    }
    changed = true;
  }
  return changed;
}

/// Inner loops go first, since state that an inner loop passes through may be invariant in the outer one too.
bool forward_invariant_state(Region& region, Values& forwarded) {
  bool changed = false;
  const auto resolve = [&](Values& values) {
    for (Value& value : values) {
      while (value.index < forwarded.size() && forwarded[value.index].valid()) value = forwarded[value.index];
    }
  };
  for (Op& op : region.ops) {
    resolve(op.operands);
    for (Region& inner : op.regions) changed |= forward_invariant_state(inner, forwarded);
    if (op.is<While>()) changed |= forward_invariant_state(op, forwarded);
  }
  resolve(region.results);
  return changed;
}

}  // namespace

bool simplify_control_flow(Function& function, const Options& options) {
  if (!has_control_flow(function.body)) return false;
  Values forwarded;
  bool changed = forward_invariant_state(function.body, forwarded);
  if (changed) forward_invariant_state(function.body, forwarded);
  if (!options.fold_constants) return changed;

  Rewriter::run(function, [&](Rewriter& r, Op& op) -> Rewriter::Replacement {
    if (op.is<Case>()) {
      const std::optional<Scalar> index = r.splat_of(op.operands[0]);
      if (!index && op.regions.size() > 1) return std::nullopt;
      changed = true;
      const auto branch = index ? static_cast<size_t>(index->to_int()) : 0;
      return r.inline_region(op.regions[std::min(branch, op.regions.size() - 1)], {});
    }
    if (!op.is<While>()) return std::nullopt;
    const std::optional<int64_t> trips = short_trip_count(r, op);
    if (!trips || !is_worth_unrolling(op.regions[1], *trips)) return std::nullopt;
    changed = true;
    Values state = op.operands;
    for (int64_t i = 0; i < *trips; ++i) state = r.inline_region(op.regions[1], state);
    return state;
  });
  return changed;
}

}  // namespace hotstart::passes
