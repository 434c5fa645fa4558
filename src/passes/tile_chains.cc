// A product's operands and result live in memory, so fusion cannot keep the scores of an attention, or the hidden layer
// of a large batch, in the cache. This pass runs such a chain of ops as a loop over tiles of one dimension, which it
// follows from op to op by the partitioner's rules. The loop's body may then be tiled along another.

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "graph/combiners.h"
#include "passes/dims.h"
#include "passes/partition/rules.h"
#include "passes/passes.h"
#include "passes/products.h"
#include "passes/rewriter.h"

namespace hotstart::passes {

using namespace graph;
using partitioning::Factor;
using partitioning::Rule;

namespace {

constexpr int64_t kLargeBytes = int64_t{8} << 20;
constexpr int64_t kTileBytes = int64_t{2} << 20;
constexpr int64_t kMinTiles = 4;
/// A large value that takes only ops this cheap, such as a mask, is computed again by each chain that reads it.
constexpr int kMaxRepeatedCost = 2;
constexpr int kMaxRepeatedDepth = 32;

using ValueSet = std::unordered_set<Value, IdHash>;

bool is_view(const Op& op) { return op.is<Reshape>() || op.is<Transpose>() || op.is<Slice>(); }

bool is_cheap(const Op& op) {
  if (const auto* elementwise = op.as<Elementwise>()) return info(elementwise->op).cost <= kMaxRepeatedCost;
  return is_view(op) || op.is<Broadcast>() || op.is<Iota>();
}

bool can_tile(const Op& op) {
  return is_cheap(op) || op.is<Elementwise>() || op.is<DotGeneral>() || op.is<Reduce>() || op.is<Pad>() ||
         op.is<Concatenate>() || op.is<Reverse>() || op.is<Gather>();
}

/// The dimension of a tensor that has the factor. Negative if none has.
int64_t dimension_with(const Rule::Tensor& tensor, int64_t factor) {
  const auto found = std::ranges::find_if(tensor.dimensions, [&](const Dims& all) { return contains(all, factor); });
  return found == tensor.dimensions.end() ? -1 : found - tensor.dimensions.begin();
}

/// Whether a range of the factor is one range of each dimension that has it.
bool is_major(const Rule& rule, int64_t factor) {
  return std::ranges::all_of(rule.tensors, [&](const Rule::Tensor& tensor) {
    const int64_t dim = dimension_with(tensor, factor);
    return dim < 0 || tensor.dimensions[dim].front() == factor;
  });
}

/// Who makes and who uses the values of one region. Ops are named by their positions.
struct Flow {
  struct Made {
    size_t by = 0;
    std::vector<size_t> users;
    bool is_result = false;
    bool is_heavy = false;  // Large, and not cheap to compute again.
  };
  std::unordered_map<Value, Made, IdHash> values;

  Flow(const Function& function, const Region& region) {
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

  const Made* find(Value value) const {
    const auto found = values.find(value);
    return found == values.end() ? nullptr : &found->second;
  }
};

/// Ops that can run as one loop: none of them needs an op outside that needs one of them.
struct Chain {
  std::map<size_t, Rule> members;
  std::unordered_set<size_t> followers;  // The other ops before the last member that must come after the loop.
  Values outputs;
};

/// Each dimension that is cut has `units` equal parts, of which a tile takes `width`.
struct Cut {
  std::unordered_map<size_t, int64_t> factors;  // By member.
  int64_t units = 0;
  int64_t width = 0;
  int64_t repeated_bytes = 0;  // What every tile reads or writes in full.
  bool accumulates = false;
};

class ChainFinder {
 public:
  ChainFinder(const Function& function, const Region& region, const ValueSet& zeros)
      : function_(function), ops_(region.ops), zeros_(zeros), flow_(function, region) {}

  const Flow& flow() const { return flow_; }

  /// The ops that heavy values link with the one at `seed`.
  std::vector<size_t> linked_with(size_t seed) const {
    std::vector<size_t> linked{seed};
    std::unordered_set<size_t> seen{seed};
    const auto add = [&](size_t position) {
      if (can_tile(ops_[position]) && seen.insert(position).second) linked.push_back(position);
    };
    for (size_t next = 0; next < linked.size(); ++next) {  // NOLINT(modernize-loop-convert): it grows.
      const Op& op = ops_[linked[next]];
      for (const Values* values : {&op.operands, &op.results}) {
        for (const Value value : *values) {
          const Flow::Made* made = flow_.find(value);
          if (made == nullptr || !made->is_heavy) continue;
          add(made->by);
          std::ranges::for_each(made->users, add);
        }
      }
    }
    return linked;
  }

