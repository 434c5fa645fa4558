// StableHLO's collectives, with their groups as ranks, and their dimensions as ordinary ops around flat blocks.

#include "import/translate/collectives.h"

#include <algorithm>
#include <array>

#include "graph/collective.h"
#include "graph/combiners.h"
#include "import/translate/reductions.h"
#include "import/translate/shardings.h"

namespace hotstart::import::translation {
namespace {

using graph::Exchange;
using Kind = Exchange::Kind;
using Groups = std::vector<Dims>;

/// What an op's ids stand for, in the specification's terms.
enum class Ids : uint8_t { Replicas, Partitions, ReplicasOfAllPartitions, Ranks };

Ids ids_of_gather(const Attributes& attributes) {
  if (attributes.integer("channel_id", 0) <= 0) return Ids::Replicas;
  return attributes.flag("use_global_device_ids") ? Ids::Ranks : Ids::ReplicasOfAllPartitions;
}

Ids ids_of_shuffle(const Attributes& attributes) {
  return attributes.integer("channel_id", 0) <= 0 ? Ids::Replicas : Ids::Partitions;
}

int64_t count_of(const Site& site, Ids ids) {
  const auto [replicas, partitions] = site.function.module.grid();
  return ids == Ids::Ranks ? replicas * partitions : ids == Ids::Partitions ? partitions : replicas;
}

/// The rows of the attribute `name`, without their padding.
Groups rows_of(const Site& site, const Attributes& attributes, std::string_view name, int64_t count) {
  const syntax::Attribute* attribute = attributes.find(name);
  if (attribute == nullptr) return {};
  if (!std::holds_alternative<syntax::Elements>(attribute->value)) {
    return count == 1 ? Groups() : groups_along_axes(site, *attribute, count);
  }
  const Dims& shape = attributes.elements(name).type->tensor.shape;
  const Dims ids = attributes.dims(name);
  if (ids.empty()) return {};
  site.origin.expect_count(fmt::format("dimensions of {}", name), shape.size(), 2);
  Groups rows(shape[0]);
  for (size_t i = 0; i < ids.size(); ++i) {
    if (ids[i] >= count) {
      site.origin.fail("it names device {}, but the module's mhlo.num_replicas and mhlo.num_partitions give it {}",
                       ids[i], count);
    }
    if (ids[i] >= 0) rows[i / shape[1]].push_back(ids[i]);
  }
  std::erase(rows, Dims());
  return rows;
}

Groups as_ranks(const Site& site, const Groups& rows, Ids ids) {
  if (ids == Ids::Ranks) return rows;
  const auto [replicas, partitions] = site.function.module.grid();
  Groups groups;
  for (const Dims& row : rows) {
    for (int64_t other = 0; other < (ids == Ids::Partitions ? replicas : partitions); ++other) {
      if (other == 0 || ids != Ids::ReplicasOfAllPartitions) groups.emplace_back();
      for (const int64_t id : row)
        groups.back().push_back(ids == Ids::Partitions ? other * partitions + id : id * partitions + other);
    }
  }
  return groups;
}

/// Unless `may_leave_out`, each rank is in one.
Groups groups_of(const Site& site, const Attributes& attributes, Ids ids, bool may_leave_out = false) {
  const int64_t count = count_of(site, ids);
  Groups rows = rows_of(site, attributes, "replica_groups", count);
  if (rows.empty()) rows.push_back(range(0, count));
  std::vector<bool> is_named(count);
  for (const Dims& row : rows) {
    for (const int64_t id : row) {
      if (is_named[id]) site.origin.fail("replica_groups names device {} twice", id);
      is_named[id] = true;
    }
  }
  if (const auto missing = std::ranges::find(is_named, false); missing != is_named.end() && !may_leave_out) {
    site.origin.fail("replica_groups leaves out device {}", missing - is_named.begin());
  }
  site.b.budget.spend_items(count_of(site, Ids::Ranks), site.origin.location);
  return as_ranks(site, rows, ids);
}

int64_t common_size(const Site& site, const Groups& groups) {
  if (std::ranges::any_of(groups, [&](const Dims& group) { return group.size() != groups[0].size(); })) {
    site.origin.fail("expected groups of one size");
  }
  return std::ssize(groups[0]);
}

/// Whether each rank is a group of its own, so that nothing moves.
bool is_idle(const Site& site, const Groups& groups) { return std::ssize(groups) == count_of(site, Ids::Ranks); }

Value exchange(Builder& b, const Groups& groups, Exchange what, Value operand, Dims shape) {
  const ElementType element = what.element = b.element(operand);
  b.budget.spend_items(groups.size() * groups[0].size(), b.origin.location);
  return b.add_one(graph::collective_of(groups, std::move(what)), {operand}, {element, std::move(shape)});
}

/// `values[rank]`, as a scalar.
Value by_rank(Builder& b, const Dims& values) {
  std::vector<Scalar> elements(values.size());
  std::ranges::transform(values, elements.begin(), Scalar::of<int64_t>);
  return b.slice_at(b.vector(elements), 0, b.convert(own_rank(b), ElementType::I64));
}

/// The rank's place in its group, or -1.
Value own_member(const Site& site, const Groups& groups) {
  Dims members(site.function.module.module().ranks, -1);
  for (const Dims& group : groups) {
    for (size_t i = 0; i < group.size(); ++i) members[group[i]] = static_cast<int64_t>(i);
  }
  return by_rank(site.b, members);
}

/// With a new first dimension, by member.
Value gather_stacked(const Site& site, const Groups& groups, Value value) {
  const Dims shape = joined({common_size(site, groups)}, site.b.shape(value));
  return exchange(site.b, groups, {Kind::AllGather}, value, shape);
}

/// Cuts a dimension into `parts`, and stacks those along a new first one.
Value split(const Site& site, Value value, int64_t dimension, int64_t parts) {
  Builder& b = site.b;
  if (b.extent(value, dimension) % parts != 0) {
    site.origin.fail("{} ranks cannot share dimension {} of {}", parts, dimension, to_string(b.peek(value)));
  }
  Dims shape = b.shape(value);
  shape[dimension] /= parts;
  shape.insert(shape.begin() + dimension, parts);
  return b.transpose(b.reshape(value, shape), joined({dimension}, others(std::ssize(shape), {dimension})));
}

/// The inverse.
Value unsplit(Builder& b, Value stacked, int64_t dimension) {
  Dims shape = b.extents(stacked, range(1, b.rank(stacked)));
  if (dimension < 0 || dimension >= std::ssize(shape)) b.origin.fail("its operand has no dimension {}", dimension);
  shape[dimension] *= b.extent(stacked, 0);
  const Dims order = joined(joined(range(1, dimension + 1), {0}), range(dimension + 1, b.rank(stacked)));
  return b.reshape(b.transpose(stacked, order), shape);
}

/// The region, which may do anything, applied along the first dimension in order.
Value fold_by_region(Site& site, Value stacked) {
  Builder& b = site.b;
  const TensorType result{b.element(stacked), b.extents(stacked, range(1, b.rank(stacked)))};
  const TensorType flag{ElementType::Bool, {}};
  const TensorType scalar{result.element, {}};
  // The flag says whether there is a value yet, since the region's neutral element is unknown.
  Regions regions;
  regions.push_back(b.region({scalar, flag, scalar, flag}, [&](const Values& two) {
    const Values folded = site.inline_region(0, {two[0], two[2]});
    site.origin.expect_count("the region's results", folded.size(), 1);
    const Value later = b.apply(ScalarOp::Select, {two[3], folded[0], two[0]});
    return Values{b.apply(ScalarOp::Select, {two[1], later, two[2]}), b.apply(ScalarOp::Or, {two[1], two[3]})};
  }));
  const Values operands{stacked, b.integer({flag.element, b.shape(stacked)}, 1), b.integer(scalar, 0),
                        b.integer(flag, 0)};
  return b.add(graph::Reduce{{0}}, operands, {result, {flag.element, result.shape}}, std::move(regions))[0];
}

/// Promotes the operands. Returns the op that the region is, if ranks can fold by that.
std::optional<ScalarOp> prepare_reduction(Site& site) {
  const Leaves parameters = site.parameter_types(0);
  site.origin.expect_count("the region's arguments", parameters.size(), 2);
  for (size_t i = 0; i < site.operands.size(); ++i) promote(site, i, *parameters[0]);
  const ElementType element = parameters[0]->tensor.element;
  for (const Value operand : site.operands) {
    if (site.b.element(operand) != element)
      site.origin.fail("the region cannot combine {}", to_string(site.b.peek(operand)));
  }
  graph::Region region = site.region(0);
  while (!region.ops.empty() && region.ops.back().is<graph::Shard>() && region.ops.back().results == region.results) {
    region.results = region.ops.back().operands;
    region.ops.pop_back();
  }
  const std::optional<ScalarOp> op = graph::monoid_of(region);
  return op && graph::can_reduce(*op, element) ? op : std::nullopt;
}

Value all_reduce_one(Site& site, const Groups& groups, std::optional<ScalarOp> op, Value value) {
  Builder& b = site.b;
  if (op) return exchange(b, groups, {.kind = Kind::AllReduce, .op = *op}, value, b.shape(value));
  // Groups of each size gather apart, and the others' ranks get zeros.
  std::map<size_t, Groups> by_size;
  for (const Dims& group : groups) by_size[group.size()].push_back(group);
  Value result = by_size.size() == 1 ? Value() : b.integer(b.type(value), 0);
  for (const auto& [size, alike] : by_size) {
    const Value folded = fold_by_region(site, gather_stacked(site, alike, value));
    result = result.valid()
                 ? b.apply(ScalarOp::Select, {b.apply(ScalarOp::Less, own_member(site, alike), 0), result, folded})
                 : folded;
  }
  return result;
}

Values all_reduce(Site& site) {
  const Groups groups = groups_of(site, site.attributes(), ids_of_gather(site.attributes()));
  const std::optional<ScalarOp> op = prepare_reduction(site);
  Values results = site.operands;
  if (is_idle(site, groups)) return results;
  for (Value& value : results) value = all_reduce_one(site, groups, op, value);
  return results;
}

Values cross_replica_sum(Site& site) {
  const Groups groups = groups_of(site, site.attributes(), Ids::Replicas);
  return is_idle(site, groups) ? site.operands : Values{all_reduce_one(site, groups, ScalarOp::Add, site.operands[0])};
}

Values reduce_scatter(Site& site) {
  Builder& b = site.b;
  const Groups groups = groups_of(site, site.attributes(), ids_of_gather(site.attributes()));
  const std::optional<ScalarOp> op = prepare_reduction(site);
  if (is_idle(site, groups)) return site.operands;
  const Value blocks =
      split(site, site.operands[0], site.attributes().integer("scatter_dimension"), common_size(site, groups));
  if (!op) return {fold_by_region(site, exchange(b, groups, {Kind::AllToAll}, blocks, b.shape(blocks)))};
  return {exchange(b, groups, {.kind = Kind::ReduceScatter, .op = *op}, blocks,
                   b.extents(blocks, range(1, b.rank(blocks))))};
}

/// Takes the last operand from the site if it holds the roots: a member for each of the others.
Values take_roots(Site& site) {
  if (!site.attributes().flag("has_dynamic_root") || site.operands.empty()) return {};
  const Value roots = site.b.convert(site.operands.back(), ElementType::I64);
  site.operands.pop_back();
  site.origin.expect_type("the roots", site.b.peek(roots), {ElementType::I64, {std::ssize(site.operands)}});
  Values each(site.operands.size());
  for (size_t i = 0; i < each.size(); ++i) each[i] = site.b.pick(roots, static_cast<int64_t>(i));
  return each;
}

Values collective_reduce(Site& site) {
  Builder& b = site.b;
  const Groups groups = groups_of(site, site.attributes(), ids_of_gather(site.attributes()));
  const Values roots = take_roots(site);
  const std::optional<ScalarOp> op = prepare_reduction(site);
  Values results = site.operands;
  for (size_t i = 0; i < results.size() && !is_idle(site, groups); ++i) {
    Value& value = results[i];
    if (op && roots.empty()) {
      value = exchange(b, groups, {.kind = Kind::Reduce, .op = *op}, value, b.shape(value));
      continue;
    }
    const Value root = roots.empty() ? b.integer({ElementType::I64, {}}, 0) : roots[i];
    const Value is_root = b.apply(ScalarOp::Equal, {own_member(site, groups), root});
    value = b.apply(ScalarOp::Select, {is_root, all_reduce_one(site, groups, op, value), b.integer(b.type(value), 0)});
  }
  return results;
}

Values all_gather(Site& site) {
  const Groups groups = groups_of(site, site.attributes(), ids_of_gather(site.attributes()));
  Values results = site.operands;
  if (is_idle(site, groups)) return results;
  for (Value& value : results) {
    value = unsplit(site.b, gather_stacked(site, groups, value), site.attributes().integer("all_gather_dim"));
  }
  return results;
}

Values all_to_all(Site& site) {
  const Attributes attributes = site.attributes();
  const Groups groups = groups_of(site, attributes, ids_of_shuffle(attributes));
  Values results = site.operands;
  if (is_idle(site, groups)) return results;
  for (Value& value : results) {
    const Value blocks = split(site, value, attributes.integer("split_dimension"), common_size(site, groups));
    value = unsplit(site.b, exchange(site.b, groups, {Kind::AllToAll}, blocks, site.b.shape(blocks)),
                    attributes.integer("concat_dimension"));
  }
  return results;
}

Values collective_broadcast(Site& site) {
  const Groups groups = groups_of(site, site.attributes(), ids_of_shuffle(site.attributes()), /*may_leave_out=*/true);
  const Values roots = take_roots(site);
  Values results = site.operands;
  for (size_t i = 0; i < results.size() && !is_idle(site, groups); ++i) {
    results[i] = roots.empty() ? broadcast_among(site.b, results[i], groups, 0)
                               : site.b.slice_at(gather_stacked(site, groups, results[i]), 0, roots[i]);
  }
  return results;
}

/// For each rank, the one that the op's pairs give it, or -1.
Dims sources_of(const Site& site) {
  const Ids ids = ids_of_shuffle(site.attributes());
  Dims sources(count_of(site, Ids::Ranks), -1);
  std::vector<bool> has_target(sources.size());
  site.b.budget.spend_items(sources.size(), site.origin.location);
  for (const Dims& pair :
       as_ranks(site, rows_of(site, site.attributes(), "source_target_pairs", count_of(site, ids)), ids)) {
    if (pair.size() != 2 || has_target[pair[0]] || sources[pair[1]] >= 0) {
      site.origin.fail("expected pairs of a source and a target, with no source or target in two");
    }
    has_target[pair[0]] = true;
    sources[pair[1]] = pair[0];
  }
  return sources;
}

Values collective_permute(Site& site) {
  Builder& b = site.b;
  Dims sources = sources_of(site);
  if (sources == range(0, std::ssize(sources))) return site.operands;
  const TensorType type = b.type(site.operands[0]);
  if (std::ranges::max(sources) < 0) return {b.integer(type, 0)};
  return {b.add_one(graph::permutation_of(std::move(sources), type.element), site.operands, type)};
}

Exchange transfer_of(const Site& site, Kind kind, ElementType element) {
  const int64_t channel = site.attributes().integer("channel_id", 0);
  const std::optional<ModuleTranslator::Process>& process = site.function.module.process;
  // The reference interpreter matches the two ends by their channel alone.
  if (process && site.attributes().dims("source_target_pairs", {}).empty()) {
    Dims sources(count_of(site, Ids::Ranks), -1);
    if (const auto ends = process->channels.find(channel);
        ends != process->channels.end() && ends->second.receiver >= 0) {
      sources[ends->second.receiver] = ends->second.sender;
    }
    return {.kind = kind, .element = element, .sources = std::move(sources), .channel = channel};
  }
  if (site.attributes().flag("is_host_transfer"))
    site.origin.unsupported("a transfer to or from the host is not supported");
  return {.kind = kind, .element = element, .sources = sources_of(site), .channel = channel};
}

Values send(Site& site) {
  const Value token = site.operand(site.operands.size() - 1);
  for (const Value value : std::span(site.operands).first(site.operands.size() - 1)) {
    site.b.add(graph::collective_of({}, transfer_of(site, Kind::Send, site.b.element(value))), {value}, {});
  }
  return {token};
}

Values receive(Site& site) {
  Values results;
  for (size_t i = 0; i + 1 < site.result_types.size(); ++i) {
    const TensorType type = site.static_result(i);
    results.push_back(
        site.b.add_one(graph::collective_of({}, transfer_of(site, Kind::Receive, type.element)), {}, type));
  }
  results.push_back(site.operands[0]);
  return results;
}

template <Ids kIds>
Values own_id(Site& site) {
  if (count_of(site, kIds) == 1) return {site.b.integer({ElementType::U32, {}}, 0)};
  const int64_t partitions = site.function.module.grid().partitions;
  return {site.b.apply(kIds == Ids::Partitions ? ScalarOp::Remainder : ScalarOp::Divide, own_rank(site.b), partitions)};
}

constexpr int kAny = Rule::kAny;
constexpr auto kStored = Rule::Quantized::Stored;

constexpr auto kRules = std::to_array<Rule>({
    {"stablehlo.all_gather", all_gather, kAny, kAny, 0, kStored},
    {"stablehlo.all_reduce", all_reduce, kAny, kAny, 1, kStored},
    {"stablehlo.all_to_all", all_to_all, kAny, kAny, 0, kStored},
    {"stablehlo.async_done", identity, kAny, kAny, 0, kStored},
    {"stablehlo.async_start", inlined, kAny, kAny, 1, kStored},
    {"stablehlo.collective_broadcast", collective_broadcast, kAny, kAny, 0, kStored},
    {"stablehlo.collective_permute", collective_permute, 1, 1, 0, Rule::Quantized::Expressed},
    {"stablehlo.collective_reduce", collective_reduce, kAny, kAny, 1, kStored},
    {"stablehlo.cross-replica-sum", cross_replica_sum, 1, 1, 0, kStored},
    {"stablehlo.partition_id", own_id<Ids::Partitions>, 0, 1},
    {"stablehlo.recv", receive, 1, kAny, 0, kStored},
    {"stablehlo.reduce_scatter", reduce_scatter, 1, 1, 1, kStored},
    {"stablehlo.replica_id", own_id<Ids::Replicas>, 0, 1},
    {"stablehlo.send", send, kAny, 1, 0, kStored},
});

}  // namespace

std::span<const Rule> collective_rules() { return kRules; }

Value own_rank(Builder& b) { return b.add_one(graph::own_rank(), {}, {ElementType::U32, {}}); }

Values zeros(Builder& b, const Types& types) {
  Values values(types.size());
  std::ranges::transform(types, values.begin(), [&](const TensorType& type) { return b.integer(type, 0); });
  return values;
}

Value broadcast_among(Builder& b, Value value, const Groups& groups, int64_t root) {
  if (b.peek(value).elements() == 0) return value;
  return exchange(b, groups, {.kind = Kind::Broadcast, .root = root}, value, b.shape(value));
}

/// The sizes that each rank expects to receive, which come last, follow from those that the others send.
Values ragged_all_to_all(Site& site) {
  Builder& b = site.b;
  const Attributes config = site.attributes().nested(
      site.attributes().find("mhlo.backend_config") ? "mhlo.backend_config" : "backend_config");
  const Groups groups = groups_of(site, config, ids_of_shuffle(config));
  Values operands(site.operands.begin(), site.operands.end() - 1);
  const TensorType result = b.type(operands[1]);
  TensorType like_input = result;
  if (result.rank() > 0) like_input.shape[0] = b.extent(operands[0], 0);
  site.origin.expect_type("the input", b.peek(operands[0]), like_input);
  const int64_t runs = b.extent(operands[2], 0);
  if (runs % common_size(site, groups) != 0)
    site.origin.fail("expected as many offsets for each rank, found {} in all", runs);
  for (Value& numbers : std::span(operands).subspan(2)) {
    if (!is_integer(b.element(numbers))) site.origin.fail("expected offsets and sizes to be integers");
    numbers = b.convert(numbers, ElementType::I64);
    site.origin.expect_type("the offsets and sizes", b.peek(numbers), {ElementType::I64, {runs}});
  }
  const int64_t row = product(b.extents(operands[1], others(result.rank(), {0})));
  if (row == 0 || result.rank() == 0) return {operands[1]};
  const Exchange ragged{.kind = Kind::RaggedAllToAll, .element = result.element, .row_elements = row};
  return {b.add_one(graph::collective_of(groups, ragged), operands, result)};
}

}  // namespace hotstart::import::translation
