#include "passes/scans.h"

#include <functional>
#include <optional>

#include "passes/dims.h"
#include "passes/elementwise_regions.h"
#include "passes/library_calls.h"
#include "passes/shape_ops.h"

namespace hotstart::passes {

using namespace graph;
using library::ScanSpec;

namespace {

using Combine = std::function<Values(const Values& earlier, const Values& later)>;

/// Scans the totals of pairs, which gives every second result; each of the others is one step from there.
Values scan_by_pairs(Rewriter& r, const Combine& combine, const Values& inputs, const Values& initial, int64_t dim) {
  const Dims& shape = r.shape(inputs[0]);
  const int64_t odds = shape[dim] / 2;
  const int64_t evens = shape[dim] - odds;
  const auto each = [&](const auto& f) {
    Values values(inputs.size());
    for (size_t i = 0; i < values.size(); ++i) values[i] = f(i);
    return values;
  };
  if (odds == 0) return combine(each([&](size_t i) { return r.broadcast(initial[i], {}, shape); }), inputs);

  const auto every_second = [&](int64_t start, int64_t count) {
    return each([&](size_t i) { return slice_along(r, inputs[i], dim, start, count, 2); });
  };
  const Values firsts = every_second(0, odds);
  const Values odd = scan_by_pairs(r, combine, combine(firsts, every_second(1, odds)), initial, dim);
  const auto shifted = [&](size_t i, int64_t by) {
    Dims low(shape.size());
    Dims high(shape.size());
    low[dim] = by;
    high[dim] = evens - odds - by;
    return pad(r, odd[i], initial[i], low, high);
  };
  const Values before = each([&](size_t i) { return shifted(i, 1); });
  const Values even = combine(before, every_second(0, evens));

  return each([&](size_t i) {
    Dims merged = r.shape(even[i]);
    merged[dim] *= 2;
    return slice_along(r, r.reshape(stack(r, {even[i], shifted(i, 0)}, dim + 1), merged), dim, 0, shape[dim]);
  });
}

Values scan_in_graph(Rewriter& r, const Combine& combine, Values inputs, const Values& initial, int64_t dim,
                     bool reverse) {
  if (!reverse) return scan_by_pairs(r, combine, inputs, initial, dim);
  const auto reversed = [&](Values values) {
    for (Value& value : values) value = r.make(Reverse{{dim}}, {value}, r.type(value));
    return values;
  };
  const Combine backwards = [&](const Values& later, const Values& earlier) { return combine(earlier, later); };
  return reversed(scan_by_pairs(r, backwards, reversed(std::move(inputs)), initial, dim));
}

std::optional<ScanSpec::Op> library_op(ScalarOp monoid, ElementType type) {
  using enum ScalarOp;
  if (type == ElementType::Bool && monoid != Xor) {
    return monoid == Add || monoid == Or || monoid == Maximum ? ScanSpec::Op::Maximum : ScanSpec::Op::Minimum;
  }
  switch (monoid) {
    case Add: return ScanSpec::Op::Add;
    case Multiply: return ScanSpec::Op::Multiply;
    case Maximum: return ScanSpec::Op::Maximum;
    case Minimum: return ScanSpec::Op::Minimum;
    default: return std::nullopt;
  }
}

/// The routine knows no integers but I32 and I64. Narrower ones fit in those; unsigned ones wrap alike, and are in the
/// same order once their top bit is flipped.
Value call_scan(Rewriter& r, ScanSpec spec, Value input) {
  const TensorType& type = r.type(input);
  const int size = size_of(type.element);
  const ElementType wide = is_float(type.element) ? type.element : signed_of_size(std::max(size, 4));
  const bool orders = spec.op == ScanSpec::Op::Maximum || spec.op == ScanSpec::Op::Minimum;
  const uint64_t flip = orders && is_unsigned(type.element) && size >= 4 ? uint64_t{1} << (8 * size - 1) : 0;
  const auto flipped = [&](Value value) {
    return flip == 0 ? value : r.apply(ScalarOp::Xor, {value, r.splat({wide, flip}, type.shape)});
  };
  if (wide != type.element) spec.initial = Scalar::from_int(wide, spec.initial.to_int());
  spec.initial.bits ^= flip;
  const Value result = call_library(r, {spec}, {flipped(r.cast(ScalarOp::Convert, input, wide))}, {type.shape})[0];
  return r.cast(ScalarOp::Convert, flipped(result), type.element);
}

}  // namespace

Value scan(Rewriter& r, ScalarOp monoid, Value input, Scalar initial, int64_t dim, bool reverse) {
  const Dims& shape = r.shape(input);
  if (const std::optional<ScanSpec::Op> op = library_op(monoid, initial.type)) {
    return call_scan(r, {*op, initial, leading_product(shape, dim), shape[dim], product_after(shape, dim), reverse},
                     input);
  }
  const Combine combine = [&](const Values& a, const Values& b) { return Values{r.apply(monoid, {a[0], b[0]})}; };
  return scan_in_graph(r, combine, {input}, {r.splat(initial, {})}, dim, reverse)[0];
}

Values scan(Rewriter& r, const Region& combiner, Values inputs, const Values& initial, int64_t dim, bool reverse) {
  const Combine combine = [&](Values arguments, const Values& later) {
    arguments.insert(arguments.end(), later.begin(), later.end());
    return apply_to_tensors(r, combiner, arguments);
  };
  return scan_in_graph(r, combine, std::move(inputs), initial, dim, reverse);
}

}  // namespace hotstart::passes
