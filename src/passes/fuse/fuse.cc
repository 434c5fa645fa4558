#include "passes/fuse/fuse.h"

#include <map>
#include <utility>

namespace hotstart::passes {

using namespace graph;

namespace {

/// Builds the fused region apart, since `roots` points into the one that it replaces.
class RegionFuser {
 public:
  explicit RegionFuser(const Roots& roots) : roots_(roots) {}

  Region fuse(const Region& region) {
    const std::vector<Group> groups = form_groups(roots_, region);
    auto next = groups.begin();
    Region fused{.parameters = region.parameters, .results = region.results};
    for (size_t position = 0; position < region.ops.size(); ++position) {
      const Op& op = region.ops[position];
      if (next != groups.end() && next->position == position) {
        append(emit_group(roots_, *next++), fused);
      } else if (op.is<Constant>()) {
        if (roots_[op.results[0]].demanded || roots_[op.results[0]].reads > 0) fused.ops.push_back(op);
      } else if (is_control_flow(op) || is_call_out(op)) {
        Op copy{op.kind, op.operands, op.results, {}, op.location};
        for (const Region& inner : op.regions) copy.regions.push_back(fuse(inner));
        append(std::move(copy), fused);
      } else if (op.is<Reshape>() && roots_[op.results[0]].demanded) {
        // Its operand's group may have moved past it, so it waits for that.
        if (roots_[op.operands[0]].unit < 0 || defined_[op.operands[0].index]) {
          append(op, fused);
        } else {
          waiting_.emplace(op.operands[0], &op);
        }
      }
    }
    return fused;
  }

 private:
  void append(Op op, Region& region) {
    const Values results = op.results;
    region.ops.push_back(std::move(op));
    for (const Value result : results) {
      defined_[result.index] = true;
      const auto [first, last] = waiting_.equal_range(result);
      for (auto reshape = first; reshape != last; ++reshape) region.ops.push_back(*reshape->second);
    }
  }

  const Roots& roots_;
  std::vector<bool> defined_ = std::vector<bool>(roots_.values.size());
  std::multimap<Value, const Op*> waiting_;
};

}  // namespace

void form_fusions(Function& function, const Options& options) {
  Roots roots = find_roots(function);
  roots.contracts = options.change_rounding;
  Region fused = RegionFuser(roots).fuse(function.body);
  function.body = std::move(fused);
  fuse_columns(function);
}

}  // namespace hotstart::passes
