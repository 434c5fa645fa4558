#include "passes/tile/chain_finder.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "graph/combiners.h"
#include "passes/products.h"

namespace hotstart::passes::tiling {

using namespace graph;

namespace {

constexpr int64_t kMinTiles = 4;

class ChainFinder {
 public:
  ChainFinder(const Function& function, const Region& region, const Flow& flow, const ValueSet& zeros)
      : function_(function), ops_(region.ops), zeros_(zeros), flow_(flow) {}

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
  const Flow& flow_;
};

}  // namespace

std::optional<std::pair<Chain, Cut>> find_chain(const Function& function, const Region& region, const Flow& flow,
                                                const ValueSet& zeros, size_t seed, ValueSet& tried) {
  const ChainFinder finder(function, region, flow, zeros);
  const std::vector<size_t> linked = finder.linked_with(seed);
  for (const size_t other : linked) tried.insert(region.ops[other].results[0]);
  std::optional<Chain> chain = finder.close(linked);
  if (!chain) return std::nullopt;
  std::optional<Cut> cut = finder.choose_cut(*chain);
  if (!cut) return std::nullopt;
  return std::pair(std::move(*chain), std::move(*cut));
}

}  // namespace hotstart::passes::tiling
