#pragma once

#include <initializer_list>
#include <numeric>

#include "base/types.h"
#include "base/utility.h"

namespace hotstart::passes {

/// first, first + 1, ..., with `count` entries.
inline Dims sequence(size_t count, size_t first = 0) {
  Dims dims(count);
  std::iota(dims.begin(), dims.end(), static_cast<int64_t>(first));
  return dims;
}

/// values[positions[0]], values[positions[1]], ...
inline Dims pick(const Dims& values, const Dims& positions) {
  Dims picked;
  picked.reserve(positions.size());
  for (const int64_t position : positions) picked.push_back(values[position]);
  return picked;
}

inline Dims join(std::initializer_list<Dims> parts) {
  Dims joined;
  for (const Dims& part : parts) joined.insert(joined.end(), part.begin(), part.end());
  return joined;
}

/// The dimensions below `rank` that are not in `taken`, ascending.
inline Dims other_dims(size_t rank, const Dims& taken) {
  Dims others = sequence(rank);
  std::erase_if(others, [&](int64_t dim) { return contains(taken, dim); });
  return others;
}

/// The product of the first `count` extents.
inline int64_t leading_product(const Dims& shape, size_t count) { return product({shape.data(), count}); }

}  // namespace hotstart::passes
