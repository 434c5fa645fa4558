#include "import/translate/shardings.h"

#include <algorithm>
#include <array>

#include "graph/custom_call.h"
#include "import/abbreviate.h"
#include "import/translate/collectives.h"

namespace hotstart::import::translation {
namespace {

using graph::MeshAxis;
using graph::Shard;
using graph::Sharding;
using ShardingPtr = std::shared_ptr<const Sharding>;

/// Every sharding holds a copy of its mesh.
constexpr size_t kMaxAxes = 64;

const syntax::List kNone;

class ShardingReader {
 public:
  ShardingReader(const syntax::Attribute& sharding, const ModuleTranslator& module, const Origin& origin)
      : ShardingReader(sharding, module, origin, module.module().partitions) {}
  /// For a mesh of `devices`.
  ShardingReader(const syntax::Attribute& sharding, const ModuleTranslator& module, const Origin& origin,
                 int64_t devices)
      : origin_(origin), fields_(fields_of(sharding)), partitions_(devices) {
    const syntax::Attribute* mesh = fields_.find("mesh");
    if (const auto* name = mesh != nullptr ? std::get_if<std::string_view>(&mesh->value) : nullptr) {
      mesh = syntax::find(module.source().meshes, *name);
      if (mesh == nullptr) origin.fail("the mesh @{} is not defined", abbreviate(*name));
    }
    if (mesh == nullptr) origin.fail("expected a sharding to name its mesh");
    read_mesh(fields_of(*mesh));
  }

  /// Of a mesh that has no axes and names one partition.
  std::optional<int64_t> sole_partition() const { return sole_partition_; }

  /// `manual` has names of axes.
  ShardingPtr read(const TensorType& type, const std::vector<std::string_view>& manual = {}) {
    if (fields_.word("reduction", "sum") != "sum") origin_.unsupported("only a sum may be left unreduced");
    const syntax::List& dimensions = list_in(fields_, "dimensions");
    // A token's has none, and one on a single partition need not have any.
    if (!dimensions.empty()) origin_.expect_count("dimensions in a sharding", dimensions.size(), type.shape.size());
    made_.dimensions.resize(type.shape.size());
    for (size_t i = 0; i < dimensions.size(); ++i) {
      const Attributes dimension = fields_of(*dimensions[i]);
      made_.dimensions[i] = {take_axes(list_in(dimension, "axes")), !dimension.flag("is_closed")};
    }
    made_.unreduced = take_axes(list_in(fields_, "unreduced"));
    for (const std::string_view name : manual) made_.manual.push_back(axis_named(name));
    return std::make_shared<const Sharding>(std::move(made_));
  }

  /// Of replica groups: the devices that differ only along the named axes, the first of which varies slowest.
  std::vector<Dims> groups() {
    const graph::MeshAxes axes = take_axes(list_in(fields_, "axes"));
    int64_t size = 1;
    for (const MeshAxis axis : axes) size *= axis.size;
    std::vector<Dims> by_first(partitions_);
    for (int64_t id = 0; id < partitions_; ++id) {
      int64_t first = made_.positions.empty() ? id : made_.positions[id];
      int64_t member = 0;
      for (const MeshAxis axis : axes) {
        const int64_t coordinate = first / axis.stride % axis.size;
        member = member * axis.size + coordinate;
        first -= coordinate * axis.stride;
      }
      by_first[first].resize(size);
      by_first[first][member] = id;
    }
    std::erase(by_first, Dims());
    return by_first;
  }

 private:
  Attributes fields_of(const syntax::Attribute& attribute) const {
    const auto* fields = std::get_if<syntax::Dictionary>(&attribute.value);
    if (fields == nullptr) origin_.unsupported("this form of a sharding is not supported");
    return {*fields, origin_};
  }

  const syntax::List& list_in(const Attributes& fields, std::string_view name) const {
    const syntax::Attribute* found = fields.find(name);
    const auto* list = found != nullptr ? std::get_if<syntax::List>(&found->value) : &kNone;
    if (list == nullptr) origin_.fail("expected the {} of a sharding to be a list", name);
    return *list;
  }

  void read_mesh(const Attributes& mesh) {
    int64_t stride = partitions_;
    const syntax::List& axes = list_in(mesh, "axes");
    if (axes.size() > kMaxAxes) origin_.fail("a mesh has more axes than the limit of {}", kMaxAxes);
    for (const syntax::Attribute* entry : axes) {
      const Attributes axis = fields_of(*entry);
      const int64_t size = axis.integer("size");
      if (size < 1 || stride % size != 0) wrong_size();
      stride /= size;
      names_.push_back(axis.word("name"));
      made_.mesh.push_back({stride, size});
    }
    const Dims ids = mesh.dims("device_ids", {});
    if (std::ranges::any_of(ids, [&](int64_t id) { return id < 0 || id >= partitions_; })) wrong_size();
    if (names_.empty()) {
      if (ids.size() == 1) sole_partition_ = ids[0];
      return;
    }
    if (stride != 1) wrong_size();
    if (ids.empty() || ids == range(0, partitions_)) return;
    made_.positions.resize(partitions_, -1);
    for (size_t position = 0; position < ids.size(); ++position)
      made_.positions[ids[position]] = static_cast<int64_t>(position);
    if (std::ssize(ids) != partitions_ || contains(made_.positions, -1)) wrong_size();
  }

