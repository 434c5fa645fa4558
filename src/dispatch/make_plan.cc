#include <algorithm>
#include <functional>
#include <utility>

#include "dispatch/plan.h"
#include "dispatch/tile_builder.h"
#include "dispatch/tiling.h"

namespace hotstart::dispatch {

using namespace graph;

namespace {

// In the units of graph::work_of.
constexpr int64_t kMinThreadedWork = 1 << 16;
constexpr int64_t kBlockWork = 1 << 14;
constexpr int64_t kMaxBlocks = 256;

/// An axis is at row_position + position + offset + its coordinate in the tile.
struct AxisState {
  std::optional<Operand> row_position;
  int64_t row_stride = 0;  // Among the rows of one tile, each of which has its own locals.
  std::optional<Operand> position;
  int64_t offset = 0;
  int64_t part = 1;
  int tile_axis = -1;
};

class Planner {
 public:
  explicit Planner(const Fusion& fusion)
      : fusion_(fusion), axes_(fusion.extents.size()), tiles_(fusion.nodes.size()), last_uses_(fusion.nodes.size()) {}

  Plan run() {
    plan_.bindings = fusion_.inputs + fusion_.outputs;
    plan_.bases = kFirstBindingBase + plan_.bindings;
    b_.reserve(static_cast<int64_t>(sizeof(int64_t) * (fusion_.outer.size() + fusion_.extents.size())));
    std::vector<Cut> rows = cut_rows(fusion_);
    Cut* last = start_row_loops(rows);
    emit_rows(rows);
    if (last != nullptr && last->extent % last->part != 0) {
      plan_.last_entry = plan_.steps.size();
      last->part = last->extent % last->part;
      emit_rows(rows);
    }
    const int64_t work = work_of(fusion_);
    if (work >= kMinThreadedWork) plan_.blocks = std::min({plan_.row_tiles, work / kBlockWork, kMaxBlocks});
    return std::move(plan_);
  }

 private:
  using Body = std::function<void()>;

  Operand position_at(uint32_t depth) {
    plan_.positions = std::max(plan_.positions, depth + 1);
    return {kScratchBase, static_cast<int32_t>(depth * sizeof(int64_t))};
  }

  /// Returns the cut of the last loop, if there is one.
  Cut* start_row_loops(std::vector<Cut>& rows) {
    Cut* last = nullptr;
    for (Cut& cut : rows) {
      if (cut.part == cut.extent) continue;
      axes_[cut.axis.index].row_position = position_at(loop_depth_++);
      plan_.row_tiles *= plan_.row_loops.emplace_back(Plan::RowLoop{ceil_div(cut.extent, cut.part), cut.part}).trips;
      last = &cut;
    }
    int64_t count = 1;
    for (auto cut = rows.rbegin(); cut != rows.rend(); count *= cut++->part) {
      if (cut->part > 1) axes_[cut->axis.index].row_stride = count;
    }
    for (size_t i = 0; i < fusion_.slots.size(); ++i) {
      const SlotInfo& slot = fusion_.slots[i];
      arrays_.push_back(
          fusion_.is_local(Slot(i))
              ? Array{b_.reserve(count * slot.elements * size_of(slot.type)), slot.type, count * slot.elements}
              : Array{{static_cast<uint32_t>(kFirstBindingBase + i)}, slot.type, slot.elements});
    }
    return last;
  }

  void emit_rows(const std::vector<Cut>& rows) {
    for (const Stage& stage : fusion_.stages) emit_stage(stage, cut_stage(fusion_, stage, rows));
    b_.emit({Family::Return}, {});
  }

  /// Emits `body` in a loop over the whole parts of each cut, and once more for what is left of it.
  void loop_over(std::span<const Cut> cuts, const Body& body) {
    if (cuts.empty()) return body();
    const Cut& cut = cuts.front();
    AxisState& axis = axes_[cut.axis.index];
    const int64_t whole = cut.extent / cut.part * cut.part;
    const size_t top = plan_.steps.size();
    axis.part = cut.part;
    if (whole > cut.part) axis.position = position_at(loop_depth_++);
    loop_over(cuts.subspan(1), body);
    if (const std::optional<Operand> position = std::exchange(axis.position, {})) {
      --loop_depth_;
      b_.emit({Family::Repeat}, {.count = static_cast<int32_t>(plan_.steps.size() - top),
                                 .out = *position,
                                 .words = b_.words({cut.part, whole})});
    }
    if (whole < cut.extent) {
      axis.offset = whole;
      axis.part = cut.extent - whole;
      loop_over(cuts.subspan(1), body);
      axis.offset = 0;
    }
  }

