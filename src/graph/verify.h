#pragma once

#include "graph/graph.h"

namespace hotstart::graph {

/// Checks that each value is defined once and before its uses, that each op meets the constraints of the StableHLO
/// specification, that no function reaches itself, and that regions and calls nest no deeper than kMaxNesting. Throws
/// an Error at the first op that does not. Takes linear time.
void verify(const Module& module);

/// The same, for a function without calls.
void verify(const Function& function);

}  // namespace hotstart::graph
