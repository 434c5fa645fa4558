#pragma once

#include <vector>

#include "graph/graph.h"

namespace hotstart::passes {

/// Result number `position` of `op` or, for a loop, that parameter of either region. Other parameters have no op.
struct Definition {
  const graph::Op* op = nullptr;
  size_t position = 0;
};

/// By Value. They point into the function.
std::vector<Definition> definitions_of(const graph::Function& function);

}  // namespace hotstart::passes