  void set_tile(std::span<const Cut> cuts) {
    for (const Axis axis : std::exchange(tile_axes_, {})) axes_[axis.index].tile_axis = -1;
    Dims shape;
    for (const Cut& cut : cuts) {
      AxisState& axis = axes_[cut.axis.index];
      if (axis.part == 1) continue;
      axis.tile_axis = static_cast<int>(shape.size());
      shape.push_back(axis.part);
      tile_axes_.push_back(cut.axis);
    }
    b_.set_shape(std::move(shape));
    b_.reuse_pointers();
  }

  void add_within_rows(Affine& affine, Axis id, int64_t stride) const {
    const AxisState& axis = axes_[id.index];
    if (stride == 0) return;
    if (axis.position) affine.terms.push_back({*axis.position, sizeof(int64_t), stride});
    affine.offset += axis.offset * stride;
    if (axis.tile_axis >= 0) affine.strides[axis.tile_axis] += stride;
  }

  Affine resolve(const Index& index, Slot slot = {}) const {
    Affine affine{.offset = index.offset, .strides = Dims(b_.rank())};
    for (const auto& [axis, stride] : index.axes) {
      if (const auto& row = axes_[axis.index].row_position) affine.terms.push_back({*row, sizeof(int64_t), stride});
      add_within_rows(affine, axis, stride);
    }
    if (slot.valid() && fusion_.is_local(slot)) {
      for (const Axis axis : fusion_.outer) {
        add_within_rows(affine, axis, axes_[axis.index].row_stride * fusion_.slots[slot.index].elements);
      }
    }
    for (const auto& [node, stride] : index.nodes) {
      const Tile& tile = tiles_[node.index];
      if (tile.depth == 0) {
        affine.terms.push_back({tile.at, size_of(tile.type), stride});
      } else {
        affine.tiles.emplace_back(tile, stride);
      }
    }
    return affine;
  }

  const Tile* optional_tile(NodeId node) const { return node.valid() ? &tiles_[node.index] : nullptr; }

  Tile apply(const Node& node, const std::vector<Tile>& tiles, std::optional<Operand> target = {}) {
    std::vector<Tile> operands;
    for_each_operand(node, [&](NodeId operand) { operands.push_back(tiles[operand.index]); });
    return b_.apply(node.op, node.type, operands, target);
  }

  Tile load(const Node& node) {
    const bool is_input = node.slot.index < fusion_.inputs;
    // An output's other rows belong to other threads.
    const bool exact = !is_input && !fusion_.is_local(node.slot);
    Tile tile =
        b_.load(arrays_[node.slot.index], resolve(node.index, node.slot), optional_tile(node.operands[0]), exact);
    tile.is_borrowed = is_input && tile.at.base != kScratchBase;
    return tile;
  }

  /// Whether the node's value can be computed straight into the slot. An output may have the memory of an input of its
  /// size, so every read of those must be over.
  bool can_compute_in_place(const Store& store, const std::vector<NodeId>& nodes) const {
    if (!store.index.nodes.empty() && store.index.nodes.back().variable >= store.value) return false;
    const SlotInfo& to = fusion_.slots[store.slot.index];
    return fusion_.is_local(store.slot) || std::none_of(nodes.begin(), nodes.end(), [&](NodeId id) {
             const Node& node = fusion_.node(id);
             if (last_uses_[id.index] <= store.value) return false;
             if (id < store.value && !tiles_[id.index].is_borrowed) return false;
             if (node.kind != Node::Kind::Load) return id < store.value;
             const SlotInfo& from = fusion_.slots[node.slot.index];
             return from.elements == to.elements && size_of(from.type) == size_of(to.type);
           });
  }

  /// Evaluates what the sinks of `stage` need, runs `finish`, and frees the registers. `finish` is given the stores
  /// that are still to do.
  void evaluate(const Stage& stage, const std::function<void(const std::vector<const Store*>&)>& finish) {
    const std::vector<NodeId> nodes = nodes_of(fusion_, stage);
    for (const NodeId id : nodes)
      for_each_operand(fusion_.node(id), [&](NodeId operand) { last_uses_[operand.index] = id; });
    const auto keep = [&](NodeId node) { last_uses_[node.index] = {}; };
    for_each_sink_part(stage, keep, [&](const Index& index) {
      for (const auto& term : index.nodes) keep(term.variable);
    });
    std::vector<const Store*> stores;
    stores.reserve(stage.stores.size());
    for (const Store& store : stage.stores) stores.push_back(&store);

    for (const NodeId id : nodes) {
      const Node& node = fusion_.node(id);
      Tile& tile = tiles_[id.index];
      if (node.kind == Node::Kind::Apply) {
        const auto store = std::find_if(stores.begin(), stores.end(), [&](const Store* s) { return s->value == id; });
        std::optional<Operand> target;
        if (store != stores.end() && can_compute_in_place(**store, nodes)) {
          target = b_.dense_place(arrays_[(*store)->slot.index], resolve((*store)->index, (*store)->slot));
        }
        tile = apply(node, tiles_, target);
        if (tile.at == target) stores.erase(store);
      } else if (node.kind == Node::Kind::Load) {
        tile = load(node);
      } else {
        tile = node.kind == Node::Kind::Constant ? b_.constant({node.type, node.bits})
                                                 : b_.value_of(resolve(node.index), node.type);
      }
      for_each_operand(node, [&](NodeId operand) {
        if (last_uses_[operand.index] == id) tiles_[operand.index] = {};
      });
    }
    finish(stores);
    for (const NodeId id : nodes) tiles_[id.index] = {};
  }

