#include "runtime/random_program.h"

#include <cstring>
#include <random>

namespace hotstart::runtime {
namespace {

using graph::Fusion;
using graph::Index;
using graph::Node;
using graph::NodeId;
using graph::Op;
using graph::Region;
using graph::ScalarOp;
using graph::Slot;
using graph::Value;
using graph::Values;

constexpr ElementType kI32 = ElementType::I32;

/// Builds a fusion of one stage, over one axis or none.
class FusionBuilder {
 public:
  FusionBuilder(std::vector<graph::SlotInfo> slots, uint32_t inputs, int64_t extent) {
    fusion_.outputs = slots.size() - inputs;
    fusion_.inputs = inputs;
    fusion_.slots = std::move(slots);
    fusion_.stages.resize(1);
    if (extent == 1) return;
    fusion_.extents = {extent};
    fusion_.outer = {graph::Axis(0)};
    fusion_.vector_axis = graph::Axis(0);
  }

  NodeId load(uint32_t slot, Index index) {
    return add({.kind = Node::Kind::Load, .type = kI32, .slot = Slot(slot), .index = std::move(index)});
  }
  NodeId constant(int32_t value) { return add({.type = kI32, .bits = Scalar::of(value).bits}); }
  NodeId apply(ScalarOp op, NodeId a, NodeId b, ElementType type = kI32) {
    return add({.kind = Node::Kind::Apply, .type = type, .op = op, .operands = {a, b}});
  }
  void store(uint32_t slot, Index index, NodeId value) {
    fusion_.stages[0].stores.push_back({Slot(slot), std::move(index), value});
  }
  graph::Fused finish() { return {std::make_shared<Fusion>(std::move(fusion_))}; }

 private:
  NodeId add(Node node) {
    fusion_.nodes.push_back(std::move(node));
    return NodeId(fusion_.nodes.size() - 1);
  }

  Fusion fusion_;
};

class Generator {
 public:
  Generator(uint64_t seed, int64_t elements) : random_(seed), tensor_{kI32, {elements}}, slot_{kI32, elements} {}

  graph::Function generate(int ops) && {
    Region& body = function_.body;
    body.parameters = new_values(1 + below(4));
    visible_ = body.parameters;
    add_ops(body, ops, 0);
    body.results = pick(1 + below(4));
    function_.parameters.resize(body.parameters.size());
    for (uint32_t i = 0; i < function_.parameters.size(); ++i) {
      function_.parameters[i].donated = below(2) == 0;
      if (function_.parameters[i].donated && i < body.results.size()) function_.parameters[i].aliased_result = i;
    }
    return std::move(function_);
  }

 private:
  int below(size_t limit) { return static_cast<int>(random_() % limit); }

  /// Mostly recent values, so that many die where they are used.
  Values pick(int count) {
    Values values;
    for (int i = 0; i < count; ++i) {
      const size_t window = below(4) == 0 ? visible_.size() : std::min<size_t>(visible_.size(), 4);
      values.push_back(visible_[visible_.size() - 1 - below(window)]);
    }
    return values;
  }

  Values new_values(int count) {
    Values values;
    for (int i = 0; i < count; ++i) values.push_back(function_.add_value(tensor_));
    return values;
  }

  void show(const Values& values) { visible_.insert(visible_.end(), values.begin(), values.end()); }

  void add(Region& region, graph::OpKind kind, Values operands, int results) {
    region.ops.push_back({std::move(kind), std::move(operands), new_values(results)});
    show(region.ops.back().results);
  }

  /// op(first element of `operand`, constant)
  Value add_scalar(Region& region, ScalarOp op, Value operand, int32_t constant, ElementType type = kI32) {
    FusionBuilder f({{kI32, function_.type(operand).elements()}, {type, 1}}, 1, 1);
    const NodeId element = f.load(0, {});
    f.store(1, {}, f.apply(op, element, f.constant(constant), type));
    region.ops.push_back({f.finish(), {operand}, {function_.add_value({type})}});
    return region.ops.back().results[0];
  }

