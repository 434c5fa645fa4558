// Gather and scatter, which mirror each other.

#include <algorithm>
#include <bit>

#include "graph/verify/op_verifier.h"

namespace hotstart::graph::verification {

/// What StableHLO calls the fields of IndexingDims, for messages.
struct OpVerifier::IndexingNames {
  std::string_view window, collapsed, operand_batching, indices_batching, index_map;
};

/// What a gather's or a scatter's dimension numbers say about its slices.
struct OpVerifier::Indexing {
  DimSet window;   // Of the slices.
  DimSet dropped;  // The operand's dimensions that have no window dimension.
  Dims batch;      // The extents of the slices' other dimensions.

  Dims slices(const Dims& window_sizes) const {
    Dims shape(batch.size() + window_sizes.size());
    auto next_window = window_sizes.begin();
    auto next_batch = batch.begin();
    for (int64_t i = 0; i < std::ssize(shape); ++i) shape[i] = has(window, i) ? *next_window++ : *next_batch++;
    return shape;
  }
};

void OpVerifier::operator()(const Gather& kind) const {
  static constexpr IndexingNames kNames{"offset_dims", "collapsed_slice_dims", "operand_batching_dims",
                                        "start_indices_batching_dims", "start_index_map"};
  arity(2, 1);
  const Indexing indexing = check_indexing(kind.dims, kNames, operand(), operand(1));
  fits("slice_sizes", kind.slice_sizes, operand().shape);
  for (int i = 0; i < operand().rank(); ++i) {
    if (!has(indexing.dropped, i) || kind.slice_sizes[i] <= 1) continue;
    fail("expected a slice size of at most 1 in the collapsed or batching dimension {}, found {}", i,
         kind.slice_sizes[i]);
  }
  expect_result(0, operand().element, indexing.slices(without(kind.slice_sizes, indexing.dropped)));
}

void OpVerifier::operator()(const Scatter& kind) const {
  static constexpr IndexingNames kNames{"update_window_dims", "inserted_window_dims", "input_batching_dims",
                                        "scatter_indices_batching_dims", "scatter_dims_to_operand_dims"};
  const size_t inputs = std::max<size_t>(op_.results.size(), 1);
  arity(2 * inputs + 1, inputs, 1);
  const Indexing indexing = check_indexing(kind.dims, kNames, operand(), operand(inputs));
  const TensorType& updates = operand(inputs + 1);
  count("dimensions of the updates", updates.rank(), indexing.batch.size() + kind.dims.window.size());
  const Dims window = without(updates.shape, ~indexing.window);
  fits("the update window's sizes", window, without(operand().shape, indexing.dropped));
  const Dims slices = indexing.slices(window);
  for (size_t i = 0; i < inputs; ++i) {
    expect_operand(i, operand(i).element, operand().shape);
    expect_operand(inputs + 1 + i, operand(i).element, slices);
    expect_result(i, operand(i).element, operand().shape);
  }
  combiner(inputs);
}

OpVerifier::Indexing OpVerifier::check_indexing(const IndexingDims& dims, const IndexingNames& names,
                                                const TensorType& input, const TensorType& indices) const {
  if (!is_integer(indices.element)) fail("expected integer indices, found {}", to_string(indices));
  dimension("index_vector_dim", dims.index_vector_dim, indices.rank() + 1);
  const bool has_vector = dims.index_vector_dim < indices.rank();
  const DimSet vector = has_vector ? DimSet{1} << dims.index_vector_dim : 0;
  count(names.index_map, dims.index_map.size(), has_vector ? indices.shape[dims.index_vector_dim] : 1);

  const DimSet batching = ascending(names.operand_batching, dims.operand_batching, input.rank());
  distinct(names.index_map, dims.index_map, input.rank(), batching);
  distinct(names.indices_batching, dims.indices_batching, indices.rank(), vector);
  paired("batching dimensions", input, dims.operand_batching, indices, dims.indices_batching);

  const DimSet dropped = ascending(names.collapsed, dims.collapsed, input.rank(), batching);
  count(names.window, dims.window.size(), input.rank() - std::popcount(dropped));
  Dims batch = without(indices.shape, vector);
  const int64_t rank = std::ssize(batch) + std::ssize(dims.window);
  if (rank > kMaxRank) fail("its slices have more dimensions than the limit of {}", kMaxRank);
  return {ascending(names.window, dims.window, rank), dropped, std::move(batch)};
}

}  // namespace hotstart::graph::verification
