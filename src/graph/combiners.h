#pragma once

// What the region of a reduce or a scatter computes.

#include <optional>

#include "graph/graph.h"

namespace hotstart::graph {

/// The op that makes result `position` from just that result's old and new value, if it may be applied in any order.
std::optional<ScalarOp> monoid_at(const Region& combiner, size_t position);

/// The same, for a region with one result.
inline std::optional<ScalarOp> monoid_of(const Region& combiner) {
  return combiner.results.size() == 1 ? monoid_at(combiner, 0) : std::nullopt;
}

/// Whether every result has a `monoid_at` it, so that each can be folded by itself.
bool has_only_monoids(const Region& combiner);

/// Maximum or Minimum, if the region folds (value, index) pairs as argmax or argmin does: a NaN wins, and among equal
/// values the lower index.
std::optional<ScalarOp> extremum_of(const Region& combiner);

}  // namespace hotstart::graph
