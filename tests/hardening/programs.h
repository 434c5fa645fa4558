#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "hotstart/hotstart.h"

namespace hotstart {

constexpr int64_t kSide = 256;

/// A product, a sort, a loop and fusions, some large enough for threads. From ones it makes kAnswer everywhere.
constexpr std::string_view kMixed = R"(
func.func @main(%x: tensor<256x256xf32> {tf.aliasing_output = 0 : i32}) -> tensor<256x256xf32> {
  %product = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0]
      : (tensor<256x256xf32>, tensor<256x256xf32>) -> tensor<256x256xf32>
  %flat = stablehlo.reshape %product : (tensor<256x256xf32>) -> tensor<65536xf32>
  %sorted = "stablehlo.sort"(%flat) <{dimension = 0 : i64}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %less = stablehlo.compare LT, %a, %b, TOTALORDER : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) : (tensor<65536xf32>) -> tensor<65536xf32>
  %square = stablehlo.reshape %sorted : (tensor<65536xf32>) -> tensor<256x256xf32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %end = stablehlo.constant dense<12> : tensor<i32>
  %sum:2 = stablehlo.while(%i = %zero, %total = %square) : tensor<i32>, tensor<256x256xf32>
  cond {
    %more = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %larger = stablehlo.add %total, %x : tensor<256x256xf32>
    stablehlo.return %next, %larger : tensor<i32>, tensor<256x256xf32>
  }
  return %sum#1 : tensor<256x256xf32>
})";
constexpr float kAnswer = kSide + 12;

inline bool is_right(const std::vector<float>& values) {
  return std::ssize(values) == kSide * kSide && std::ranges::count(values, kAnswer) == kSide * kSide;
}

/// Never ends, unless it is cancelled.
constexpr std::string_view kEndless = R"(
func.func @main(%x: tensor<256x256xf32>) -> tensor<256x256xf32> {
  %always = stablehlo.constant dense<true> : tensor<i1>
  %0 = stablehlo.while(%y = %x) : tensor<256x256xf32>
  cond {
    stablehlo.return %always : tensor<i1>
  } do {
    %next = stablehlo.sine %y : tensor<256x256xf32>
    stablehlo.return %next : tensor<256x256xf32>
  }
  return %0 : tensor<256x256xf32>
})";

inline Result<Array> ones(const Device& device) {
  static const std::vector<float> values(kSide * kSide, 1);
  static const Dims shape{kSide, kSide};
  return Array::from_values<float>(device, shape, values);
}

}  // namespace hotstart
