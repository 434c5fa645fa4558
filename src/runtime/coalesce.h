#pragma once

#include <vector>

#include "graph/graph.h"
#include "runtime/liveness.h"

namespace hotstart::runtime {

/// Puts variables into groups that share one buffer, and gives for each variable the first of its group. Members have
/// one type, are writable, and are never live at once. Groups are formed, in this order of preference, to remove moves
/// (those of inner loops first), to put results into donated parameters, and to let a fusion overwrite a dying input.
std::vector<VariableId> coalesce(const graph::Function& function, const Liveness& liveness);

}  // namespace hotstart::runtime
