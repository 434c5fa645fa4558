#pragma once

#include "graph/graph.h"
#include "runtime/thunk.h"

namespace hotstart::runtime {

/// Turns what passes::fuse leaves into thunks, in the order of its ops, and gives every value its memory. A value is
/// copied only where the place that it must go to is still in use, or where it starts out in memory that is only read.
/// Takes O(n log n) time. Throws ResourceExhausted if the temporaries cannot fit in any memory.
Schedule plan_buffers(const graph::Function& function);

}  // namespace hotstart::runtime
