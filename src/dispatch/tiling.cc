#include "dispatch/tiling.h"

#include <algorithm>
#include <cstdlib>
#include <span>

#include "dispatch/step.h"

namespace hotstart::dispatch {

using namespace graph;

namespace {

/// A step's fixed cost is then a tenth of its time, and a few live registers fit in the first-level cache.
constexpr int64_t kTileBytes = 4096;
/// Parts of the innermost axis are multiples of this, as of any reduction's lanes.
constexpr int64_t kInnerMultiple = 32;
/// A run this long pays for its steps, so a tile grows past it only if that makes no load into a copy.
constexpr int64_t kLongRun = 192;
constexpr int64_t kTransposedRows = 16;
constexpr int64_t kRowTileLocalBytes = 128 << 10;

int64_t tile_elements(const Fusion& fusion) {
  const auto is_wide = [](const Node& node) { return node.type == ElementType::F64; };
  return kTileBytes / (std::any_of(fusion.nodes.begin(), fusion.nodes.end(), is_wide) ? 8 : 4);
}

/// About `target`. A part that divides the extent spares the plan a second copy of its steps.
int64_t part_of(int64_t extent, int64_t target, int64_t multiple) {
  if (2 * extent <= 3 * target) return extent;
  if (target < multiple) return target;
  const int64_t most = target / multiple * multiple;
  for (int64_t part = most; 2 * part > most; part -= multiple) {
    if (extent % part == 0) return part;
  }
  return round_up(ceil_div(extent, ceil_div(extent, most)), multiple);
}

/// Covers about `target` elements with whole inner axes and part of one more.
void fit(std::span<Cut> cuts, int64_t target, int axes) {
  int64_t multiple = kInnerMultiple;
  for (auto cut = cuts.rbegin(); cut != cuts.rend() && target > 1 && axes > 0; ++cut) {
    if (cut->extent == 1) continue;
    cut->part = part_of(cut->extent, target, std::exchange(multiple, 1));
    if (cut->part < cut->extent) return;
    target /= cut->part;
    --axes;
  }
}

/// As `fit`, but a tile that is long enough does not take in an axis across which the stage's loads are not dense.
void fit_stage(const Fusion& fusion, const Stage& stage, std::span<Cut> cuts, int64_t target) {
  fit(cuts, target, kMaxTileRank);
  const std::vector<NodeId> nodes = nodes_of(fusion, stage);
  int64_t run = 1;
  for (size_t i = cuts.size(); i-- > 0; run *= cuts[i].part) {
    const auto is_copied = [&](NodeId id) {
      const Node& node = fusion.node(id);
      return node.kind == Node::Kind::Load && node.index.stride(cuts.back().axis) == 1 && !fusion.is_local(node.slot) &&
             node.index.stride(cuts[i].axis) != run;
    };
    if (run < kLongRun || cuts[i].part == 1 || std::ranges::none_of(nodes, is_copied)) continue;
    for (Cut& cut : cuts.first(i + 1)) cut.part = 1;
    return;
  }
}

std::vector<Cut> cuts_of(const Fusion& fusion, const std::vector<Axis>& axes) {
  std::vector<Cut> cuts;
  cuts.reserve(axes.size());
  for (const Axis axis : axes) cuts.push_back({axis, fusion.extent(axis)});
  return cuts;
}

void move_to_end(std::span<Cut> cuts, Axis axis) {
  const auto found = std::find_if(cuts.begin(), cuts.end(), [&](const Cut& cut) { return cut.axis == axis; });
  if (found != cuts.end()) std::rotate(found, found + 1, cuts.end());
}

/// If a load jumps along the last of `cuts`, the other axis along which it is contiguous.
Axis transposed_axis(const Fusion& fusion, std::span<const Cut> cuts) {
  if (cuts.size() < 2) return {};
  for (const Node& node : fusion.nodes) {
    if (node.kind != Node::Kind::Load || std::abs(node.index.stride(cuts.back().axis)) < 8) continue;
    for (const Cut& cut : cuts) {
      if (node.index.stride(cut.axis) == 1 && cut.extent >= 4) return cut.axis;
    }
  }
  return {};
}

/// Whether prebuilt functions can take many sequential steps of the stage at once.
bool folds_in_bulk(const Stage& stage) {
  return std::all_of(stage.reductions.begin(), stage.reductions.end(),
                     [](const Reduction& reduction) { return monoid_of(reduction.combiner).has_value(); }) &&
         std::all_of(stage.updates.begin(), stage.updates.end(),
                     [](const Update& update) { return monoid_of(update.combiner) || replaces(update.combiner); });
}

}  // namespace

std::optional<ScalarOp> monoid_of(const Combiner& combiner) {
  if (combiner.results.size() != 1) return std::nullopt;
  const Node& node = combiner.nodes[combiner.results[0].index];
  const bool combines =
      node.kind == Node::Kind::Apply && contains(node.operands, NodeId(0)) && contains(node.operands, NodeId(1));
  return combines && identity_of(node.op, node.type) ? std::optional(node.op) : std::nullopt;
}

bool replaces(const Combiner& combiner) { return combiner.results == std::vector{NodeId(1)}; }

std::vector<Cut> cut_rows(const Fusion& fusion) {
  std::vector<Cut> cuts = cuts_of(fusion, fusion.outer);
  const int64_t elements = tile_elements(fusion);
  int64_t points = 1;
  bool steps_across_rows = false;
  for (const Stage& stage : fusion.stages) {
    points = std::max(points, fusion.points(stage.parallel) * fusion.points(stage.sequential));
    steps_across_rows |= !stage.sequential.empty() && stage.lanes == 1 && !contains(stage.parallel, stage.vector_axis);
  }
  // With several stages, enough rows that the work for each row alone is a vector too.
  int64_t rows = fusion.stages.size() > 1 ? std::max(elements / points, std::min<int64_t>(4 * elements / points, 16))
                                          : elements / points;
  if (steps_across_rows) {
    move_to_end(cuts, fusion.vector_axis);
    const int64_t for_threads = std::max(fusion.points(fusion.outer) / 4, 2 * kInnerMultiple);
    rows = std::max(rows, std::min(elements / 2, for_threads));
  } else if (const Axis transposed = transposed_axis(fusion, cuts); transposed.valid() && points == 1) {
    move_to_end(std::span(cuts).first(cuts.size() - 1), transposed);
    rows = std::max(rows, kTransposedRows * cuts.back().extent);
  }
  if (const int64_t bytes = local_bytes(fusion); bytes > 0) rows = std::min(rows, kRowTileLocalBytes / bytes);
  fit(cuts, rows, kMaxRank);
  return cuts;
}

std::vector<Cut> cut_stage(const Fusion& fusion, const Stage& stage, const std::vector<Cut>& rows) {
  std::vector<Cut> cuts;
  for (const Cut& row : rows) {
    if (row.part > 1) cuts.push_back({row.axis, row.part});
  }
  for (const Cut& cut : cuts_of(fusion, stage.parallel)) cuts.push_back(cut);
  const auto parallel = static_cast<ptrdiff_t>(cuts.size());
  const std::vector<Cut> sequential = cuts_of(fusion, stage.sequential);
  const int64_t elements = tile_elements(fusion);

  if (sequential.empty()) {
    if (!cuts.empty() && cuts.back().extent > elements / kTransposedRows && cuts.size() > 1 &&
        transposed_axis(fusion, cuts) == cuts[cuts.size() - 2].axis) {
      Cut& outer = cuts[cuts.size() - 2];
      outer.part = part_of(outer.extent, kTransposedRows, 8);
      fit(std::span(cuts).last(1), elements / outer.part, 1);
    } else {
      fit_stage(fusion, stage, cuts, elements);
    }
    return cuts;
  }
  if (stage.lanes > 1) {
    cuts.insert(cuts.begin(), sequential.begin(), sequential.end() - 1);
    cuts.push_back(sequential.back());
    fit_stage(fusion, stage, std::span(cuts).subspan(sequential.size() - 1), elements);
    return cuts;
  }

  const Axis vector_axis = stage.vector_axis.valid() ? stage.vector_axis : fusion.vector_axis;
  move_to_end(cuts, vector_axis);
  if (!folds_in_bulk(stage)) {
    fit_stage(fusion, stage, cuts, elements);
    cuts.insert(cuts.begin(), sequential.begin(), sequential.end());
    return cuts;
  }
  // A scatter runs through its updates as they lie in memory, with a window innermost.
  const ptrdiff_t before = stage.updates.empty() ? 0 : std::max<ptrdiff_t>(parallel - (vector_axis.valid() ? 1 : 0), 0);
  cuts.insert(cuts.begin() + before, sequential.begin(), sequential.end());
  fit_stage(fusion, stage, cuts, elements);
  return cuts;
}

}  // namespace hotstart::dispatch
