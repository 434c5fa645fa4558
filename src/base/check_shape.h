#pragma once

#include "hotstart/types.h"

namespace hotstart {

/// Throws an Error for a type that no array can have: one with a negative extent, or past kMaxRank or kMaxElements.
void check_shape(const TensorType& type);

}  // namespace hotstart
