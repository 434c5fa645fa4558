#include "passes/partition/partition.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "graph/collective.h"
#include "graph/combiners.h"
#include "graph/custom_call.h"
#include "passes/dims.h"
#include "passes/partition/division.h"
#include "passes/partition/lookups.h"
#include "passes/partition/propagate.h"
#include "passes/partition/reshard.h"
#include "passes/passes.h"

namespace hotstart::passes {
namespace {

using namespace graph;
using namespace partitioning;
using ShardingPtr = std::shared_ptr<const Sharding>;

/// A gathered tensor is gathered again for a use that is further away than this many ops, unless it is small. Keeping
/// the weights of a forward pass for the backward one would undo their division.
constexpr size_t kMaxKeptDistance = 32;
constexpr int64_t kMaxKeptBytes = 4096;

void admit(const ShardingPtr& sharding, Meshes& meshes) {
  if (sharding && !meshes.grid.admit(*sharding)) meshes.foreign.insert(sharding.get());
}

void admit_all(const Region& region, bool is_manual, Meshes& meshes) {
  for (const Op& op : region.ops) {
    const auto* shard = op.as<Shard>();
    if (shard != nullptr && (shard->kind == Shard::Kind::Constraint) != is_manual) admit(shard->sharding, meshes);
    for (const Region& inner : op.regions) admit_all(inner, is_manual, meshes);
  }
}

Grid own_grid(const Sharding& sharding, const Module& module) {
  Grid grid(module.ranks, module.partitions, sharding.positions);
  if (!grid.admit(sharding)) invalid({}, "a sharding uses parts of an axis that do not fit each other");
  grid.make_atoms();
  return grid;
}

Distribution distribution_of(const Layout& layout, const Dims& shape, const Grid& grid) {
  Distribution distribution{.whole = shape};
  Atoms all;
  for (const Atoms& atoms : layout.dimensions) {
    distribution.tiles.push_back(grid.size(atoms));
    all.insert(all.end(), atoms.begin(), atoms.end());
  }
  distribution.tile_of_rank = grid.coordinates(all);
  if (layout.partial != 0) distribution.term_of_rank = grid.coordinates(grid.atoms_in(layout.partial));
  return distribution;
}

/// The layout in which a caller holds a tensor.
Layout exact_layout(const Sharding& sharding, const TensorType& type, const Grid& grid, Location location) {
  Layout layout = grid.layout_of(sharding, type.shape);
  for (size_t d = 0; d < type.shape.size(); ++d) {
    const int64_t parts = grid.size(grid.atoms_of(sharding.dimensions[d].axes));
    if (type.shape[d] % parts != 0)
      invalid(location, "{} ranks cannot share dimension {} of {}", parts, d, to_string(type));
  }
  return layout;
}

bool takes_parts(const Op& op) {
  const auto* call = op.as<CustomCall>();
  return call != nullptr && op.results.empty() && call->spec->target == kPartitionedCallback &&
         std::holds_alternative<ffi::CallSpec>(call->spec->convention);
}

/// For a call whose buffers all start with the batch dimensions that `shape` starts with.
std::shared_ptr<const CustomCallSpec> with_batch(CustomCallSpec spec, const Dims& shape) {
  ffi::CallSpec& call = std::get<ffi::CallSpec>(spec.convention);
  for (std::vector<ffi::BufferType>* buffers : {&call.operands, &call.results}) {
    for (ffi::BufferType& buffer : *buffers) std::copy_n(shape.begin(), spec.batch_rank, buffer.tensor.shape.begin());
  }
  return std::make_shared<const CustomCallSpec>(std::move(spec));
}

/// Which result can take a donated parameter's memory depends on the sizes of their parts.
void assign_donors(Function& function) {
  const Values& results = function.body.results;
  std::vector<bool> has_donor(results.size());
  const auto fits = [&](size_t parameter, size_t result) {
    const TensorType& given = function.type(function.body.parameters[parameter]);
    const TensorType& made = function.type(results[result]);
    return !has_donor[result] && given.element == made.element && given.elements() == made.elements();
  };
  for (size_t i = 0; i < function.parameters.size(); ++i) {
    std::optional<uint32_t>& result = function.parameters[i].aliased_result;
    if (result && !fits(i, *result)) result.reset();
    if (result) has_donor[*result] = true;
  }
  for (size_t i = 0; i < function.parameters.size(); ++i) {
    Parameter& parameter = function.parameters[i];
    for (size_t result = 0; parameter.donated && !parameter.aliased_result && result < results.size(); ++result) {
      if (!fits(i, result)) continue;
      parameter.aliased_result = result;
      has_donor[result] = true;
    }
    parameter.donated = parameter.aliased_result.has_value();
  }
}

/// Writes each op for the ranks' own parts. A value stays in the layout that made it until a user needs another.
class Partitioner {
 public:
  Partitioner(Rewriter& r, const Function& function, const Module& module, const Meshes& meshes,
              const std::vector<Layout>& suggested)
      : r_(r),
        old_(function),
        module_(module),
        meshes_(meshes),
        grid_(meshes.grid),
        suggested_(suggested),
        rank_(r.make(own_rank(), {}, {ElementType::U32, {}})),
        resharder_(r, grid_, rank_),
        values_(function.types.size()) {
    count_uses(function.body);
  }

