#pragma once

#include <span>

#include "hotstart/types.h"

namespace hotstart {

/// Whether a shape is past kMaxElements, for any extents at all. One below 1 counts as 1.
bool has_too_many_elements(std::span<const int64_t> shape);

/// Throws an Error for a type that no array can have: one with a negative extent, or past kMaxRank or kMaxElements.
void check_shape(const TensorType& type);

}  // namespace hotstart
