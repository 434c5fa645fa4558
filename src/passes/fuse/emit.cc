#include <algorithm>
#include <memory>
#include <unordered_map>
#include <utility>

#include "graph/combiners.h"
#include "passes/dims.h"
#include "passes/fuse/expressions.h"
#include "passes/fuse/fuse.h"
#include "passes/fuse/fusion_builder.h"

namespace hotstart::passes {

using namespace graph;

namespace {

/// The units that run in one stage: elementwise ones and reductions over the same points, or one of another kind.
struct StagePlan {
  std::vector<const Unit*> units;
  const Op* reduce = nullptr;  // The first, which decides the order of the points.
  bool shared = true;
};

class GroupEmitter {
 public:
  GroupEmitter(const Roots& roots, const Group& group)
      : roots_(roots),
        group_(group),
        expressions_(roots, builder_, [this](Value value, const Position& at) { return load(value, at); }) {}

  Op emit() {
    plan_stages();
    assign_slots();
    row_ = builder_.add_axis(fusion().outer, rows());
    for (const StagePlan& plan : stages_) {
      const Op& first = *plan.units[0]->op;
      if (plan.shared) {
        emit_shared(plan);
      } else if (first.is<Concatenate>()) {
        emit_pieces(first);
      } else if (first.is<DynamicUpdateSlice>()) {
        emit_update_slice(first);
      } else {
        emit_scatter(first);
      }
    }
    Fusion finished = builder_.finish();
    schedule(finished);
    op_.kind = Fused{std::make_shared<const Fusion>(std::move(finished))};
    op_.location = roots_.units[group_.units.back()].op->location;
    return std::move(op_);
  }

 private:
  Fusion& fusion() { return builder_.fusion(); }
  const Dims& shape(Value value) const { return roots_.type(value).shape; }
  int64_t elements(Value value) const { return roots_.type(value).elements(); }
  bool reduces(const Op& op) const { return is_loop_reduce(roots_.function, op); }
  /// An update in place is alone in its group, and makes its own rows.
  int64_t rows() const { return updates_in_place(*stages_[0].units[0]->op) ? 1 : group_.rows; }

  bool can_join(const StagePlan& stage, const Unit& unit) const {
    if (!stage.shared || stage.units[0]->points != unit.points) return false;
    if (reduces(*unit.op) && stage.reduce != nullptr) {
      return stage.reduce->kind == unit.op->kind && shape(stage.reduce->operands[0]) == shape(unit.op->operands[0]) &&
             monoid_of(stage.reduce->regions[0]).has_value() == monoid_of(unit.op->regions[0]).has_value();
    }
    // An elementwise unit may follow a reduction's order only if that keeps it inside its row.
    const Op* reduce = reduces(*unit.op) ? unit.op : stage.reduce;
    return reduce == nullptr || input_rows(roots_.function, *reduce) % group_.rows == 0;
  }

  void plan_stages() {
    for (const int32_t id : group_.units) {
      const Unit& unit = roots_.units[id];
      const bool shares = !updates_in_place(*unit.op) && !is_piecewise(roots_.function, *unit.op);
      size_t stage = 0;
      for (const Read& read : unit.reads) {
        const auto found = members_.find(read.value);
        if (found == members_.end()) continue;
        const bool forwards = read.identity && !reduces(*roots_[read.value].producer);
        stage = std::max(stage, found->second.stage + (forwards ? 0 : 1));
      }
      while (stage < stages_.size() && !(shares && can_join(stages_[stage], unit))) ++stage;
      if (stage == stages_.size()) stages_.push_back({.shared = shares});
      stages_[stage].units.push_back(&unit);
      if (reduces(*unit.op) && stages_[stage].reduce == nullptr) stages_[stage].reduce = unit.op;

      for (const Read& read : unit.reads) {
        if (const auto found = members_.find(read.value); found != members_.end()) {
          ++found->second.reads;
          found->second.read_later |= found->second.stage < stage;
        }
      }
      for (const Value result : unit.op->results) members_[result] = {.stage = stage};
    }
  }

  Slot add_slot(Value value, int64_t count) {
    fusion().slots.push_back({roots_.type(value).element, count});
    return Slot(fusion().slots.size() - 1);
  }

