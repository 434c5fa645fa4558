#include "passes/tile/chain_loop.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>
#include <vector>

namespace hotstart::passes::tiling {

using namespace graph;

namespace {

constexpr int kMaxRepeatedDepth = 32;

/// Makes the loop that does a chain's work.
class LoopWriter {
 public:
  LoopWriter(Function& function, std::vector<Op>& ops, const Flow& flow, const Cut& cut, Location location)
      : function_(function), ops_(ops), flow_(flow), cut_(cut), location_(location) {}

  /// Moves the members' regions into the loop, which it appends to `before`.
  void write(const Chain& chain, std::vector<Op>& before) {
    using enum ScalarOp;
    Op loop{.kind = While{}, .results = chain.outputs, .location = location_};
    loop.results.push_back(function_.add_value(kIndexType));
    Region test;
    for (const Value result : loop.results) {
      const TensorType type = function_.type(result);
      loop.operands.push_back(emit(before, Constant::splat({type.element}), {}, type));
      test.parameters.push_back(function_.add_value(type));
      body_.parameters.push_back(function_.add_value(type));
    }
    const Value limit = number(test.ops, cut_.units);
    test.results = {emit(test.ops, Elementwise{Less}, {test.parameters.back(), limit}, {ElementType::Bool, {}})};

    first_unit_ = apply(Minimum, body_.parameters.back(), cut_.units - cut_.width);
    for (const auto& [position, rule] : chain.members) write_tile(ops_[position], rule, cut_.factors.at(position), 0);
    for (size_t i = 0; i < chain.outputs.size(); ++i) {
      const Value output = chain.outputs[i];
      const auto [key, tile] = *tiles_.lower_bound({output, -1});
      const bool is_sum = key.second < 0;
      Values operands{body_.parameters[i], tile};
      if (!is_sum) append_starts(operands, output, key.second);
      const OpKind kind = is_sum ? OpKind(Elementwise{Add}) : DynamicUpdateSlice{};
      body_.results.push_back(emit(body_.ops, kind, std::move(operands), function_.type(output)));
    }
    body_.results.push_back(apply(Add, body_.parameters.back(), cut_.width));
    loop.regions.push_back(std::move(test));
    loop.regions.push_back(std::move(body_));
    before.push_back(std::move(loop));
  }

 private:
  static inline const TensorType kIndexType{ElementType::I64, {}};

  Value emit(std::vector<Op>& ops, OpKind kind, Values operands, TensorType type) {
    const Value result = function_.add_value(std::move(type));
    ops.push_back({std::move(kind), std::move(operands), {result}, {}, location_});
    return result;
  }
  Value number(std::vector<Op>& ops, int64_t value) {
    return emit(ops, Constant::splat(Scalar::of(value)), {}, kIndexType);
  }
  Value apply(ScalarOp op, Value index, int64_t value) {
    return emit(body_.ops, Elementwise{op}, {index, number(body_.ops, value)}, kIndexType);
  }

  TensorType tile_type(Value value, int64_t dim) const {
    TensorType type = function_.type(value);
    if (dim >= 0) type.shape[dim] = type.shape[dim] / cut_.units * cut_.width;
    return type;
  }
  Value start_in(Value value, int64_t dim) {
    return apply(ScalarOp::Multiply, first_unit_, function_.type(value).shape[dim] / cut_.units);
  }
  void append_starts(Values& operands, Value value, int64_t dim) {
    for (int64_t d = 0; d < function_.type(value).rank(); ++d)
      operands.push_back(d == dim ? start_in(value, dim) : number(body_.ops, 0));
  }

