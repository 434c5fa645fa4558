#include <algorithm>
#include <optional>

#include "graph/combiners.h"
#include "passes/dims.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace hotstart::passes {

using namespace graph;

namespace {

// Blocks give threads something to divide and keep a long sum accurate. They follow from the shape alone.
constexpr int64_t kRowBlock = 4096;  // Along the last axis, where a block is summed in lanes.
constexpr int64_t kMaxColumnBlock = 1024;
// Down the columns of a large matrix, few enough rows that the prefetcher can follow them all.
constexpr int64_t kColumnBlock = 24;
constexpr int64_t kMaxColumnBlocks = 64;
constexpr int64_t kMaxPartialSums = 1 << 22;  // As long as their sums take no more than this, there may be more blocks.
constexpr int64_t kMinRowsToDivide = 8;
constexpr int64_t kLargeElements = 1 << 17;

Value neutral(Rewriter& r, ScalarOp op, ElementType type) { return r.splat(*identity_of(op, type), {}); }

/// The extremum, and then the first index that holds it: two reductions that run in any order, and in vectors.
Values find_extremum(Rewriter& r, const Op& op, ScalarOp extremum) {
  using enum ScalarOp;
  const Dims& dimensions = op.as<Reduce>()->dimensions;
  const Value values = op.operands[0];
  const Value indices = op.operands[1];
  const Dims& shape = r.shape(values);
  const Value best = r.reduce(extremum, values, op.operands[2], dimensions);
  Value matches = r.apply(Equal, {values, r.broadcast(best, other_dims(shape.size(), dimensions), shape)});
  if (is_float(r.type(values).element)) matches = r.apply(Or, {matches, r.apply(NotEqual, {values, values})});
  const Value none = neutral(r, Minimum, r.type(indices).element);
  const Value candidates = r.apply(Select, {matches, indices, r.broadcast(none, {}, shape)});
  return {best, r.reduce(Minimum, candidates, none, dimensions)};
}

/// Whether `op` is an argmax or argmin of which only the index is used, and whose initial pair never wins alone.
bool searches_index(const Rewriter& r, const Op& op, ScalarOp extremum) {
  const Op* iota = r.producer_if<Iota>(op.operands[1]);
  const ElementType index_type = r.type(op.operands[1]).element;
  if (iota == nullptr || !is_integer(index_type) || !r.is_unused(op.results[0])) return false;
  const int64_t dimension = iota->as<Iota>()->dimension;
  const int64_t last = r.shape(op.operands[1])[dimension] - 1;
  return op.as<Reduce>()->dimensions == Dims{dimension} && Scalar::from_int(index_type, last).to_int() == last &&
         r.splat_of(op.operands[2]) == identity_of(extremum, r.type(op.operands[0]).element) &&
         r.splat_of(op.operands[3]) == Scalar{index_type};
}

/// The divisor of `extent` nearest to `target`, or `target` if none is within a factor of two.
int64_t block_near(int64_t extent, int64_t target, int64_t multiple) {
  for (int64_t distance = 0; distance <= target / 2; distance += multiple) {
    if (extent % (target - distance) == 0) return target - distance;
    if (extent % (target + distance) == 0 && target + distance < extent) return target + distance;
  }
  return target;
}

/// The size of the blocks to cut `dim` into, or 0 to leave it whole.
int64_t block_size(const Dims& shape, size_t dim) {
  const int64_t extent = shape[dim];
  const int64_t columns = product_after(shape, dim);
  if (columns == 1) return extent > 2 * kRowBlock ? block_near(extent, kRowBlock, 8) : 0;
  const bool has_few_rows = leading_product(shape, dim) < kMinRowsToDivide;
  if (has_few_rows && columns >= 256 && product(shape) >= kLargeElements && extent >= 4 * kColumnBlock) {
    const int64_t blocks = std::max(kMaxColumnBlocks, kMaxPartialSums / leading_product(shape, dim) / columns);
    return block_near(extent, std::clamp(ceil_div(extent, blocks), kColumnBlock, kMaxColumnBlock), 1);
  }
  return extent > 2 * kMaxColumnBlock ? block_near(extent, kMaxColumnBlock, 1) : 0;
}

std::optional<Value> cut_into_blocks(Rewriter& r, const Op& op, ScalarOp monoid) {
  // Neighbouring dimensions of the same role count as one.
  const Dims& original = r.shape(op.operands[0]);
  Dims shape;
  Dims reduced;
  for (size_t i = 0; i < original.size(); ++i) {
    if (original[i] == 1) continue;
    const bool is_reduced = contains(op.as<Reduce>()->dimensions, static_cast<int64_t>(i));
    if (!shape.empty() && is_reduced == contains(reduced, std::ssize(shape) - 1)) {
      shape.back() *= original[i];
    } else {
      if (is_reduced) reduced.push_back(std::ssize(shape));
      shape.push_back(original[i]);
    }
  }
  if (reduced.empty()) return std::nullopt;

  const ElementType element = r.type(op.operands[0]).element;
  const auto finish = [&](Value partial, const Dims& dimensions) {
    return r.reshape(r.reduce(monoid, partial, op.operands[1], dimensions), r.shape(op.results[0]));
  };
  if (reduced.size() > 1) {
    if (product(pick(shape, reduced)) <= 2 * kRowBlock) return std::nullopt;
    const auto longest =
        std::max_element(reduced.begin(), reduced.end(), [&](int64_t a, int64_t b) { return shape[a] < shape[b]; });
    const int64_t first = shape[reduced.back()] >= 64 ? reduced.back() : *longest;
    const Value partial = r.reduce(monoid, r.reshape(op.operands[0], shape), neutral(r, monoid, element), {first});
    std::erase(reduced, first);
    for (int64_t& dim : reduced) dim -= dim > first ? 1 : 0;
    return finish(partial, reduced);
  }

  const int64_t dim = reduced[0];
  const int64_t block = block_size(shape, dim);
  if (block == 0) return std::nullopt;
  Value input = r.reshape(op.operands[0], shape);
  if (shape[dim] % block != 0) {
    Pad pad{Dims(shape.size()), Dims(shape.size()), Dims(shape.size())};
    pad.high[dim] = block - shape[dim] % block;
    shape[dim] += pad.high[dim];
    input = r.make(std::move(pad), {input, neutral(r, monoid, element)}, {element, shape});
  }
  const Value blocks = r.reshape(input, in_blocks(shape, dim, shape[dim] / block, block));
  return finish(r.reduce(monoid, blocks, neutral(r, monoid, element), {dim + 1}), {dim});
}

Rewriter::Replacement simplify_combiner(Rewriter& r, Op& op) {
  if (op.results.size() == 1) return std::nullopt;
  const Region& combiner = op.regions[0];
  if (const std::optional<ScalarOp> extremum = extremum_of(combiner); extremum && searches_index(r, op, *extremum)) {
    return find_extremum(r, op, *extremum);
  }
  if (!has_only_monoids(combiner)) return std::nullopt;
  const size_t count = op.results.size();
  Values results;
  for (size_t i = 0; i < count; ++i) {
    results.push_back(
        r.reduce(*monoid_at(combiner, i), op.operands[i], op.operands[count + i], op.as<Reduce>()->dimensions));
  }
  return results;
}

}  // namespace

bool decompose_reductions(Function& function) {
  const auto wanted = [](const Op& op) { return op.is<Reduce>(); };
  return Rewriter::run_on(wanted, function, [](Rewriter& r, Op& op) -> Rewriter::Replacement {
    const std::optional<ScalarOp> monoid = monoid_of(op.regions[0]);
    if (!monoid) return simplify_combiner(r, op);
    return Rewriter::replacement(cut_into_blocks(r, op, *monoid));
  });
}

}  // namespace hotstart::passes
