#include <algorithm>
#include <utility>

#include "graph/collective.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace hotstart::passes {

using namespace graph;

namespace {

/// Of the results of all that is held back. Moving more takes far longer than meeting once more.
constexpr int64_t kMaxHeldBytes = 256 << 10;

/// Holds a collective back, with all that needs its results, until the next one cannot join it.
class Grouper {
 public:
  explicit Grouper(const Function& function) : function_(function), is_held_(function.types.size()) {}

  void visit(Region& region) {
    std::vector<Op> ops = std::move(region.ops);
    region.ops.clear();
    for (Op& op : ops) {
      const bool is_member = op.is<Collective>() && op.as<Collective>()->spec->exchanges[0].may_be_grouped();
      bool follows = false;
      for_each_use(op, [&](Value value) { follows |= is_held_[value.index]; });
      const bool joins = is_member && !follows && spec_.groups == op.as<Collective>()->spec->groups;
      const bool is_held = is_member || follows;
      if ((!joins && (is_control_flow(op) || has_effect(op))) ||
          (is_held && held_bytes_ + bytes_of(op) > kMaxHeldBytes)) {
        release(region);
      }
      // Ranks that take different branches must still agree on what each launch holds.
      if (op.is<While>()) visit(op.regions[1]);
      if (is_member) {
        join(std::move(op));
      } else if (follows && !held_.empty()) {
        hold(op);
        held_.push_back(std::move(op));
      } else {
        region.ops.push_back(std::move(op));
      }
    }
    release(region);
  }

 private:
  int64_t bytes_of(const Op& op) const {
    int64_t bytes = 0;
    for (const Value result : op.results) bytes += function_.type(result).bytes();
    return bytes;
  }

  void hold(const Op& op) {
    held_bytes_ += bytes_of(op);
    for (const Value result : op.results) is_held_[result.index] = true;
  }

  void join(Op op) {
    hold(op);
    const CollectiveSpec& spec = *op.as<Collective>()->spec;
    spec_.exchanges.insert(spec_.exchanges.end(), spec.exchanges.begin(), spec.exchanges.end());
    if (held_.empty()) {
      spec_.groups = spec.groups;
      return held_.push_back(std::move(op));
    }
    held_[0].operands.insert(held_[0].operands.end(), op.operands.begin(), op.operands.end());
    held_[0].results.insert(held_[0].results.end(), op.results.begin(), op.results.end());
  }

  void release(Region& region) {
    if (held_.empty()) return;
    held_[0].kind = Collective{std::make_shared<const CollectiveSpec>(std::exchange(spec_, {}))};
    for (Op& op : held_) {
      for (const Value result : op.results) is_held_[result.index] = false;
      region.ops.push_back(std::move(op));
    }
    held_.clear();
    held_bytes_ = 0;
  }

  const Function& function_;
  std::vector<bool> is_held_;  // By Value.
  std::vector<Op> held_;       // The collective, and then what follows from it.
  CollectiveSpec spec_;
  int64_t held_bytes_ = 0;
};

}  // namespace

bool group_collectives(Function& function) {
  if (!has_op(function.body, [](const Op& op) { return op.is<Collective>(); })) return false;
  Grouper(function).visit(function.body);
  return true;
}

}  // namespace hotstart::passes