  void store(Slot slot, const Index& index, const Tile& value) {
    b_.store(arrays_[slot.index], resolve(index, slot), value);
  }

  void store_all(const std::vector<const Store*>& stores) {
    // One store may overwrite what a later one is to take.
    for (size_t i = 1; i < stores.size(); ++i) {
      Tile& tile = tiles_[stores[i]->value.index];
      if (tile.is_borrowed) tile = b_.copy(tile);
    }
    for (const Store* sink : stores) store(sink->slot, sink->index, tiles_[sink->value.index]);
  }

  std::vector<Tile> combine(const Combiner& combiner, std::vector<Tile> parameters, const std::vector<NodeId>& inputs) {
    for (const NodeId input : inputs) parameters.push_back(tiles_[input.index]);
    std::vector<Tile> values;
    values.reserve(combiner.nodes.size());
    for (const Node& node : combiner.nodes) {
      values.push_back(node.kind == Node::Kind::Parameter  ? parameters[node.bits]
                       : node.kind == Node::Kind::Constant ? b_.constant({node.type, node.bits})
                                                           : apply(node, values));
    }
    std::vector<Tile> results;
    for (const NodeId result : combiner.results) {
      // It may be one of the old values, which the results are about to replace.
      const Tile& value = values[result.index];
      const auto is_same = [&](const Tile& parameter) { return parameter.at == value.at; };
      results.push_back(std::any_of(parameters.begin(), parameters.end(), is_same) ? b_.copy(value) : value);
    }
    return results;
  }

  void scatter(const Update& update) {
    const Affine index = resolve(update.index);
    const Tile* mask = optional_tile(update.mask);
    const std::optional<ScalarOp> monoid = monoid_of(update.combiner);
    if (monoid || replaces(update.combiner)) {
      return b_.store(arrays_[update.slots[0].index], index, tiles_[update.updates[0].index], mask, monoid);
    }
    std::vector<Tile> old;
    old.reserve(update.slots.size());
    for (const Slot slot : update.slots) old.push_back(b_.load(arrays_[slot.index], index, mask, /*exact=*/true));
    const std::vector<Tile> results = combine(update.combiner, std::move(old), update.updates);
    for (size_t i = 0; i < results.size(); ++i) b_.store(arrays_[update.slots[i].index], index, results[i], mask);
  }

  /// Writes `value` to `count` elements of a register, `stride` apart.
  void write(const Tile& target, const Tile& value, int64_t count, int64_t stride = 1) {
    const Tile source = value.depth == 0 ? value : b_.expand(value, b_.rank());
    b_.emit({Family::Store, unsigned_of_size(size_of(target.type))},
            {.flags = static_cast<uint16_t>(value.depth == 0 ? 1 : 0),
             .out = target.at,
             .in = {source.at},
             .words = b_.words({1, count, stride})});
  }

  /// For each reduction and result, `lanes` accumulators for each element of the current tile.
  using Accumulators = std::vector<std::vector<Tile>>;

  Accumulators start_accumulators(const Stage& stage) {
    Stage starts;
    for (const Reduction& reduction : stage.reductions) {
      starts.reductions.push_back({.initial = reduction.initial, .neutral = reduction.neutral});
    }
    Accumulators accumulators;
    const int64_t count = b_.count(b_.rank());
    evaluate(starts, [&](const auto&) {
      for (const Reduction& reduction : stage.reductions) {
        accumulators.emplace_back();
        for (const NodeId initial : reduction.initial) {
          const Tile& totals =
              accumulators.back().emplace_back(b_.allocate(fusion_.node(initial).type, count * stage.lanes));
          if (stage.lanes > 1) write(totals, tiles_[reduction.neutral[0].index], count * stage.lanes);
          if (stage.lanes == 1 || initial != reduction.neutral[0])
            write(totals, tiles_[initial.index], count, stage.lanes);
        }
      }
    });
    return accumulators;
  }

