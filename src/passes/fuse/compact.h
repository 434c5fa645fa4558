#pragma once

#include "graph/fusion.h"

namespace hotstart::passes {

/// Drops unused nodes, shares equal ones, joins neighbouring axes that every index walks as one, and renumbers the
/// axes in loop order.
void compact(graph::Fusion& fusion);

}  // namespace hotstart::passes
