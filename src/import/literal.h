#pragma once

#include "graph/graph.h"
#include "import/scanner.h"

namespace hotstart::import {

/// Reads one element: `true`, `-3`, `1.5e+00`, or a number's bits in hexadecimal.
Scalar read_scalar(Scanner& in, ElementType type);

/// Reads the `<...>` of a dense literal of `type`: nested lists, one element for all, a string of hexadecimal bytes, or
/// nothing. Takes memory in proportion to the text, whatever the type claims.
graph::Constant read_literal(Scanner& in, const TensorType& type);

}  // namespace hotstart::import