  [[noreturn]] void wrong_size() const {
    origin_.fail("expected a mesh to hold each of the program's {} partitions once", partitions_);
  }

  MeshAxis axis_named(std::string_view name) const {
    const auto found = std::ranges::find(names_, name);
    if (found == names_.end()) origin_.fail("the mesh has no axis \"{}\"", abbreviate(name));
    return made_.mesh[found - names_.begin()];
  }

  graph::MeshAxes take_axes(const syntax::List& references) {
    graph::MeshAxes axes;
    for (const syntax::Attribute* entry : references) {
      const Attributes reference = fields_of(*entry);
      const std::string_view name = reference.word("name");
      MeshAxis axis = axis_named(name);
      if (const Dims part = reference.dims("part", {}); part.size() == 2) {
        if (part[0] < 1 || part[1] < 1 || axis.size % part[0] != 0 || axis.size / part[0] % part[1] != 0) {
          origin_.fail("the axis \"{}\" has no part ({}){}", abbreviate(name), part[0], part[1]);
        }
        axis = {axis.stride * (axis.size / part[0] / part[1]), part[1]};
      }
      if (axis.size == 1) continue;
      for (const MeshAxis other : taken_) {
        if (axis.stride % (other.stride * other.size) != 0 && other.stride % (axis.stride * axis.size) != 0) {
          origin_.fail("a sharding uses the axis \"{}\" twice", abbreviate(name));
        }
      }
      axes.push_back(taken_.emplace_back(axis));
    }
    return axes;
  }

