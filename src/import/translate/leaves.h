#pragma once

// The graph has no tuples and no futures. A value of such a type stands for the tensors at its leaves.

#include <string>
#include <vector>

#include "import/syntax.h"

namespace hotstart::import::translation {

/// Each is a Tensor or Unranked.
using Leaves = std::vector<const syntax::Type*>;

/// A token's leaf is graph::token_type(). Returns how many members its tuples have. Throws an Error for a type that
/// the graph cannot hold.
int append_leaves(const syntax::Type& type, Location location, Leaves& leaves);

bool is_token(const syntax::Type& leaf);
bool is_static(const syntax::Type& leaf);
/// Whether a value of the type `leaf` may turn out to be a `type`.
bool admits(const syntax::Type& leaf, const TensorType& type);
std::string describe(const syntax::Type& leaf);

}  // namespace hotstart::import::translation