  /// Two outputs. The second input is read backwards or not, which decides whether it may be overwritten.
  void add_arithmetic(Region& region, bool reverse) {
    const Index forwards = Index::of(graph::Axis(0));
    const Index backwards{.offset = slot_.elements - 1, .axes = {{graph::Axis(0), -1}}};
    FusionBuilder f({slot_, slot_, slot_, slot_}, 2, slot_.elements);
    const NodeId a = f.load(0, forwards);
    const NodeId b = f.load(1, reverse ? backwards : forwards);
    const NodeId sum = f.apply(ScalarOp::Add, f.apply(ScalarOp::Multiply, a, f.constant(3)), b);
    const NodeId difference = f.apply(ScalarOp::Subtract, f.apply(ScalarOp::Multiply, b, f.constant(6)), a);
    f.store(2, forwards, sum);
    f.store(3, forwards, difference);
    add(region, f.finish(), pick(2), 2);
  }

  void add_update(Region& region) {
    FusionBuilder f({slot_, slot_, {kI32, slot_.elements, Slot(0)}}, 2, 1);
    const NodeId element = f.load(1, {.offset = 1});
    f.store(2, {.offset = below(2)}, f.apply(ScalarOp::Add, element, f.constant(1)));
    add(region, f.finish(), pick(2), 1);
  }

  void add_constant(Region& region) {
    Bytes bytes(below(2) == 0 ? sizeof(int32_t) : tensor_.bytes());
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random_());
    add(region, graph::Constant{std::make_shared<Bytes>(std::move(bytes))}, {}, 1);
  }

  Region region_of(const Values& parameters, int ops, int results, int depth) {
    Region region{.parameters = parameters};
    const size_t visible = visible_.size();
    show(parameters);
    add_ops(region, ops, depth + 1);
    region.results = pick(results);
    visible_.resize(visible);
    return region;
  }

  void add_while(Region& region, int depth) {
    const int state = 1 + below(4);
    region.ops.push_back({graph::Constant::splat(Scalar::of(0)), {}, {function_.add_value({kI32})}});
    Op op{graph::While{}, pick(state), new_values(state)};
    op.operands.push_back(region.ops.back().results[0]);

    Region condition = region_of(new_values(state), below(2), 0, depth + 1);
    condition.parameters.push_back(function_.add_value({kI32}));
    condition.results = {
        add_scalar(condition, ScalarOp::Less, condition.parameters.back(), below(4), ElementType::Bool)};
    Region body = region_of(new_values(state), below(4), state, depth);
    body.parameters.push_back(function_.add_value({kI32}));
    body.results.push_back(add_scalar(body, ScalarOp::Add, body.parameters.back(), 1));

    show(op.results);
    op.results.push_back(function_.add_value({kI32}));
    op.regions = {std::move(condition), std::move(body)};
    region.ops.push_back(std::move(op));
  }

  void add_case(Region& region, int depth) {
    const int results = 1 + below(3);
    // The remainder may be negative or past the last branch.
    Op op{graph::Case{}, {add_scalar(region, ScalarOp::Remainder, pick(1)[0], 3)}, new_values(results)};
    for (int i = below(3); i >= 0; --i) op.regions.push_back(region_of({}, below(3), results, depth));
    show(op.results);
    region.ops.push_back(std::move(op));
  }

  void add_ops(Region& region, int count, int depth) {
    constexpr int kMaxDepth = 3;
    for (int i = 0; i < count; ++i) {
      switch (below(depth < kMaxDepth ? 9 : 6)) {
        case 0: add_arithmetic(region, false); break;
        case 1: add_arithmetic(region, true); break;
        case 2: add_constant(region); break;
        case 3: add(region, graph::Reshape{}, pick(1), 1); break;
        case 4:
        case 5: add_update(region); break;
        case 6: add_case(region, depth); break;
        default: add_while(region, depth);
      }
    }
  }

  std::mt19937_64 random_;
  TensorType tensor_;
  graph::SlotInfo slot_;
  graph::Function function_;
  Values visible_;
};

class Evaluator {
 public:
  explicit Evaluator(const graph::Function& function) : function_(function), values_(function.types.size()) {}