  Values run(const Values& parameters, Boundary& boundary) {
    for (size_t i = 0; i < parameters.size(); ++i)
      take_in(old_.body.parameters[i], parameters[i], module_.parameter_shardings[i]);
    lower(old_.body);
    Values results = old_.body.results;
    for (size_t i = 0; i < results.size(); ++i)
      results[i] = hand_out(results[i], module_.result_shardings[i], boundary);
    return results;
  }

 private:
  struct Version {
    Layout layout;
    Value value;
    size_t made_at = 0;
  };
  struct Info {
    std::vector<Version> versions;  // The first is how it was made.
    const Op* free = nullptr;
    /// Whether one op uses it, in its own region. Such a sum is left for that op to finish as it needs.
    bool is_private = true;
    const Region* region = nullptr;
    int uses = 0;
  };

  const Dims& shape(Value old) const { return old_.type(old).shape; }
  Layout whole(Value old) const { return Layout::whole(shape(old).size()); }
  TensorType local_type(Value old, const Layout& layout) const {
    return {old_.type(old).element, grid_.local_shape(shape(old), layout)};
  }
  const Layout& made_in(Value old) const { return values_[old.index].versions[0].layout; }

  void count_uses(const Region& region) {
    const auto use = [&](Value value) {
      Info& info = values_[value.index];
      info.is_private = ++info.uses == 1 && info.region == &region;
    };
    for (const Op& op : region.ops) {
      std::ranges::for_each(op.operands, use);
      for (const Region& inner : op.regions) count_uses(inner);
      for (const Value result : op.results) values_[result.index].region = &region;
    }
    std::ranges::for_each(region.results, use);
  }

  void define(Value old, Value value, Layout layout) { values_[old.index].versions = {{std::move(layout), value}}; }

  /// For the result of an op, which may be a sum that the program has not asked to leave unreduced.
  void define_computed(Value old, Value value, Layout layout, bool is_asked_for = false) {
    if (layout.partial == 0 || is_asked_for || values_[old.index].is_private)
      return define(old, value, std::move(layout));
    const Layout summed{suggested_[old.index].dimensions};
    define(old, resharder_.reshard(value, std::move(layout), summed), summed);
  }

  Value get(Value old, const Layout& layout) {
    Info& info = values_[old.index];
    if (info.free != nullptr) return make_free(*info.free, layout);
    const Version made = info.versions[0];
    if (made.layout == layout) return made.value;
    const int64_t bytes = local_type(old, layout).bytes();
    const bool is_kept = bytes <= std::max(kMaxKeptBytes, r_.type(made.value).bytes());
    for (const Version& version : info.versions) {
      if (version.layout == layout && (is_kept || position_ - version.made_at <= kMaxKeptDistance))
        return version.value;
    }
    info.versions.push_back({layout, resharder_.reshard(made.value, made.layout, layout), position_});
    made_here_.push_back(old);
    return info.versions.back().value;
  }

  Value make_free(const Op& op, const Layout& layout) {
    const Layout divided{layout.dimensions};
    const TensorType type = local_type(op.results[0], divided);
    Value value;
    if (const auto* iota = op.as<Iota>(); iota != nullptr && !layout.dimensions[iota->dimension].empty()) {
      const Value start = resharder_.offset(layout.dimensions[iota->dimension], type.shape[iota->dimension]);
      const Value counts = r_.make(*iota, {}, {r_.type(start).element, type.shape});
      value = r_.cast(ScalarOp::Convert, r_.apply(ScalarOp::Add, {counts, r_.broadcast(start, {}, type.shape)}),
                      type.element);
    } else {
      value = r_.make(op.kind, op.is<Broadcast>() ? Values{get(op.operands[0], {})} : Values{}, type);
    }
    return is_zeros(op.results[0]) ? value : resharder_.reshard(value, divided, layout);
  }