  /// The tile has `results` elements for each sequential step.
  void accumulate(const Reduction& reduction, const std::vector<Tile>& totals, int64_t results, int lanes) {
    const int64_t count = b_.count(b_.rank());
    const std::optional<ScalarOp> monoid = monoid_of(reduction.combiner);
    if (!monoid) {
      const std::vector<Tile> next = combine(reduction.combiner, totals, reduction.inputs);
      for (size_t i = 0; i < next.size(); ++i) write(totals[i], next[i], count);
      return;
    }
    const Tile& term = tiles_[reduction.inputs[0].index];
    if (lanes == 1 && count == results) {
      // One step for each result, in which a scalar need not be spread.
      const ElementType type = term.type;
      if (reduction.factor.valid()) {
        b_.apply(ScalarOp::Fma, type, std::array{term, tiles_[reduction.factor.index], totals[0]}, totals[0].at);
      } else {
        b_.apply(*monoid, type, std::array{totals[0], term}, totals[0].at);
      }
      return;
    }
    const Tile input = b_.expand(term, b_.rank());
    const bool multiplies = reduction.factor.valid();
    const Tile factor = multiplies ? b_.expand(tiles_[reduction.factor.index], b_.rank()) : input;
    const int64_t groups = lanes > 1 ? results : 1;
    b_.emit({Family::Fold, input.type, multiplies ? ScalarOp::Fma : *monoid},
            {.count = static_cast<int32_t>(groups),
             .out = totals[0].at,
             .in = {input.at, factor.at},
             .words = b_.words({count / groups, lanes > 1 ? lanes : results})});
  }

  void store_accumulators(const Stage& stage, const Accumulators& accumulators) {
    Stage places;
    for (const Reduction& reduction : stage.reductions) places.reductions.push_back({.indices = reduction.indices});
    evaluate(places, [&](const auto&) {
      for (size_t r = 0; r < accumulators.size(); ++r) {
        const Reduction& reduction = stage.reductions[r];
        for (size_t i = 0; i < reduction.slots.size(); ++i) {
          Tile totals = accumulators[r][i];
          if (stage.lanes > 1) {
            const int64_t count = b_.count(b_.rank());
            const Slot slot = reduction.slots[i];
            const std::optional<Operand> place =
                b_.dense_place(arrays_[slot.index], resolve(reduction.indices[i], slot));
            totals = b_.allocate(totals.type, count);
            b_.emit({Family::Halve, totals.type, *monoid_of(reduction.combiner)}, {.count = static_cast<int32_t>(count),
                                                                                   .out = place.value_or(totals.at),
                                                                                   .in = {accumulators[r][i].at},
                                                                                   .words = b_.words({stage.lanes})});
            if (place) continue;
          }
          store(reduction.slots[i], reduction.indices[i], totals);
        }
      }
    });
  }

  void emit_stage(const Stage& stage, const std::vector<Cut>& cuts) {
    std::vector<Cut> parallel;
    std::vector<Cut> sequential;
    for (const Cut& cut : cuts) (contains(stage.sequential, cut.axis) ? sequential : parallel).push_back(cut);
    Stage steps = stage;
    for (Reduction& reduction : steps.reductions) reduction = {.inputs = reduction.inputs, .factor = reduction.factor};

    loop_over(parallel, [&] {
      set_tile(parallel);
      const int64_t results = b_.count(b_.rank());
      const Accumulators accumulators = start_accumulators(stage);
      loop_over(sequential, [&] {
        set_tile(cuts);
        evaluate(steps, [&](const std::vector<const Store*>& stores) {
          for (size_t i = 0; i < accumulators.size(); ++i)
            accumulate(stage.reductions[i], accumulators[i], results, stage.lanes);
          for (const Update& update : stage.updates) scatter(update);
          store_all(stores);
        });
      });
      set_tile(parallel);
      store_accumulators(stage, accumulators);
    });
  }

  const Fusion& fusion_;
  Plan plan_;
  TileBuilder b_{plan_};
  std::vector<AxisState> axes_;    // By Axis.
  std::vector<Array> arrays_;      // By Slot.
  std::vector<Tile> tiles_;        // By NodeId.
  std::vector<NodeId> last_uses_;  // By NodeId; not valid, and so after all others, for what a sink needs.
  std::vector<Axis> tile_axes_;
  uint32_t loop_depth_ = 0;
};

}  // namespace

Plan make_plan(const Fusion& fusion) { return Planner(fusion).run(); }

}  // namespace hotstart::dispatch
