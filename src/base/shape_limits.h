#pragma once

#include <algorithm>
#include <span>

#include "base/types.h"

namespace hotstart {

/// Whether a shape is past kMaxElements, for any extents at all. One below 1 counts as 1.
inline bool has_too_many_elements(std::span<const int64_t> shape) {
  int64_t elements = 1;
  return std::ranges::any_of(shape, [&](int64_t extent) {
    return __builtin_mul_overflow(elements, std::max<int64_t>(extent, 1), &elements) || elements > kMaxElements;
  });
}

}  // namespace hotstart
