#include "passes/shape_ops.h"

#include <utility>

#include "passes/dims.h"

namespace hotstart::passes {

using namespace graph;

Value pad(Rewriter& r, Value value, Value fill, Dims low, Dims high, Dims interior) {
  TensorType type = r.type(value);
  const Dims none(type.shape.size());
  interior.resize(none.size());
  if (low == none && high == none && interior == none) return value;
  for (size_t i = 0; i < none.size(); ++i) type.shape[i] = low[i] + dilated(type.shape[i], interior[i] + 1) + high[i];
  return r.make(Pad{std::move(low), std::move(high), std::move(interior)}, {value, fill}, std::move(type));
}

Value slice_along(Rewriter& r, Value value, int64_t dim, int64_t start, int64_t count, int64_t stride) {
  TensorType type = r.type(value);
  if (count == type.shape[dim]) return value;
  Slice slice{Dims(type.shape.size()), type.shape, Dims(type.shape.size(), 1)};
  slice.start[dim] = start;
  slice.limit[dim] = start + dilated(count, stride);
  slice.strides[dim] = count > 1 ? stride : 1;
  type.shape[dim] = count;
  return r.make(std::move(slice), {value}, std::move(type));
}

Value take(Rewriter& r, Value value, int64_t dim, int64_t index) {
  Dims shape = r.shape(value);
  shape.erase(shape.begin() + dim);
  return r.reshape(slice_along(r, value, dim, index, 1), std::move(shape));
}

Value stack(Rewriter& r, Values pieces, int64_t dim) {
  TensorType type = r.type(pieces[0]);
  type.shape.insert(type.shape.begin() + dim, 1);
  for (Value& piece : pieces) piece = r.reshape(piece, type.shape);
  type.shape[dim] = std::ssize(pieces);
  return r.make(Concatenate{dim}, std::move(pieces), std::move(type));
}

Value element_at(Rewriter& r, Value vector, Value position) {
  return r.reshape(r.make(DynamicSlice{}, {vector, position}, {r.type(vector).element, {1}}), {});
}

}  // namespace hotstart::passes
