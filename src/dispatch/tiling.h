#pragma once

// How a plan cuts a fusion into tiles. No choice made here affects a result.

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/fusion.h"

namespace hotstart::dispatch {

/// An axis, and how much of it one tile covers.
struct Cut {
  graph::Axis axis;
  int64_t extent = 0;
  int64_t part = 1;
};

/// The outer axes, outermost first. Those before some axis have parts of 1, and those after it are whole.
std::vector<Cut> cut_rows(const graph::Fusion& fusion);

/// The axes of a tile of rows, whose extents are `rows`' parts, and those of the stage, in the order of the tile's
/// layout. With lanes, the last is the last sequential axis. A reduction without them has its sequential axes first.
std::vector<Cut> cut_stage(const graph::Fusion& fusion, const graph::Stage& stage, const std::vector<Cut>& rows);

/// The op, if the combiner is just a monoid on its two parameters.
std::optional<graph::ScalarOp> monoid_of(const graph::Combiner& combiner);

/// Whether the combiner just gives the new value.
bool replaces(const graph::Combiner& combiner);

}  // namespace hotstart::dispatch