  std::vector<Bytes> run(const Region& region, const std::vector<Bytes>& arguments) {
    set(region.parameters, arguments);
    for (const Op& op : region.ops) set(op.results, run(op));
    return get(region.results);
  }

 private:
  void set(const Values& values, const std::vector<Bytes>& contents) {
    for (size_t i = 0; i < values.size(); ++i) values_[values[i].index] = contents[i];
  }

  std::vector<Bytes> get(const Values& values) const {
    std::vector<Bytes> contents;
    for (const Value value : values) contents.push_back(values_[value.index]);
    return contents;
  }

  static std::vector<Bytes> run(const Fusion& fusion, std::vector<Bytes> slots) {
    for (const graph::SlotInfo& output : std::span(fusion.slots).subspan(fusion.inputs)) {
      slots.push_back(output.updates.valid() ? slots[output.updates.index]
                                             : Bytes(output.elements * size_of(output.type)));
    }
    std::vector<std::byte*> pointers;
    pointers.reserve(slots.size());
    for (Bytes& slot : slots) pointers.push_back(slot.data());
    run_fusion(fusion, pointers);
    return {slots.begin() + fusion.inputs, slots.end()};
  }

  std::vector<Bytes> run(const Op& op) {
    std::vector<Bytes> operands = get(op.operands);
    if (const auto* constant = op.as<graph::Constant>())
      return {expand(*constant, function_.type(op.results[0]).bytes())};
    if (const auto* fused = op.as<graph::Fused>()) return run(*fused->fusion, operands);
    if (op.is<graph::Case>()) return run(op.regions[selected_branch(operands[0].data(), op.regions.size())], {});
    if (op.is<graph::While>()) {
      while (run(op.regions[0], operands)[0][0] != std::byte{0}) operands = run(op.regions[1], operands);
    }
    return operands;
  }

  const graph::Function& function_;
  std::vector<Bytes> values_;
};

}  // namespace

graph::Function random_function(uint64_t seed, int64_t elements, int ops) {
  return Generator(seed, elements).generate(ops);
}

std::vector<Bytes> random_arguments(const graph::Function& function, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<Bytes> arguments;
  for (const Value parameter : function.body.parameters) {
    for (std::byte& byte : arguments.emplace_back(function.type(parameter).bytes())) {
      byte = static_cast<std::byte>(random());
    }
  }
  return arguments;
}

void run_fusion(const Fusion& fusion, std::span<std::byte* const> slots) {
  std::vector<Scalar> values(fusion.nodes.size());
  for (int64_t point = 0; point < fusion.points(fusion.outer); ++point) {
    const auto address = [&](Slot slot, const Index& index) {
      const int64_t element = index.offset + (point * index.stride(graph::Axis(0)));
      return slots[slot.index] + (element * size_of(fusion.slots[slot.index].type));
    };
    for (size_t i = 0; i < values.size(); ++i) {
      const Node& node = fusion.nodes[i];
      values[i] = {node.type, node.bits};
      if (node.kind == Node::Kind::Load) std::memcpy(&values[i].bits, address(node.slot, node.index), sizeof(int32_t));
      if (node.kind == Node::Kind::Apply) {
        const std::array operands{values[node.operands[0].index], values[node.operands[1].index]};
        values[i] = graph::evaluate(node.op, node.type, operands);
      }
    }
    for (const graph::Store& store : fusion.stages[0].stores) {
      const Scalar& value = values[store.value.index];
      std::memcpy(address(store.slot, store.index), &value.bits, size_of(value.type));
    }
  }
}

std::vector<Bytes> evaluate(const graph::Function& function, const std::vector<Bytes>& arguments) {
  return Evaluator(function).run(function.body, arguments);
}

Bytes expand(const graph::Constant& constant, int64_t bytes) {
  Bytes all;
  while (std::ssize(all) < bytes) all.insert(all.end(), constant.bytes->begin(), constant.bytes->end());
  return all;
}

size_t selected_branch(const std::byte* index, size_t branches) {
  int32_t value = 0;
  std::memcpy(&value, index, sizeof value);
  return value < 0 || static_cast<size_t>(value) >= branches ? branches - 1 : value;
}

}  // namespace hotstart::runtime
