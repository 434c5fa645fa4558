#include "import/translate/builder.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/check_shape.h"
#include "graph/verify_op.h"
#include "import/translate/infer.h"

namespace hotstart::import::translation {

void Origin::refuse(StatusCode code, fmt::string_view format, fmt::format_args args) const {
  throw Error(code, fmt::format("{}: {}", name, fmt::vformat(format, args)), location);
}

void Origin::expect_count(std::string_view what, size_t found, size_t expected) const {
  if (found != expected) fail("expected the number of {} to be {}, found {}", what, expected, found);
}

void Origin::expect_type(std::string_view what, const TensorType& found, const TensorType& expected) const {
  if (found != expected) fail("expected {} to be {}, found {}", what, to_string(expected), to_string(found));
}

Dims range(int64_t first, int64_t last) {
  Dims dims(std::max<int64_t>(last - first, 0));
  std::iota(dims.begin(), dims.end(), first);
  return dims;
}

Dims joined(Dims first, const Dims& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Dims others(int64_t rank, const Dims& taken) {
  Dims rest = range(0, rank);
  std::erase_if(rest, [&](int64_t dimension) { return contains(taken, dimension); });
  return rest;
}

Types Builder::types(const Values& values) const {
  Types found(values.size());
  std::ranges::transform(values, found.begin(), [&](Value value) { return peek(value); });
  return found;
}

int64_t Builder::extent(Value value, int64_t dimension) const {
  if (dimension < 0 || dimension >= rank(value)) {
    origin.fail("expected a dimension of {}, found {}", to_string(peek(value)), dimension);
  }
  return peek(value).shape[dimension];
}

Dims Builder::extents(Value value, const Dims& dimensions) const {
  Dims found = dimensions;
  for (int64_t& each : found) each = extent(value, each);
  return found;
}

const graph::Op* Builder::definition(Value value) const {
  const Place place = places_[value.index];
  return place.region < open_.size() ? &open_[place.region]->ops[place.op] : nullptr;
}

void Builder::expect_within_limits(const TensorType& type) const {
  // The partitioner stacks the ranks' parts along one more dimension.
  const size_t max_rank = kMaxRank - (module_.partitions > 1 ? 1 : 0);
  if (type.shape.size() > max_rank) origin.fail("a tensor has more dimensions than the limit of {}", max_rank);
  for (const int64_t extent : type.shape) {
    if (extent < 0) origin.fail("expected a dimension of at least 0, found {}", extent);
  }
  if (has_too_many_elements(type.shape)) {
    origin.fail("{} has more elements than the limit of {}", to_string(type), kMaxElements);
  }
}

Value Builder::define(TensorType type, Place place) {
  expect_within_limits(type);
  budget.spend(1, origin.location);
  places_.push_back(place);
  return function_.add_value(std::move(type));
}

Builder::Place Builder::next_place() const {
  return {static_cast<uint32_t>(open_.size() - 1), static_cast<uint32_t>(open_.back()->ops.size())};
}

void Builder::append(graph::Op op) {
  budget.spend_items(op.operands.size(), origin.location);
  graph::verify_op(op, function_, &module_);
  open_.back()->ops.push_back(std::move(op));
}

Values Builder::add(graph::OpKind kind, Values operands, Types results, Regions regions) {
  Values values(results.size());
  for (size_t i = 0; i < results.size(); ++i) values[i] = define(std::move(results[i]), next_place());
  append({std::move(kind), std::move(operands), values, std::move(regions), origin.location});
  return values;
}

Value Builder::add_one(graph::OpKind kind, Values operands, TensorType result, Regions regions) {
  const Value value = define(std::move(result), next_place());
  append({std::move(kind), std::move(operands), {value}, std::move(regions), origin.location});
  return value;
}

Value Builder::infer(graph::OpKind kind, Values operands, std::optional<ElementType> element) {
  TensorType result{element.value_or(peek(operands.front()).element), infer_shape(kind, types(operands), element)};
  return add_one(std::move(kind), std::move(operands), std::move(result));
}

void Builder::reach(int depth) {
  deepest_ = std::max(deepest_, depth);
  if (base_ + depth > graph::kMaxNesting) {
    invalid(origin.location, "regions and calls nest deeper than the limit of {}", graph::kMaxNesting);
  }
}

graph::Region Builder::region(const Types& parameters, const Body& body) {
  reach(static_cast<int>(open_.size()));
  graph::Region built{.parameters = Values(parameters.size())};
  for (size_t i = 0; i < parameters.size(); ++i) built.parameters[i] = define(parameters[i], {});
  open_.push_back(&built);
  built.results = body(built.parameters);
  open_.pop_back();
  return built;
}

void Builder::reserve(size_t values, size_t ops) {
  function_.types.reserve(values);
  places_.reserve(values);
  open_.back()->ops.reserve(ops);
}

void Builder::note_call(int depth) { reach(static_cast<int>(open_.size()) + depth); }

graph::Function Builder::finish(graph::Region body) && {
  function_.body = std::move(body);
  return std::move(function_);
}

Value Builder::convert(Value value, ElementType to) {
  if (element(value) == to) return value;
  return add_one(graph::Elementwise{ScalarOp::Convert}, {value}, {to, shape(value)});
}

Value Builder::bitcast(Value value, ElementType to) {
  const ElementType from = element(value);
  if (from == to) return value;
  if (bit_width(from) != bit_width(to) || is_complex(from) || is_complex(to)) {
    return infer(graph::Rebitcast{}, {value}, to);
  }
  return add_one(graph::Elementwise{ScalarOp::Bitcast}, {value}, {to, shape(value)});
}

Value Builder::reshape(Value value, Dims to) {
  if (peek(value).shape == to) return value;
  return add_one(graph::Reshape{}, {value}, {element(value), std::move(to)});
}

Value Builder::transpose(Value value, Dims permutation) {
  if (permutation == range(0, rank(value))) return value;
  return infer(graph::Transpose{std::move(permutation)}, {value});
}

Value Builder::broadcast(Value value, Dims dimensions, Dims to) {
  if (peek(value).shape == to && dimensions == range(0, rank(value))) return value;
  return add_one(graph::Broadcast{std::move(dimensions)}, {value}, {element(value), std::move(to)});
}

Value Builder::spread(Value value, Dims to) { return rank(value) == 0 ? broadcast(value, {}, std::move(to)) : value; }

Value Builder::slice(Value value, int64_t dimension, int64_t start, int64_t limit) {
  if (limit == extent(value, dimension) && start == 0) return value;
  graph::Slice kind{Dims(rank(value), 0), shape(value), Dims(rank(value), 1)};
  kind.start[dimension] = start;
  kind.limit[dimension] = limit;
  return infer(std::move(kind), {value});
}

Value Builder::concatenate(Values values, int64_t dimension) {
  return values.size() == 1 ? values[0] : infer(graph::Concatenate{dimension}, std::move(values));
}

Value Builder::apply(ScalarOp op, Values operands) {
  const Value widest = std::ranges::max(operands, {}, [&](Value operand) { return rank(operand); });
  for (Value& operand : operands) {
    if (rank(operand) < rank(widest)) operand = spread(operand, shape(widest));
  }
  TensorType result = type(operands.back());
  if (info(op).typing == graph::Typing::Predicate) result.element = ElementType::Bool;
  return add_one(graph::Elementwise{op}, std::move(operands), std::move(result));
}

Value Builder::integer(TensorType type, int64_t value) {
  if (is_complex(type.element)) return number(std::move(type), static_cast<double>(value));
  const Scalar scalar = Scalar::from_int(type.element, value);
  return add_one(graph::Constant::splat(scalar), {}, std::move(type));
}

Value Builder::number(TensorType type, double value) {
  const ElementType part = part_type(type.element);
  if (!is_float(part)) origin.fail("expected an operand of floats, found {}", to_string(type));
  const Scalar real = Scalar::from_float(part, value);
  std::vector<std::byte> bytes(size_of(type.element));
  std::memcpy(bytes.data(), &real.bits, size_of(part));
  return add_one(graph::Constant{std::make_shared<const std::vector<std::byte>>(std::move(bytes))}, {},
                 std::move(type));
}

Value Builder::vector(std::span<const Scalar> elements) {
  const size_t size = size_of(elements.front().type);
  budget.spend_bytes(elements.size() * size, origin.location);
  std::vector<std::byte> bytes(elements.size() * size);
  for (size_t i = 0; i < elements.size(); ++i) std::memcpy(&bytes[i * size], &elements[i].bits, size);
  return add_one(graph::Constant{std::make_shared<const std::vector<std::byte>>(std::move(bytes))}, {},
                 {elements.front().type, {std::ssize(elements)}});
}

Value Builder::iota(TensorType type, int64_t dimension) { return add_one(graph::Iota{dimension}, {}, std::move(type)); }

Value Builder::pick(Value values, int64_t position) { return reshape(slice(values, 0, position, position + 1), {}); }

Values Builder::with_start(Values operands, int64_t dimension, Value position) {
  const size_t first = operands.size();
  operands.resize(first + rank(operands[0]), integer(type(position), 0));
  operands[first + dimension] = position;
  return operands;
}

Value Builder::slice_at(Value value, int64_t dimension, Value position) {
  TensorType slice{element(value), extents(value, others(rank(value), {dimension}))};
  // Only a loop that never runs can ask for a slice where there is none.
  if (extent(value, dimension) == 0) return integer(std::move(slice), 0);
  TensorType thin = type(value);
  thin.shape[dimension] = 1;
  const Value taken = add_one(graph::DynamicSlice{}, with_start({value}, dimension, position), std::move(thin));
  return reshape(taken, std::move(slice.shape));
}

Value Builder::update_at(Value value, int64_t dimension, Value position, Value update) {
  origin.expect_type("a slice", peek(update), {element(value), extents(value, others(rank(value), {dimension}))});
  if (extent(value, dimension) == 0) return value;
  Dims thin = shape(value);
  thin[dimension] = 1;
  return infer(graph::DynamicUpdateSlice{}, with_start({value, reshape(update, std::move(thin))}, dimension, position));
}

Value Builder::conjugate(Value value) {
  const ElementType complex = element(value);
  if (!is_complex(complex)) return value;
  const Value real = convert(value, part_type(complex));
  const Value imaginary = infer(graph::Imag{}, {value}, part_type(complex));
  return infer(graph::Complex{}, {real, apply(ScalarOp::Negate, {imaginary})}, complex);
}

Value Builder::sum(Value value, Dims dimensions) {
  if (dimensions.empty()) return value;
  const TensorType scalar{element(value), {}};
  TensorType result{scalar.element, extents(value, others(rank(value), dimensions))};
  const Value zero = integer(scalar, 0);
  Regions regions;
  regions.push_back(region({scalar, scalar}, [&](const Values& pair) { return Values{apply(ScalarOp::Add, pair)}; }));
  return add_one(graph::Reduce{std::move(dimensions)}, {value, zero}, std::move(result), std::move(regions));
}

Values Builder::loop(int64_t trips, Values state, const std::function<Values(Value, const Values&)>& body) {
  state.push_back(integer({ElementType::I64, {}}, 0));
  const Types carried = types(state);
  Regions regions;
  regions.push_back(
      region(carried, [&](const Values& now) { return Values{apply(ScalarOp::Less, now.back(), trips)}; }));
  regions.push_back(region(carried, [&](const Values& now) {
    Values next = body(now.back(), {now.begin(), now.end() - 1});
    next.push_back(apply(ScalarOp::Add, now.back(), 1));
    return next;
  }));
  Values last = add(graph::While{}, std::move(state), carried, std::move(regions));
  last.pop_back();
  return last;
}

}  // namespace hotstart::import::translation
