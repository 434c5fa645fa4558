#include <algorithm>
#include <unordered_set>

#include "passes/dims.h"
#include "passes/passes.h"
#include "passes/rewriter.h"
#include "passes/shape_ops.h"

namespace hotstart::passes {

using namespace graph;
using enum ScalarOp;

namespace {

constexpr ElementType kIndex = ElementType::I64;

/// Whether a fusion can hold the region: elementwise ops on its parameters and on constants.
bool is_scalar_expression(const Rewriter& r, const Region& region) {
  std::unordered_set<Value, IdHash> own(region.parameters.begin(), region.parameters.end());
  const auto is_known = [&](Value value) { return own.contains(value) || r.splat_of(value); };
  for (const Op& op : region.ops) {
    if (op.is<Constant>()) continue;
    if (!(op.is<Elementwise>() || op.is<Reshape>()) || r.type(op.results[0]).elements() != 1) return false;
    if (!std::ranges::all_of(op.operands, is_known)) return false;
    own.insert(op.results[0]);
  }
  return std::ranges::all_of(region.results, is_known);
}

Value index(Rewriter& r, int64_t value, const Dims& shape = {}) { return r.splat(Scalar::of(value), shape); }

/// For each update of a scatter, the position of its element in the result, or -1 if that is out of bounds.
Value scatter_targets(Rewriter& r, const Op& op) {
  const IndexingDims& dims = op.as<Scatter>()->dims;
  const Dims& shape = r.shape(op.results[0]);
  const Dims& updates = r.shape(op.operands.back());
  const Dims scatter_dims = other_dims(updates.size(), dims.window);
  const auto iota = [&](int64_t dim) { return r.make(Iota{dim}, {}, {kIndex, updates}); };

  const Dims batch = pick(updates, scatter_dims);
  Dims with_vector = batch;
  with_vector.insert(with_vector.begin() + dims.index_vector_dim, std::ssize(dims.index_map));
  Values coordinates(shape.size(), index(r, 0, updates));
  for (int64_t i = 0; i < std::ssize(dims.index_map); ++i) {
    const Value given = r.reshape(op.operands[op.results.size()], with_vector);
    Value start = take(r, given, dims.index_vector_dim, i);
    if (r.type(start).element == ElementType::U64)
      start = r.apply(Minimum, {start, r.splat(Scalar::of<uint64_t>(kMaxElements), batch)});
    coordinates[dims.index_map[i]] = r.broadcast(r.cast(Convert, start, kIndex), scatter_dims, updates);
  }
  for (size_t i = 0; i < dims.operand_batching.size(); ++i) {
    const int64_t dim = dims.indices_batching[i];
    coordinates[dims.operand_batching[i]] = iota(scatter_dims[dim - (dim > dims.index_vector_dim ? 1 : 0)]);
  }
  const Dims window_dims = windowed_dims(dims, shape.size());
  for (size_t i = 0; i < window_dims.size(); ++i) {
    coordinates[window_dims[i]] = r.apply(Add, {coordinates[window_dims[i]], iota(dims.window[i])});
  }

  Value position = index(r, 0, updates);
  Value inside = r.splat(Scalar::of(true), updates);
  for (size_t i = 0; i < shape.size(); ++i) {
    const Value extent = index(r, shape[i], updates);
    position = r.apply(Add, {r.apply(Multiply, {position, extent}), coordinates[i]});
    inside = r.apply(And, {inside, r.apply(LessEqual, {index(r, 0, updates), coordinates[i]})});
    inside = r.apply(And, {inside, r.apply(Less, {coordinates[i], extent})});
  }
  return r.apply(Select, {inside, position, index(r, -1, updates)});
}

/// For each element of `updates` in order, unless its target is negative: results[target] = region(results[target],
/// it).
Values update_in_order(Rewriter& r, const Region& region, Values results, const Values& updates, Value targets) {
  const Dims shape = r.shape(results[0]);
  const int64_t count = r.type(targets).elements();
  const auto flat = [&](Value value) { return r.reshape(value, {r.type(value).elements()}); };
  std::vector<TensorType> types;
  for (Value& result : results) types.push_back(r.type(result = flat(result)));
  std::vector<TensorType> state_types = types;
  state_types.push_back({kIndex, {}});

  const auto step = [&](const Values& old, Value position, Value target) {
    Values arguments;
    for (const Value vector : old) arguments.push_back(element_at(r, vector, target));
    for (const Value update : updates) arguments.push_back(element_at(r, flat(update), position));
    Values next = r.inline_region(region, arguments);
    for (size_t i = 0; i < next.size(); ++i) {
      next[i] = r.make(DynamicUpdateSlice{}, {old[i], r.reshape(next[i], {1}), target}, types[i]);
    }
    return next;
  };
  std::vector<Region> loop;
  loop.push_back(r.region(state_types,
                          [&](const Values& state) { return Values{r.apply(Less, {state.back(), index(r, count)})}; }));
  loop.push_back(r.region(state_types, [&](const Values& state) {
    const Values old(state.begin(), state.end() - 1);
    const Value target = element_at(r, flat(targets), state.back());
    std::vector<Region> branches;
    branches.push_back(r.region({}, [&](const Values&) { return step(old, state.back(), target); }));
    branches.push_back(r.region({}, [&](const Values&) { return Values(old); }));
    const Value skips = r.cast(Convert, r.apply(Less, {target, index(r, 0)}), ElementType::I32);
    Values next = r.make(Case{}, {skips}, types, std::move(branches));
    next.push_back(r.apply(Add, {state.back(), index(r, 1)}));
    return next;
  }));
  results.push_back(index(r, 0));
  results = r.make(While{}, std::move(results), state_types, std::move(loop));
  results.pop_back();
  for (Value& result : results) result = r.reshape(result, shape);
  return results;
}

Values reduce_in_a_loop(Rewriter& r, const Op& op) {
  const auto count = std::ssize(op.results);
  const TensorType& type = r.type(op.results[0]);
  const Dims& from = r.shape(op.operands[0]);
  Values results;
  for (int64_t i = 0; i < count; ++i) results.push_back(r.broadcast(op.operands[count + i], {}, type.shape));
  const Value positions = r.reshape(r.make(Iota{0}, {}, {kIndex, {type.elements()}}), type.shape);
  const Value targets = r.broadcast(positions, other_dims(from.size(), op.as<Reduce>()->dimensions), from);
  return update_in_order(r, op.regions[0], results, {op.operands.begin(), op.operands.begin() + count}, targets);
}

/// The usual region is one op on its parameters, which needs no closer look.
bool has_unusual_combiner(const Op& op) {
  if (!op.is<Reduce>() && !op.is<Scatter>()) return false;
  const Region& combiner = op.regions[0];
  return combiner.ops.size() != 1 || !combiner.ops[0].is<Elementwise>() ||
         combiner.ops[0].operands != combiner.parameters || combiner.ops[0].results != combiner.results;
}

}  // namespace

bool decompose_regions(Function& function) {
  return Rewriter::run_on(has_unusual_combiner, function, [](Rewriter& r, Op& op) -> Rewriter::Replacement {
    if (is_scalar_expression(r, op.regions[0])) return std::nullopt;
    if (op.is<Reduce>()) return reduce_in_a_loop(r, op);
    const auto count = std::ssize(op.results);
    return update_in_order(r, op.regions[0], {op.operands.begin(), op.operands.begin() + count},
                           {op.operands.end() - count, op.operands.end()}, scatter_targets(r, op));
  });
}

}  // namespace hotstart::passes