  /// The op that makes every element of `old` the same, if it is a constant.
  const Op* splat_behind(Value old) const {
    const Op* op = values_[old.index].free;
    if (op != nullptr && op->is<Broadcast>()) return splat_behind(op->operands[0]);
    return op != nullptr && op->is<Constant>() ? op : nullptr;
  }
  bool is_zeros(Value old) const {
    const Op* splat = splat_behind(old);
    return splat != nullptr &&
           std::ranges::all_of(*splat->as<Constant>()->bytes, [](std::byte b) { return b == std::byte{}; });
  }

  void take_in(Value old, Value value, const ShardingPtr& sharding) {
    if (!sharding || meshes_.is_native(sharding)) return define(old, value, suggested_[old.index]);
    const Grid grid = own_grid(*sharding, module_);
    define(old, Resharder(r_, grid, rank_).reshard(value, grid.layout_of(*sharding, shape(old)), whole(old)),
           whole(old));
  }

  Value hand_out(Value old, const ShardingPtr& sharding, Boundary& boundary) {
    if (sharding && !meshes_.is_native(sharding)) {
      const Grid grid = own_grid(*sharding, module_);
      const Layout layout = exact_layout(*sharding, old_.type(old), grid, old_.location);
      boundary.results.push_back(distribution_of(layout, shape(old), grid));
      return Resharder(r_, grid, rank_).reshard(get(old, whole(old)), whole(old), layout);
    }
    Layout layout = sharding ? exact_layout(*sharding, old_.type(old), grid_, old_.location) : whole(old);
    for (size_t d = 0; d < layout.dimensions.size(); ++d) {
      if (sharding && !sharding->dimensions[d].is_open) continue;
      // A caller has no name for a part of an axis.
      const Atoms atoms = grid_.whole_axes(suggested_[old.index].dimensions[d]);
      const AtomSet added = set_of(atoms) & ~set_of(layout.dimensions[d]);
      if (starts_with(atoms, layout.dimensions[d]) && (added & (layout.dividing() | layout.partial)) == 0)
        layout.dimensions[d] = atoms;
    }
    boundary.results.push_back(distribution_of(layout, shape(old), grid_));
    return get(old, layout);
  }

  void lower(const Region& region) {
    for (const Op& op : region.ops) {
      const Rewriter::At at(r_, op.location);
      ++position_;
      if (is_free(op, old_)) {
        if (op.is<Broadcast>()) get(op.operands[0], {});  // So that a sum is finished here, and once.
        values_[op.results[0].index].free = &op;
        define(op.results[0], Value(), whole(op.results[0]));
      } else if (const auto* shard = op.as<Shard>()) {
        lower_shard(op, *shard);
      } else if (is_control_flow(op)) {
        lower_control(op);
      } else if (takes_parts(op)) {
        lower_call_on_parts(op);
      } else {
        lower_divided(op);
      }
    }
  }

  /// Its parameters and results are laid out as `like_parameters` and `like_results`, or are whole if those are empty.
  Region lower_region(const Region& region, const Values& like_parameters, const Values& like_results) {
    const auto layout_of = [&](const Values& own, const Values& like, size_t i) {
      return like.empty() ? whole(own[i]) : suggested_[like[i].index];
    };
    std::vector<TensorType> types(region.parameters.size());
    for (size_t i = 0; i < types.size(); ++i)
      types[i] = local_type(region.parameters[i], layout_of(region.parameters, like_parameters, i));
    const size_t outer = made_here_.size();
    Region made = r_.region(types, [&](const Values& parameters) {
      for (size_t i = 0; i < types.size(); ++i)
        define(region.parameters[i], parameters[i], layout_of(region.parameters, like_parameters, i));
      lower(region);
      Values results = region.results;
      for (size_t i = 0; i < results.size(); ++i)
        results[i] = get(results[i], layout_of(region.results, like_results, i));
      return results;
    });
    for (; made_here_.size() > outer; made_here_.pop_back()) values_[made_here_.back().index].versions.pop_back();
    return made;
  }

  std::vector<Region> lower_combiners(const Op& op) {
    std::vector<Region> regions;
    regions.reserve(op.regions.size());
    for (const Region& region : op.regions) regions.push_back(lower_region(region, {}, {}));
    return regions;
  }

