#include <optional>

#include "passes/dims.h"
#include "passes/expression.h"
#include "passes/passes.h"
#include "passes/regroup_bits.h"
#include "passes/rewriter.h"

namespace hotstart::passes {

using namespace graph;
using enum ScalarOp;

namespace {

/// Each piece of a concatenation has code of its own, so this bounds the size of one kernel.
constexpr size_t kMaxPieces = 64;

Value rebitcast(Rewriter& r, const Op& op) {
  const TensorType& to = r.type(op.results[0]);
  return regroup_bits(r, op.operands[0], bit_width(r.type(op.operands[0]).element), to, bit_width(to.element));
}

Value reduce_precision(Rewriter& r, const Op& op) {
  const ReducePrecision& precision = *op.as<ReducePrecision>();
  const Value input = op.operands[0];
  const TensorType& type = r.type(input);
  const ElementType word = unsigned_of_size(size_of(type.element));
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
      integers.push_back(Scalar::load(type.element, constant->bytes->data(), i).to_int());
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

/// The extents of a scatter's window, in the dimensions of its result.
Dims window_of(const Rewriter& r, const Op& op) {
  const IndexingDims& dims = op.as<Scatter>()->dims;
  Dims window(r.shape(op.results[0]).size(), 1);
  const Dims window_dims = windowed_dims(dims, window.size());
  for (size_t i = 0; i < window_dims.size(); ++i) window[window_dims[i]] = r.shape(op.operands.back())[dims.window[i]];
  return window;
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
  const Dims window = window_of(r, op);
  for (size_t i = 0; i < shape.size(); ++i) {
    if (start[i] < 0 || start[i] > shape[i] - window[i]) return std::nullopt;
  }
  Values operands{op.operands[0], r.reshape(update, window)};
  for (const int64_t position : start) operands.push_back(r.splat(Scalar::of(position), {}));
  return r.make(DynamicUpdateSlice{}, std::move(operands), r.type(op.results[0]));
}

/// Moves each window that is partly outside wholly outside. Returns whether there can be one.
bool expel_partial_windows(Rewriter& r, Op& op) {
  auto& [dims, whole_windows] = std::get<Scatter>(op.kind);
  if (!std::exchange(whole_windows, false)) return false;
  const Dims& shape = r.shape(op.results[0]);
  const Dims window = window_of(r, op);
  if (std::ranges::all_of(dims.index_map, [&](int64_t dim) { return window[dim] == 1; })) return false;

  Value& indices = op.operands[op.results.size()];
  const Expr given{&r, indices};
  // Any unsigned start that turns negative here is outside either way.
  const Expr starts =
      given.to(given.element() == ElementType::I32 && std::ranges::max(shape) <= INT32_MAX ? ElementType::I32
                                                                                           : ElementType::I64);
  const auto per_dimension = [&](const auto& number_for) {
    Expr numbers = starts.like(number_for(dims.index_map[0]));
    for (size_t i = 1; i < dims.index_map.size(); ++i) {
      const Expr position{&r, r.make(Iota{dims.index_vector_dim}, {}, r.type(starts.value))};
      numbers = select(equal(position, i), number_for(dims.index_map[i]), numbers);
    }
    return numbers;
  };
  const Expr fits = (starts >= 0) & (starts <= per_dimension([&](int64_t dim) { return shape[dim] - window[dim]; }));
  indices = select(fits, starts, per_dimension([&](int64_t dim) { return shape[dim]; })).value;
  return true;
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
  bool edited = false;
  const bool replaced = Rewriter::run_on(wanted, function, [&](Rewriter& r, Op& op) {
    std::optional<Value> result;
    if (op.is<Rebitcast>()) result = rebitcast(r, op);
    if (op.is<ReducePrecision>()) result = reduce_precision(r, op);
    if (op.is<Concatenate>()) result = concatenate_in_groups(r, op);
    if (op.is<Scatter>()) result = update_known_window(r, op);
    if (op.is<Scatter>() && !result) edited |= expel_partial_windows(r, op);
    return Rewriter::replacement(result);
  });
  return replaced || edited;
}

}  // namespace hotstart::passes
