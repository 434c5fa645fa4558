#include <algorithm>
#include <cmath>
#include <optional>
#include <unordered_map>

#include "graph/combiners.h"
#include "passes/dims.h"
#include "passes/elementwise_regions.h"
#include "passes/passes.h"
#include "passes/rewriter.h"
#include "passes/scans.h"
#include "passes/select_and_scatter.h"
#include "passes/shape_ops.h"
#include "passes/windows.h"

namespace hotstart::passes {

using namespace graph;

namespace {

// A scan this short, or of so few steps in all when each result is summed by itself, is better as a
// fusion, which can merge with its neighbours and run inside a loop's kernel.
constexpr int64_t kShortScan = 4;
constexpr int64_t kSmallScanSteps = 2048;

// By how many windows hold an element: from where it pays to reduce one dimension at a time, and to use scans in one.
constexpr double kSeparableOverlap = 12;
constexpr double kScannedOverlap = 96;

/// A ReduceWindow, or one input of it that has a plain monoid to itself.
struct Pooling {
  const Op& op;
  Values inputs, initial;
  std::optional<ScalarOp> monoid;

  const Dims& sizes() const { return op.as<ReduceWindow>()->sizes; }
  const Window& window() const { return op.as<ReduceWindow>()->window; }
};

struct Direction {
  int64_t dim;
  bool reverse;
};

/// Where the windows run, if each holds all the elements up to its own position, or all from there on.
std::optional<Direction> as_cumulative(const Dims& shape, const Dims& sizes, const Window& window) {
  const auto dim = std::ranges::max_element(sizes) - sizes.begin();
  if (sizes.empty() || sizes[dim] != shape[dim] || std::ranges::count(sizes, 1) != std::ssize(sizes) - 1) {
    return std::nullopt;
  }
  const bool reverse = window.low[dim] == 0;
  Window wanted = plain_window(shape.size());
  (reverse ? wanted.high : wanted.low)[dim] = shape[dim] - 1;
  return window == wanted ? std::optional(Direction{dim, reverse}) : std::nullopt;
}

/// What comes of combining the initial values with themselves, as a window that holds padding does.
enum class Padding : uint8_t {
  MayCount,
  IsNeutral,
  GivesNan,  // The region was never meant to see it. So it is with the logarithm of a sum of complex exponentials.
};

Padding padding_of(const Rewriter& r, const Pooling& pooling) {
  if (!std::ranges::all_of(pooling.initial, [&](Value value) { return r.splat_of(value).has_value(); })) {
    return Padding::MayCount;
  }
  if (pooling.monoid) {
    const Scalar initial = *r.splat_of(pooling.initial[0]);
    const Scalar twice = evaluate(*pooling.monoid, initial.type, std::array{initial, initial});
    return twice == initial ? Padding::IsNeutral : Padding::MayCount;
  }
  const Region& combiner = pooling.op.regions[0];
  const size_t count = pooling.initial.size();
  std::unordered_map<Value, Scalar, IdHash> known;
  const auto value_of = [&](Value value) { return known.contains(value) ? known.at(value) : r.splat_of(value); };
  for (size_t i = 0; i < 2 * count; ++i) known[combiner.parameters[i]] = *r.splat_of(pooling.initial[i % count]);
  for (const Op& op : combiner.ops) {
    if (!op.is<Elementwise>() || !std::ranges::all_of(op.operands, [&](Value v) { return value_of(v).has_value(); })) {
      continue;
    }
    std::array<Scalar, 3> operands;
    for (size_t i = 0; i < op.operands.size(); ++i) operands[i] = *value_of(op.operands[i]);
    known[op.results[0]] =
        evaluate(op.as<Elementwise>()->op, r.type(op.results[0]).element, {operands.data(), op.operands.size()});
  }
  const auto is_kept = [&](Value result, Value initial) { return value_of(result) == r.splat_of(initial); };
  if (std::ranges::equal(combiner.results, pooling.initial, is_kept)) return Padding::IsNeutral;
  const auto is_nan = [&](Value result) {
    const std::optional<Scalar> value = value_of(result);
    return value && is_float(value->type) && std::isnan(value->to_double());
  };
  return std::ranges::any_of(combiner.results, is_nan) ? Padding::GivesNan : Padding::MayCount;
}

std::optional<Values> try_scan(Rewriter& r, const Pooling& pooling) {
  const Dims& shape = r.shape(pooling.inputs[0]);
  const std::optional<Direction> direction = as_cumulative(shape, pooling.sizes(), pooling.window());
  if (!direction) return std::nullopt;
  const auto [dim, reverse] = *direction;
  const bool is_small = shape[dim] <= kShortScan || product(shape) <= kSmallScanSteps / shape[dim];
  const Padding padding = padding_of(r, pooling);
  if (padding == Padding::MayCount || (padding == Padding::IsNeutral && is_small)) return std::nullopt;
  if (pooling.monoid) {
    return Values{scan(r, *pooling.monoid, pooling.inputs[0], *r.splat_of(pooling.initial[0]), dim, reverse)};
  }
  if (!is_elementwise(r, pooling.op.regions[0])) return std::nullopt;
  return scan(r, pooling.op.regions[0], pooling.inputs, pooling.initial, dim, reverse);
}

/// Cuts the dimension into blocks of the window's size. A window is then the end of one block and the start of the
/// next, whose totals two scans give, so the time does not grow with the window, and nothing is ever subtracted.
Value reduce_by_scans(Rewriter& r, ScalarOp monoid, Value input, int64_t dim, int64_t size, int64_t stride) {
  const Scalar identity = *identity_of(monoid, r.type(input).element);
  const Value fill = r.splat(identity, {});
  Dims flat = r.shape(input);
  const int64_t count = window_count(flat[dim], size, stride);
  Dims high(flat.size());
  high[dim] = size - flat[dim] % size;
  flat[dim] += high[dim];
  const Dims blocked = in_blocks(flat, dim, flat[dim] / size, size);
  const Value blocks = r.reshape(pad(r, input, fill, Dims(flat.size()), high), blocked);

  const Value ends = scan(r, monoid, blocks, identity, dim + 1, true);
  Dims later(blocked.size());
  Dims shorter(blocked.size());
  later[dim + 1] = 1;
  shorter[dim + 1] = -1;
  const Value starts = scan(r, monoid, pad(r, blocks, fill, later, shorter), identity, dim + 1, false);
  return r.apply(monoid, {slice_along(r, r.reshape(ends, flat), dim, 0, count, stride),
                          slice_along(r, r.reshape(starts, flat), dim, size, count, stride)});
}

Value reduce_by_monoid(Rewriter& r, const Pooling& pooling) {
  const ScalarOp monoid = *pooling.monoid;
  const Window& window = pooling.window();
  const Dims& sizes = pooling.sizes();
  const Dims& counts = r.shape(pooling.op.results[0]);
  Value value = pad_for(r, pooling.inputs[0], pooling.initial[0], window);
  std::vector<double> overlaps(sizes.size());
  double overlap = 1;
  for (size_t i = 0; i < sizes.size(); ++i) {
    overlaps[i] = static_cast<double>(counts[i] * sizes[i]) / static_cast<double>(r.shape(value)[i]);
    overlap *= overlaps[i];
  }
  if (overlap < kSeparableOverlap) {
    const Windows windows = windows_of(r, value, sizes, window);
    return r.reduce(monoid, windows.value, pooling.initial[0], windows.taps);
  }

  const Value identity = r.splat(*identity_of(monoid, r.type(value).element), {});
  for (int64_t dim = 0; dim < std::ssize(sizes); ++dim) {
    if (overlaps[dim] >= kScannedOverlap && window.window_dilation[dim] == 1) {
      value = reduce_by_scans(r, monoid, value, dim, sizes[dim], window.strides[dim]);
      continue;
    }
    Dims line(sizes.size(), 1);
    Window along = plain_window(sizes.size());
    line[dim] = sizes[dim];
    along.strides[dim] = window.strides[dim];
    along.window_dilation[dim] = window.window_dilation[dim];
    const Windows windows = windows_of(r, value, line, along);
    value = windows.taps.empty() ? windows.value : r.reduce(monoid, windows.value, identity, windows.taps);
  }
  return r.apply(monoid, {r.broadcast(pooling.initial[0], {}, counts), value});
}

/// The same monoid over other windows.
Value reduce_again(Rewriter& r, const Pooling& pooling, ReduceWindow kind, Value input, Dims counts) {
  const ElementType element = r.type(pooling.initial[0]).element;
  return r.make(std::move(kind), {input, pooling.initial[0]}, {{element, std::move(counts)}},
                r.combiner(*pooling.monoid, element))[0];
}

/// Drops the ends of a window that only ever hold padding.
std::optional<Value> try_trimming(Rewriter& r, const Pooling& pooling) {
  if (!pooling.monoid || padding_of(r, pooling) != Padding::IsNeutral) return std::nullopt;
  ReduceWindow trimmed = *pooling.op.as<ReduceWindow>();
  Window& window = trimmed.window;
  const Dims& counts = r.shape(pooling.op.results[0]);
  for (size_t i = 0; i < counts.size(); ++i) {
    const int64_t step = window.window_dilation[i];
    const int64_t last_start = (counts[i] - 1) * window.strides[i];
    const int64_t last_element = window.low[i] + (r.shape(pooling.inputs[0])[i] - 1) * window.base_dilation[i];
    const int64_t first = window.low[i] > last_start ? ceil_div(window.low[i] - last_start, step) : 0;
    const int64_t last = std::min(trimmed.sizes[i] - 1, last_element / step);
    if (last_element < window.low[i] || first > last) continue;
    window.low[i] -= first * step;
    window.high[i] -= (trimmed.sizes[i] - 1 - last) * step;
    trimmed.sizes[i] = last - first + 1;
  }
  if (trimmed.sizes == pooling.sizes()) return std::nullopt;
  return reduce_again(r, pooling, std::move(trimmed), pooling.inputs[0], counts);
}

/// The gradient of average pooling slides its window over a tensor with padding between its elements. If the window is
/// a whole number of their spacings, runs of one spacing have the same result, which is computed once and repeated.
std::optional<Value> try_repeating(Rewriter& r, const Pooling& pooling) {
  const Op* producer = r.producer_if<Pad>(pooling.inputs[0]);
  const size_t rank = pooling.sizes().size();
  if (producer == nullptr || !pooling.monoid || pooling.window() != plain_window(rank) ||
      padding_of(r, pooling) != Padding::IsNeutral ||
      r.splat_of(producer->operands[1]) != r.splat_of(pooling.initial[0])) {
    return std::nullopt;
  }
  const Pad& padding = *producer->as<Pad>();
  if (padding.interior == Dims(rank)) return std::nullopt;
  const Value elements = producer->operands[0];
  const TensorType& result = r.type(pooling.op.results[0]);
  ReduceWindow dense{Dims(rank), plain_window(rank)};
  Dims runs(rank), skipped(rank), repeated(rank), spread, kept;
  for (size_t i = 0; i < rank; ++i) {
    const int64_t spacing = padding.interior[i] + 1;
    if (pooling.sizes()[i] % spacing != 0) return std::nullopt;
    const int64_t shift = spacing - 1 - padding.low[i];
    skipped[i] = (shift % spacing + spacing) % spacing;
    runs[i] = ceil_div(skipped[i] + result.shape[i], spacing);
    repeated[i] = runs[i] * spacing;
    dense.sizes[i] = pooling.sizes()[i] / spacing;
    dense.window.low[i] = (skipped[i] - shift) / spacing;
    dense.window.high[i] = runs[i] + dense.sizes[i] - 1 - dense.window.low[i] - r.shape(elements)[i];
    kept.push_back(std::ssize(spread));
    spread.push_back(runs[i]);
    if (spacing > 1) spread.push_back(spacing);
  }
  Value value = reduce_again(r, pooling, std::move(dense), elements, runs);
  value = r.reshape(r.broadcast(value, kept, spread), repeated);
  for (int64_t dim = 0; dim < result.rank(); ++dim) value = slice_along(r, value, dim, skipped[dim], result.shape[dim]);
  return value;
}

/// Folds each window in row-major order.
Values reduce_by_region(Rewriter& r, const Pooling& pooling) {
  Values operands;
  Dims taps;
  std::vector<TensorType> results, parameters;
  for (size_t i = 0; i < pooling.inputs.size(); ++i) {
    const Value padded = pad_for(r, pooling.inputs[i], pooling.initial[i], pooling.window());
    Windows windows = windows_of(r, padded, pooling.sizes(), pooling.window());
    operands.push_back(windows.value);
    taps = std::move(windows.taps);
    results.push_back(r.type(pooling.op.results[i]));
  }
  operands.insert(operands.end(), pooling.initial.begin(), pooling.initial.end());
  const Region& given = pooling.op.regions[0];
  parameters.reserve(given.parameters.size());
  for (const Value parameter : given.parameters) parameters.push_back(r.type(parameter));
  std::vector<Region> combiner;
  combiner.push_back(r.region(parameters, [&](const Values& arguments) { return r.inline_region(given, arguments); }));
  return r.make(Reduce{std::move(taps)}, std::move(operands), results, std::move(combiner));
}

Values decompose_pooling(Rewriter& r, const Pooling& pooling) {
  if (std::optional<Values> results = try_scan(r, pooling)) return std::move(*results);
  if (const std::optional<Value> result = try_trimming(r, pooling)) return {*result};
  if (const std::optional<Value> result = try_repeating(r, pooling)) return {*result};
  check_window_limits(pooling.op, r.shape(pooling.inputs[0]), pooling.sizes(), pooling.window());
  return pooling.monoid ? Values{reduce_by_monoid(r, pooling)} : reduce_by_region(r, pooling);
}

Values decompose_reduce_window(Rewriter& r, const Op& op) {
  const size_t count = op.results.size();
  const auto middle = op.operands.begin() + std::ssize(op.results);
  if (!has_only_monoids(op.regions[0])) {
    return decompose_pooling(r, {op, {op.operands.begin(), middle}, {middle, op.operands.end()}});
  }
  Values results(count);
  for (size_t i = 0; i < count; ++i) {
    results[i] = decompose_pooling(r, {op, {op.operands[i]}, {op.operands[count + i]}, monoid_at(op.regions[0], i)})[0];
  }
  return results;
}

}  // namespace

bool decompose_windows(Function& function) {
  const auto wanted = [](const Op& op) { return op.is<ReduceWindow>() || op.is<SelectAndScatter>(); };
  return Rewriter::run_on(wanted, function, [](Rewriter& r, Op& op) {
    return op.is<ReduceWindow>() ? decompose_reduce_window(r, op) : Values{decompose_select_and_scatter(r, op)};
  });
}

}  // namespace hotstart::passes
