#include "kernel/lower_fusion.h"

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "kernel/loop_nest.h"

namespace hotstart::kernel {

using graph::Axis;
using graph::Fusion;
using graph::Index;
using graph::Node;
using graph::NodeId;
using graph::Slot;
using graph::Stage;

namespace {

/// Walks the loop nest, and evaluates each node in the outermost loop that it can be in.
class FusionLowering {
 public:
  FusionLowering(Builder& builder, const Fusion& fusion, const LoopNest& nest, std::span<const Value> pointers)
      : b_(builder),
        fusion_(fusion),
        nest_(nest),
        pointers_(pointers.begin(), pointers.end()),
        axes_(fusion.extents.size()),
        values_(fusion.nodes.size()) {}

  /// Runs the rows of one block.
  void emit(Value block) {
    for (size_t slot = pointers_.size(); slot < fusion_.slots.size(); ++slot) {
      pointers_.push_back(b_.alloca_array(fusion_.slots[slot].type, fusion_.slots[slot].elements * nest_.row_lanes));
    }
    for (auto loop = nest_.outer.rbegin(); loop != nest_.outer.rend(); ++loop) {
      if (loop->parts == 1) continue;
      const Value part = b_.op(Opcode::Rem, {block, b_.index(loop->parts)});
      block = b_.op(Opcode::Div, {block, b_.index(loop->parts)});
      starts_[loop->axis.index] = b_.op(Opcode::Mul, {part, b_.index(loop->part_extent)});
    }
    evaluate(nest_.before);
    run(nest_.outer, {}, [&](const Values&) {
      for (size_t i = 0; i < fusion_.stages.size(); ++i) emit_stage(fusion_.stages[i], nest_.stages[i]);
      return Values();
    });
  }

 private:
  using Body = std::function<Values(const Values&)>;

  struct Address {
    Value base;
    int64_t stride = 0;
    Value offsets;  // Valid if the lanes are not evenly spaced; then they hold the stride too.
  };

  int lanes_of(Value value) const { return b_.type(value).lanes; }
  Value value_of(NodeId node) const { return node.valid() ? values_[node.index] : Value(); }
  Values spread(const std::vector<NodeId>& nodes) {
    Values values;
    for (const NodeId node : nodes) values.push_back(b_.splat(value_of(node), lanes_));
    return values;
  }

  /// Runs `body` at each point of `loops`, passing `carried` from one to the next.
  Values run(std::span<const Loop> loops, Values carried, const Body& body) {
    if (loops.empty()) return body(carried);
    const Loop& loop = loops.front();
    const auto step = [&](Value position, int lanes, const Values& state) {
      axes_[loop.axis.index] = position;
      if (loop.lanes > 1) {
        vector_axis_ = loop.axis;
        lanes_ = lanes;
      }
      evaluate(loop.nodes);
      Values next = run(loops.subspan(1), state, body);
      if (loop.lanes > 1) {
        vector_axis_ = {};
        lanes_ = 1;
      }
      return next;
    };
    const auto whole_step = [&](Value position, const Values& state) { return step(position, loop.lanes, state); };

    const int64_t extent = fusion_.extent(loop.axis);
    const auto tail = static_cast<int>(extent % loop.lanes);
    const Value tail_start = b_.index(extent - tail);
    if (loop.parts > 1) {
      const Value begin = starts_[loop.axis.index];
      if (loop.part_extent == 1) return whole_step(begin, carried);
      const Value end = b_.op(Opcode::Add, {begin, b_.index(loop.part_extent)});
      b_.for_loop(begin, b_.op(Opcode::Min, {end, tail_start}), loop.lanes, {}, whole_step);
      if (tail == 0) return {};
      return b_.if_else(
          b_.op(Opcode::Lt, {tail_start, end}), [&] { return step(tail_start, tail, {}); }, [] { return Values(); });
    }
    if (loop.unrolled) {
      for (int64_t i = 0; i + loop.lanes <= extent; i += loop.lanes) carried = whole_step(b_.index(i), carried);
    } else {
      carried = b_.for_loop(b_.index(0), tail_start, loop.lanes, carried, whole_step);
    }
    return tail == 0 ? carried : step(tail_start, tail, carried);
  }

