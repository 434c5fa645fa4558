#include "base/check_shape.h"

#include <algorithm>

#include "base/types.h"

namespace hotstart {

bool has_too_many_elements(std::span<const int64_t> shape) {
  int64_t elements = 1;
  return std::ranges::any_of(shape, [&](int64_t extent) {
    return __builtin_mul_overflow(elements, std::max<int64_t>(extent, 1), &elements) || elements > kMaxElements;
  });
}

void check_shape(const TensorType& type) {
  if (type.rank() > kMaxRank) invalid({}, "an array has at most {} dimensions, not {}", kMaxRank, type.rank());
  for (const int64_t extent : type.shape) {
    if (extent < 0) invalid({}, "{} has a negative dimension", to_string(type));
  }
  if (has_too_many_elements(type.shape)) invalid({}, "{} has more than {} elements", to_string(type), kMaxElements);
}

}  // namespace hotstart