  const Origin& origin_;
  Attributes fields_;
  int64_t partitions_;
  std::vector<std::string_view> names_;
  graph::MeshAxes taken_;
  std::optional<int64_t> sole_partition_;
  Sharding made_;
};

bool is_partitioned(const Site& site) { return site.function.module.module().partitions > 1; }

ShardingReader reader_of(const Site& site, const syntax::Attribute& sharding) {
  return {sharding, site.function.module, site.origin};
}

/// One for each of `count` values.
const syntax::List& shardings_named(const Site& site, std::string_view name, size_t count) {
  const syntax::Attribute* found = site.attributes().find(name);
  const auto* list = found != nullptr ? std::get_if<syntax::List>(&found->value) : &kNone;
  if (list == nullptr) site.origin.fail("expected {} to be a list of shardings", name);
  site.origin.expect_count(name, list->size(), count);
  return *list;
}

/// Its operand, with the sharding that it names. Shardy's own collectives say no more than that.
Values reshard(Site& site) {
  const syntax::Attribute* sharding = site.attributes().find("sharding");
  if (sharding == nullptr) sharding = site.attributes().find("out_sharding");
  if (!is_partitioned(site) || sharding == nullptr || site.operands.size() != 1) return site.operands;
  return {constrain(site.b, site.operands[0], reader_of(site, *sharding).read(site.b.type(site.operands[0])))};
}

Values sharding_group(Site& site) {
  if (!is_partitioned(site)) return {};
  return site.b.add(Shard{.kind = Shard::Kind::Alike, .group = site.attributes().integer("group_id")}, site.operands,
                    {});
}

/// For each dimension, into how many parts the manual axes cut it.
Dims manual_parts(const Site& site, const Sharding& sharding) {
  Dims parts;
  for (const Sharding::Dimension& dimension : sharding.dimensions) {
    int64_t& count = parts.emplace_back(1);
    bool is_past = false;
    for (const MeshAxis axis : dimension.axes) {
      const bool is_manual = std::ranges::any_of(sharding.manual, [&](MeshAxis whole) {
        return axis.stride >= whole.stride && axis.stride < whole.stride * whole.size;
      });
      if (is_manual && is_past) site.origin.fail("expected the manual axes to come first in each dimension");
      is_past |= !is_manual;
      if (is_manual) count *= axis.size;
    }
  }
  return parts;
}

Values manual_computation(Site& site) {
  if (!is_partitioned(site)) return inlined(site);
  Builder& b = site.b;
  const std::vector<std::string_view> manual = site.attributes().words("manual_axes");
  Values values = site.operands;
  const syntax::List& in = shardings_named(site, "in_shardings", values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    TensorType type = b.type(values[i]);
    const ShardingPtr sharding = reader_of(site, *in[i]).read(type, manual);
    const Dims parts = manual_parts(site, *sharding);
    for (size_t d = 0; d < parts.size(); ++d) {
      if (type.shape[d] % parts[d] != 0)
        site.origin.fail("{} ranks cannot share dimension {} of operand {}", parts[d], d, i);
      type.shape[d] /= parts[d];
    }
    values[i] = b.add_one(Shard{Shard::Kind::Enter, sharding}, {constrain(b, values[i], sharding)}, std::move(type));
  }
  values = site.inline_region(0, values);
  const syntax::List& out = shardings_named(site, "out_shardings", values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    TensorType type = b.type(values[i]);
    const ShardingPtr sharding = reader_of(site, *out[i]).read(type, manual);
    std::ranges::transform(type.shape, manual_parts(site, *sharding), type.shape.begin(), std::multiplies());
    values[i] = b.add_one(Shard{Shard::Kind::Leave, sharding}, {values[i]}, std::move(type));
  }
  return values;
}

/// One partition of each replica does the work on whole operands, and gives the others its results.
Values on_one_partition(Site& site, int64_t partition, Values (*translate)(Site&)) {
  Builder& b = site.b;
  const auto whole = [&](Value value) {
    return constrain(
        b, value,
        std::make_shared<const Sharding>(Sharding{.dimensions = std::vector<Sharding::Dimension>(b.rank(value))}));
  };
  for (Value& operand : site.operands) operand = whole(operand);
  const graph::Module& module = site.function.module.module();
  std::vector<Dims> replicas;
  for (int64_t first = 0; first < module.ranks; first += module.partitions)
    replicas.push_back(range(first, first + module.partitions));
  Regions regions(2);
  regions[1] = b.region({}, [&](const Values&) { return translate(site); });
  const Types types = b.types(regions[1].results);
  regions[0] = b.region({}, [&](const Values&) { return zeros(b, types); });
  const Value is_own =
      b.apply(ScalarOp::Equal, b.apply(ScalarOp::Remainder, own_rank(b), module.partitions), partition);
  Values results = b.add(graph::Case{}, {b.convert(is_own, ElementType::I32)}, types, std::move(regions));
  for (Value& result : results) result = broadcast_among(b, whole(result), replicas, partition);
  return results;
}

constexpr int kAny = Rule::kAny;
constexpr auto kStored = Rule::Quantized::Stored;

constexpr Rule reshards(std::string_view name) { return {name, reshard, kAny, kAny, 0, kStored}; }

constexpr auto kRules = std::to_array<Rule>({
    reshards("sdy.all_gather"),
    reshards("sdy.all_reduce"),
    reshards("sdy.all_slice"),
    reshards("sdy.all_to_all"),
    reshards("sdy.collective_permute"),
    reshards("sdy.data_flow_edge"),
    {"sdy.manual_computation", manual_computation, kAny, kAny, 1, kStored},
    {"sdy.named_computation", inlined, kAny, kAny, 1, kStored},
    reshards("sdy.propagation_barrier"),
    reshards("sdy.reduce_scatter"),
    reshards("sdy.replicated_to_unreduced"),
    reshards("sdy.reshard"),
    reshards("sdy.sharded_to_unreduced"),
    reshards("sdy.sharding_constraint"),
    {"sdy.sharding_group", sharding_group, kAny, 0, 0, kStored},
});

}  // namespace

std::span<const Rule> sharding_rules() { return kRules; }

ShardingPtr sharding_in(const syntax::Dictionary& attributes, const TensorType& type, const ModuleTranslator& module,
                        const Origin& origin) {
  if (module.module().partitions == 1) return nullptr;
  refuse_older_shardings(attributes, origin);
  const syntax::Attribute* sharding = syntax::find(attributes, "sdy.sharding");
  return sharding != nullptr ? ShardingReader(*sharding, module, origin).read(type) : nullptr;
}

std::vector<Dims> groups_along_axes(const Site& site, const syntax::Attribute& groups, int64_t devices) {
  return ShardingReader(groups, site.function.module, site.origin, devices).groups();
}

void refuse_older_shardings(const syntax::Dictionary& attributes, const Origin& origin) {
  if (Attributes(attributes, origin).word("mhlo.sharding", "{replicated}") == "{replicated}") return;
  origin.unsupported(
      "shardings in GSPMD's form are not supported; lower the program with Shardy, as JAX does by default");
}

Value constrain(Builder& b, Value value, ShardingPtr sharding) {
  return sharding ? b.add_one(Shard{Shard::Kind::Constraint, std::move(sharding)}, {value}, b.type(value)) : value;
}

Values translate_sharded(Site& site, Values (*translate)(Site&)) {
  refuse_older_shardings(site.op->attributes, site.origin);
  const syntax::Attribute* attribute = site.attributes().find("sdy.sharding");
  const auto* shardings = attribute != nullptr ? std::get_if<syntax::List>(&attribute->value) : nullptr;
  if (shardings == nullptr || shardings->empty()) return translate(site);
  const std::optional<int64_t> partition = reader_of(site, *shardings->front()).sole_partition();
  const bool is_call = site.op->name == "stablehlo.custom_call";
  if (is_call && site.attributes().word("call_target_name") == graph::kPartitionedCallback) return translate(site);
  if (partition && is_call) return on_one_partition(site, *partition, translate);
  Values results = translate(site);
  for (size_t i = 0; i < results.size() && results.size() == shardings->size(); ++i) {
    results[i] = constrain(site.b, results[i], reader_of(site, *(*shardings)[i]).read(site.b.type(results[i])));
  }
  return results;
}

}  // namespace hotstart::import::translation
