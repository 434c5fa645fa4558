#include "passes/partition/propagate.h"

#include <algorithm>
#include <map>
#include <set>

#include "passes/dims.h"
#include "passes/partition/division.h"

namespace hotstart::passes::partitioning {
namespace {

using namespace graph;

/// Layouts only grow, and the first atom to reach a tensor keeps its place. So the order decides conflicts: ops that
/// only move or map elements go first, products and reductions follow in the program's order, and a broadcast hands its
/// small operand's layout on last.
enum class Urgency : uint8_t { Alike, Mixing, Spreading };

class Propagator {
 public:
  Propagator(const Function& function, const Meshes& meshes)
      : function_(function), meshes_(meshes), grid_(meshes.grid), states_(function.types.size()) {
    for (size_t i = 0; i < states_.size(); ++i) {
      states_[i].layout = Layout::whole(function.types[i].shape.size());
      states_[i].same_as = Value(i);
    }
  }

  std::vector<Layout> run(const Shardings& parameters, const Shardings& results) && {
    for (size_t i = 0; i < parameters.size(); ++i) {
      if (!parameters[i]) continue;
      annotate(function_.body.parameters[i], parameters[i]);
      state(function_.body.parameters[i]).closed = kAll;
    }
    visit(function_.body);
    for (const auto& [group, values] : groups_) add({rule_for_alike(values, function_)});
    for (size_t i = 0; i < results.size(); ++i) suggest(function_.body.results[i], results[i]);
    while (!pending_.empty()) {
      const size_t index = pending_.begin()->second;
      pending_.erase(pending_.begin());
      apply(links_[index]);
    }
    std::vector<Layout> layouts(states_.size());
    for (size_t i = 0; i < layouts.size(); ++i) layouts[i] = state(Value(i)).layout;
    return layouts;
  }

 private:
  static constexpr uint64_t kAll = ~uint64_t{0};

  struct State {
    Layout layout;
    uint64_t closed = 0;  // One bit for each dimension.
    AtomSet barred = 0;
    bool is_constant = false;  // It is closed only so that it does not tie its users to each other.
    Value same_as;             // A loop's parameters have the state of its results.
    std::vector<size_t> links;
  };
  struct Link {
    Rule rule;
    Urgency urgency = Urgency::Alike;
    bool reaches_results = true;
    bool follows_largest = false;
  };

  State& state(Value value) { return states_[states_[value.index].same_as.index]; }

  void annotate(Value value, const std::shared_ptr<const Sharding>& sharding) {
    State& own = state(value);
    if (!meshes_.is_native(sharding)) {
      own.closed = kAll;
      return;
    }
    own.layout = grid_.layout_of(*sharding, function_.type(value).shape);
    own.barred = set_of(grid_.atoms_of(sharding->manual));
    for (size_t d = 0; d < sharding->dimensions.size(); ++d)
      own.closed |= uint64_t{!sharding->dimensions[d].is_open} << d;
  }

  /// What is returned may have been made in another layout.
  void suggest(Value value, const std::shared_ptr<const Sharding>& sharding) {
    if (!meshes_.is_native(sharding)) return;
    const Layout wanted = grid_.layout_of(*sharding, function_.type(value).shape);
    for (size_t d = 0; d < wanted.dimensions.size(); ++d) extend(value, d, wanted.dimensions[d]);
  }

  void add(Link link) {
    if (link.rule.factors.empty()) return;
    for (const Rule::Tensor& tensor : link.rule.tensors) state(tensor.value).links.push_back(links_.size());
    pending_.emplace(link.urgency, links_.size());
    links_.push_back(std::move(link));
  }

  void tie(Value a, Value b) { add({rule_for_alike({a, b}, function_)}); }

  void visit(const Region& region) {
    for (const Op& op : region.ops) {
      if (is_control_flow(op)) {
        visit_control(op);
      } else if (is_free(op, function_) || op.is<Constant>()) {
        state(op.results[0]).closed = kAll;
        state(op.results[0]).is_constant = true;
      } else if (const auto* shard = op.as<Shard>()) {
        visit_shard(op, *shard);
      } else if (op.is<Broadcast>() && function_.type(op.results[0]).bytes() > function_.type(op.operands[0]).bytes()) {
        add({.rule = rule_for(op, function_, grid_), .reaches_results = false});
        add({rule_for(op, function_, grid_), Urgency::Spreading});
      } else {
        keep_scanned_whole(op);
        const bool is_product = op.is<DotGeneral>() || op.is<Convolution>();
        const bool mixes = is_product || op.is<Reduce>() || op.is<Gather>() || op.is<Scatter>();
        add({.rule = rule_for(op, function_, grid_),
             .urgency = mixes ? Urgency::Mixing : Urgency::Alike,
             .follows_largest = is_product});
      }
    }
  }

