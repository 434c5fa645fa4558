#pragma once

#include <string>

#include "graph/graph.h"

namespace hotstart::graph {

/// Text for people: one op a line, values numbered in order of appearance, large constants elided.
std::string to_string(const Function& function);

}  // namespace hotstart::graph