  Address address_of(const Index& index, ElementType offset_type, int64_t scale = 1, int64_t lane_stride = 0) {
    Address address{b_.index(0), lane_stride};
    const auto times = [&](Value value, int64_t stride) {
      return b_.op(Opcode::Mul, {value, b_.constant(Scalar::from_int(b_.type(value).element, stride * scale))});
    };
    const auto add = [&](Value& sum, Value term) { sum = sum.valid() ? b_.op(Opcode::Add, {sum, term}) : term; };
    // Outer axes come first, so that their part of the sum leaves the inner loops.
    for (const auto& term : index.axes) {
      add(address.base, times(axes_[term.variable.index], term.stride));
      if (term.variable == vector_axis_) address.stride += term.stride * scale;
    }
    for (const auto& term : index.nodes) {
      const Value value = value_of(term.variable);
      const bool uniform = lanes_of(value) == 1;
      add(uniform ? address.base : address.offsets,
          times(b_.convert(value, uniform ? ElementType::I64 : offset_type), term.stride));
    }
    add(address.base, b_.index(index.offset * scale));
    if (lanes_ == 1) address.stride = 0;
    if (address.offsets.valid()) add(address.offsets, b_.ramp(offset_type, lanes_, address.stride));
    return address;
  }

  /// The locals of rows that share a vector are interleaved, element by element.
  Address address_of(Slot slot, const Index& index) {
    const int64_t scale = fusion_.is_local(slot) ? nest_.row_lanes : 1;
    const bool is_small = fusion_.slots[slot.index].elements * scale < (int64_t{1} << 28);
    return address_of(index, is_small ? ElementType::I32 : ElementType::I64, scale, scale > 1 ? 1 : 0);
  }

  Value load(Slot slot, const Index& index, Value mask) {
    const Address at = address_of(slot, index);
    const Value pointer = pointers_[slot.index];
    if (at.offsets.valid()) return b_.gather(pointer, at.base, at.offsets, mask);
    if (at.stride != 0) return b_.load(pointer, at.base, lanes_, at.stride, mask);
    return b_.load(pointer, at.base, 1, 1, mask.valid() && lanes_of(mask) > 1 ? b_.any(mask) : mask);
  }

  void store(Slot slot, const Index& index, Value value, Value mask = {}) {
    const Address at = address_of(slot, index);
    const Value pointer = pointers_[slot.index];
    value = b_.splat(value, lanes_);
    if (at.offsets.valid()) return b_.scatter(pointer, at.base, at.offsets, value, mask);
    b_.store(pointer, at.base, value, lanes_ == 1 ? 1 : at.stride, mask);
  }

  Value index_value(const Node& node) {
    const Address at = address_of(node.index, node.type);
    const Value base = b_.convert(at.base, node.type);
    if (!at.offsets.valid() && at.stride == 0) return base;
    return b_.op(Opcode::Add, {base, at.offsets.valid() ? at.offsets : b_.ramp(node.type, lanes_, at.stride)});
  }

  Value apply_node(const Node& node, const Values& values) {
    Values operands;
    for_each_operand(node, [&](NodeId operand) { operands.push_back(values[operand.index]); });
    return apply(b_, node.op, node.type, operands);
  }

  void evaluate(const std::vector<NodeId>& nodes) {
    for (const NodeId id : nodes) {
      const Node& node = fusion_.node(id);
      Value& value = values_[id.index];
      switch (node.kind) {
        case Node::Kind::Constant: value = b_.data({node.type, node.bits}); break;
        case Node::Kind::Index: value = index_value(node); break;
        case Node::Kind::Load: value = load(node.slot, node.index, value_of(node.operands[0])); break;
        case Node::Kind::Apply: value = apply_node(node, values_); break;
        case Node::Kind::Parameter: UNREACHABLE();
      }
    }
  }

  /// The results have the lanes of `old_values`.
  Values combine(const graph::Combiner& combiner, std::span<const Value> old_values,
                 std::span<const Value> new_values) {
    Values values;
    for (const Node& node : combiner.nodes) {
      if (node.kind == Node::Kind::Parameter) {
        values.push_back(node.bits < old_values.size() ? old_values[node.bits]
                                                       : new_values[node.bits - old_values.size()]);
      } else {
        values.push_back(node.kind == Node::Kind::Constant ? b_.data({node.type, node.bits})
                                                           : apply_node(node, values));
      }
    }
    Values results;
    for (const NodeId result : combiner.results)
      results.push_back(b_.splat(values[result.index], lanes_of(old_values[0])));
    return results;
  }

