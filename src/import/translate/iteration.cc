// Ops that run a region for each element or slice of their operands.

#include <algorithm>
#include <array>

#include "import/translate/site.h"

namespace hotstart::import::translation {
namespace {

/// A scatter of one window that covers everything runs its region once for each element, whatever the region holds.
Values map(Site& site) {
  Builder& b = site.b;
  const Dims shape = b.shape(site.operand(0));
  const Dims dimensions = range(0, std::ssize(shape));
  if (site.attributes().dims("dimensions", {}) != dimensions) site.origin.fail("expected all dimensions, in order");
  Values inputs = site.operands;
  inputs.push_back(b.integer({site.result_element(), shape}, 0));
  Types scalars(2 * inputs.size());
  for (size_t i = 0; i < scalars.size(); ++i) scalars[i].element = b.element(inputs[i % inputs.size()]);
  Regions regions;
  regions.push_back(b.region(scalars, [&](Values elements) {
    elements.resize(site.operands.size());
    const Values mapped = site.inline_region(0, elements);
    site.origin.expect_count("the region's results", mapped.size(), 1);
    elements.push_back(mapped[0]);
    return elements;
  }));
  Values operands = inputs;
  operands.push_back(b.integer({ElementType::I32, {0}}, 0));
  operands.insert(operands.end(), inputs.begin(), inputs.end());
  return {
      b.add(graph::Scatter{{.window = dimensions}}, std::move(operands), b.types(inputs), std::move(regions)).back()};
}

Values scan(Site& site) {
  Builder& b = site.b;
  const Attributes attributes = site.attributes();
  const Dims segments = attributes.dims("operandSegmentSizes");
  site.origin.expect_count("segments of operands", segments.size(), 2);
  const int64_t carries = segments[1];
  if (carries < 0 || carries > std::min(std::ssize(site.operands), std::ssize(site.result_types))) {
    site.origin.fail("expected an operand and a result for each of {} carries", carries);
  }
  const Values inputs(site.operands.begin(), site.operands.end() - carries);
  const int64_t outputs = std::ssize(site.result_types) - carries;
  const int64_t dimension = attributes.integer("dimension");
  const int64_t length = inputs.empty() ? attributes.integer("scan_dim_size") : b.extent(inputs[0], dimension);
  if (length < 0) site.origin.fail("expected a scan_dim_size of at least 0, found {}", length);
  for (const Value input : inputs) {
    if (b.extent(input, dimension) == length) continue;
    site.origin.fail("expected {} slices in each input, found {}", length, to_string(b.peek(input)));
  }

  const auto step = [&](Value counter, const Values& carried) {
    const Value position = attributes.flag("is_reverse")
                               ? b.apply(ScalarOp::Subtract, {b.integer(b.type(counter), length - 1), counter})
                               : counter;
    Values arguments = inputs;
    for (Value& input : arguments) input = b.slice_at(input, dimension, position);
    arguments.insert(arguments.end(), carried.begin(), carried.begin() + carries);
    Values results = site.function.run_iteration(site.op->regions[0], arguments, counter);
    site.origin.expect_count("the region's results", results.size(), outputs + carries);
    return std::pair{position, std::move(results)};
  };
  Values state(site.operands.end() - carries, site.operands.end());
  Types slices;
  if (!std::ranges::all_of(site.result_types, [](const syntax::Type* leaf) { return is_static(*leaf); })) {
    // Only the region can say how large the outputs are. This copy of it is thrown away.
    b.region({{ElementType::I64, {}}}, [&](const Values& counter) {
      slices = b.types(step(counter[0], state).second);
      return Values{};
    });
  }
  for (int64_t i = 0; i < outputs; ++i) {
    TensorType output = slices.empty() ? site.static_result(i) : slices[i];
    if (!slices.empty() && dimension >= 0 && dimension <= output.rank()) {
      output.shape.insert(output.shape.begin() + dimension, length);
    }
    state.push_back(b.integer(std::move(output), 0));
    site.origin.expect_count("an output's slices", b.extent(state.back(), dimension), length);
  }
  state = b.loop(length, std::move(state), [&](Value counter, Values now) {
    const auto [position, results] = step(counter, now);
    std::copy(results.begin() + outputs, results.end(), now.begin());
    for (int64_t i = 0; i < outputs; ++i)
      now[carries + i] = b.update_at(now[carries + i], dimension, position, results[i]);
    return now;
  });
  std::ranges::rotate(state, state.begin() + carries);
  return state;
}

constexpr auto kRules = std::to_array<Rule>({
    {"chlo.scan", scan, Rule::kAny, Rule::kAny, 1, Rule::Quantized::Stored},
    {"stablehlo.map", map, Rule::kAny, 1, 1, Rule::Quantized::Stored},
});

}  // namespace

std::span<const Rule> iteration_rules() { return kRules; }

}  // namespace hotstart::import::translation
