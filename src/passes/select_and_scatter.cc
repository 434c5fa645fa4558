// A reduction finds the position that each window selects. If few windows overlap, each element then asks those that
// hold it whether it was chosen, which runs in vectors and fuses; otherwise the sources are scattered.

#include "passes/select_and_scatter.h"

#include <algorithm>
#include <optional>

#include "graph/combiners.h"
#include "passes/dims.h"
#include "passes/shape_ops.h"
#include "passes/windows.h"

namespace hotstart::passes {

using namespace graph;
using enum ScalarOp;

namespace {

constexpr double kMaxOverlappingWindows = 9;
/// Asking visits the padding too.
constexpr double kMaxPaddedShare = 4;

class Decomposer {
 public:
  Decomposer(Rewriter& r, const Op& op)
      : r_(r),
        op_(op),
        sizes_(op.as<SelectAndScatter>()->sizes),
        window_(op.as<SelectAndScatter>()->window),
        shape_(r.shape(op.operands[0])),
        source_(op.operands[1]),
        initial_(op.operands[2]) {}

  Value run() {
    if (r_.type(source_).elements() == 0) return r_.broadcast(initial_, {}, shape_);
    check_window_limits(op_, shape_, sizes_, window_);
    double overlapping = 1;
    double share = 1;
    for (size_t i = 0; i < shape_.size(); ++i) {
      const int64_t stride = window_.strides[i];
      if (sizes_[i] > 1 || stride > 1 || window_.low[i] != 0 || window_.high[i] != 0) {
        moving_.push_back(static_cast<int64_t>(i));
      }
      holders_.push_back((sizes_[i] - 1) / stride + 1);
      cells_.push_back(std::max<int64_t>(window_.low[i] + shape_[i] - 1, 0) / stride + 1);
      overlapping *= static_cast<double>(holders_[i]);
      share *= static_cast<double>(cells_[i]) * static_cast<double>(stride) / static_cast<double>(shape_[i]);
    }
    return overlapping <= kMaxOverlappingWindows && share <= kMaxPaddedShare ? ask_windows() : scatter_sources();
  }

 private:
  /// Numbers the elements of `shape` in row-major order.
  Value numbered(const Dims& shape) {
    const ElementType type = product(shape) <= INT32_MAX ? ElementType::I32 : ElementType::I64;
    return r_.reshape(r_.make(Iota{0}, {}, {type, {product(shape)}}), shape);
  }
  Value nowhere(Value positions) { return r_.splat(Scalar::from_int(r_.type(positions).element, -1), {}); }

  /// For each window, which of `positions` it selects, or -1 if it holds only padding. They lie along `dims` of the
  /// operand, which has no padding in the others.
  Value select(Value positions, const Dims& dims) {
    const Value none = nowhere(positions);
    const Value padded = pad_for(r_, op_.operands[0], initial_, window_);
    positions = pad(r_, positions, none, pick(window_.low, dims), pick(window_.high, dims));
    const Windows values = windows_of(r_, padded, sizes_, window_);
    const Windows places = windows_of(r_, r_.broadcast(positions, dims, r_.shape(padded)), sizes_, window_);

    const TensorType& value = r_.type(initial_);
    const TensorType& place = r_.type(none);
    std::vector<Region> combiner;
    combiner.push_back(r_.region({value, place, value, place}, [&](const Values& two) {
      const auto is_none = [&](Value position) { return r_.apply(Equal, {position, none}); };
      const Value prefers_old = r_.inline_region(op_.regions[0], {two[0], two[2]})[0];
      Value keeps = r_.apply(And, {prefers_old, r_.apply(NotEqual, {two[1], none})});
      if (padded != op_.operands[0]) keeps = r_.apply(Or, {keeps, is_none(two[3])});
      return Values{r_.apply(Select, {keeps, two[0], two[2]}), r_.apply(Select, {keeps, two[1], two[3]})};
    }));
    const Dims& counts = r_.shape(source_);
    return r_.make(Reduce{values.taps}, {values.value, places.value, initial_, none},
                   {{value.element, counts}, {place.element, counts}}, std::move(combiner))[1];
  }

