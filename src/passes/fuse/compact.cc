#include "passes/fuse/compact.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace hotstart::passes {

using namespace graph;

namespace {

void compact_nodes(Fusion& fusion) {
  std::vector<bool> used(fusion.nodes.size());
  const auto use = [&](NodeId node) { used[node.index] = true; };
  for (const Stage& stage : fusion.stages) {
    for_each_sink_part(stage, use, [&](const Index& index) {
      for (const auto& term : index.nodes) use(term.variable);
    });
  }
  for (size_t i = used.size(); i-- > 0;) {
    if (used[i]) for_each_operand(fusion.nodes[i], use);
  }

  std::vector<NodeId> renamed(used.size());
  const auto rename = [&](NodeId& node) {
    if (node.valid()) node = renamed[node.index];
  };
  const auto rename_terms = [&](Index& index) {
    for (const auto& term : std::exchange(index.nodes, {}))
      index.add(Index::of(renamed[term.variable.index]), term.stride);
  };
  std::vector<Node> nodes;
  std::unordered_map<uint64_t, NodeId> seen;
  for (size_t i = 0; i < used.size(); ++i) {
    if (!used[i]) continue;
    Node& node = fusion.nodes[i];
    for (NodeId& operand : node.operands) rename(operand);
    rename_terms(node.index);
    const auto [entry, is_new] = seen.try_emplace(hash_of(node), NodeId(nodes.size()));
    if (!is_new && nodes[entry->second.index] == node) {
      renamed[i] = entry->second;
    } else {
      renamed[i] = NodeId(nodes.size());
      nodes.push_back(std::move(node));
    }
  }
  fusion.nodes = std::move(nodes);
  for (Stage& stage : fusion.stages) for_each_sink_part(stage, rename, rename_terms);
}

template <class F>
void for_each_axis_list(Fusion& fusion, const F& f) {
  f(fusion.outer);
  for (Stage& stage : fusion.stages) {
    f(stage.parallel);
    f(stage.sequential);
  }
}

template <class F>
void for_each_index(Fusion& fusion, const F& f) {
  for (Node& node : fusion.nodes) f(node.index);
  for (Stage& stage : fusion.stages) for_each_sink_part(stage, [](NodeId) {}, f);
}

void compact_axes(Fusion& fusion) {
  const size_t count = fusion.extents.size();
  std::vector<Axis> inner(count);
  std::vector<Axis> outer(count);
  for_each_axis_list(fusion, [&](const std::vector<Axis>& axes) {
    for (size_t i = 1; i < axes.size(); ++i) {
      inner[axes[i - 1].index] = axes[i];
      outer[axes[i].index] = axes[i - 1];
    }
  });
  // An axis keeps its link to the next inner one if it can join that.
  for_each_index(fusion, [&](const Index& index) {
    const auto check = [&](Axis axis) {
      if (!axis.valid() || !inner[axis.index].valid()) return;
      const Axis next = inner[axis.index];
      if (index.stride(axis) != index.stride(next) * fusion.extent(next)) inner[axis.index] = {};
    };
    for (const auto& term : index.axes) {
      check(term.variable);
      check(outer[term.variable.index]);
    }
  });

  std::vector<Axis> renamed(count);
  std::vector<int64_t> extents;
  for_each_axis_list(fusion, [&](std::vector<Axis>& axes) {
    int64_t extent = 1;
    for (const Axis axis : std::exchange(axes, {})) {
      extent *= fusion.extent(axis);
      if (inner[axis.index].valid()) continue;
      renamed[axis.index] = axes.emplace_back(extents.size());
      extents.push_back(std::exchange(extent, 1));
    }
  });
  fusion.extents = std::move(extents);
  for_each_index(fusion, [&](Index& index) {
    for (auto& term : index.axes) term.variable = renamed[term.variable.index];
    std::erase_if(index.axes, [](const auto& term) { return !term.variable.valid(); });
    std::sort(index.axes.begin(), index.axes.end(),
              [](const auto& a, const auto& b) { return a.variable < b.variable; });
  });
}

}  // namespace

void compact(Fusion& fusion) {
  compact_nodes(fusion);
  compact_axes(fusion);
}

}  // namespace hotstart::passes
