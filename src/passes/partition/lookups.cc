#include "passes/partition/lookups.h"

#include "passes/dims.h"
#include "passes/shape_ops.h"

namespace hotstart::passes::partitioning {
namespace {

using namespace graph;
using enum ScalarOp;

Value filled(Rewriter& r, Value like, int64_t number) {
  return r.splat(Scalar::from_int(r.type(like).element, number), r.shape(like));
}

Value from_own_start(Rewriter& r, const Resharder& resharder, Value indices, const Atoms& atoms, int64_t extent) {
  const Value start = r.cast(Convert, resharder.offset(atoms, extent), r.type(indices).element);
  return r.apply(Subtract, {indices, r.broadcast(start, {}, r.shape(indices))});
}

/// `indices`, with entry `k` of each vector from `changed`.
Value with_entry(Rewriter& r, Value indices, const IndexingDims& dims, int64_t k, Value changed) {
  if (dims.index_map.size() == 1) return changed;
  const Value entries = r.make(Iota{dims.index_vector_dim}, {}, r.type(indices));
  return r.apply(Select, {r.apply(Equal, {entries, filled(r, indices, k)}), changed, indices});
}

/// Entry `k` of each vector, without the vectors' dimension.
Value entry_of(Rewriter& r, Value indices, const IndexingDims& dims, int64_t k) {
  const int64_t along = dims.index_vector_dim;
  return along == r.type(indices).rank() ? indices : take(r, indices, along, k);
}

}  // namespace

Value scatter_indices_in_part(Rewriter& r, const Resharder& resharder, Value indices, const IndexingDims& dims,
                              const Layout& layout, const Dims& part) {
  for (int64_t k = 0; k < std::ssize(dims.index_map); ++k) {
    const int64_t d = dims.index_map[k];
    if (layout.dimensions[d].empty()) continue;
    indices = with_entry(r, indices, dims, k, from_own_start(r, resharder, indices, layout.dimensions[d], part[d]));
  }
  return indices;
}

Value gather_from_part(Rewriter& r, const Resharder& resharder, const Gather& gather, Value part, Value indices,
                       const Layout& layout, const Dims& whole, const TensorType& type) {
  const IndexingDims& dims = gather.dims;
  Values are_own;
  for (int64_t k = 0; k < std::ssize(dims.index_map); ++k) {
    const int64_t d = dims.index_map[k];
    if (layout.dimensions[d].empty()) continue;
    const Value not_below = r.apply(Maximum, {indices, filled(r, indices, 0)});
    const Value clamped = r.apply(Minimum, {not_below, filled(r, indices, whole[d] - 1)});
    const int64_t extent = r.shape(part)[d];
    indices = with_entry(r, indices, dims, k, from_own_start(r, resharder, clamped, layout.dimensions[d], extent));
    const Value entry = entry_of(r, indices, dims, k);
    are_own.push_back(r.apply(Less, {filled(r, entry, -1), entry}));
    are_own.push_back(r.apply(Less, {entry, filled(r, entry, extent)}));
  }
  Value result = r.make(gather, {part, indices}, type);
  for (const Value is_own : are_own) {
    const Value mask = r.broadcast(is_own, other_dims(type.rank(), dims.window), type.shape);
    result = r.apply(Select, {mask, result, resharder.zeros(type)});
  }
  return result;
}

}  // namespace hotstart::passes::partitioning
