#include "base/check_shape.h"

#include <algorithm>

#include "base/types.h"

namespace hotstart {

void check_shape(const TensorType& type) {
  if (type.rank() > kMaxRank) invalid({}, "an array has at most {} dimensions, not {}", kMaxRank, type.rank());
  int64_t room = kMaxElements;
  for (const int64_t extent : type.shape) {
    if (extent < 0) invalid({}, "{} has a negative dimension", to_string(type));
    room /= std::max<int64_t>(extent, 1);
  }
  if (room == 0) invalid({}, "{} has more than {} elements", to_string(type), kMaxElements);
}

}  // namespace hotstart
