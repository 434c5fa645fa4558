#include "passes/rewriter.h"

#include <algorithm>
#include <iterator>
#include <string_view>
#include <utility>

#include "graph/combiners.h"
#include "passes/dims.h"

namespace hotstart::passes {

using namespace graph;

namespace {

uint64_t hash_dims(uint64_t hash, const Dims& dims) {
  for (const int64_t dim : dims) hash = hash_combine(hash, dim);
  return hash;
}

/// Covers the fields that tell most ops on the same operands apart. A collision only costs a missed sharing.
uint64_t hash_of(const OpKind& kind) {
  const uint64_t seed = kind.index();
  return std::visit(Overloaded{
                        [&](const Constant& k) {
                          const std::string_view bytes(reinterpret_cast<const char*>(k.bytes->data()), k.bytes->size());
                          return hash_combine(hash_combine(seed, std::hash<std::string_view>()(bytes.substr(0, 4096))),
                                              bytes.size());
                        },
                        [&](const Elementwise& k) { return hash_combine(seed, static_cast<uint64_t>(k.op)); },
                        [&](const Iota& k) { return hash_combine(seed, k.dimension); },
                        [&](const Broadcast& k) { return hash_dims(seed, k.dimensions); },
                        [&](const Transpose& k) { return hash_dims(seed, k.permutation); },
                        [&](const Slice& k) { return hash_dims(seed, k.start); },
                        [&](const Pad& k) { return hash_dims(seed, k.low); },
                        [&](const Reduce& k) { return hash_dims(seed, k.dimensions); },
                        [&](const auto&) { return seed; },
                    },
                    kind);
}

bool can_share(const Op& op) {
  if (op.results.size() != 1 || has_effect(op)) return false;
  return op.regions.empty() || (op.is<Reduce>() && monoid_of(op.regions[0]));
}

}  // namespace

bool has_op(const Region& region, const std::function<bool(const Op&)>& wanted) {
  return std::ranges::any_of(region.ops, [&](const Op& op) {
    return wanted(op) || std::ranges::any_of(op.regions, [&](const Region& inner) { return has_op(inner, wanted); });
  });
}

void Rewriter::run(Function& function, const Rule& rule) {
  Rewriter rewriter(function, rule);
  rewriter.rewrite(function.body);
  rewriter.move_types_to(function);
}

Function Rewriter::rebuild(const Function& model, TensorType (*parameter_type)(const TensorType&),
                           const std::function<Values(Rewriter&, const Values&)>& body) {
  Function function{model.name, model.location, model.parameters};
  const Rule keep = [](Rewriter&, Op&) { return std::nullopt; };
  Rewriter rewriter(function, keep);
  const At at(rewriter, model.location);
  std::vector<TensorType> types;
  types.reserve(model.body.parameters.size());
  for (const Value parameter : model.body.parameters) types.push_back(parameter_type(model.type(parameter)));
  function.body = rewriter.region(types, [&](const Values& parameters) { return body(rewriter, parameters); });
  rewriter.move_types_to(function);
  return function;
}

void Rewriter::move_types_to(Function& function) {
  function.types.clear();
  for (ValueState& state : values_) function.types.push_back(std::move(state.type));
}

bool Rewriter::run_on(bool (*wanted)(const Op&), Function& function, const Rule& rule) {
  if (!has_op(function.body, wanted)) return false;
  bool replaced = false;
  run(function, [&](Rewriter& r, Op& op) {
    Replacement replacement = wanted(op) ? rule(r, op) : std::nullopt;
    replaced |= replacement.has_value();
    return replacement;
  });
  return replaced;
}

Rewriter::Rewriter(Function& function, const Rule& rule) : rule_(rule) {
  for (TensorType& type : function.types) values_.push_back({std::move(type)});
  const auto count = [&](Value value) { ++values_[value.index].uses; };
  for (const Op& op : function.body.ops) for_each_use(op, count);
  for (const Value result : function.body.results) count(result);
}

std::optional<Scalar> Rewriter::splat_of(Value value) const {
  const Op* op = producer_if<Constant>(value);
  return op != nullptr ? op->as<Constant>()->as_splat(type(value).element) : std::nullopt;
}

Value Rewriter::add_value(TensorType type) {
  values_.push_back({std::move(type)});
  return Value(values_.size() - 1);
}

void Rewriter::replace(Value from, Value to) {
  values_[from.index].replacement = to;
  values_[to.index].uses += values_[from.index].uses;
}

void Rewriter::resolve(std::span<Value> values) const {
  for (Value& value : values) {
    while (values_[value.index].replacement.valid()) value = values_[value.index].replacement;
  }
}

void Rewriter::rewrite(Region& region) {
  scopes_.emplace_back();
  for (Op& op : region.ops) {
    const At at(*this, op.location);
    visit(std::move(op));
  }
  close_scope(region);
}

void Rewriter::close_scope(Region& region) {
  Scope& scope = scopes_.back();
  for (const Op** place : scope.shared) *place = nullptr;
  // The old ops have been moved from, so their memory serves again.
  region.ops.assign(std::make_move_iterator(scope.ops.begin()), std::make_move_iterator(scope.ops.end()));
  for (const Op& op : region.ops) {
    for (const Value result : op.results) values_[result.index].producer = &op;
  }
  resolve(region.results);
  scopes_.pop_back();
}

const Op*& Rewriter::place_for(const Op& op) {
  const TensorType& result = type(op.results[0]);
  uint64_t hash = hash_dims(hash_combine(hash_of(op.kind), static_cast<uint64_t>(result.element)), result.shape);
  for (const Value operand : op.operands) hash = hash_combine(hash, operand.index);
  if (!op.regions.empty()) hash = hash_combine(hash, static_cast<uint64_t>(*monoid_of(op.regions[0])));
  if (op.operands.empty()) return available_[hash];
  // A place keeps its hash for good, so an op is never looked for in two.
  for (Available& user : values_[std::ranges::max(op.operands).index].users) {
    if (user.hash == 0) user.hash = hash;
    if (user.hash == hash) return user.op;
  }
  return available_[hash];
}

bool Rewriter::are_equal(const Op& a, const Op& b) const {
  return a.operands == b.operands && a.kind == b.kind && type(a.results[0]) == type(b.results[0]) &&
         (a.regions.empty() || monoid_of(a.regions[0]) == monoid_of(b.regions[0]));
}

void Rewriter::visit(Op&& op) {
  resolve(op.operands);
  for (Region& region : op.regions) rewrite(region);
  if (const Replacement replacement = rule_(*this, op)) {
    for (size_t i = 0; i < op.results.size(); ++i) replace(op.results[i], (*replacement)[i]);
    return;
  }
  const Op** place = can_share(op) ? &place_for(op) : nullptr;
  if (place != nullptr && *place != nullptr && are_equal(op, **place))
    return replace(op.results[0], (*place)->results[0]);

  Scope& scope = scopes_.back();
  const Op& kept = scope.ops.emplace_back(std::move(op));
  for (const Value result : kept.results) values_[result.index].producer = &kept;
  if (place == nullptr || *place != nullptr) return;
  *place = &kept;
  if (scopes_.size() > 1) scope.shared.push_back(place);
}

Value Rewriter::make(OpKind kind, Values operands, TensorType type) {
  Value result = add_value(std::move(type));
  visit({std::move(kind), std::move(operands), {result}, {}, location_});
  resolve({&result, 1});
  return result;
}

Values Rewriter::make(OpKind kind, Values operands, const std::vector<TensorType>& types, std::vector<Region> regions) {
  Values results;
  for (const TensorType& type : types) results.push_back(add_value(type));
  visit({std::move(kind), std::move(operands), results, std::move(regions), location_});
  resolve(results);
  return results;
}

Value Rewriter::splat(Scalar value, Dims shape) {
  return make(Constant::splat(value), {}, {value.type, std::move(shape)});
}

Value Rewriter::apply(ScalarOp op, Values operands) {
  TensorType result = type(operands.back());
  if (info(op).typing == Typing::Predicate) result.element = ElementType::Bool;
  return make(Elementwise{op}, std::move(operands), std::move(result));
}

Value Rewriter::cast(ScalarOp op, Value value, ElementType to) {
  return type(value).element == to ? value : make(Elementwise{op}, {value}, {to, shape(value)});
}

Value Rewriter::reshape(Value value, Dims shape) {
  return shape == this->shape(value) ? value : make(Reshape{}, {value}, {type(value).element, std::move(shape)});
}

Value Rewriter::broadcast(Value value, Dims dimensions, Dims shape) {
  return make(Broadcast{std::move(dimensions)}, {value}, {type(value).element, std::move(shape)});
}

Value Rewriter::transpose(Value value, Dims permutation) {
  TensorType result{type(value).element, {}};
  for (const int64_t dim : permutation) result.shape.push_back(shape(value)[dim]);
  return make(Transpose{std::move(permutation)}, {value}, std::move(result));
}

std::vector<Region> Rewriter::combiner(ScalarOp op, ElementType element) {
  const TensorType scalar{element, {}};
  std::vector<Region> regions;
  regions.push_back(region({scalar, scalar}, [&](const Values& two) { return Values{apply(op, two)}; }));
  return regions;
}

Value Rewriter::reduce(ScalarOp op, Value input, Value initial, const Dims& dimensions) {
  const ElementType element = type(initial).element;
  const TensorType result{element, pick(shape(input), other_dims(shape(input).size(), dimensions))};
  return make(Reduce{dimensions}, {input, initial}, {result}, combiner(op, element))[0];
}

Region Rewriter::region(const std::vector<TensorType>& parameters, const std::function<Values(const Values&)>& body) {
  Region region;
  for (const TensorType& parameter : parameters) region.parameters.push_back(add_value(parameter));
  scopes_.emplace_back();
  region.results = body(region.parameters);
  close_scope(region);
  return region;
}

Op Rewriter::copy(const Op& op, std::unordered_map<Value, Value, IdHash>& renamed) {
  const auto used = [&](Values values) {
    for (Value& value : values) {
      if (const auto found = renamed.find(value); found != renamed.end()) value = found->second;
    }
    return values;
  };
  const auto defined = [&](Values values) {
    for (Value& value : values) {
      const Value fresh = add_value(type(value));
      values_[fresh.index].uses = values_[value.index].uses;
      value = renamed[value] = fresh;
    }
    return values;
  };
  Op result{op.kind, used(op.operands), defined(op.results), {}, op.location};
  for (const Region& region : op.regions) {
    Region& inner = result.regions.emplace_back(Region{defined(region.parameters)});
    for (const Op& inner_op : region.ops) inner.ops.push_back(copy(inner_op, renamed));
    inner.results = used(region.results);
  }
  return result;
}

Values Rewriter::inline_region(const Region& region, const Values& arguments) {
  std::unordered_map<Value, Value, IdHash> renamed;
  for (size_t i = 0; i < arguments.size(); ++i) renamed[region.parameters[i]] = arguments[i];
  for (const Op& op : region.ops) visit(copy(op, renamed));
  Values results = region.results;
  for (Value& value : results) {
    if (const auto found = renamed.find(value); found != renamed.end()) value = found->second;
  }
  resolve(results);
  return results;
}

}  // namespace hotstart::passes
