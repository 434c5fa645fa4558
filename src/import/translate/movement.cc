// Constants, and ops that move elements to places that shapes alone decide.

#include <algorithm>
#include <array>
#include <utility>

#include "import/translate/site.h"

namespace hotstart::import::translation {
namespace {

Values constant(Site& site) {
  const syntax::Elements& elements = site.attributes().elements("value");
  TensorType type = elements.type->tensor;
  // Stored integers are written without their signedness.
  if (site.result_types[0]->quantization && bit_width(type.element) == bit_width(site.result_element())) {
    type.element = site.result_element();
  }
  return {site.b.add_one(elements.constant, {}, std::move(type))};
}

Values constant_like(Site& site) {
  Builder& b = site.b;
  const syntax::Attribute* value = site.attributes().find("value");
  const auto* scalar = value != nullptr ? std::get_if<Scalar>(&value->value) : nullptr;
  const Value element =
      scalar != nullptr ? b.add_one(graph::Constant::splat(*scalar), {}, {scalar->type, {}}) : constant(site).front();
  return {b.spread(b.convert(element, site.result_element()), b.shape(site.operands[0]))};
}

Values iota(Site& site) { return {site.b.iota(site.static_result(), site.attributes().integer("iota_dimension"))}; }

Values dynamic_iota(Site& site) {
  TensorType type{site.result_element(), site.result_shape(site.operands[0])};
  return {site.b.iota(std::move(type), site.attributes().integer("iota_dimension"))};
}

Values broadcast(Site& site) {
  const Value operand = site.operands[0];
  const Dims sizes = site.attributes().dims("broadcast_sizes");
  Dims dimensions = range(std::ssize(sizes), std::ssize(sizes) + site.b.rank(operand));
  return {site.b.broadcast(operand, std::move(dimensions), joined(sizes, site.b.shape(operand)))};
}

Values broadcast_in_dim(Site& site) {
  // This drops a broadcast that changes nothing, so no chain of them reaches the partitioner, which recurses along one.
  return {
      site.b.broadcast(site.operands[0], site.attributes().dims("broadcast_dimensions"), site.static_result().shape)};
}

Values dynamic_broadcast_in_dim(Site& site) {
  Dims dimensions = site.attributes().dims("broadcast_dimensions");
  return {site.b.broadcast(site.operands[0], std::move(dimensions), site.result_shape(site.operands[1]))};
}

Values reshape(Site& site) { return {site.b.add_one(graph::Reshape{}, site.operands, site.static_result())}; }

Values dynamic_reshape(Site& site) { return {site.b.reshape(site.operands[0], site.result_shape(site.operands[1]))}; }

Values transpose(Site& site) { return site.emit(graph::Transpose{site.attributes().dims("permutation")}); }

Values reverse(Site& site) { return site.emit(graph::Reverse{site.attributes().dims("dimensions")}); }

Values concatenate(Site& site) { return site.emit(graph::Concatenate{site.attributes().integer("dimension")}); }

Values emit_slice(Site& site, graph::Slice kind) {
  // Every stride past the extent takes one element, and a huge one would overflow offsets.
  const Dims& shape = site.b.peek(site.operands[0]).shape;
  for (size_t i = 0; i < std::min(shape.size(), kind.strides.size()); ++i) {
    kind.strides[i] = std::min(kind.strides[i], std::max<int64_t>(shape[i], 1));
  }
  site.operands.resize(1);
  return site.emit(std::move(kind));
}

Values slice(Site& site) {
  const Attributes attributes = site.attributes();
  return emit_slice(site,
                    {attributes.dims("start_indices"), attributes.dims("limit_indices"), attributes.dims("strides")});
}

/// The operands from `first` on are vectors with an integer for each dimension of the first operand.
void expect_index_vectors(const Site& site, size_t first) {
  const Builder& b = site.b;
  for (size_t i = first; i < site.operands.size(); ++i) {
    const TensorType& type = b.peek(site.operands[i]);
    if (is_integer(type.element) && type.shape == Dims{b.rank(site.operands[0])}) continue;
    site.origin.fail("expected operand {} to hold {} integers, found {}", i, b.rank(site.operands[0]), to_string(type));
  }
}

/// Entry `position` of a vector of integers, as an I64 scalar.
Value index_at(Builder& b, Value indices, int64_t position) {
  return b.convert(b.pick(indices, position), ElementType::I64);
}

/// The slices of `operand` at `positions`, a vector, along `dimension`. Positions outside are clamped.
Value take(Builder& b, Value operand, int64_t dimension, Value positions) {
  graph::Gather kind{{others(b.rank(operand), {dimension}), {dimension}, {}, {}, {dimension}, 1}, b.shape(operand)};
  kind.slice_sizes[dimension] = 1;
  return b.infer(std::move(kind), {operand, positions});
}

Values real_dynamic_slice(Site& site) {
  Builder& b = site.b;
  ShapeValues& known = site.function.known;
  expect_index_vectors(site, 1);
  const auto [operand, start, limit, strides] =
      std::array{site.operands[0], site.operands[1], site.operands[2], site.operands[3]};
  const std::optional<Dims> steps = known.of(strides);
  const bool is_dense = steps == Dims(b.rank(operand), 1);
  // JAX writes a `dynamic_slice` of symbolic size in this way, and counts on its start being clamped.
  if (const std::optional<Dims> sizes = known.distance(start, limit); sizes && is_dense) {
    Values operands(1 + sizes->size(), operand);
    for (int64_t i = 0; i < std::ssize(*sizes); ++i) operands[1 + i] = b.pick(start, i);
    return {b.add_one(graph::DynamicSlice{}, std::move(operands), {b.element(operand), *sizes})};
  }
  if (!is_static(*site.result_types[0]) || (steps && known.of(start) && known.of(limit))) {
    return emit_slice(site, {site.known(start), site.known(limit), site.known(strides)});
  }
  const Dims shape = site.static_result().shape;
  site.origin.expect_count("dimensions of the result", shape.size(), b.rank(operand));
  Value result = operand;
  for (int64_t i = 0; i < std::ssize(shape); ++i) {
    if (shape[i] == b.extent(operand, i)) continue;
    const Value offsets =
        b.apply(ScalarOp::Multiply, {b.iota({ElementType::I64, {shape[i]}}, 0), index_at(b, strides, i)});
    result = take(b, result, i, b.apply(ScalarOp::Add, {offsets, index_at(b, start, i)}));
  }
  return {result};
}

Values pad(Site& site) {
  const Attributes attributes = site.attributes();
  return site.emit(graph::Pad{attributes.dims("edge_padding_low"), attributes.dims("edge_padding_high"),
                              attributes.dims("interior_padding")});
}

Values dynamic_pad(Site& site) {
  Builder& b = site.b;
  ShapeValues& known = site.function.known;
  expect_index_vectors(site, 2);
  const auto [operand, filler, low, high, interior] =
      std::array{site.operands[0], site.operands[1], site.operands[2], site.operands[3], site.operands[4]};
  if (!is_static(*site.result_types[0]) || (known.of(low) && known.of(high) && known.of(interior))) {
    site.operands.resize(2);
    return site.emit(graph::Pad{site.known(low), site.known(high), site.known(interior)});
  }
  const Dims shape = site.static_result().shape;
  const int64_t rank = b.rank(operand);
  site.origin.expect_count("dimensions of the result", shape.size(), rank);
  // Each place reads an element of the operand, or else the filler that is put after those.
  Value result = b.infer(graph::Pad{Dims(rank, 0), Dims(rank, 1), Dims(rank, 0)}, {operand, filler});
  for (int64_t i = 0; i < rank; ++i) {
    const TensorType places{ElementType::I64, {shape[i]}};
    const Value offset = b.apply(ScalarOp::Subtract, {b.iota(places, 0), index_at(b, low, i)});
    const Value step = b.apply(ScalarOp::Add, index_at(b, interior, i), 1);
    const Value aligned = b.apply(ScalarOp::Equal, b.apply(ScalarOp::Remainder, {offset, step}), 0);
    const Value inside =
        b.apply(ScalarOp::And, {aligned, b.apply(ScalarOp::LessEqual, {b.integer(places, 0), offset})});
    const Value source = b.apply(ScalarOp::Divide, {offset, step});
    result = take(b, result, i, b.apply(ScalarOp::Select, {inside, source, b.integer(places, b.extent(operand, i))}));
  }
  return {result};
}

Values get_dimension_size(Site& site) {
  const int64_t extent = site.b.extent(site.operands[0], site.attributes().integer("dimension"));
  if (!std::in_range<int32_t>(extent)) site.origin.fail("the size {} does not fit in an i32", extent);
  return {site.b.integer({ElementType::I32, {}}, extent)};
}

Values set_dimension_size(Site& site) {
  Builder& b = site.b;
  const Value operand = site.operands[0];
  const int64_t dimension = site.attributes().integer("dimension");
  site.origin.expect_type("the size", b.peek(site.operands[1]), {ElementType::I32, {}});
  const syntax::Type& result = *site.result_types[0];
  const bool is_declared = is_static(result) && dimension >= 0 && dimension < result.tensor.rank();
  return {
      b.slice(operand, dimension, 0, is_declared ? result.tensor.shape[dimension] : site.known(site.operands[1])[0])};
}

constexpr auto kMoved = Rule::Quantized::Moved;
constexpr auto kStored = Rule::Quantized::Stored;

constexpr auto kRules = std::to_array<Rule>({
    {"stablehlo.broadcast", broadcast, 1, 1, 0, kMoved},
    {"stablehlo.broadcast_in_dim", broadcast_in_dim, 1, 1, 0, kMoved},
    {"stablehlo.concatenate", concatenate, Rule::kAny, 1, 0, kMoved},
    {"stablehlo.constant", constant, 0, 1, 0, kStored},
    {"stablehlo.dynamic_broadcast_in_dim", dynamic_broadcast_in_dim, 2, 1, 0, kMoved},
    {"stablehlo.dynamic_iota", dynamic_iota, 1, 1},
    {"stablehlo.dynamic_pad", dynamic_pad, 5, 1, 0, kMoved},
    {"stablehlo.dynamic_reshape", dynamic_reshape, 2, 1, 0, kMoved},
    {"stablehlo.get_dimension_size", get_dimension_size, 1, 1, 0, kStored},
    {"stablehlo.iota", iota, 0, 1},
    {"stablehlo.pad", pad, 2, 1, 0, kMoved},
    {"stablehlo.real_dynamic_slice", real_dynamic_slice, 4, 1, 0, kMoved},
    {"stablehlo.reshape", reshape, 1, 1, 0, kMoved},
    {"stablehlo.reverse", reverse, 1, 1, 0, kMoved},
    {"stablehlo.set_dimension_size", set_dimension_size, 2, 1, 0, kMoved},
    {"stablehlo.slice", slice, 1, 1, 0, kMoved},
    {"stablehlo.transpose", transpose, 1, 1, 0, kMoved},
    {"chlo.constant", constant, 0, 1, 0, kStored},
    {"chlo.constant_like", constant_like, 1, 1},
    {"sdy.constant", constant, 0, 1, 0, kStored},
});

}  // namespace

std::span<const Rule> movement_rules() { return kRules; }

}  // namespace hotstart::import::translation
