// Ops that combine or compare elements, along dimensions or in windows.

#include <algorithm>

#include "graph/verify/op_verifier.h"

namespace hotstart::graph::verification {

void OpVerifier::operator()(const Reduce& kind) const {
  const size_t inputs = std::max<size_t>(op_.results.size(), 1);
  arity(2 * inputs, inputs, 1);
  folds(inputs, without(operand().shape, ascending("dimensions", kind.dimensions, operand().rank())));
}

void OpVerifier::operator()(const ReduceWindow& kind) const {
  const size_t inputs = std::max<size_t>(op_.results.size(), 1);
  arity(2 * inputs, inputs, 1);
  positive("window sizes", kind.sizes, operand().rank());
  folds(inputs, windows(operand().shape, kind.sizes, kind.window));
}

void OpVerifier::operator()(const SelectAndScatter& kind) const {
  arity(3, 1, 2);
  positive("window sizes", kind.sizes, operand().rank());
  expect_operand(1, operand().element, windows(operand().shape, kind.sizes, kind.window));
  expect_operand(2, operand().element, {});
  expect_result(0, operand().element, operand().shape);
  comparator(1);
  combiner(1, 1);
}

void OpVerifier::operator()(const Sort& kind) const {
  const size_t inputs = std::max<size_t>(op_.operands.size(), 1);
  arity(inputs, inputs, 1);
  dimension("the dimension", kind.dimension, operand().rank());
  for (size_t i = 0; i < inputs; ++i) expect_operand(i, operand(i).element, operand().shape);
  match("results", op_.results, op_.operands, function_);
  comparator(inputs);
}

void OpVerifier::operator()(const TopK& /*kind*/) const {
  arity(1, 2);
  if (operand().rank() == 0 || is_complex(operand().element) || operand().shape.back() > INT32_MAX) {
    fail("expected rows of at most {} real numbers, found {}", INT32_MAX, to_string(operand()));
  }
  fits("the result's sizes", result().shape, operand().shape);
  Dims shape = operand().shape;
  shape.back() = result().shape.back();
  expect_result(0, operand().element, shape);
  expect_result(1, ElementType::I32, shape);
}

void OpVerifier::combiner(size_t inputs, size_t position) const {
  const Region& region = op_.regions[position];
  count("the region's arguments", region.parameters.size(), 2 * inputs);
  count("the region's results", region.results.size(), inputs);
  for (size_t i = 0; i < 2 * inputs; ++i) {
    expect("the region's arguments", i, type(region.parameters[i]), operand(i % inputs).element, {});
  }
  for (size_t i = 0; i < inputs; ++i)
    expect("the region's results", i, type(region.results[i]), operand(i).element, {});
}

void OpVerifier::folds(size_t inputs, const Dims& shape) const {
  for (size_t i = 0; i < inputs; ++i) {
    expect_operand(i, operand(i).element, operand().shape);
    expect_operand(inputs + i, operand(i).element, {});
    expect_result(i, operand(i).element, shape);
  }
  combiner(inputs);
}

void OpVerifier::comparator(size_t inputs) const {
  const Region& region = op_.regions[0];
  count("the comparator's arguments", region.parameters.size(), 2 * inputs);
  count("the comparator's results", region.results.size(), 1);
  for (size_t i = 0; i < 2 * inputs; ++i) {
    expect("the comparator's arguments", i, type(region.parameters[i]), operand(i / 2).element, {});
  }
  expect("the comparator's results", 0, type(region.results[0]), ElementType::Bool, {});
}

Dims OpVerifier::windows(Dims shape, const Dims& sizes, const Window& window) const {
  positive("window strides", window.strides, shape.size());
  positive("base dilations", window.base_dilation, shape.size());
  positive("window dilations", window.window_dilation, shape.size());
  count("low paddings", window.low.size(), shape.size());
  count("high paddings", window.high.size(), shape.size());
  const auto dilated = [](int64_t extent, int64_t by) { return extent == 0 ? 0 : Wide{extent - 1} * by + 1; };
  for (size_t i = 0; i < shape.size(); ++i) {
    const Wide base = dilated(shape[i], window.base_dilation[i]);
    const Wide span = dilated(sizes[i], window.window_dilation[i]);
    for (const Wide size : {base, span, Wide{window.low[i]}, Wide{window.high[i]}}) {
      if (size > kMaxElements || size < -kMaxElements)
        fail("the window of dimension {} is past the limit of {}", i, kMaxElements);
    }
    const Wide padded = base + window.low[i] + window.high[i];
    shape[i] = padded == 0 || span > padded ? 0 : static_cast<int64_t>((padded - span) / window.strides[i] + 1);
  }
  return shape;
}

}  // namespace hotstart::graph::verification
