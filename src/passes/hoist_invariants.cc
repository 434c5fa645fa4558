#include <algorithm>
#include <utility>
#include <vector>

#include "passes/passes.h"

namespace hotstart::passes {

using namespace graph;

namespace {

class Hoister {
 public:
  explicit Hoister(const Function& function) : depths_(function.types.size(), 0) {}

  /// `outermost` is the least depth that the region's ops may move to: they leave loops, but not branches.
  void visit(Region& region, int outermost) {
    const int depth = static_cast<int>(open_.size());
    std::vector<Op> ops;
    ops.reserve(region.ops.size());
    open_.push_back(&ops);
    for (const Value parameter : region.parameters) depths_[parameter.index] = depth;
    for (Op& op : region.ops) {
      int target = depth;
      if (is_control_flow(op)) {
        for (Region& inner : op.regions) visit(inner, op.is<While>() ? outermost : depth + 1);
      } else if (!has_effect(op) && !op.is<CustomCall>()) {  // A call may fail, and the loop may never reach it.
        // Values inside a combiner keep depth 0, so only what it captures counts.
        target = outermost;
        for_each_use(op, [&](Value value) { target = std::max(target, depths_[value.index]); });
      }
      for (const Value result : op.results) depths_[result.index] = target;
      open_[target]->push_back(std::move(op));
    }
    open_.pop_back();
    region.ops = std::move(ops);
  }

 private:
  std::vector<int> depths_;             // By Value: that of the region which defines it.
  std::vector<std::vector<Op>*> open_;  // By depth: the ops so far.
};

}  // namespace

bool hoist_invariants(Function& function) {
  if (!has_control_flow(function.body)) return false;
  Hoister(function).visit(function.body, 0);
  return true;
}

}  // namespace hotstart::passes