  void lower_call_on_parts(const Op& op) {
    CustomCall call = *op.as<CustomCall>();
    auto spec = std::make_shared<CustomCallSpec>(*call.spec);
    std::vector<ffi::BufferType>& buffers = std::get<ffi::CallSpec>(spec->convention).operands;
    Values operands = op.operands;
    for (size_t i = 0; i < operands.size(); ++i) {
      const bool is_plain = buffers[i].tensor == old_.type(operands[i]);  // Neither packed nor transposed.
      operands[i] = get(operands[i], is_plain ? Layout{suggested_[operands[i].index].dimensions} : whole(operands[i]));
      if (is_plain) buffers[i].tensor = r_.type(operands[i]);
    }
    call.spec = std::move(spec);
    r_.make(call, std::move(operands), {}, {});
  }

  void lower_control(const Op& op) {
    Values operands = op.operands;
    for (size_t i = 0; i < operands.size(); ++i)
      operands[i] = get(operands[i], op.is<While>() ? suggested_[op.results[i].index] : Layout());
    std::vector<Region> regions;
    regions.reserve(op.regions.size());
    for (const Region& region : op.regions) {
      const bool is_condition = op.is<While>() && regions.empty();
      regions.push_back(lower_region(region, op.results, is_condition ? Values() : op.results));
    }
    std::vector<TensorType> types(op.results.size());
    for (size_t i = 0; i < types.size(); ++i) types[i] = local_type(op.results[i], suggested_[op.results[i].index]);
    const Values results = r_.make(op.kind, std::move(operands), types, std::move(regions));
    for (size_t i = 0; i < results.size(); ++i) define(op.results[i], results[i], suggested_[op.results[i].index]);
  }

  /// `inner`, with the manual axes of `sharding` before its own.
  static Layout with_manual_axes(const Layout& inner, const Sharding& sharding, const Grid& grid) {
    const AtomSet manual = set_of(grid.atoms_of(sharding.manual));
    Layout outer{inner.dimensions, inner.partial | (set_of(grid.atoms_of(sharding.unreduced)) & manual)};
    for (size_t d = 0; d < outer.dimensions.size(); ++d) {
      Atoms atoms = grid.atoms_of(sharding.dimensions[d].axes);
      std::erase_if(atoms, [&](Atom atom) { return (manual & bit(atom)) == 0; });
      outer.dimensions[d].insert(outer.dimensions[d].begin(), atoms.begin(), atoms.end());
    }
    return outer;
  }

  /// An atom that is manual outside the region cannot also divide a tensor inside.
  static Layout without_manual_axes(Layout layout, const Sharding& sharding, const Grid& grid) {
    const AtomSet manual = set_of(grid.atoms_of(sharding.manual));
    for (Atoms& atoms : layout.dimensions) std::erase_if(atoms, [&](Atom atom) { return (manual & bit(atom)) != 0; });
    layout.partial &= ~manual;
    return layout;
  }

  void lower_shard(const Op& op, const Shard& shard) {
    if (shard.kind == Shard::Kind::Alike) return;
    const Value operand = op.operands[0];
    const Value result = op.results[0];
    const Sharding& sharding = *shard.sharding;
    if (shard.kind == Shard::Kind::Constraint) {
      const Layout& layout = suggested_[result.index];
      define(result, get(operand, layout), layout);
      if (is_zeros(operand)) values_[result.index].free = values_[operand.index].free;
    } else if (meshes_.is_native(shard.sharding)) {
      const bool enters = shard.kind == Shard::Kind::Enter;
      const Layout inner = without_manual_axes(suggested_[(enters ? operand : result).index], sharding, grid_);
      const Layout outer = with_manual_axes(inner, sharding, grid_);
      define(result, get(operand, enters ? outer : inner), enters ? inner : outer);
    } else {
      const Grid grid = own_grid(sharding, module_);
      const Layout all = whole(result);
      const Layout outer = with_manual_axes(all, sharding, grid);
      const bool enters = shard.kind == Shard::Kind::Enter;
      define(result, Resharder(r_, grid, rank_).reshard(get(operand, all), enters ? all : outer, enters ? outer : all),
             all);
    }
  }