  void write_tile(Op& op, const Rule& rule, int64_t factor, int depth) {
    Op tile{.kind = op.kind, .regions = std::move(op.regions), .location = op.location};
    for (size_t t = 0; t < rule.tensors.size(); ++t) {
      const Value value = rule.tensors[t].value;
      const int64_t dim = dimension_with(rule.tensors[t], factor);
      if (t < rule.operands) {
        tile.operands.push_back(tile_of(value, dim, depth));
      } else {
        tile.results.push_back(tiles_[{value, dim}] = function_.add_value(tile_type(value, dim)));
      }
    }
    partitioning::shorten(tile.kind, function_.type(tile.operands[0]).shape);
    body_.ops.push_back(std::move(tile));
  }

  /// With no dimension, the whole value. If that is cheap it is made in the body too, whose own tiling may cut it.
  Value tile_of(Value value, int64_t dim, int depth) {
    if (!tiles_.contains({value, dim}) && !compute_again(value, dim, depth)) {
      if (dim < 0) return value;
      Values operands{value};
      append_starts(operands, value, dim);
      tiles_[{value, dim}] = emit(body_.ops, DynamicSlice{}, std::move(operands), tile_type(value, dim));
    }
    return tiles_.at({value, dim});
  }

  bool compute_again(Value value, int64_t dim, int depth) {
    const Flow::Made* made = flow_.find(value);
    if (made == nullptr || made->is_heavy || depth == kMaxRepeatedDepth) return false;
    Op& op = ops_[made->by];
    if (!is_cheap(op) || (function_.type(value).bytes() < kTileBytes && !op.is<Broadcast>() && !op.is<Iota>()))
      return false;
    if (const auto* iota = op.as<Iota>()) {
      tiles_[{value, dim}] = iota_tile(*iota, value, dim);
      return true;
    }
    const Rule rule = partitioning::rule_for(op, function_);
    int64_t factor = -1;
    if (dim >= 0) {
      const Dims& factors = rule.tensors.back().dimensions[dim];
      if (factors.empty() || !is_major(rule, factors[0])) return false;
      factor = factors[0];
      const auto [size, kind] = rule.factors[factor];
      if (kind != Factor::Kind::Parallel || size % cut_.units != 0) return false;
    }
    write_tile(op, rule, factor, depth + 1);
    return true;
  }

  Value iota_tile(Iota iota, Value value, int64_t dim) {
    const TensorType type = tile_type(value, dim);
    if (iota.dimension != dim) return emit(body_.ops, iota, {}, type);
    const TensorType wide{ElementType::I64, {type.shape[dim]}};
    const Value counts = emit(body_.ops, Iota{0}, {}, wide);
    const Value starts = emit(body_.ops, Broadcast{}, {start_in(value, dim)}, wide);
    const Value places = emit(body_.ops, Elementwise{ScalarOp::Add}, {counts, starts}, wide);
    const Value line = emit(body_.ops, Elementwise{ScalarOp::Convert}, {places}, {type.element, wide.shape});
    return emit(body_.ops, Broadcast{{dim}}, {line}, type);
  }

  Function& function_;
  std::vector<Op>& ops_;
  const Flow& flow_;
  const Cut& cut_;
  const Location location_;
  Region body_;
  Value first_unit_;
  std::map<std::pair<Value, int64_t>, Value> tiles_;  // By the whole value and the dimension that is cut, or -1.
};

}  // namespace

void replace_by_loop(Function& function, Region& region, const Flow& flow, const Chain& chain, const Cut& cut,
                     Location location) {
  std::vector<Op> loop;
  LoopWriter(function, region.ops, flow, cut, location).write(chain, loop);
  std::vector<Op> ops;
  std::vector<Op> after;
  const size_t last = chain.members.rbegin()->first;
  for (size_t position = 0; position < region.ops.size(); ++position) {
    if (chain.members.contains(position)) continue;
    (position > last || chain.followers.contains(position) ? after : ops).push_back(std::move(region.ops[position]));
  }
  for (std::vector<Op>* rest : {&loop, &after}) std::ranges::move(*rest, std::back_inserter(ops));
  region.ops = std::move(ops);
}

}  // namespace hotstart::passes::tiling
