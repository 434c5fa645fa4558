// The updates of a scatter run in order, on one thread, and each may wait for the store of the one before. A histogram
// or a segment sum is therefore cut into parts that each fill a table of their own, and the tables are then combined.

#include <algorithm>
#include <bit>
#include <optional>

#include "graph/combiners.h"
#include "passes/dims.h"
#include "passes/passes.h"
#include "passes/rewriter.h"
#include "passes/shape_ops.h"

namespace hotstart::passes {

using namespace graph;

namespace {

// The parts follow from the shapes alone, since they decide how a sum rounds.
constexpr int64_t kMaxParts = 16;
constexpr int64_t kMinUpdatesPerPart = 4096;
/// Filling and combining the tables must stay a small share of the work.
constexpr int64_t kMinUpdatesPerTableElement = 2;
constexpr int64_t kElementsPerVector = 16;

/// The first `parts` * `each` positions of a dimension, as two dimensions.
Value split_along(Rewriter& r, Value value, int64_t dim, int64_t parts, int64_t each) {
  return r.reshape(slice_along(r, value, dim, 0, parts * each), in_blocks(r.shape(value), dim, parts, each));
}

Value scatter_by(Rewriter& r, ScalarOp monoid, IndexingDims dims, Value table, Value indices, Value updates) {
  const TensorType& type = r.type(table);
  return r.make(Scatter{std::move(dims)}, {table, indices, updates}, {type}, r.combiner(monoid, type.element))[0];
}

std::optional<Value> split(Rewriter& r, const Op& op) {
  const IndexingDims& dims = op.as<Scatter>()->dims;
  const std::optional<ScalarOp> monoid = monoid_of(op.regions[0]);
  if (!monoid || !dims.operand_batching.empty()) return std::nullopt;
  const Value table = op.operands[0];
  const Value indices = op.operands[1];
  const Value updates = op.operands[2];
  const TensorType type = r.type(table);
  const Dims lookups = other_dims(r.shape(updates).size(), dims.window);
  const auto longer = std::ranges::find_if(lookups, [&](int64_t dim) { return r.shape(updates)[dim] >= kMaxParts; });
  if (longer == lookups.end()) return std::nullopt;
  const int64_t update_dim = *longer;
  const int64_t index_dim = other_dims(r.shape(indices).size(), {dims.index_vector_dim})[longer - lookups.begin()];

  const int64_t count = product(pick(r.shape(updates), lookups)) *
                        ceil_div(product(pick(r.shape(updates), dims.window)), kElementsPerVector);
  const auto parts = static_cast<int64_t>(std::bit_floor<uint64_t>(
      std::min({kMaxParts, count / kMinUpdatesPerPart, count / kMinUpdatesPerTableElement / type.elements()})));
  if (parts < 2) return std::nullopt;

  const auto shifted = [](Dims all, int64_t from) {
    for (int64_t& dim : all) dim += dim >= from ? 1 : 0;
    return all;
  };
  const IndexingDims by_part{.window = shifted(dims.window, update_dim),
                             .collapsed = shifted(dims.collapsed, 0),
                             .operand_batching = {0},
                             .indices_batching = {index_dim},
                             .index_map = shifted(dims.index_map, 0),
                             .index_vector_dim = shifted({dims.index_vector_dim}, index_dim)[0]};
  const int64_t extent = r.shape(updates)[update_dim];
  const int64_t each = extent / parts;
  const Scalar neutral = *identity_of(*monoid, type.element);
  const Value tables =
      scatter_by(r, *monoid, by_part, r.splat(neutral, join({{parts}, type.shape})),
                 split_along(r, indices, index_dim, parts, each), split_along(r, updates, update_dim, parts, each));
  const Value combined = r.apply(*monoid, {table, r.reduce(*monoid, tables, r.splat(neutral, {}), {0})});
  const int64_t rest = extent - parts * each;
  if (rest == 0) return combined;
  return scatter_by(r, *monoid, dims, combined, slice_along(r, indices, index_dim, parts * each, rest),
                    slice_along(r, updates, update_dim, parts * each, rest));
}

}  // namespace

bool split_scatters(Function& function) {
  const auto wanted = [](const Op& op) { return op.is<Scatter>(); };
  return Rewriter::run_on(wanted, function, [](Rewriter& r, Op& op) { return Rewriter::replacement(split(r, op)); });
}

}  // namespace hotstart::passes
