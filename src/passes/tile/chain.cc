#include "passes/tile/chain.h"

#include <algorithm>

namespace hotstart::passes::tiling {

using namespace graph;

namespace {

constexpr int kMaxRepeatedCost = 2;

}  // namespace

bool is_view(const Op& op) { return op.is<Reshape>() || op.is<Transpose>() || op.is<Slice>(); }

bool is_cheap(const Op& op) {
  if (const auto* elementwise = op.as<Elementwise>()) return info(elementwise->op).cost <= kMaxRepeatedCost;
  return is_view(op) || op.is<Broadcast>() || op.is<Iota>();
}

bool can_tile(const Op& op) {
  return is_cheap(op) || op.is<Elementwise>() || op.is<DotGeneral>() || op.is<Reduce>() || op.is<Pad>() ||
         op.is<Concatenate>() || op.is<Reverse>() || op.is<Gather>();
}

int64_t dimension_with(const Rule::Tensor& tensor, int64_t factor) {
  const auto found = std::ranges::find_if(tensor.dimensions, [&](const Dims& all) { return contains(all, factor); });
  return found == tensor.dimensions.end() ? -1 : found - tensor.dimensions.begin();
}

bool is_major(const Rule& rule, int64_t factor) {
  return std::ranges::all_of(rule.tensors, [&](const Rule::Tensor& tensor) {
    const int64_t dim = dimension_with(tensor, factor);
    return dim < 0 || tensor.dimensions[dim].front() == factor;
  });
}

Flow::Flow(const Function& function, const Region& region) {
  for (size_t position = 0; position < region.ops.size(); ++position) {
    const Op& op = region.ops[position];
    bool is_dear = !is_cheap(op);
    for_each_use(op, [&](Value value) {
      const auto found = values.find(value);
      if (found == values.end()) return;
      found->second.users.push_back(position);
      is_dear |= found->second.is_heavy;
    });
    for (const Value result : op.results) {
      values[result] = {.by = position,
                        .is_heavy = is_dear && can_tile(op) && function.type(result).bytes() >= kLargeBytes};
    }
  }
  for (const Value result : region.results) {
    if (const auto found = values.find(result); found != values.end()) found->second.is_result = true;
  }
}

const Flow::Made* Flow::find(Value value) const {
  const auto found = values.find(value);
  return found == values.end() ? nullptr : &found->second;
}

}  // namespace hotstart::passes::tiling
