#pragma once

#include "graph/graph.h"

namespace hotstart::graph {

/// Checks the types, shapes and fields of one op, whose values are known to have types within the limits. It looks at
/// the parameters and results of the op's regions but not inside them. `module` is null where calls are not allowed.
void verify_op(const Op& op, const Function& function, const Module* module);

}  // namespace hotstart::graph
