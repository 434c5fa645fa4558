#pragma once

// What several passes need to know of matrix products.

#include <optional>

#include "passes/rewriter.h"

namespace hotstart::passes {

/// If `transpose` only swaps the two sides of a product that has no other user, as in the gradient of any weight, the
/// product of the swapped operands.
std::optional<graph::Value> transposed_product(Rewriter& r, const graph::Op& transpose);

/// The type in which a DotGeneral or a Convolution sums: the result's, unless that would round or truncate an operand.
ElementType sum_type(const Rewriter& r, const graph::Op& op);

/// The narrow value that the matrix product could read in place of a wide one, and the type that its bits have.
struct Widening {
  graph::Value source;
  ElementType stored;
};

std::optional<Widening> as_widening(const Rewriter& r, graph::Value value);

/// Whether the op is of a kind that `as_widening` looks through, whatever its types and its neighbours.
bool may_widen(const graph::Op& op);

}  // namespace hotstart::passes