  /// The terms of an unfinished sum that can go through the op as they are, because it is linear in them.
  AtomSet carried_terms(const Op& op, std::vector<bool>& carries) const {
    const auto terms = [&](size_t i) { return made_in(op.operands[i]).partial; };
    const bool is_sum = op.is(ScalarOp::Add) || op.is(ScalarOp::Subtract);
    if (is_sum && terms(0) == terms(1)) {
      carries.assign(2, true);
      return terms(0);
    }
    const bool moves = op.is<Reshape>() || op.is<Transpose>() || op.is<Barrier>() || op.is(ScalarOp::Negate);
    // The program's own unreduced values stay so through all that is linear, since it may look at their terms.
    const bool is_linear = op.is<Slice>() || op.is<Broadcast>() || op.is<DynamicSlice>() || op.is(ScalarOp::Convert);
    if (!moves &&
        !(is_linear && suggested_[op.operands[0].index].partial != 0 && is_float(old_.type(op.results[0]).element)))
      return 0;
    carries[0] = true;
    return terms(0);
  }

  /// Whether folding each part from the op's initial value, and then the parts, gives its result, and at a gain.
  bool may_divide_reduction(const Op& op) const {
    if (op.is<Gather>()) return old_.type(op.results[0]).bytes() <= old_.type(op.operands[0]).bytes();
    if (op.is<Scatter>())
      return is_zeros(op.operands[0]) || old_.type(op.operands.back()).bytes() >= old_.type(op.operands[0]).bytes();
    const std::optional<ScalarOp> monoid = op.is<Reduce>() ? monoid_of(op.regions[0]) : std::nullopt;
    if (monoid != ScalarOp::Add && monoid != ScalarOp::Multiply && monoid != ScalarOp::Xor) return true;
    if (monoid != ScalarOp::Multiply) return is_zeros(op.operands[1]);
    const Op* splat = splat_behind(op.operands[1]);
    const std::optional<Scalar> initial =
        splat != nullptr ? splat->as<Constant>()->as_splat(old_.type(op.operands[1]).element) : std::nullopt;
    return initial && *initial == Scalar::from_int(initial->type, 1);
  }

  void lower_divided(const Op& op) {
    const Rule rule = rule_for(op, old_, grid_);
    std::vector<bool> carries(op.operands.size());
    const AtomSet carried = carried_terms(op, carries);
    std::vector<const Layout*> layouts;
    for (const Value operand : op.operands)
      layouts.push_back(values_[operand.index].free ? nullptr : &made_in(operand));
    for (const Value result : op.results) layouts.push_back(&suggested_[result.index]);
    // An operand that is still to be summed can become anything.
    for (size_t i = 0; i < op.operands.size(); ++i) {
      if (layouts[i] != nullptr && layouts[i]->partial != 0 && !carries[i])
        layouts[i] = &suggested_[op.operands[i].index];
    }
    const AtomSet taken = op.is<Collective>() ? grid_.spanned_by(op.as<Collective>()->spec->groups) : carried;
    const Division division = choose_division(rule, layouts, taken, may_divide_reduction(op), old_, grid_);
    Atoms reduced;
    for (size_t f = 0; f < division.size(); ++f) {
      if (rule.factors[f].kind == Factor::Kind::Reduced)
        reduced.insert(reduced.end(), division[f].begin(), division[f].end());
    }

    const bool is_sum = op.regions.empty() || (monoid_of(op.regions[0]) == ScalarOp::Add &&
                                               old_.type(op.results[0]).element != ElementType::Bool);
    Values operands = op.operands;
    for (size_t i = 0; i < operands.size(); ++i) {
      Layout layout = layout_under(division, rule.tensors[i], rule, grid_);
      layout.partial = carries[i] ? carried : op.is<Scatter>() && is_sum && i == 0 ? set_of(reduced) : 0;
      operands[i] = get(operands[i], layout);
    }
    std::vector<Layout> made;
    std::vector<TensorType> types;
    for (size_t i = 0; i < op.results.size(); ++i) {
      made.push_back(layout_under(division, rule.tensors[operands.size() + i], rule, grid_));
      types.push_back(local_type(op.results[i], made.back()));
    }
    Values results = make_local(op, operands, types, rule, division);
    if (!reduced.empty() && !is_sum) results = finish_reduction(op, results, operands, reduced);
    for (size_t i = 0; i < results.size(); ++i) {
      made[i].partial = carried | (is_sum ? set_of(reduced) : 0);
      define_computed(op.results[i], results[i], std::move(made[i]),
                      carried != 0 && suggested_[op.operands[0].index].partial != 0);
    }
  }

