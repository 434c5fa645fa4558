#pragma once

#include <optional>

#include "passes/rewriter.h"

namespace hotstart::passes {

/// If `transpose` only swaps the two sides of a product that has no other user, as in the gradient of any weight, the
/// product of the swapped operands.
std::optional<graph::Value> transposed_product(Rewriter& r, const graph::Op& transpose);

}  // namespace hotstart::passes
