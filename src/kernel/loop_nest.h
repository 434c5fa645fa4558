#pragma once

#include <cstdint>
#include <vector>

#include "graph/fusion.h"

namespace hotstart::kernel {

struct Loop {
  graph::Axis axis;
  /// The points of one iteration. What is left over at the end runs as one narrower vector.
  int lanes = 1;
  bool unrolled = false;
  /// A block runs one of `parts` ranges of the axis, each `part_extent` long but the last.
  int64_t parts = 1;
  int64_t part_extent = 0;
  /// Evaluated at the top of each iteration.
  std::vector<graph::NodeId> nodes;
};

struct StageLoops {
  std::vector<graph::NodeId> before;
  std::vector<Loop> parallel, sequential;
};

/// How a CPU runs a fusion. No choice made here affects a result.
struct LoopNest {
  int64_t blocks = 1;
  /// The rows that run at once, each with its own locals.
  int row_lanes = 1;
  std::vector<graph::NodeId> before;
  std::vector<Loop> outer;
  std::vector<StageLoops> stages;
};

LoopNest plan_loops(const graph::Fusion& fusion, Isa isa, bool threaded);

}  // namespace hotstart::kernel