  /// `linked`, and all that lies between them.
  std::optional<Chain> close(const std::vector<size_t>& linked) const {
    const auto [first, last] = std::ranges::minmax(linked);
    std::unordered_set<size_t> inside(linked.begin(), linked.end());
    Chain chain{.followers = inside};
    bool defers_effects = false;
    for (size_t position = first; position <= last; ++position) {
      const Op& op = ops_[position];
      const bool may_act = has_effect(op) || is_control_flow(op);
      if (may_act && defers_effects) chain.followers.insert(position);
      if (!chain.followers.contains(position)) continue;
      defers_effects |= may_act;
      for (const Value result : op.results) {
        const std::vector<size_t>& users = flow_.find(result)->users;
        chain.followers.insert(users.begin(), users.end());
      }
    }
    for (size_t position = last + 1; position-- > first;) {
      if (!inside.contains(position)) continue;
      const Op& op = ops_[position];
      bool is_possible = can_tile(op);
      for_each_use(op, [&](Value value) {
        const Flow::Made* made = flow_.find(value);
        if (made == nullptr || !chain.followers.contains(made->by)) return;
        inside.insert(made->by);
        is_possible &= contains(op.operands, value) && (op.regions.empty() || !captures(op, value));
      });
      if (!is_possible) return std::nullopt;
      chain.members.emplace(position, partitioning::rule_for(op, function_));
    }
    for (const auto& [position, rule] : chain.members) {
      chain.followers.erase(position);
      for (const Value result : ops_[position].results) {
        const Flow::Made& made = *flow_.find(result);
        if (made.is_result || std::ranges::any_of(made.users, [&](size_t user) { return !inside.contains(user); }))
          chain.outputs.push_back(result);
      }
    }
    return chain;
  }

  /// The best way to cut the chain, if that spares more memory than its outputs take.
  std::optional<Cut> choose_cut(const Chain& chain) const {
    int64_t gain = 0;
    int64_t largest = 0;
    std::pair<size_t, size_t> anchor;  // A product, and which of its tensors is the largest.
    for (const auto& [position, rule] : chain.members) {
      for (size_t t = 0; ops_[position].is<DotGeneral>() && t < rule.tensors.size(); ++t) {
        const int64_t bytes = spared_bytes(chain, rule.tensors[t].value);
        gain += bytes;
        if (bytes <= largest) continue;
        largest = bytes;
        anchor = {position, t};
      }
    }
    for (const Value output : chain.outputs) gain -= function_.type(output).bytes();
    if (largest < kLargeBytes || gain <= 0) return std::nullopt;

    std::optional<Cut> best;
    for (size_t dim = 0; dim < chain.members.at(anchor.first).tensors[anchor.second].dimensions.size(); ++dim) {
      std::optional<Cut> cut = follow(chain, {anchor.first, anchor.second, dim});
      if (cut && choose_width(*cut, largest) && (!best || cut->repeated_bytes < best->repeated_bytes))
        best = std::move(cut);
    }
    return best;
  }

 private:
  struct Place {
    size_t member, tensor, dimension;
  };

  static bool captures(const Op& op, Value value) {
    int64_t uses = 0;
    for_each_use(op, [&](Value used) { uses += used == value ? 1 : 0; });
    return uses > std::ranges::count(op.operands, value);
  }

  /// The memory that an operand or result of a product no longer takes.
  int64_t spared_bytes(const Chain& chain, Value value) const {
    for (const Flow::Made* made = flow_.find(value); made != nullptr; made = flow_.find(value)) {
      const Op& op = ops_[made->by];
      const bool is_inside = chain.members.contains(made->by) || (is_cheap(op) && made->users.size() == 1);
      if (!is_inside || made->is_result || contains(chain.outputs, value)) break;
      // A product may read through these.
      if (!is_view(op) && !may_widen(op)) return function_.type(value).bytes();
      value = op.operands[0];
    }
    return 0;
  }

