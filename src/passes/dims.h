#pragma once

#include <initializer_list>
#include <numeric>
#include <span>
#include <utility>

#include "graph/graph.h"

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

inline Dims inverse_of(const Dims& permutation) {
  Dims inverse(permutation.size());
  for (size_t i = 0; i < permutation.size(); ++i) inverse[permutation[i]] = static_cast<int64_t>(i);
  return inverse;
}

/// The permutation that transposes each matrix of a batch.
inline Dims swap_of_last_two(size_t rank) {
  Dims swap = sequence(rank);
  std::swap(swap[rank - 2], swap.back());
  return swap;
}

/// Those of the operand of a gather or a scatter, of this rank, that `dims.window` stands for, in its order.
inline Dims windowed_dims(const graph::IndexingDims& dims, size_t rank) {
  return other_dims(rank, join({dims.collapsed, dims.operand_batching}));
}

/// The places that `extent` elements span if they are `dilation` apart.
constexpr int64_t dilated(int64_t extent, int64_t dilation) { return extent == 0 ? 0 : (extent - 1) * dilation + 1; }

/// With the dimension `dim` as two: `count` blocks of `size`.
inline Dims in_blocks(Dims shape, int64_t dim, int64_t count, int64_t size) {
  shape[dim] = count;
  shape.insert(shape.begin() + dim + 1, size);
  return shape;
}

/// The product of the first `count` extents.
inline int64_t leading_product(const Dims& shape, size_t count) { return product({shape.data(), count}); }

/// The product of the extents after that of `dim`.
inline int64_t product_after(const Dims& shape, size_t dim) { return product(std::span(shape).subspan(dim + 1)); }

}  // namespace hotstart::passes
