#include <algorithm>
#include <bit>
#include <cstdlib>
#include <limits>

#include "passes/fuse/fuse.h"

namespace hotstart::passes {

using namespace graph;

namespace {

// The model is of one nominal machine, since the number of lanes decides how a sum rounds.
constexpr int64_t kNominalLanes = 8;
constexpr int64_t kAccumulatorBytes = 128;
constexpr double kMaxScalarPoints = 4;
constexpr int64_t kMaxScalarCost = 4;
constexpr int64_t kMinSeries = 1024;
constexpr double kStepLatency = 6;  // Of one dependent step of a reduction, in the ops that could have run meanwhile.

/// Estimates the time of one stage when it runs in vectors along a given axis.
class StageCosts {
 public:
  StageCosts(const Fusion& fusion, const Stage& stage)
      : fusion_(fusion), stage_(stage), nodes_(nodes_of(fusion, stage)), points_(count_points()) {}

  bool may_reorder() const {
    return stage_.updates.empty() && !stage_.sequential.empty() &&
           std::all_of(stage_.reductions.begin(), stage_.reductions.end(),
                       [](const Reduction& reduction) { return !reduction.neutral.empty(); });
  }

  /// Whether the stage picks among a few scalars by position, as a stack of them does. Written out, the choices fold
  /// away, and no element waits for the others.
  bool picks_among_scalars() const {
    const auto is_position = [&](NodeId id) { return fusion_.node(id).kind == Node::Kind::Index; };
    const auto is_cheap = [&](NodeId id) { return cost_of(fusion_.node(id)) <= kMaxScalarCost; };
    return points_ <= kMaxScalarPoints && stage_.reductions.empty() && std::ranges::any_of(nodes_, is_position) &&
           std::ranges::all_of(nodes_, is_cheap);
  }

  int lanes() const {
    int widest = 4;
    for (const Reduction& reduction : stage_.reductions) {
      widest = std::max(widest, size_of(fusion_.node(reduction.inputs[0]).type));
    }
    const int64_t most = kAccumulatorBytes / widest / (stage_.reductions.size() > 2 ? 2 : 1);
    return static_cast<int>(std::bit_floor<uint64_t>(std::min(most, fusion_.extent(stage_.sequential.back()))));
  }

  /// An axis that is not valid stands for scalar code. `varies` is scratch space, by node.
  double along(Axis axis, std::vector<bool>& varies) const {
    const int64_t extent = axis.valid() ? fusion_.extent(axis) : 1;
    const auto vectors = static_cast<double>(ceil_div(extent, kNominalLanes));
    const auto lanes_used = static_cast<double>(std::min(extent, kNominalLanes));
    const bool across_rows = contains(fusion_.outer, axis);
    const auto is_indirect = [&](const Index& index) {
      return std::any_of(index.nodes.begin(), index.nodes.end(),
                         [&](const auto& term) { return varies[term.variable.index]; });
    };
    if (axis.valid() && picks_among_scalars()) return std::numeric_limits<double>::infinity();
    const auto access = [&](Slot slot, const Index& index, bool stores) -> double {
      if (is_indirect(index)) return 3 * lanes_used;
      const int64_t stride = std::abs(index.stride(axis));
      if (stride <= 1 || (across_rows && fusion_.is_local(slot))) return 1;
      if (stride <= 4 && !stores) return std::min(2.0 * static_cast<double>(stride), 1.5 * lanes_used);
      return (stores ? 3 : 2) * lanes_used;
    };

    // What varies along the axis is done once for each vector; the rest is shared by a few of them.
    double varying = 0;
    double uniform = 0;
    for (const NodeId id : nodes_) {
      const Node& node = fusion_.node(id);
      const bool loads = node.kind == Node::Kind::Load;
      bool node_varies = node.index.stride(axis) != 0 || (loads && across_rows && fusion_.is_local(node.slot));
      for_each_operand(node, [&](NodeId operand) { node_varies |= varies[operand.index]; });
      varies[id.index] = node_varies;
      (node_varies ? varying : uniform) += loads && node_varies ? access(node.slot, node.index, false) : cost_of(node);
    }
    for (const Store& store : stage_.stores) varying += access(store.slot, store.index, true);
    for (const Update& update : stage_.updates) {
      // Lanes that each update a place of their own are slower than one at a time, and leave the threads fewer rows.
      if (across_rows && is_indirect(update.index) && fusion_.points(stage_.sequential) >= kMinSeries)
        return std::numeric_limits<double>::infinity();
      varying += static_cast<double>(cost_of(update.combiner)) + 2 * access(update.slots[0], update.index, true);
    }
    const bool in_lanes = contains(stage_.sequential, axis);
    double per_result = 0;
    for (const Reduction& reduction : stage_.reductions) {
      const auto cost = static_cast<double>(cost_of(reduction.combiner));
      varying += cost;
      per_result +=
          in_lanes ? (kStepLatency / 2 + cost) * std::bit_width(static_cast<unsigned>(lanes()))
                   : access(reduction.slots[0], reduction.indices[0], true) * vectors / static_cast<double>(extent);
    }
    double per_line = vectors * varying + std::max(1.0, vectors / 4) * uniform;
    if (!stage_.reductions.empty()) per_line = std::max(per_line, kStepLatency);
    return points_ / static_cast<double>(extent) * per_line +
           points_ / static_cast<double>(fusion_.points(stage_.sequential)) * per_result;
  }

 private:
  double count_points() const {
    return static_cast<double>(fusion_.points(fusion_.outer) * fusion_.points(stage_.parallel) *
                               fusion_.points(stage_.sequential));
  }

  const Fusion& fusion_;
  const Stage& stage_;
  std::vector<NodeId> nodes_;
  double points_;
};

struct Choice {
  Axis axis;
  double cost = std::numeric_limits<double>::infinity();

  /// On a tie the earlier offer stands.
  void offer(Axis other, double other_cost) {
    if (other_cost < cost) *this = {other, other_cost};
  }
};

}  // namespace

void schedule(Fusion& fusion) {
  std::vector<bool> varies(fusion.nodes.size());
  std::vector<StageCosts> costs;
  std::vector<Axis> own_axes;
  Choice best{.cost = 0};
  for (const Stage& stage : fusion.stages) {
    const StageCosts& cost = costs.emplace_back(fusion, stage);
    Choice own;
    own.offer({}, cost.along({}, varies));
    for (auto axis = stage.parallel.rbegin(); axis != stage.parallel.rend(); ++axis) {
      own.offer(*axis, cost.along(*axis, varies));
    }
    if (cost.may_reorder()) own.offer(stage.sequential.back(), cost.along(stage.sequential.back(), varies));
    own_axes.push_back(own.axis);
    best.cost += own.cost;
  }
  if (local_bytes(fusion) * kNominalLanes <= kMaxLocalBytes) {
    for (auto axis = fusion.outer.rbegin(); axis != fusion.outer.rend(); ++axis) {
      double total = 0;
      for (const StageCosts& cost : costs) total += cost.along(*axis, varies);
      best.offer(*axis, total);
    }
  }

  fusion.vector_axis = best.axis;
  for (size_t i = 0; i < fusion.stages.size() && !best.axis.valid(); ++i) {
    Stage& stage = fusion.stages[i];
    stage.vector_axis = own_axes[i];
    if (contains(stage.sequential, stage.vector_axis)) stage.lanes = costs[i].lanes();
  }
}

}  // namespace hotstart::passes