  Values start_accumulators(const Stage& stage) {
    Values accumulators;
    for (const graph::Reduction& reduction : stage.reductions) {
      for (size_t i = 0; i < reduction.initial.size(); ++i) {
        const Value first = b_.splat(value_of(reduction.initial[i]), lanes_);
        accumulators.push_back(
            stage.lanes == 1 ? first
                             : b_.concat(Values{first, b_.splat(value_of(reduction.neutral[i]), stage.lanes - 1)}));
      }
    }
    return accumulators;
  }

  /// In the tail of a sequential axis, only the first lanes of the accumulators take a step.
  Values accumulate(const Stage& stage, const Values& accumulators) {
    Values next;
    for (const graph::Reduction& reduction : stage.reductions) {
      Values active;
      for (size_t i = 0; i < reduction.inputs.size(); ++i)
        active.push_back(b_.slice(accumulators[next.size() + i], 0, lanes_));
      const Values inputs = spread(reduction.inputs);
      const Values stepped = reduction.factor.valid()
                                 ? Values{b_.op(Opcode::Fma, {inputs[0], value_of(reduction.factor), active[0]})}
                                 : combine(reduction.combiner, active, inputs);
      for (const Value value : stepped) {
        const Value old = accumulators[next.size()];
        const int idle = lanes_of(old) - lanes_;
        next.push_back(idle == 0 ? value : b_.concat(Values{value, b_.slice(old, lanes_, idle)}));
      }
    }
    return next;
  }

  void store_accumulators(const Stage& stage, const Values& accumulators) {
    auto next = accumulators.begin();
    for (const graph::Reduction& reduction : stage.reductions) {
      Values totals(next, next + std::ssize(reduction.slots));
      next += std::ssize(totals);
      for (int half = stage.lanes / 2; half > 0; half /= 2) {
        Values upper;
        for (Value& total : totals) {
          upper.push_back(b_.slice(total, half, half));
          total = b_.slice(total, 0, half);
        }
        totals = combine(reduction.combiner, totals, upper);
      }
      for (size_t i = 0; i < totals.size(); ++i) store(reduction.slots[i], reduction.indices[i], totals[i]);
    }
  }

  void scatter(const graph::Update& update) {
    const auto write = [&](Value mask) {
      Values old_values;
      for (const Slot slot : update.slots) old_values.push_back(b_.splat(load(slot, update.index, mask), lanes_));
      const Values results = combine(update.combiner, old_values, spread(update.updates));
      for (size_t i = 0; i < results.size(); ++i) store(update.slots[i], update.index, results[i], mask);
      return Values();
    };
    const Value mask = value_of(update.mask);
    if (mask.valid() && lanes_of(mask) == 1) {
      b_.if_else(mask, [&] { return write({}); }, [] { return Values(); });
    } else {
      write(mask);
    }
  }

  void emit_stage(const Stage& stage, const StageLoops& loops) {
    evaluate(loops.before);
    run(loops.parallel, {}, [&](const Values&) {
      store_accumulators(stage, run(loops.sequential, start_accumulators(stage), [&](const Values& accumulators) {
                           for (const graph::Store& sink : stage.stores)
                             store(sink.slot, sink.index, value_of(sink.value));
                           for (const graph::Update& update : stage.updates) scatter(update);
                           return accumulate(stage, accumulators);
                         }));
      return Values();
    });
  }

  Builder& b_;
  const Fusion& fusion_;
  const LoopNest& nest_;
  Values pointers_;                       // By Slot.
  Values axes_;                           // By Axis: the position, or that of the first lane.
  Values starts_ = Values(axes_.size());  // By Axis: where this block's part begins.
  Values values_;                         // By NodeId.
  Axis vector_axis_;
  int lanes_ = 1;
};

}  // namespace

Module lower_fusion(const Fusion& fusion, Isa isa) {
  Module module;
  Function& entry = module.functions.emplace_back(Function{.name = "fusion"});
  Builder builder(entry, &module);
  Values pointers;
  for (uint32_t i = 0; i < fusion.inputs + fusion.outputs; ++i) {
    pointers.push_back(builder.parameter(Type::pointer_to(fusion.slots[i].type)));
  }
  const LoopNest nest = plan_loops(fusion, isa, /*threaded=*/true);
  builder.device(builder.index(nest.blocks),
                 [&](Value block) { FusionLowering(builder, fusion, nest, pointers).emit(block); });
  return module;
}

void emit_fusion(Builder& builder, const Fusion& fusion, std::span<const Value> pointers, Isa isa) {
  const LoopNest nest = plan_loops(fusion, isa, /*threaded=*/false);
  FusionLowering(builder, fusion, nest, pointers).emit(builder.index(0));
}

}  // namespace hotstart::kernel
