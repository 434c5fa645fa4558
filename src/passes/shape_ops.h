#pragma once

// Ops that only move elements, made with their result types worked out.

#include "passes/rewriter.h"

namespace hotstart::passes {

/// `low` and `high` may be negative, and `interior` empty.
graph::Value pad(Rewriter& r, graph::Value value, graph::Value fill, Dims low, Dims high, Dims interior = {});

/// `count` elements along one dimension.
graph::Value slice_along(Rewriter& r, graph::Value value, int64_t dim, int64_t start, int64_t count,
                         int64_t stride = 1);

/// Position `index` along `dim`, which is dropped.
graph::Value take(Rewriter& r, graph::Value value, int64_t dim, int64_t index);

/// The inverse of `take`: pieces of one shape, along a new dimension.
graph::Value stack(Rewriter& r, graph::Values pieces, int64_t dim);

/// The scalar at a position of a vector, which is clamped.
graph::Value element_at(Rewriter& r, graph::Value vector, graph::Value position);

}  // namespace hotstart::passes