  /// The op on the rank's parts, with the fields that repeat a divided extent.
  Values make_local(const Op& op, Values operands, const std::vector<TensorType>& types, const Rule& rule,
                    const Division& division) {
    const auto first_layout = [&] { return layout_under(division, rule.tensors[0], rule, grid_); };
    OpKind kind = op.kind;
    if (!operands.empty()) shorten(kind, r_.shape(operands[0]));
    if (const auto* gather = std::get_if<Gather>(&kind)) {
      return {gather_from_part(r_, resharder_, *gather, operands[0], operands[1], first_layout(), shape(op.operands[0]),
                               types[0])};
    } else if (const auto* scatter = op.as<Scatter>()) {
      Value& indices = operands[types.size()];
      indices = scatter_indices_in_part(r_, resharder_, indices, scatter->dims, first_layout(), types[0].shape);
    } else if (auto* convolution = std::get_if<Convolution>(&kind)) {
      int64_t& groups = convolution->batch_groups != 1 ? convolution->batch_groups : convolution->feature_groups;
      if (groups != 1) groups /= shape(op.results[0]).back() / types[0].shape.back();
    } else if (auto* call = std::get_if<CustomCall>(&kind); call != nullptr && call->spec->batch_rank > 0) {
      call->spec = with_batch(*call->spec, types[0].shape);
    }
    return r_.make(std::move(kind), std::move(operands), types, lower_combiners(op));
  }

  Values finish_reduction(const Op& op, Values partials, const Values& operands, const Atoms& atoms) {
    if (const std::optional<ScalarOp> monoid = monoid_of(op.regions[0]))
      return {resharder_.all_reduce(partials[0], *monoid, atoms)};
    std::vector<TensorType> types;
    for (Value& partial : partials) {
      types.push_back(r_.type(partial));
      partial = resharder_.stack(partial, atoms);
    }
    partials.insert(partials.end(), operands.begin() + std::ssize(types), operands.end());
    return r_.make(Reduce{{0}}, std::move(partials), types, lower_combiners(op));
  }

  Rewriter& r_;
  const Function& old_;
  const Module& module_;
  const Meshes& meshes_;
  const Grid& grid_;
  const std::vector<Layout>& suggested_;
  const Value rank_;
  const Resharder resharder_;
  std::vector<Info> values_;  // By old value.
  Values made_here_;          // The old values of the versions that the open regions have added, in order.
  size_t position_ = 0;
};

}  // namespace

Boundary partition(Module& module) {
  // Nothing may be shared before this: equal ops inside and outside a manual region mean different things.
  Function function = inline_calls({std::move(module.functions), module.entry});
  remove_dead_code(function);
  module.parameter_shardings.resize(function.parameters.size());
  module.result_shardings.resize(function.body.results.size());

  // The meshes that data is handed over in come first.
  Meshes meshes{Grid(module.ranks, module.partitions)};
  admit_all(function.body, /*is_manual=*/true, meshes);
  for (const Shardings* shardings : {&module.parameter_shardings, &module.result_shardings}) {
    for (const ShardingPtr& sharding : *shardings) admit(sharding, meshes);
  }
  admit_all(function.body, /*is_manual=*/false, meshes);
  meshes.grid.make_atoms();

  std::vector<Layout> suggested = propagate(function, module.parameter_shardings, module.result_shardings, meshes);
  Boundary boundary;
  Function model{function.name, function.location, function.parameters};
  for (size_t i = 0; i < function.parameters.size(); ++i) {
    const TensorType& type = function.type(function.body.parameters[i]);
    const ShardingPtr& sharding = module.parameter_shardings[i];
    const Grid grid = !sharding || meshes.is_native(sharding) ? meshes.grid : own_grid(*sharding, module);
    Layout& chosen = suggested[function.body.parameters[i].index];
    if (!sharding)
      std::ranges::transform(chosen.dimensions, chosen.dimensions.begin(), std::bind_front(&Grid::whole_axes, &grid));
    const Layout layout = sharding ? exact_layout(*sharding, type, grid, function.location) : chosen;
    boundary.parameters.push_back(distribution_of(layout, type.shape, grid));
    model.body.parameters.push_back(model.add_value({type.element, grid.local_shape(type.shape, layout)}));
  }
  Function local = Rewriter::rebuild(
      model, [](const TensorType& type) { return type; },
      [&](Rewriter& r, const Values& parameters) {
        return Partitioner(r, function, module, meshes, suggested).run(parameters, boundary);
      });
  assign_donors(local);
  module = {.functions = {std::move(local)}, .ranks = module.ranks, .partitions = module.partitions};
  return boundary;
}

}  // namespace hotstart::passes
