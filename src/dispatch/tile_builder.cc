#include "dispatch/tile_builder.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "base/cpu.h"

namespace hotstart::dispatch {

using graph::ScalarOp;

namespace {

/// Past this, a plan keeps no more tiles that were computed while it was made.
constexpr size_t kMaxDataWords = 4096;

bool is_constant(const Tile& tile) { return tile.at.base == kDataBase; }

ElementType moved_type(ElementType type) { return unsigned_of_size(size_of(type)); }

bool is_dense(const std::vector<int64_t>& layout) { return layout[0] == 1 && (layout[1] == 1 || layout[2] == 1); }

void append_terms(std::vector<int64_t>& words, const Affine& index, int64_t scale) {
  words.push_back(index.offset * scale);
  words.push_back(std::ssize(index.terms));
  for (Term term : index.terms) {
    term.stride *= scale;
    const auto packed = std::bit_cast<std::array<int64_t, 3>>(term);
    words.insert(words.end(), packed.begin(), packed.end());
  }
}

}  // namespace

Operand TileBuilder::reserve(int64_t bytes) {
  const int64_t offset = round_up(plan_.scratch_bytes, std::clamp<int64_t>(std::bit_ceil<uint64_t>(bytes), 8, 64));
  plan_.scratch_bytes = offset + bytes;
  return {kScratchBase, static_cast<int32_t>(offset)};
}

Tile TileBuilder::allocate(ElementType type, int64_t elements) {
  const auto bytes = static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(elements * size_of(type), 8)));
  std::vector<Operand>& free = free_[bytes];
  // One line more, so that registers of 4 KB do not all fall on the same addresses of a page.
  if (free.empty()) free.push_back(reserve(bytes >= 2048 ? bytes + 64 : bytes));
  const Operand at = free.back();
  free.pop_back();
  return {at, type, rank(), std::shared_ptr<const void>(nullptr, [&free, at](const void*) { free.push_back(at); })};
}

Tile TileBuilder::allocate_at(ElementType type, size_t depth) {
  Tile tile = allocate(type, count(depth));
  tile.depth = depth;
  return tile;
}

Tile TileBuilder::produce(const FunctionKey& key, Step step, ElementType type, size_t depth, bool is_constant) {
  if (!is_constant || plan_.data.size() > kMaxDataWords) {
    Tile result = allocate_at(type, depth);
    step.out = result.at;
    emit(key, step);
    return result;
  }
  step.out = words(std::vector<int64_t>(ceil_div(count(depth) * size_of(type), sizeof(int64_t))));
  step.function = id_of(key);
  const std::array steps{step, Step{.function = id_of({Family::Return})}};
  std::array<std::byte*, kFirstBindingBase> bases{};
  bases[kDataBase] = reinterpret_cast<std::byte*>(plan_.data.data());
  walker_for(host_isa(), Calls::Indirect)(steps.data(), bases.data());
  return {step.out, type, depth};
}

Operand TileBuilder::words(const std::vector<int64_t>& values) {
  const Operand at{kDataBase, static_cast<int32_t>(plan_.data.size() * sizeof(int64_t))};
  plan_.data.insert(plan_.data.end(), values.begin(), values.end());
  return at;
}

void TileBuilder::emit(const FunctionKey& key, Step step) {
  step.function = id_of(key);
  plan_.steps.push_back(step);
}

Tile TileBuilder::constant(Scalar value) {
  const auto [entry, is_new] = constants_.try_emplace(value.bits);
  if (is_new) entry->second = words({static_cast<int64_t>(value.bits)});
  return {entry->second, value.type};
}

size_t TileBuilder::depth_of(const Affine& index) {
  size_t depth = index.strides.size();
  while (depth > 0 && index.strides[depth - 1] == 0) --depth;
  for (const auto& [tile, stride] : index.tiles) depth = std::max(depth, tile.depth);
  return depth;
}

std::vector<int64_t> TileBuilder::layout(const Dims& strides, size_t first, size_t depth) const {
  std::vector<int64_t> result{0};
  for (size_t i = first; i < depth; ++i) {
    if (result[0] > 0 && result.back() == strides[i] * shape_[i]) {
      result[result.size() - 2] *= shape_[i];
      result.back() = strides[i];
    } else {
      ++result[0];
      result.insert(result.end(), {shape_[i], strides[i]});
    }
  }
  return result[0] == 0 ? std::vector<int64_t>{1, 1, 1} : result;
}

Tile TileBuilder::expand(const Tile& tile, size_t depth) {
  if (tile.depth == depth) return tile;
  Dims strides = row_major_strides({shape_.data(), tile.depth});
  strides.resize(depth);
  return produce({Family::Load, moved_type(tile.type)}, {.in = {tile.at}, .words = words(layout(strides, 0, depth))},
                 tile.type, depth, is_constant(tile));
}

Tile TileBuilder::copy(const Tile& tile) {
  return produce({Family::Load, moved_type(tile.type)}, {.in = {tile.at}, .words = words({1, count(tile.depth), 1})},
                 tile.type, tile.depth, is_constant(tile));
}

Tile TileBuilder::apply(ScalarOp op, ElementType type, std::span<const Tile> operands, std::optional<Operand> target) {
  const ElementType from = operands.back().type;
  if (op == ScalarOp::Bitcast || (op == ScalarOp::Convert && from == type)) {
    Tile same = operands[0];
    same.type = type;
    return same;
  }
  size_t depth = 0;
  for (const Tile& operand : operands) depth = std::max(depth, operand.depth);
  Step step{.count = static_cast<int32_t>(count(depth))};
  std::array<Tile, 3> held;
  for (size_t i = 0; i < operands.size(); ++i) {
    const bool is_uniform = operands[i].depth == 0 && depth > 0;
    held[i] = is_uniform ? operands[i] : expand(operands[i], depth);
    step.in[i] = held[i].at;
    step.flags |= is_uniform ? 1U << i : 0U;
  }
  const FunctionKey key = key_for(op, from, type);
  if (target && depth == rank()) {
    step.out = *target;
    emit(key, step);
    return {*target, type, depth};
  }
  // What floats give depends on the subnormal mode of the run.
  return produce(key, step, type, depth, !is_float(from) && std::ranges::all_of(operands, is_constant));
}

