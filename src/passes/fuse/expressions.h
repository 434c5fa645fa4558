#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "passes/fuse/fuse.h"
#include "passes/fuse/fusion_builder.h"

namespace hotstart::passes {

using Coordinates = std::vector<graph::Index>;

/// An element of a tensor. The coordinates are those of some shape with as many elements, so a reshape costs nothing
/// until an op needs the coordinates of its own shape.
struct Position {
  Dims shape;
  Coordinates coordinates;
  /// Where this is false the element is not wanted, and may lie outside the tensor.
  graph::NodeId mask;

  graph::Index flat() const;
};

/// Turns an element of a value into nodes, through all the ops that are computed where they are used.
class Expressions {
 public:
  /// Gives an element of a value that is in memory.
  using Loader = std::function<graph::NodeId(graph::Value, const Position&)>;

  Expressions(const Roots& roots, FusionBuilder& builder, Loader load)
      : roots_(roots), builder_(builder), load_(std::move(load)) {}

  graph::NodeId element(graph::Value value, const Position& at);
  /// Computes it even if it is in memory.
  graph::NodeId compute(const graph::Op& op, const Position& at);
  Coordinates coordinates(const Position& at, const Dims& shape);

  /// Where a dynamic slice of `window` elements starts in `shape`; `starts` are scalars.
  Coordinates window_start(std::span<const graph::Value> starts, const Dims& shape, const Dims& window);
  /// For a gather or a scatter: the operand's element for the element `slice` of the slices. `limit` maps an operand
  /// dimension and the start that `indices` gives for it to the start that is used.
  Coordinates indexed_element(const graph::IndexingDims& dims, size_t rank, graph::Value indices,
                              const Coordinates& slice, graph::NodeId mask,
                              const std::function<graph::Index(int64_t, graph::NodeId)>& limit);

  graph::Combiner combiner(const graph::Op& op) const;

  /// Forgets what was computed, which a new stage must do.
  void reset() { computed_.clear(); }

 private:
  struct Key {
    graph::Value value;
    graph::NodeId mask;
    graph::Index flat;
    bool operator==(const Key&) const = default;
  };
  struct KeyHash {
    size_t operator()(const Key& key) const {
      return hash_combine(hash_combine(hash_of(key.flat), key.value.index), key.mask.index);
    }
  };

  const Dims& shape(graph::Value value) const { return roots_.type(value).shape; }
  graph::NodeId moved(const graph::Op& op, Coordinates coordinates, graph::NodeId mask);
  graph::NodeId choose(graph::NodeId mask, const std::function<graph::NodeId()>& inside,
                       const std::function<graph::NodeId()>& outside);
  graph::NodeId pad(const graph::Op& op, Coordinates at, graph::NodeId mask);
  graph::NodeId concatenate(const graph::Op& op, size_t first_piece, Coordinates at, graph::NodeId mask);
  graph::NodeId unrolled_reduce(const graph::Op& op, const Coordinates& at, graph::NodeId mask);

  const Roots& roots_;
  FusionBuilder& builder_;
  Loader load_;
  std::unordered_map<Key, graph::NodeId, KeyHash> computed_;
};

}  // namespace hotstart::passes
