#include "passes/rewriter.h"

#include <iterator>
#include <string_view>
#include <utility>

#include "passes/combiners.h"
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
  if (op.results.size() != 1) return false;
  return op.regions.empty() || (op.is<Reduce>() && monoid_of(op.regions[0]));
}

}  // namespace

void Rewriter::run(Function& function, const Rule& rule) {
  Rewriter rewriter(function, rule);
  rewriter.rewrite(function.body);
  function.types.clear();
  for (ValueState& state : rewriter.values_) function.types.push_back(std::move(state.type));
}

Rewriter::Rewriter(Function& function, const Rule& rule) : rule_(rule) {
  for (TensorType& type : function.types) values_.push_back({std::move(type)});
  const auto count = [&](Value value) { ++values_[value.index].uses; };
  for (const Op& op : function.body.ops) for_each_use(op, count);
  for (const Value result : function.body.results) count(result);
  available_.reserve(function.body.ops.size());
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

void Rewriter::resolve(Values& values) const {
  for (Value& value : values) {
    while (values_[value.index].replacement.valid()) value = values_[value.index].replacement;
  }
}

void Rewriter::rewrite(Region& region) {
  const Location outer = location_;
  scopes_.emplace_back();
  for (Op& op : region.ops) {
    location_ = op.location;
    visit(std::move(op));
  }
  close_scope(region);
  location_ = outer;
}

void Rewriter::close_scope(Region& region) {
  Scope& scope = scopes_.back();
  if (scopes_.size() > 1) {
    for (const uint64_t hash : scope.hashes) available_.erase(hash);
  }
  region.ops.assign(std::make_move_iterator(scope.ops.begin()), std::make_move_iterator(scope.ops.end()));
  for (const Op& op : region.ops) {
    for (const Value result : op.results) values_[result.index].producer = &op;
  }
  resolve(region.results);
  scopes_.pop_back();
}

const Op* Rewriter::share(const Op& op, uint64_t hash) const {
  const auto found = available_.find(hash);
  if (found == available_.end()) return nullptr;
  const Op& other = *found->second;
  const bool equal = other.operands == op.operands && other.kind == op.kind &&
                     type(other.results[0]) == type(op.results[0]) &&
                     (op.regions.empty() || monoid_of(op.regions[0]) == monoid_of(other.regions[0]));
  return equal ? &other : nullptr;
}

Values Rewriter::visit(Op op) {
  resolve(op.operands);
  for (Region& region : op.regions) rewrite(region);
  if (Replacement replacement = rule_(*this, op)) {
    for (size_t i = 0; i < op.results.size(); ++i) replace(op.results[i], (*replacement)[i]);
    return std::move(*replacement);
  }

  const bool shareable = can_share(op);
  uint64_t hash = 0;
  if (shareable) {
    const TensorType& result = type(op.results[0]);
    hash = hash_dims(hash_combine(hash_of(op.kind), static_cast<uint64_t>(result.element)), result.shape);
    for (const Value operand : op.operands) hash = hash_combine(hash, operand.index);
    if (!op.regions.empty()) hash = hash_combine(hash, static_cast<uint64_t>(*monoid_of(op.regions[0])));
    if (const Op* equal = share(op, hash)) {
      replace(op.results[0], equal->results[0]);
      return equal->results;
    }
  }
  Scope& scope = scopes_.back();
  const Op& kept = scope.ops.emplace_back(std::move(op));
  for (const Value result : kept.results) values_[result.index].producer = &kept;
  if (shareable && available_.emplace(hash, &kept).second) scope.hashes.push_back(hash);
  return kept.results;
}

Value Rewriter::make(OpKind kind, Values operands, TensorType type) {
  return visit({std::move(kind), std::move(operands), {add_value(std::move(type))}, {}, location_})[0];
}

Values Rewriter::make(OpKind kind, Values operands, const std::vector<TensorType>& types, std::vector<Region> regions) {
  Op op{std::move(kind), std::move(operands), {}, std::move(regions), location_};
  for (const TensorType& type : types) op.results.push_back(add_value(type));
  return visit(std::move(op));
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

Value Rewriter::reduce(ScalarOp op, Value input, Value initial, const Dims& dimensions) {
  const TensorType& scalar = type(initial);
  std::vector<Region> regions;
  regions.push_back(region({scalar, scalar}, [&](const Values& two) { return Values{apply(op, two)}; }));
  const TensorType result{scalar.element, pick(shape(input), other_dims(shape(input).size(), dimensions))};
  return make(Reduce{dimensions}, {input, initial}, {result}, std::move(regions))[0];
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
