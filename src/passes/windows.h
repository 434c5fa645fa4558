#pragma once

// Sliding windows as shape ops, which a fusion reads in place.

#include "passes/rewriter.h"

namespace hotstart::passes {

/// How many windows of this span fit in an extent that holds at least one.
constexpr int64_t window_count(int64_t extent, int64_t span, int64_t stride) { return (extent - span) / stride + 1; }

/// Strides and dilations of 1, and no padding.
graph::Window plain_window(size_t rank);

/// Dilates and pads `value` as `window` says.
graph::Value pad_for(Rewriter& r, graph::Value value, graph::Value fill, const graph::Window& window);

struct Windows {
  /// Each dimension counts the windows. If their size in it is above 1, one of `taps` follows it.
  graph::Value value;
  Dims taps;
};

/// The windows of a tensor that is already padded, of which there is at least one. The number of ops follows from the
/// rank alone.
Windows windows_of(Rewriter& r, graph::Value padded, const Dims& sizes, const graph::Window& window);

/// Refuses an op whose padded operand, or whose windows all together, would be past the limit on elements.
void check_window_limits(const graph::Op& op, const Dims& shape, const Dims& sizes, const graph::Window& window,
                         int64_t uses_per_element = 1);

}  // namespace hotstart::passes
