#pragma once

#include "graph/graph.h"
#include "import/module_builder.h"
#include "import/operation.h"

namespace hotstart::import {

/// Appends the graph ops that `op` stands for to `region`, a region of `function`, and sets `results` to the values of
/// its results. A return sets the region's results. Takes the op's attributes and regions.
///
/// It checks what the translation hides from the verifier, and leaves the other constraints to that.
void translate(Operation& op, ModuleBuilder& module, graph::Function& function, graph::Region& region,
               graph::Values& results);

}  // namespace hotstart::import