  /// Whether the results for the tiles of a reduced factor add up to that of the whole op.
  bool can_accumulate(const Op& op) const {
    const ElementType element = function_.type(op.results[0]).element;
    if (op.is<DotGeneral>()) {
      return std::ranges::all_of(
          op.operands, [&](Value operand) { return is_float(element) || !is_float(function_.type(operand).element); });
    }
    return op.is<Reduce>() && monoid_of(op.regions[0]) == ScalarOp::Add && zeros_.contains(op.operands[1]);
  }

  /// The factor of each member that moves with one dimension.
  std::optional<Cut> follow(const Chain& chain, Place start) const {
    Cut cut;
    ValueSet read_whole;
    for (std::vector<Place> pending{start}; !pending.empty();) {
      const auto [member, index, dimension] = pending.back();
      pending.pop_back();
      const Rule& rule = chain.members.at(member);
      const Dims& factors = rule.tensors[index].dimensions[dimension];
      if (factors.empty()) return std::nullopt;
      const auto [known, is_new] = cut.factors.emplace(member, factors[0]);
      if (known->second != factors[0]) return std::nullopt;
      if (!is_new) continue;
      const auto [size, kind] = rule.factors[factors[0]];
      const bool accumulates = kind == Factor::Kind::Reduced && can_accumulate(ops_[member]);
      if (!is_major(rule, factors[0]) || (kind != Factor::Kind::Parallel && !accumulates)) return std::nullopt;
      cut.units = std::gcd(cut.units, size);
      cut.accumulates |= accumulates;

      for (size_t t = 0; t < rule.tensors.size(); ++t) {
        const Value value = rule.tensors[t].value;
        const int64_t dim = dimension_with(rule.tensors[t], factors[0]);
        const std::vector<Place> places = places_of(chain, value, dim);
        if (dim >= 0) {
          pending.insert(pending.end(), places.begin(), places.end());
        } else if (places.size() > 1) {
          return std::nullopt;
        } else if (read_whole.insert(value).second) {
          // A sum is stored, and then loaded, added and stored.
          cut.repeated_bytes += (t < rule.operands ? 1 : 4) * function_.type(value).bytes();
        }
      }
    }
    return cut;
  }

  /// Where the members make and use a value that one of them makes.
  std::vector<Place> places_of(const Chain& chain, Value value, int64_t dim) const {
    std::vector<Place> places;
    const Flow::Made* made = flow_.find(value);
    if (made == nullptr || !chain.members.contains(made->by)) return places;
    const auto add = [&](size_t position) {
      const auto member = chain.members.find(position);
      for (size_t t = 0; member != chain.members.end() && t < member->second.tensors.size(); ++t) {
        if (member->second.tensors[t].value == value) places.push_back({position, t, static_cast<size_t>(dim)});
      }
    };
    add(made->by);
    std::ranges::for_each(made->users, add);
    return places;
  }

  /// Tiles that do not divide the whole end in one that overlaps the one before, which a sum would count twice.
  static bool choose_width(Cut& cut, int64_t largest) {
    const int64_t tiles = largest / std::max(kTileBytes, cut.repeated_bytes);
    if (tiles < kMinTiles || cut.units < 2) return false;
    const int64_t wanted = ceil_div(cut.units, tiles);
    for (cut.width = wanted; 2 * cut.width > wanted; --cut.width) {
      if (cut.units % cut.width == 0) return true;
    }
    cut.width = wanted;
    return !cut.accumulates;
  }

  const Function& function_;
  const std::vector<Op>& ops_;
  const ValueSet& zeros_;
  const Flow flow_;
};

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
  std::optional<ChainFinder> finder;
  ValueSet tried;
  for (size_t position = 0; position < region.ops.size();) {
    const size_t seed = position++;
    const Op& op = region.ops[seed];
    if (!is_large_product(function, op) || tried.contains(op.results[0])) continue;
    if (!finder) finder.emplace(function, region, zeros);
    const std::vector<size_t> linked = finder->linked_with(seed);
    for (const size_t other : linked) tried.insert(region.ops[other].results[0]);
    const std::optional<Chain> chain = finder->close(linked);
    const std::optional<Cut> cut = chain ? finder->choose_cut(*chain) : std::nullopt;
    if (!chain || !cut) continue;
    replace_by_loop(function, region, finder->flow(), *chain, *cut, op.location);
    finder.reset();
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