  void visit_control(const Op& op) {
    for (const Region& region : op.regions) {
      for (size_t i = 0; i < region.parameters.size(); ++i) states_[region.parameters[i].index].same_as = op.results[i];
    }
    for (size_t i = 0; i < op.results.size() && op.is<While>(); ++i) tie(op.operands[i], op.results[i]);
    for (const Region& region : op.regions) {
      visit(region);
      if (op.is<While>() && &region == op.regions.data()) continue;
      for (size_t i = 0; i < op.results.size(); ++i) {
        tie(region.results[i], op.results[i]);
        // A sum that the program leaves unreduced stays so from one iteration to the next.
        state(op.results[i]).layout.partial |= state(region.results[i]).layout.partial;
      }
    }
  }

  void visit_shard(const Op& op, const Shard& shard) {
    if (shard.kind == Shard::Kind::Alike) {
      if (State& own = state(op.operands[0]); own.is_constant) own.closed = 0;
      Values& group = groups_[{shard.group, function_.type(op.operands[0]).shape}];
      return group.push_back(op.operands[0]);
    }
    if (shard.kind != Shard::Kind::Enter) annotate(op.results[0], shard.sharding);
    if (meshes_.is_native(shard.sharding)) add({rule_for(op, function_, grid_)});
  }

  /// Otherwise each iteration would gather all that the loop steps through.
  void keep_scanned_whole(const Op& op) {
    if (!op.is<DynamicSlice>() && !op.is<DynamicUpdateSlice>()) return;
    const Value array = op.operands[0];
    if (states_[array.index].same_as == array) return;
    const Dims& piece = function_.type(op.is<DynamicSlice>() ? op.results[0] : op.operands[1]).shape;
    for (size_t d = 0; d < piece.size(); ++d)
      state(array).closed |= uint64_t{piece[d] != function_.type(array).shape[d]} << d;
  }

  /// Appends as many of `atoms` as the tensor can take, if they continue what the dimension has.
  void extend(Value value, size_t d, const Atoms& atoms) {
    State& own = state(value);
    Atoms& present = own.layout.dimensions[d];
    if ((own.closed >> d & 1) != 0 || atoms.size() <= present.size() || !starts_with(atoms, present)) return;
    const AtomSet taken = own.layout.dividing() | own.layout.partial | own.barred;
    const size_t before = present.size();
    while (present.size() < atoms.size() && (taken & bit(atoms[present.size()])) == 0)
      present.push_back(atoms[present.size()]);
    if (present.size() == before) return;
    for (const size_t link : own.links) pending_.emplace(links_[link].urgency, link);
  }

  void apply(const Link& link) {
    const Rule& rule = link.rule;
    Division best(rule.factors.size());
    std::vector<int64_t> weights(best.size());  // Of the largest operand that is divided along each factor.
    for (size_t t = 0; t < rule.tensors.size(); ++t) {
      const Value value = rule.tensors[t].value;
      Division own = project(state(value).layout, rule.tensors[t], rule, grid_);
      for (size_t factor = 0; factor < best.size(); ++factor) {
        if (own[factor].empty() || !starts_with(own[factor], best[factor])) continue;
        best[factor] = std::move(own[factor]);
        if (link.follows_largest && t < rule.operands)
          weights[factor] = std::max(weights[factor], function_.type(value).bytes());
      }
    }
    // Where factors compete for an atom, a product leaves its larger operand in place. Otherwise the first wins, which
    // is usually a batch.
    Dims order = sequence(best.size());
    std::erase_if(order, [&](int64_t factor) { return best[factor].empty(); });
    std::ranges::sort(order, {}, [&](int64_t factor) { return std::pair(-weights[factor], factor); });
    const size_t reached = link.reaches_results ? rule.tensors.size() : rule.operands;
    for (const int64_t factor : order) {
      for (const Rule::Tensor& tensor : std::span(rule.tensors).first(reached)) {
        for (size_t d = 0; d < tensor.dimensions.size(); ++d) {
          if (!contains(tensor.dimensions[d], factor)) continue;
          extend(tensor.value, d, unproject(best, tensor.dimensions[d], rule, grid_));
        }
      }
    }
  }

  const Function& function_;
  const Meshes& meshes_;
  const Grid& grid_;
  std::vector<State> states_;  // By Value.
  std::vector<Link> links_;
  std::set<std::pair<Urgency, size_t>> pending_;
  std::map<std::pair<int64_t, Dims>, Values> groups_;
};

}  // namespace

bool is_free(const Op& op, const Function& function) {
  if (const auto* constant = op.as<Constant>()) {
    return std::ssize(*constant->bytes) == size_of(function.type(op.results[0]).element);
  }
  return op.is<Iota>() || (op.is<Broadcast>() && function.type(op.operands[0]).rank() == 0);
}

std::vector<Layout> propagate(const Function& function, const Shardings& parameters, const Shardings& results,
                              const Meshes& meshes) {
  return Propagator(function, meshes).run(parameters, results);
}

}  // namespace hotstart::passes::partitioning
