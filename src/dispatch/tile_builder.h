#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "dispatch/plan.h"

namespace hotstart::dispatch {

/// The values of one node over the current tile.
struct Tile {
  Operand at;
  ElementType type = ElementType::Bool;
  /// It varies along this many leading axes of the tile, and holds only those. With none, it is one element.
  size_t depth = 0;
  /// Its register is free once the last copy of this is gone.
  std::shared_ptr<const void> lease;
  /// Whether it lies in an input, which a store to an output may overwrite.
  bool is_borrowed = false;
};

/// A number of elements: offset + the terms + each coordinate in the tile times its stride + each tile times its
/// stride.
struct Affine {
  int64_t offset = 0;
  std::vector<Term> terms;
  Dims strides;  // By axis of the tile.
  std::vector<std::pair<Tile, int64_t>> tiles;
};

/// Memory that holds elements: a binding, or part of the scratch memory.
struct Array {
  Operand start;
  ElementType type = ElementType::Bool;
  int64_t elements = 0;
};

/// Appends the steps that compute with tiles, and hands out their registers.
class TileBuilder {
 public:
  explicit TileBuilder(Plan& plan) : plan_(plan) {}

  /// The extents of the tile that the following steps work on.
  void set_shape(Dims shape) { shape_ = std::move(shape); }
  size_t rank() const { return shape_.size(); }
  int64_t count(size_t depth) const { return product({shape_.data(), depth}); }

  /// Scratch memory that is never used for anything else.
  Operand reserve(int64_t bytes);
  /// A register of `elements`, with the depth of the whole tile.
  Tile allocate(ElementType type, int64_t elements);
  Operand words(const std::vector<int64_t>& values);
  void emit(const FunctionKey& key, Step step);
  /// Pointers made so far are no longer needed.
  void reuse_pointers() { next_base_ = kFirstBindingBase + plan_.bindings; }

  Tile constant(Scalar value);
  /// The result goes to `target`, if that is given and the result has the depth of the whole tile.
  Tile apply(graph::ScalarOp op, ElementType type, std::span<const Tile> operands, std::optional<Operand> target = {});
  Tile expand(const Tile& tile, size_t depth);
  Tile copy(const Tile& tile);
  /// As an I32 or an I64.
  Tile value_of(const Affine& index, ElementType type);

  /// Where the whole tile lies, if `index` makes it dense.
  std::optional<Operand> dense_place(const Array& array, const Affine& index);
  /// Where `mask` is false, an element gets any value. With `exact`, it is also not read.
  Tile load(const Array& array, const Affine& index, const Tile* mask, bool exact);
  /// Writes the elements where `mask` is true, in order. With `combine`, they become that op of the old and the new.
  void store(const Array& array, const Affine& index, const Tile& value, const Tile* mask = nullptr,
             std::optional<graph::ScalarOp> combine = {});

 private:
  static size_t depth_of(const Affine& index);
  /// The words of a Layout, with neighbouring axes joined.
  std::vector<int64_t> layout(const Dims& strides, size_t first, size_t depth) const;
  Tile allocate_at(ElementType type, size_t depth);
  /// Emits `step` with a new register as its result. If it depends on constants alone, it may run now instead.
  Tile produce(const FunctionKey& key, Step step, ElementType type, size_t depth, bool is_constant);
  /// The array's element at the offset and the terms of `index`.
  Operand address(const Array& array, const Affine& index);
  /// Fills in what Gather, Scatter and Update share, for a tile of `depth`. `held` keeps its registers.
  Step indirect(const Array& array, const Affine& index, const Tile* mask, size_t depth, std::vector<Tile>& held);

  Plan& plan_;
  Dims shape_;
  uint32_t next_base_ = 0;
  std::map<int64_t, std::vector<Operand>> free_;  // By size.
  std::map<uint64_t, Operand> constants_;         // By bits.
};

}  // namespace hotstart::dispatch
