#include <cstring>
#include <optional>

#include "passes/dims.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace hotstart::passes {

using namespace graph;
using enum ScalarOp;

namespace {

/// Each piece of a concatenation has code of its own, so this bounds the size of one kernel.
constexpr size_t kMaxPieces = 64;

ElementType bits_type(ElementType type) { return type == ElementType::Bool ? type : unsigned_of_size(size_of(type)); }

/// The narrow type's last dimension runs over the pieces of the wide type, lowest first.
Value rebitcast(Rewriter& r, const Op& op) {
  const TensorType& from = r.type(op.operands[0]);
  const TensorType& to = r.type(op.results[0]);
  const bool narrows = to.rank() > from.rank();
  const TensorType& narrow = narrows ? to : from;
  const ElementType word = bits_type(narrows ? from.element : to.element);
  const auto constant = [&](int64_t value) { return r.splat(Scalar::from_int(word, value), narrow.shape); };
  const Value piece = r.make(Iota{narrow.rank() - 1}, {}, {word, narrow.shape});
  const Value shift = r.apply(Multiply, {piece, constant(bit_width(narrow.element))});
  const Value bits = r.cast(Bitcast, op.operands[0], bits_type(from.element));
  if (narrows) {
    Value pieces = r.apply(ShiftRightLogical, {r.broadcast(bits, sequence(from.rank()), to.shape), shift});
    if (to.element == ElementType::Bool) pieces = r.apply(And, {pieces, constant(1)});
    return r.cast(Bitcast, r.cast(Convert, pieces, bits_type(to.element)), to.element);
  }
  const Value pieces = r.apply(ShiftLeft, {r.cast(Convert, bits, word), shift});
  return r.cast(Bitcast, r.reduce(Or, pieces, r.splat({word}, {}), {to.rank()}), to.element);
}

Value reduce_precision(Rewriter& r, const Op& op) {
  const ReducePrecision& precision = *op.as<ReducePrecision>();
  const Value input = op.operands[0];
  const TensorType& type = r.type(input);
  const ElementType word = bits_type(type.element);
  const int mantissa = type.element == ElementType::F32 ? 23 : 52;
  const int exponent = bit_width(type.element) - 1 - mantissa;
  const auto constant = [&](uint64_t value) {
    return r.splat(Scalar::from_int(word, static_cast<int64_t>(value)), type.shape);
  };

  Value bits = r.cast(Bitcast, input, word);
  if (precision.mantissa_bits < mantissa) {
    // To nearest, and a tie to even: add just under half a unit, and one more if the last kept bit is set.
    const int64_t dropped = mantissa - precision.mantissa_bits;
    const uint64_t unit = uint64_t{1} << dropped;
    const Value odd = r.apply(And, {r.apply(ShiftRightLogical, {bits, constant(dropped)}), constant(1)});
    bits = r.apply(And, {r.apply(Add, {bits, r.apply(Add, {odd, constant(unit / 2 - 1)})}), constant(~(unit - 1))});
  }
  if (precision.exponent_bits < exponent) {
    const uint64_t infinity = ((uint64_t{1} << exponent) - 1) << mantissa;
    const uint64_t bias = (uint64_t{1} << (exponent - 1)) - 1;
    const uint64_t reach = (uint64_t{1} << (precision.exponent_bits - 1)) - 1;
    const Value field = r.apply(And, {bits, constant(infinity)});
    const Value zero = r.apply(And, {bits, constant(uint64_t{1} << (exponent + mantissa))});
    const Value overflows = r.apply(Less, {constant((bias + reach) << mantissa), field});
    const Value underflows = r.apply(LessEqual, {field, constant((bias - reach) << mantissa)});
    bits = r.apply(Select, {overflows, r.apply(Or, {zero, constant(infinity)}), bits});
    bits = r.apply(Select, {underflows, zero, bits});
  }
  // A format with no mantissa has no NaN either.
  const Value nan = precision.mantissa_bits > 0 ? input : r.splat(*identity_of(Minimum, type.element), type.shape);
  return r.apply(Select, {r.apply(NotEqual, {input, input}), nan, r.cast(Bitcast, bits, type.element)});
}

/// The elements of a small integer tensor that is a constant or a concatenation of constants.
std::optional<Dims> known_integers(const Rewriter& r, Value value) {
  const Op* op = r.producer(value);
  const TensorType& type = r.type(value);
  if (op == nullptr) return std::nullopt;
  if (op->is<Reshape>()) return known_integers(r, op->operands[0]);
  if (const std::optional<Scalar> splat = r.splat_of(value)) return Dims(type.elements(), splat->to_int());
  Dims integers;
  if (const auto* constant = op->as<Constant>()) {
    for (int64_t i = 0; i < type.elements(); ++i) {
      Scalar element{type.element};
      std::memcpy(&element.bits, constant->bytes->data() + i * size_of(type.element), size_of(type.element));
      integers.push_back(element.to_int());
    }
    return integers;
  }
  if (!op->is<Concatenate>()) return std::nullopt;
  for (const Value piece : op->operands) {
    const std::optional<Scalar> splat = r.splat_of(piece);
    if (!splat) return std::nullopt;
    integers.insert(integers.end(), r.type(piece).elements(), splat->to_int());
  }
  return integers;
}

/// `x.at[1:-1].set(y)` and its like arrive as a scatter of one window at a constant place.
std::optional<Value> update_known_window(Rewriter& r, const Op& op) {
  const IndexingDims& dims = op.as<Scatter>()->dims;
  const Region& combiner = op.regions[0];
  if (op.results.size() != 1 || combiner.results[0] != combiner.parameters[1] ||
      r.type(op.operands[1]).elements() != std::ssize(dims.index_map)) {
    return std::nullopt;
  }
  const Dims& shape = r.shape(op.operands[0]);
  const Value update = op.operands[2];
  const std::optional<Dims> indices = known_integers(r, op.operands[1]);
  if (!indices || product(pick(r.shape(update), dims.window)) != r.type(update).elements()) return std::nullopt;

  Dims start(shape.size());
  for (size_t i = 0; i < indices->size(); ++i) start[dims.index_map[i]] = (*indices)[i];
  Dims window(shape.size(), 1);
  const Dims window_dims = other_dims(shape.size(), join({dims.collapsed, dims.operand_batching}));
  for (size_t i = 0; i < window_dims.size(); ++i) window[window_dims[i]] = r.shape(update)[dims.window[i]];
  for (size_t i = 0; i < shape.size(); ++i) {
    if (start[i] < 0 || start[i] > shape[i] - window[i]) return std::nullopt;
  }
  Values operands{op.operands[0], r.reshape(update, window)};
  for (const int64_t position : start) operands.push_back(r.splat(Scalar::of(position), {}));
  return r.make(DynamicUpdateSlice{}, std::move(operands), r.type(op.results[0]));
}

Value concatenate_in_groups(Rewriter& r, const Op& op) {
  const int64_t dimension = op.as<Concatenate>()->dimension;
  Values groups;
  for (size_t first = 0; first < op.operands.size(); first += kMaxPieces) {
    const auto pieces = std::span(op.operands).subspan(first, std::min(kMaxPieces, op.operands.size() - first));
    TensorType type = r.type(pieces[0]);
    for (const Value piece : pieces.subspan(1)) type.shape[dimension] += r.shape(piece)[dimension];
    groups.push_back(r.make(op.kind, {pieces.begin(), pieces.end()}, std::move(type)));
  }
  return r.make(op.kind, std::move(groups), r.type(op.results[0]));
}

}  // namespace

bool decompose(Function& function) {
  const auto wanted = [](const Op& op) {
    return op.is<Rebitcast>() || op.is<ReducePrecision>() || op.is<Scatter>() ||
           (op.is<Concatenate>() && op.operands.size() > kMaxPieces);
  };
  return Rewriter::run_on(wanted, function, [](Rewriter& r, Op& op) {
    std::optional<Value> result;
    if (op.is<Rebitcast>()) result = rebitcast(r, op);
    if (op.is<ReducePrecision>()) result = reduce_precision(r, op);
    if (op.is<Concatenate>()) result = concatenate_in_groups(r, op);
    if (op.is<Scatter>()) result = update_known_window(r, op);
    return result ? Rewriter::Replacement(Values{*result}) : std::nullopt;
  });
}

}  // namespace hotstart::passes