Tile TileBuilder::value_of(const Affine& index, ElementType type) {
  std::optional<Tile> sum;
  const auto add = [&](const Tile& term) { sum = sum ? apply(ScalarOp::Add, type, std::array{*sum, term}) : term; };
  const Affine ramp{.strides = index.strides};
  if (const size_t depth = depth_of(ramp); depth > 0 || !index.terms.empty()) {
    std::vector<int64_t> values = layout(index.strides, 0, depth);
    if (depth == 0) values.back() = 0;
    append_terms(values, index, 1);
    add(produce({Family::Ramp, type}, {.words = words(values)}, type, depth, index.terms.empty()));
  } else if (index.offset != 0 || index.tiles.empty()) {
    add(constant(Scalar::from_int(type, index.offset)));
  }
  for (const auto& [tile, stride] : index.tiles) {
    const Tile term = apply(ScalarOp::Convert, type, std::array{tile});
    add(stride == 1 ? term
                    : apply(ScalarOp::Multiply, type, std::array{term, constant(Scalar::from_int(type, stride))}));
  }
  return *sum;
}

Operand TileBuilder::address(const Array& array, const Affine& index) {
  const int64_t offset = array.start.offset + index.offset * size_of(array.type);
  if (index.terms.empty() && offset >= 0 && index.offset <= array.elements &&
      offset <= std::numeric_limits<int32_t>::max()) {
    return {array.start.base, static_cast<int32_t>(offset)};
  }
  std::vector<int64_t> values;
  append_terms(values, index, size_of(array.type));
  const Operand pointer{next_base_++};
  plan_.bases = std::max(plan_.bases, next_base_);
  emit({Family::Point}, {.out = pointer, .in = {array.start}, .words = words(values)});
  return pointer;
}

std::optional<Operand> TileBuilder::dense_place(const Array& array, const Affine& index) {
  if (!index.tiles.empty() || !is_dense(layout(index.strides, 0, rank()))) return std::nullopt;
  return address(array, index);
}

Step TileBuilder::indirect(const Array& array, const Affine& index, const Tile* mask, size_t depth,
                           std::vector<Tile>& held) {
  // A row is as many trailing axes as have one stride, one offset and one mask.
  size_t rows = std::max(depth_of({.tiles = index.tiles}), mask != nullptr ? mask->depth : 0);
  while (layout(index.strides, rows, depth)[0] > 1) ++rows;
  Affine offsets{.strides = index.strides, .tiles = index.tiles};
  std::fill(offsets.strides.begin() + static_cast<ptrdiff_t>(rows), offsets.strides.end(), 0);
  const ElementType type = array.elements < (int64_t{1} << 28) ? ElementType::I32 : ElementType::I64;
  held.push_back(expand(value_of(offsets, type), rows));
  if (mask != nullptr) held.push_back(expand(*mask, rows));
  const std::vector<int64_t> run = layout(index.strides, rows, depth);
  return {.flags = static_cast<uint16_t>(mask != nullptr ? 1 : 0),
          .count = static_cast<int32_t>(count(rows)),
          .out = address(array, index),
          .in = {Operand(), held[0].at, held.back().at},
          .words = words({run[1], run[2]})};
}

Tile TileBuilder::load(const Array& array, const Affine& index, const Tile* mask, bool exact) {
  const ElementType moved = moved_type(array.type);
  if (!index.tiles.empty() || (mask != nullptr && exact)) {
    const size_t depth = std::max(depth_of(index), mask != nullptr ? mask->depth : 0);
    std::vector<Tile> held;
    Step step = indirect(array, index, mask, depth, held);
    step.in[0] = step.out;
    return produce({.family = Family::Gather, .type = moved, .to = held[0].type}, step, array.type, depth, false);
  }
  const size_t depth = depth_of(index);
  std::vector<int64_t> values = layout(index.strides, 0, depth);
  const Operand from = address(array, index);
  if (mask == nullptr && is_dense(values)) return {from, array.type, depth};
  if (mask != nullptr) values.push_back(array.elements * size_of(array.type));
  return produce({mask != nullptr ? Family::LoadClipped : Family::Load, moved},
                 {.in = {from, array.start}, .words = words(values)}, array.type, depth, false);
}

void TileBuilder::store(const Array& array, const Affine& index, const Tile& value, const Tile* mask,
                        std::optional<ScalarOp> combine) {
  const ElementType moved = moved_type(array.type);
  const bool is_uniform = value.depth == 0 && rank() > 0;
  if (index.tiles.empty() && mask == nullptr && !combine) {
    const Tile whole = is_uniform ? value : expand(value, rank());
    emit({Family::Store, moved}, {.flags = static_cast<uint16_t>(is_uniform ? 1 : 0),
                                  .out = address(array, index),
                                  .in = {whole.at},
                                  .words = words(layout(index.strides, 0, rank()))});
    return;
  }
  const Tile whole = expand(value, rank());
  std::vector<Tile> held;
  Step step = indirect(array, index, mask, rank(), held);
  step.in[0] = whole.at;
  emit(combine ? FunctionKey{Family::Update, array.type, *combine, held[0].type}
               : FunctionKey{.family = Family::Scatter, .type = moved, .to = held[0].type},
       step);
}

}  // namespace hotstart::dispatch