  void assign_slots() {
    const auto add_input = [&](Value value) {
      op_.operands.push_back(value);
      return add_slot(value, elements(value));
    };
    std::vector<Slot> targets;
    for (const int32_t id : group_.units) {
      const Unit& unit = roots_.units[id];
      for (size_t i = 0; updates_in_place(*unit.op) && i < unit.op->results.size(); ++i) {
        targets.push_back(add_input(unit.op->operands[i]));
      }
      for (const Read& read : unit.reads) {
        if (!members_.contains(read.value) && !slots_.contains(read.value)) slots_[read.value] = add_input(read.value);
      }
    }
    fusion().inputs = op_.operands.size();

    Values locals;
    for (const int32_t id : group_.units) {
      const Op& op = *roots_.units[id].op;
      for (size_t i = 0; i < op.results.size(); ++i) {
        const Value value = op.results[i];
        const Member& member = members_[value];
        if (roots_[value].demanded || roots_[value].reads > member.reads || !targets.empty()) {
          op_.results.push_back(value);
          slots_[value] = add_slot(value, elements(value));
          if (!targets.empty()) fusion().slots.back().updates = targets[i];
        } else if (member.read_later || reduces(op)) {
          locals.push_back(value);
        }
      }
    }
    fusion().outputs = op_.results.size();
    for (const Value value : locals) slots_[value] = add_slot(value, elements(value) / group_.rows);
  }

  /// Where the element at `flat` is in the slot.
  Index address(Slot slot, Index flat) {
    if (!fusion().is_local(slot)) return flat;
    flat.add(row_, -fusion().slots[slot.index].elements);
    return builder_.normal_form(flat);
  }

  NodeId load(Value value, const Position& at) {
    if (const auto found = forwarded_.find(value); found != forwarded_.end()) return found->second;
    const Slot slot = slots_.at(value);
    return builder_.load(slot, address(slot, at.flat()), at.mask);
  }

  Stage& start_stage() {
    forwarded_.clear();
    expressions_.reset();
    return fusion().stages.emplace_back();
  }

  /// A position that runs over this row's share of `count` elements.
  Position row_share(Stage& stage, int64_t count) {
    Index flat = builder_.add_axis(stage.parallel, count / group_.rows);
    flat.add(row_, count / group_.rows);
    return {{count}, {std::move(flat)}};
  }

  void emit_shared(const StagePlan& plan) {
    Stage& stage = start_stage();
    const Position result = row_share(stage, plan.reduce ? elements(plan.reduce->results[0]) : plan.units[0]->points);
    const Position at = plan.reduce ? reduced_element(stage, *plan.reduce, result) : result;
    for (const Unit* unit : plan.units) {
      if (reduces(*unit->op)) {
        stage.reductions.push_back(reduction(*unit->op, at, result));
        continue;
      }
      const Value value = unit->op->results[0];
      const NodeId node = expressions_.compute(*unit->op, at);
      forwarded_[value] = node;
      if (const auto slot = slots_.find(value); slot != slots_.end()) {
        stage.stores.push_back({slot->second, address(slot->second, at.flat()), node});
      }
    }
  }

  Position reduced_element(Stage& stage, const Op& reduce, const Position& result) {
    const Dims& reduced = reduce.as<Reduce>()->dimensions;
    const Dims& from = shape(reduce.operands[0]);
    const Dims extents = pick(from, reduced);
    const Coordinates inner = builder_.coordinates(builder_.add_axis(stage.sequential, product(extents)), extents);
    const Coordinates outer = expressions_.coordinates(result, shape(reduce.results[0]));
    Position at{from};
    for (size_t dim = 0, taken = 0; dim < from.size(); ++dim) {
      at.coordinates.push_back(contains(reduced, static_cast<int64_t>(dim)) ? inner[taken++] : outer[dim - taken]);
    }
    return at;
  }

  Reduction reduction(const Op& op, const Position& at, const Position& result) {
    const size_t count = op.results.size();
    Reduction reduction{.combiner = expressions_.combiner(op)};
    if (const Op* terms = summed_product(roots_, op)) {
      reduction.inputs = {expressions_.element(terms->operands[0], at)};
      reduction.factor = expressions_.element(terms->operands[1], at);
    } else {
      for (size_t i = 0; i < count; ++i) reduction.inputs.push_back(expressions_.element(op.operands[i], at));
    }
    for (size_t i = 0; i < count; ++i) {
      reduction.initial.push_back(expressions_.element(op.operands[count + i], {}));
      reduction.slots.push_back(slots_.at(op.results[i]));
      reduction.indices.push_back(address(reduction.slots[i], result.flat()));
    }
    if (const std::optional<ScalarOp> monoid = monoid_of(op.regions[0])) {
      reduction.neutral = {builder_.constant(*identity_of(*monoid, roots_.type(op.results[0]).element))};
    }
    return reduction;
  }

  void emit_pieces(const Op& op) {
    const int64_t dim = op.as<Concatenate>()->dimension;
    const Slot slot = slots_.at(op.results[0]);
    int64_t start = 0;
    for (const Value piece : op.operands) {
      Stage& stage = start_stage();
      const Position from = row_share(stage, elements(piece));
      Position to{shape(op.results[0]), expressions_.coordinates(from, shape(piece))};
      to.coordinates[dim].offset += std::exchange(start, start + shape(piece)[dim]);
      const NodeId node = expressions_.element(piece, from);
      stage.stores.push_back({slot, address(slot, to.flat()), node});
    }
  }

