#include "passes/windows.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "passes/dims.h"
#include "passes/shape_ops.h"

namespace hotstart::passes {

using namespace graph;

namespace {

/// Puts [count, size] in the place of `dim`.
Value slide(Rewriter& r, Value value, int64_t dim, int64_t size, int64_t stride, int64_t dilation) {
  const int64_t span = dilated(size, dilation);
  const int64_t count = window_count(r.shape(value)[dim], span, stride);
  const TensorType type{r.type(value).element, in_blocks(r.shape(value), dim, count, span)};
  if (count == 1 || stride == span) {
    value = r.reshape(slice_along(r, value, dim, 0, count * span), type.shape);
  } else {
    // The fuser takes a gather at evenly spaced starts for a view.
    const Value positions = r.make(Iota{0}, {}, {ElementType::I64, {dilated(count, stride)}});
    Gather gather{{.window = other_dims(type.shape.size(), {dim}), .index_map = {dim}, .index_vector_dim = 1},
                  r.shape(value)};
    gather.slice_sizes[dim] = span;
    value = r.make(std::move(gather), {value, slice_along(r, positions, 0, 0, count, stride)}, type);
  }
  return slice_along(r, value, dim + 1, 0, size, dilation);
}

}  // namespace

Window plain_window(size_t rank) { return {Dims(rank, 1), Dims(rank), Dims(rank), Dims(rank, 1), Dims(rank, 1)}; }

Value pad_for(Rewriter& r, Value value, Value fill, const Window& window) {
  Dims interior = window.base_dilation;
  for (size_t i = 0; i < interior.size(); ++i) interior[i] = r.shape(value)[i] > 1 ? interior[i] - 1 : 0;
  return pad(r, value, fill, window.low, window.high, std::move(interior));
}

Windows windows_of(Rewriter& r, Value padded, const Dims& sizes, const Window& window) {
  Windows windows{padded};
  for (size_t i = 0; i < sizes.size(); ++i) {
    const auto dim = static_cast<int64_t>(i + windows.taps.size());
    const int64_t stride = window.strides[i];
    if (sizes[i] == 1) {
      windows.value = slice_along(r, windows.value, dim, 0, window_count(r.shape(padded)[i], 1, stride), stride);
    } else {
      windows.value = slide(r, windows.value, dim, sizes[i], stride, window.window_dilation[i]);
      windows.taps.push_back(dim + 1);
    }
  }
  return windows;
}

void check_window_limits(const Op& op, const Dims& shape, const Dims& sizes, const Window& window,
                         int64_t uses_per_element) {
  auto elements = static_cast<double>(uses_per_element);
  for (size_t i = 0; i < shape.size(); ++i) {
    const int64_t padded = window.low[i] + dilated(shape[i], window.base_dilation[i]) + window.high[i];
    const int64_t span = dilated(sizes[i], window.window_dilation[i]);
    const int64_t count = window_count(padded, span, window.strides[i]);
    elements *= std::max(static_cast<double>(padded), static_cast<double>(count) * static_cast<double>(span));
  }
  if (elements > static_cast<double>(kMaxElements)) {
    throw Error(StatusCode::ResourceExhausted,
                fmt::format("the windows of {} span more than {} elements", name_of(op.kind), kMaxElements),
                op.location);
  }
}

}  // namespace hotstart::passes