  /// Folds the sources that are chosen into the initial value.
  Value fold(Value sources, Value chosen, const Dims& dims) {
    const Dims& shape = r_.shape(sources);
    const TensorType& value = r_.type(initial_);
    if (const std::optional<ScalarOp> monoid = monoid_of(op_.regions[1])) {
      const Value identity = r_.splat(*identity_of(*monoid, value.element), shape);
      return r_.reduce(*monoid, r_.apply(Select, {chosen, sources, identity}), initial_, dims);
    }
    const TensorType flag{ElementType::Bool, {}};
    std::vector<Region> combiner;
    combiner.push_back(r_.region({value, flag, value, flag}, [&](const Values& two) {
      return Values{r_.apply(Select, {two[3], r_.inline_region(op_.regions[1], {two[0], two[2]})[0], two[0]}), two[3]};
    }));
    const Dims kept = pick(shape, other_dims(shape.size(), dims));
    return r_.make(Reduce{dims}, {sources, chosen, initial_, r_.splat(Scalar::of(false), {})},
                   {{value.element, kept}, {flag.element, kept}}, std::move(combiner))[0];
  }

  /// The padded operand is cut into cells of one stride. All elements of a cell ask the same windows: the one that
  /// starts in it, and a few before.
  Value ask_windows() {
    const size_t rank = shape_.size();
    Dims covered(rank), low(rank), high(rank);  // The cells, and the padding that makes the operand of them.
    Window earlier = plain_window(rank);
    Dims asking, from_windows, from_positions, holders;
    for (size_t i = 0; i < rank; ++i) {
      const int64_t stride = window_.strides[i];
      covered[i] = cells_[i] * stride;
      low[i] = -window_.low[i];
      high[i] = shape_[i] - low[i] - covered[i];
      earlier.low[i] = holders_[i] - 1;
      earlier.high[i] = cells_[i] - r_.shape(source_)[i];

      const auto add = [&](int64_t extent, Dims& to) {
        to.push_back(std::ssize(asking));
        asking.push_back(extent);
      };
      add(cells_[i], from_windows);
      if (!contains(moving_, static_cast<int64_t>(i))) continue;
      from_positions.push_back(from_windows.back());
      if (holders_[i] > 1) {
        add(holders_[i], from_windows);
        holders.push_back(from_windows.back());
      }
      add(stride, from_positions);
    }

    const Value positions = numbered(pick(covered, moving_));
    const Value none = nowhere(positions);
    const Value selected = select(pad(r_, positions, none, pick(low, moving_), pick(high, moving_)), moving_);
    const auto of_holders = [&](Value value, Value fill) {
      const Windows windows = windows_of(r_, pad_for(r_, value, fill, earlier), holders_, earlier);
      return r_.broadcast(windows.value, from_windows, asking);
    };
    const Value own = r_.broadcast(r_.reshape(positions, pick(asking, from_positions)), from_positions, asking);
    const Value chosen = r_.apply(Equal, {of_holders(selected, none), own});
    return pad(r_, r_.reshape(fold(of_holders(source_, initial_), chosen, holders), covered), initial_, low, high);
  }

  /// Threads can divide the dimensions before the first along which the window moves.
  Value scatter_sources() {
    const int64_t batch = leading_product(shape_, moving_[0]);
    const Dims dims = sequence(shape_.size() - moving_[0], moving_[0]);
    const Value selected = select(numbered(pick(shape_, dims)), dims);
    const Dims updates{batch, r_.type(source_).elements() / batch};
    const TensorType& value = r_.type(initial_);
    const TensorType result{value.element, {batch, product(shape_) / batch}};
    std::vector<Region> combiner;
    combiner.push_back(
        r_.region({value, value}, [&](const Values& two) { return r_.inline_region(op_.regions[1], two); }));
    const Scatter scatter{
        {.collapsed = {1}, .operand_batching = {0}, .indices_batching = {0}, .index_map = {1}, .index_vector_dim = 2}};
    const Values operands{r_.broadcast(initial_, {}, result.shape), r_.reshape(selected, updates),
                          r_.reshape(source_, updates)};
    return r_.reshape(r_.make(scatter, operands, {result}, std::move(combiner))[0], shape_);
  }

  Rewriter& r_;
  const Op& op_;
  const Dims& sizes_;
  const Window& window_;
  const Dims& shape_;
  Value source_, initial_;
  Dims moving_;   // The dimensions in which a window is not just one element at its own position.
  Dims holders_;  // By dimension: the most windows that hold one element.
  Dims cells_;    // By dimension: the strides that it takes to cover the low padding and the operand.
};

}  // namespace

Value decompose_select_and_scatter(Rewriter& r, const Op& op) { return Decomposer(r, op).run(); }

}  // namespace hotstart::passes
