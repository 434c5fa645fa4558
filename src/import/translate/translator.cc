#include "import/translate/translator.h"

#include <algorithm>
#include <utility>

#include "graph/collective.h"
#include "import/abbreviate.h"
#include "import/translate/quantized.h"
#include "import/translate/shardings.h"
#include "import/translate/site.h"

namespace hotstart::import::translation {
namespace {

/// Each sharding looks its mesh up among them. JAX writes up to one for each device, and a few more.
constexpr size_t kMaxMeshes = 4096;

/// Equal exactly if the arguments are.
Dims key_of(const ModuleTranslator::Arguments& arguments) {
  Dims key;
  for (size_t i = 0; i < arguments.types.size(); ++i) {
    const TensorType& type = arguments.types[i];
    const std::optional<Dims>& elements = arguments.values[i];
    key.insert(key.end(), {static_cast<int64_t>(type.element), type.rank(), elements ? 1 : 0});
    key.insert(key.end(), type.shape.begin(), type.shape.end());
    if (elements) key.insert(key.end(), elements->begin(), elements->end());
  }
  return key;
}

/// One for each leaf of the parameters.
std::vector<graph::Parameter> describe_parameters(const syntax::Function& function, size_t results) {
  const Origin origin{"func.func", function.location};
  origin.expect_count("arguments with attributes", function.parameters.size(), function.body.parameters.size());
  std::vector<graph::Parameter> described;
  for (size_t i = 0; i < function.parameters.size(); ++i) {
    const Attributes attributes(function.parameters[i].attributes, origin);
    Leaves leaves;
    append_leaves(*function.types[function.body.parameters[i].index], function.location, leaves);
    graph::Parameter parameter{std::string(function.parameters[i].name), attributes.flag("jax.buffer_donor")};
    if (attributes.find("tf.aliasing_output") != nullptr) {
      const int64_t result = attributes.integer("tf.aliasing_output");
      if (result < 0 || std::cmp_greater_equal(result, results)) {
        invalid(function.location, "argument {} of @{} is aliased to result {}, but there are {} results", i,
                abbreviate(function.name), result, results);
      }
      parameter.donated = true;
      if (leaves.size() == 1) parameter.aliased_result = result;
    }
    described.insert(described.end(), leaves.size(), parameter);
  }
  return described;
}

void expect_types(const Origin& origin, std::string_view what, const Leaves& declared, const Types& found) {
  origin.expect_count(fmt::format("{}s", what), found.size(), declared.size());
  for (size_t i = 0; i < found.size(); ++i) {
    if (admits(*declared[i], found[i])) continue;
    origin.fail("expected {} {} to be {}, found {}", what, i, describe(*declared[i]), to_string(found[i]));
  }
}

bool has_rng(const syntax::Region& region) {
  return std::ranges::any_of(region.ops, [](const syntax::Operation& op) {
    return op.name == "stablehlo.rng" || std::ranges::any_of(op.regions, has_rng);
  });
}

/// The most programs that the reference interpreter is asked to run side by side.
size_t most_processes(const syntax::Region& region) {
  size_t most = 1;
  for (const syntax::Operation& op : region.ops) {
    if (op.name == "interpreter.run_parallel") {
      most = std::max(most, Attributes(op.attributes, {op.name, op.location}).words("programs").size());
    }
    for (const syntax::Region& inner : op.regions) most = std::max(most, most_processes(inner));
  }
  return most;
}

void count_ranks(const syntax::Module& source, graph::Module& module) {
  const Origin origin{"builtin.module", source.location};
  const Attributes attributes(source.attributes, origin);
  if (source.meshes.size() > kMaxMeshes) origin.fail("it has more meshes than the limit of {}", kMaxMeshes);
  const int64_t partitions = std::max<int64_t>(attributes.integer("mhlo.num_partitions", 1), 1);
  int64_t replicas = std::max<int64_t>(attributes.integer("mhlo.num_replicas", 1), 1);
  for (const syntax::Function& function : source.functions) {
    replicas = std::max(replicas, ceil_div(static_cast<int64_t>(most_processes(function.body)),
                                           std::min(partitions, graph::kMaxRanks)));
  }
  if (replicas > graph::kMaxRanks / partitions) {
    origin.fail("{} replicas of {} partitions are more ranks than the limit of {}", replicas, partitions,
                graph::kMaxRanks);
  }
  module.partitions = partitions;
  module.ranks = replicas * partitions;
}

/// What `attributes_of(i)` says of each of `values`, whose tuples, if it has any, are flat.
template <class AttributesOf>
auto shardings_of(const Values& values, size_t declared, const AttributesOf& attributes_of,
                  FunctionTranslator& function) {
  std::vector<std::shared_ptr<const graph::Sharding>> shardings(values.size());
  for (size_t i = 0; i < values.size() && declared == values.size(); ++i) {
    shardings[i] = sharding_in(attributes_of(i), function.builder.type(values[i]), function.module,
                               {"func.func", function.source.location});
  }
  return shardings;
}

Values translate_op(Site& site) {
  const auto is_quantized = [](const syntax::Type* leaf) { return leaf->quantization.has_value(); };
  if (std::ranges::any_of(site.result_types, is_quantized) || std::ranges::any_of(site.operand_types, is_quantized)) {
    return translate_quantized(site);
  }
  return site.rule->translate(site);
}

}  // namespace

ModuleTranslator::ModuleTranslator(const syntax::Module& source) : budget(source.bytes), source_(source) {
  count_ranks(source, module_);
  for (const syntax::Function& function : source.functions) functions_.emplace(function.name, &function);
  draws_random_numbers_ = std::ranges::any_of(source.functions, has_rng, &syntax::Function::body);
  is_polymorphic_ = std::ranges::any_of(source.type_pool, [](const syntax::Type& type) {
    return type.kind == syntax::Type::Kind::Unranked || contains(type.tensor.shape, kDynamicExtent);
  });
  is_for_xla_ = std::ranges::any_of(source.attributes, [](const syntax::NamedAttribute& attribute) {
    return attribute.name == "mhlo.num_partitions" || attribute.name == "mhlo.num_replicas" ||
           attribute.name.starts_with("jax.");
  });
}

const syntax::Function& ModuleTranslator::function(std::string_view name, Location location) const {
  const auto found = functions_.find(name);
  if (found == functions_.end()) invalid(location, "the function @{} is not defined", abbreviate(name));
  return *found->second;
}

const ModuleTranslator::Instance& ModuleTranslator::instantiate(const syntax::Function& function,
                                                                const Arguments& arguments, const Origin& caller,
                                                                int depth) {
  std::pair key{&function, key_of(arguments)};
  // Each call in a process takes other entries of its queue.
  if (process) key.second.insert(key.second.end(), {-1, static_cast<int64_t>(budget.spent())});
  if (const auto found = instances_.find(key); found != instances_.end()) return found->second;

  FunctionTranslator translator(*this, function, depth);
  Builder& builder = translator.builder;
  builder.origin = caller;
  expect_types(caller, "operand", translator.leaves(function.body.parameters), arguments.types);
  if (!in_progress_.insert(&function).second) {
    invalid(caller.location, "this call makes @{} recursive, which is not allowed", abbreviate(function.name));
  }
  budget.spend(1, caller.location);
  budget.spend_items(function.types.size(), caller.location);

  Instance instance;
  const TensorType key_type{ElementType::U64, {}};
  Types types = arguments.types;
  if (arguments.has_random_key) types.push_back(key_type);
  graph::Region body = builder.region(types, [&](Values parameters) {
    // Few ops become several.
    builder.reserve(function.types.size() * 9 / 8, function.body.ops.size() * 9 / 8);
    if (draws_random_numbers_) {
      translator.random_key = arguments.has_random_key ? parameters.back() : builder.integer(key_type, 0);
    }
    parameters.resize(arguments.types.size());
    for (size_t i = 0; i < parameters.size(); ++i) {
      if (const std::optional<Dims>& elements = arguments.values[i]) translator.known.assume(parameters[i], *elements);
    }
    // The entry's shardings say how its caller holds the data. Those of other functions are constraints.
    const auto annotate = [&](Values& values, auto shardings, auto& of_entry) {
      for (size_t i = 0; i < values.size() && depth > 0; ++i) values[i] = constrain(builder, values[i], shardings[i]);
      if (depth == 0) of_entry = std::move(shardings);
    };
    const auto of_parameter = [&](size_t i) -> const auto& { return function.parameters[i].attributes; };
    const auto of_result = [&](size_t i) -> const auto& { return function.result_attributes[i]; };
    if (module_.partitions > 1) {
      annotate(parameters, shardings_of(parameters, function.parameters.size(), of_parameter, translator),
               module_.parameter_shardings);
    }
    Values results = translator.run(function.body, parameters);
    if (module_.partitions > 1) {
      annotate(results, shardings_of(results, function.result_attributes.size(), of_result, translator),
               module_.result_shardings);
    }
    instance.results.resize(results.size());
    for (size_t i = 0; i < results.size() && is_polymorphic_; ++i)
      instance.results[i] = translator.known.of(results[i]);
    return results;
  });
  Leaves declared;
  for (const syntax::Type* type : function.result_types) append_leaves(*type, function.location, declared);
  expect_types({"func.func", function.location}, "result", declared, builder.types(body.results));
  in_progress_.erase(&function);

  instance.index = module_.functions.size();
  instance.depth = builder.depth();
  graph::Function& made = module_.functions.emplace_back(std::move(builder).finish(std::move(body)));
  made.name = abbreviate(function.name);
  made.location = function.location;
  made.parameters = describe_parameters(function, declared.size());
  made.parameters.resize(types.size());
  return instances_.emplace(std::move(key), std::move(instance)).first->second;
}

graph::Module ModuleTranslator::finish(uint32_t entry) && {
  module_.entry = entry;
  return std::move(module_);
}

Leaves FunctionTranslator::leaves(const syntax::Values& values) const {
  Leaves found;
  append_types(values, found);
  return found;
}

void FunctionTranslator::bind(const syntax::Values& names, const Values& values, std::string_view what) {
  scratch_.clear();
  for (const syntax::Value name : names) {
    const size_t before = scratch_.size();
    append_types(*source.types[name.index], scratch_);
    bindings_[name.index] = {static_cast<uint32_t>(bound_.size() + before),
                             static_cast<uint32_t>(scratch_.size() - before)};
  }
  if (scratch_.size() != values.size())
    builder.origin.expect_count(fmt::format("{}s", what), scratch_.size(), values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if (admits(*scratch_[i], builder.peek(values[i]))) continue;
    builder.origin.fail("expected the {} to be {}, found {}", what, to_string(builder.peek(values[i])),
                        describe(*scratch_[i]));
  }
  bound_.insert(bound_.end(), values.begin(), values.end());
}

void FunctionTranslator::append_values(const syntax::Values& names, Values& values) const {
  for (const syntax::Value name : names) {
    const auto first = bound_.begin() + bindings_[name.index].first;
    module.budget.spend_items(bindings_[name.index].count, builder.origin.location);
    values.insert(values.end(), first, first + bindings_[name.index].count);
  }
}

void FunctionTranslator::append_types(const syntax::Type& type, Leaves& types) const {
  module.budget.spend_items(append_leaves(type, builder.origin.location, types), builder.origin.location);
}

void FunctionTranslator::append_types(const syntax::Values& names, Leaves& types) const {
  for (const syntax::Value name : names) append_types(*source.types[name.index], types);
}

void FunctionTranslator::spend_on(const syntax::Operation& op) const {
  module.budget.spend(1, op.location);
  module.budget.spend_items(op.operands.size() + op.results.size() + op.attributes.size(), op.location);
  for (const syntax::NamedAttribute& attribute : op.attributes) {
    const auto* text = std::get_if<std::string_view>(&attribute.value->value);
    if (text != nullptr) module.budget.spend_bytes(text->size(), op.location);
  }
}

Values FunctionTranslator::run(const syntax::Region& region, const Values& arguments) {
  const Origin outer = builder.origin;
  if (module.nesting++ > graph::kMaxNesting) {
    invalid(outer.location, "regions and calls nest deeper than the limit of {}", graph::kMaxNesting);
  }
  bind(region.parameters, arguments, "region argument");
  Site site(*this);
  for (const syntax::Operation& op : region.ops) {
    const Rule& rule = find_rule(op);
    builder.origin = {rule.name, op.location};
    site.op = &op;
    site.rule = &rule;
    site.operands.clear();
    site.operand_types.clear();
    site.result_types.clear();
    append_types(op.results, site.result_types);
    if (rule.operands != Rule::kUnread) {
      append_values(op.operands, site.operands);
      append_types(op.operands, site.operand_types);
    }
    spend_on(op);
    site.expect_counts(rule);
    bind(op.results, module.module().partitions > 1 ? translate_sharded(site, translate_op) : translate_op(site),
         "result");
  }
  builder.origin = outer;
  Values results;
  append_values(region.results, results);
  module.budget.spend(1, outer.location);
  module.budget.spend_items(region.parameters.size() + region.results.size(), outer.location);
  --module.nesting;
  return results;
}

Values FunctionTranslator::run_iteration(const syntax::Region& region, const Values& arguments, Value counter) {
  if (!random_key.valid()) return run(region, arguments);
  const Value outer = random_key;
  random_key = builder.apply(ScalarOp::Add, {fork_random_key(), builder.convert(counter, ElementType::U64)});
  Values results = run(region, arguments);
  random_key = outer;
  return results;
}

Values FunctionTranslator::member(syntax::Value tuple, int64_t index) {
  const syntax::Type* type = source.types[tuple.index];
  if (index < 0 || index >= std::ssize(type->members)) {
    builder.origin.fail("expected the index of one of {} members, found {}", type->members.size(), index);
  }
  std::vector<uint32_t>& offsets = member_offsets_[type];
  if (offsets.empty()) {
    module.budget.spend_items(type->members.size(), builder.origin.location);
    offsets.resize(type->members.size() + 1);
    scratch_.clear();
    for (size_t i = 0; i < type->members.size(); ++i) {
      append_types(*type->members[i], scratch_);
      offsets[i + 1] = scratch_.size();
    }
  }
  const auto first = bound_.begin() + bindings_[tuple.index].first;
  return {first + offsets[index], first + offsets[index + 1]};
}

Value FunctionTranslator::fork_random_key() {
  // The keys need only differ, since the generator scrambles them.
  constexpr auto kOdd = static_cast<int64_t>(0x9e3779b97f4a7c15);
  ++forks_;
  const Value salted = builder.apply(ScalarOp::Xor, random_key, static_cast<int64_t>(hash_combine(0, forks_)));
  const Value spread = builder.apply(ScalarOp::Multiply, salted, kOdd);
  return builder.apply(ScalarOp::Xor, {spread, builder.apply(ScalarOp::ShiftRightLogical, spread, 32)});
}

}  // namespace hotstart::import::translation