  void emit_update_slice(const Op& op) {
    const Value update = op.operands[1];
    Stage& stage = start_stage();
    const Position from{{elements(update)}, {builder_.add_axis(fusion().outer, elements(update))}};
    Position to{shape(op.results[0]), expressions_.coordinates(from, shape(update))};
    const Coordinates start = expressions_.window_start(std::span(op.operands).subspan(2), to.shape, shape(update));
    for (size_t i = 0; i < start.size(); ++i) to.coordinates[i].add(start[i]);
    const NodeId node = expressions_.element(update, from);
    stage.stores.push_back({slots_.at(op.results[0]), to.flat(), node});
  }

  /// For each dimension of the updates: whether two updates that differ in it always go to different elements.
  std::vector<bool> independent_dims(const Op& scatter) const {
    const IndexingDims& dims = scatter.as<Scatter>()->dims;
    const Dims& updates = shape(scatter.operands.back());
    const Dims scatter_dims = other_dims(updates.size(), dims.window);
    std::vector<bool> independent(updates.size());
    for (const int64_t dim : dims.indices_batching) {
      independent[scatter_dims[dim - (dim > dims.index_vector_dim ? 1 : 0)]] = true;
    }
    const bool one_window = std::all_of(scatter_dims.begin(), scatter_dims.end(),
                                        [&](int64_t dim) { return independent[dim] || updates[dim] == 1; });
    const Dims window_dims = windowed_dims(dims, shape(scatter.results[0]).size());
    for (size_t i = 0; i < window_dims.size(); ++i) {
      independent[dims.window[i]] = one_window || !contains(dims.index_map, window_dims[i]);
    }
    return independent;
  }

  void emit_scatter(const Op& op) {
    const size_t count = op.results.size();
    Stage& stage = start_stage();
    Position from{shape(op.operands.back())};
    const std::vector<bool> independent = independent_dims(op);
    for (size_t i = 0; i < independent.size(); ++i) {
      from.coordinates.push_back(builder_.add_axis(independent[i] ? fusion().outer : stage.sequential, from.shape[i]));
    }
    Position to{shape(op.results[0])};
    const IndexingDims& dims = op.as<Scatter>()->dims;
    const Dims window_dims = windowed_dims(dims, to.shape.size());
    NodeId starts_inside;
    const auto limit = [&](int64_t dim, NodeId start) {
      const int64_t extent = to.shape[dim];
      const bool has_window = contains(window_dims, dim);
      const ElementType type = fusion().node(start).type;
      const Node::Kind kind = fusion().node(start).kind;
      const bool is_data = kind == Node::Kind::Load || kind == Node::Kind::Apply;
      // A start is limited only so that it fits an index: at either limit, the whole window is still outside.
      if (has_window || !is_data || size_of(type) < 4 || extent > INT32_MAX)
        return builder_.clamp(start, has_window ? -extent : -1, extent);
      // Without its sign, a start needs one comparison for both ends.
      const ElementType bits = unsigned_of_size(size_of(type));
      if (type != bits) start = builder_.apply(ScalarOp::Bitcast, bits, {start});
      const NodeId end = builder_.constant(Scalar::from_int(bits, extent));
      starts_inside = builder_.both(starts_inside, builder_.apply(ScalarOp::Less, ElementType::Bool, {start, end}));
      return builder_.clamp(start, 0, extent - 1);
    };
    to.coordinates =
        expressions_.indexed_element(dims, to.shape.size(), op.operands[count], from.coordinates, {}, limit);

    Update update{.combiner = expressions_.combiner(op), .index = to.flat()};
    update.mask = starts_inside;
    for (const int64_t dim : dims.index_map) {
      update.mask = builder_.both(update.mask, builder_.within(to.coordinates[dim], 0, to.shape[dim]));
    }
    for (size_t i = 0; i < count; ++i) {
      update.updates.push_back(expressions_.element(op.operands[count + 1 + i], from));
      update.slots.push_back(slots_.at(op.results[i]));
    }
    stage.updates.push_back(std::move(update));
  }

  /// A result of one of the group's units.
  struct Member {
    size_t stage = 0;
    int32_t reads = 0;  // Inside the group.
    bool read_later = false;
  };

  const Roots& roots_;
  const Group& group_;
  FusionBuilder builder_;
  Expressions expressions_;
  Op op_;
  Index row_;
  std::vector<StagePlan> stages_;
  std::unordered_map<Value, Member, IdHash> members_;
  std::unordered_map<Value, Slot, IdHash> slots_;
  std::unordered_map<Value, NodeId, IdHash> forwarded_;  // Computed in the current stage.
};

}  // namespace

Op emit_group(const Roots& roots, const Group& group) { return GroupEmitter(roots, group).emit(); }

}  // namespace hotstart::passes
