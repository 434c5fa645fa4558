// Ops that only move elements.

#include <algorithm>

#include "graph/verify/op_verifier.h"

namespace hotstart::graph::verification {

void OpVerifier::operator()(const Broadcast& kind) const {
  arity(1, 1);
  count("dims", kind.dimensions.size(), operand().rank());
  distinct("dims", kind.dimensions, result().rank());
  expect_result(0, operand().element, result().shape);
  for (int i = 0; i < operand().rank(); ++i) {
    const int64_t extent = operand().shape[i];
    if (extent == 1 || extent == result().shape[kind.dimensions[i]]) continue;
    fail("expected dimension {} of {} to be 1 or to match dimension {} of {}", i, to_string(operand()),
         kind.dimensions[i], to_string(result()));
  }
}

void OpVerifier::operator()(const Reshape& /*kind*/) const {
  arity(1, 1);
  expect_result(0, operand().element, result().shape);
  if (operand().elements() != result().elements()) {
    fail("expected a result with the {} elements of {}, found {}", operand().elements(), to_string(operand()),
         to_string(result()));
  }
}

void OpVerifier::operator()(const Transpose& kind) const {
  arity(1, 1);
  count("dims", kind.permutation.size(), operand().rank());
  distinct("dims", kind.permutation, operand().rank());
  Dims shape = kind.permutation;
  for (int64_t& extent : shape) extent = operand().shape[extent];
  expect_result(0, operand().element, shape);
}

void OpVerifier::operator()(const Reverse& kind) const {
  arity(1, 1);
  distinct("dims", kind.dimensions, operand().rank());
  expect_result(0, operand().element, operand().shape);
}

void OpVerifier::operator()(const Slice& kind) const {
  arity(1, 1);
  Dims shape = operand().shape;
  count("start indices", kind.start.size(), shape.size());
  count("limit indices", kind.limit.size(), shape.size());
  count("strides", kind.strides.size(), shape.size());
  for (size_t i = 0; i < shape.size(); ++i) {
    if (kind.start[i] < 0 || kind.start[i] > kind.limit[i] || kind.limit[i] > shape[i]) {
      fail("expected a range within 0:{} in dimension {}, found {}:{}", shape[i], i, kind.start[i], kind.limit[i]);
    }
    if (kind.strides[i] < 1) fail("expected positive strides, found {}", show(kind.strides));
    const int64_t length = kind.limit[i] - kind.start[i];
    shape[i] = length == 0 ? 0 : (length - 1) / kind.strides[i] + 1;
  }
  expect_result(0, operand().element, shape);
}

void OpVerifier::operator()(const Pad& kind) const {
  arity(2, 1);
  expect_operand(1, operand().element, {});
  Dims shape = operand().shape;
  count("low paddings", kind.low.size(), shape.size());
  count("high paddings", kind.high.size(), shape.size());
  count("interior paddings", kind.interior.size(), shape.size());
  for (size_t i = 0; i < shape.size(); ++i) {
    if (kind.interior[i] < 0) fail("expected no negative interior padding, found {}", show(kind.interior));
    const Wide dilated = shape[i] + Wide{std::max<int64_t>(shape[i] - 1, 0)} * kind.interior[i];
    for (const Wide size : {dilated, Wide{kind.low[i]}, Wide{kind.high[i]}, Wide{kind.interior[i]}}) {
      if (size <= kMaxElements && size >= -kMaxElements) continue;
      fail("the padding of dimension {} is past the limit of {}", i, kMaxElements);
    }
    shape[i] = static_cast<int64_t>(dilated) + kind.low[i] + kind.high[i];
    if (shape[i] < 0) fail("the padding leaves dimension {} with the size {}", i, shape[i]);
  }
  expect_result(0, operand().element, shape);
}

void OpVerifier::operator()(const Concatenate& kind) const {
  arity(std::max<size_t>(op_.operands.size(), 1), 1);
  dimension("the dimension", kind.dimension, operand().rank());
  Dims shape = operand().shape;
  int64_t total = 0;
  for (size_t i = 0; i < op_.operands.size(); ++i) {
    if (operand(i).rank() == operand().rank()) shape[kind.dimension] = operand(i).shape[kind.dimension];
    expect_operand(i, operand().element, shape);
    total += shape[kind.dimension];
    if (total > kMaxElements) fail("the result has more elements than the limit of {}", kMaxElements);
  }
  shape[kind.dimension] = total;
  expect_result(0, operand().element, shape);
}

void OpVerifier::operator()(const DynamicSlice& /*kind*/) const {
  start_indices(1);
  expect_result(0, operand().element, result().shape);
  fits("the slice sizes", result().shape, operand().shape);
}

void OpVerifier::operator()(const DynamicUpdateSlice& /*kind*/) const {
  start_indices(2);
  expect_operand(1, operand().element, operand(1).shape);
  fits("the update's sizes", operand(1).shape, operand().shape);
  expect_result(0, operand().element, operand().shape);
}

void OpVerifier::start_indices(size_t first) const {
  arity(first + (op_.operands.empty() ? 0 : operand().rank()), 1);
  for (size_t i = first; i < op_.operands.size(); ++i) {
    if (!is_integer(operand(i).element)) fail("expected an integer start index, found {}", to_string(operand(i)));
    expect_operand(i, operand(first).element, {});
  }
}

}  // namespace hotstart::graph::verification
