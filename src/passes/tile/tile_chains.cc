// A product's operands and result live in memory, so fusion cannot keep the scores of an attention, or the hidden layer
// of a large batch, in the cache. This pass runs such a chain of ops as a loop over tiles of one dimension, which it
// follows from op to op by the partitioner's rules. The loop's body may then be tiled along another.

#include <algorithm>
#include <optional>

#include "passes/passes.h"
#include "passes/rewriter.h"
#include "passes/tile/chain_finder.h"
#include "passes/tile/chain_loop.h"

namespace hotstart::passes {

using namespace graph;
using namespace tiling;

namespace {

bool is_large_product(const Function& function, const Op& op) {
  const auto is_large = [&](Value value) { return function.type(value).bytes() >= kLargeBytes; };
  return op.is<DotGeneral>() && (is_large(op.results[0]) || std::ranges::any_of(op.operands, is_large));
}

/// Each search passes over the region, which takes less time than the large product that starts it.
void tile_region(Function& function, Region& region, ValueSet& zeros) {
  for (const Op& op : region.ops) {
    if (!op.is<Constant>()) continue;
    const ElementType element = function.type(op.results[0]).element;
    if (op.as<Constant>()->as_splat(element) == Scalar{element}) zeros.insert(op.results[0]);
  }
  std::optional<Flow> flow;
  ValueSet tried;
  for (size_t position = 0; position < region.ops.size();) {
    const size_t seed = position++;
    const Op& op = region.ops[seed];
    if (!is_large_product(function, op) || tried.contains(op.results[0])) continue;
    if (!flow) flow.emplace(function, region);
    const auto found = find_chain(function, region, *flow, zeros, seed, tried);
    if (!found) continue;
    replace_by_loop(function, region, *flow, found->first, found->second, op.location);
    flow.reset();
    position = 0;
  }
  for (Op& op : region.ops) {
    if (!is_control_flow(op)) continue;
    for (Region& inner : op.regions) tile_region(function, inner, zeros);
  }
}

}  // namespace

bool tile_chains(Function& function) {
  if (!has_op(function.body, [&](const Op& op) { return is_large_product(function, op); })) return false;
  // What no iteration changes must not be drawn into a chain, where it would be computed in each.
  hoist_invariants(function);
  ValueSet zeros;
  tile_region(function, function.body, zeros);
  return true;
}

}  // namespace hotstart::passes
