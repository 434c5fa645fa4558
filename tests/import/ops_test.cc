// What each op becomes in the graph, and which of its forms the specification rules out.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "import/support.h"

namespace hotstart::import {
namespace {

using testing::HasSubstr;

/// A program with an argument of each of several types, in which `T2x3xf32` stands for `tensor<2x3xf32>`.
std::string with_arguments(const std::string& ops) {
  std::string text = program("%m: T2x3xf32, %v: T3xf32, %s: Tf32, %i: Ti32, %p: Ti1, %x: T4x1xi32, %u: T4x3xf32", ops);
  constexpr std::string_view kTypeCharacters = "0123456789xuif";
  for (size_t at = text.find('T'); at != std::string::npos; at = text.find('T', at + 1)) {
    const size_t end = text.find_first_not_of(kTypeCharacters, at + 1);
    if (end > at + 1) text.insert(end, ">").replace(at, 1, "tensor<");
  }
  return text;
}

/// The printed ops, in which the arguments are %0 to %6.
std::string translated(const std::string& ops) {
  const std::string text = printed(with_arguments(ops));
  const size_t first = text.find('\n') + 1;
  return text.substr(first, text.rfind("  return") - first);
}

std::string combiner(const std::string& type) {
  return fmt::format("({{ ^bb0(%a: {0}, %b: {0}): stablehlo.return %b : {0} }})", type);
}

TEST(Ops, GreaterSwapsItsOperands) {
  EXPECT_EQ(translated("%0 = stablehlo.negate %s : Tf32  stablehlo.compare GT, %s, %0 : (Tf32, Tf32) -> Ti1"),
            "  %7: f32 = negate %2\n  %8: i1 = less %7, %2\n");
}

TEST(Ops, TotalOrderComparesIntegerKeys) {
  const std::string ops = translated("stablehlo.compare LE, %s, %s, TOTALORDER : (Tf32, Tf32) -> Ti1");
  EXPECT_THAT(ops, testing::StartsWith("  %7: i32 = bitcast %2\n"
                                       "  %8: i32 = constant 2147483647\n"
                                       "  %9: i32 = constant 0\n"
                                       "  %10: i1 = less %7, %9\n"
                                       "  %11: i32 = xor %7, %8\n"
                                       "  %12: i32 = select %10, %11, %7\n"));
  EXPECT_THAT(ops, testing::EndsWith("i1 = less_equal %12, %18\n"));
}

TEST(Ops, ScalarBoundsAndPredicatesAreBroadcast) {
  EXPECT_EQ(translated("stablehlo.clamp %s, %v, %v : (Tf32, T3xf32, T3xf32) -> T3xf32"),
            "  %7: f32[3] = broadcast_in_dim %2\n  %8: f32[3] = maximum %1, %7\n  %9: f32[3] = minimum %8, %1\n");
  EXPECT_EQ(translated("stablehlo.select %p, %v, %v : Ti1, T3xf32"),
            "  %7: i1[3] = broadcast_in_dim %4\n  %8: f32[3] = select %7, %1, %1\n");
}

TEST(Ops, IfIsACaseWithTheFalseBranchFirst) {
  EXPECT_EQ(translated(R"("stablehlo.if"(%p) ({ stablehlo.return %s : Tf32 },
                          { %0 = stablehlo.abs %s : Tf32  stablehlo.return %0 : Tf32 }) : (Ti1) -> Tf32)"),
            "  %7: i32 = convert %4\n"
            "  %8: f32 = case %7 {\n    %9: f32 = abs %2\n    return %9\n  } {\n    return %2\n  }\n");
}

TEST(Ops, AWiderRegionConvertsTheOperands) {
  EXPECT_THAT(translated("\"stablehlo.reduce\"(%m, %s) " + combiner("Tf64") +
                         " {dimensions = array<i64: 1, 0>} : (T2x3xf32, Tf32) -> Tf64"),
              testing::StartsWith("  %7: f64[2, 3] = convert %0\n  %8: f64 = convert %2\n"
                                  "  %9: f64 = reduce %7, %8 dims=[0, 1]"));
  EXPECT_THAT(translated("\"stablehlo.scatter\"(%m, %x, %u) " + combiner("Tf64") + R"( {scatter_dimension_numbers =
      #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0],
      index_vector_dim = 1>} : (T2x3xf32, T4x1xi32, T4x3xf32) -> T2x3xf64)"),
              testing::StartsWith("  %7: f64[2, 3] = convert %0\n  %8: f64[4, 3] = convert %6\n"
                                  "  %9: f64[2, 3] = scatter %7, %5, %8 window=[1] collapsed=[0] index_map=[0]"));
}

TEST(Ops, OthersBecomeOneOpOrNone) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"chlo.square %v : T3xf32 -> T3xf32", "%7: f32[3] = multiply %1, %1"},
      {"chlo.next_after %s, %s : Tf32, Tf32 -> Tf32", "%7: f32 = next_after %2, %2"},
      {"%0 = stablehlo.real %v : T3xf32  stablehlo.imag %0 : T3xf32", "%7: f32[3] = constant 0"},
      {"%0, %1 = stablehlo.optimization_barrier %s, %i : Tf32, Ti32  stablehlo.not %1 : Ti32",
       "%7: f32 = barrier %2\n  %8: i32 = not %3"},
      {"stablehlo.get_dimension_size %m, dim = 1 : (T2x3xf32) -> Ti32", "%7: i32 = constant 3"},
      {"stablehlo.dot %m, %v : (T2x3xf32, T3xf32) -> T2xf32", "%7: f32[2] = dot_general %0, %1 contracting=[1]x[0]"},
      {"stablehlo.broadcast %v, sizes = [5] : (T3xf32) -> T5x3xf32", "%7: f32[5, 3] = broadcast_in_dim %1 dims=[1]"},
      {"stablehlo.bitcast_convert %s : (Tf32) -> Tui32", "%7: ui32 = bitcast %2"},
      {"stablehlo.bitcast_convert %s : (Tf32) -> T4xi8", "%7: i8[4] = bitcast_convert %2"},
      {"stablehlo.slice %v [1:3:9223372036854775807] : (T3xf32) -> T1xf32", "%7: f32[1] = slice %1 [1:3:3]"},
      {"check.expect_eq %s, %s : Tf32", "check %2, %2 equal"},
      {"check.expect_almost_eq %s, %s : Tf32", "check %2, %2 tolerance=0.0001"},
      {"check.expect_almost_eq_const %s, dense<2.0> : Tf32 {tolerance = 0.5 : f64}",
       "%7: f32 = constant 2\n  check %2, %7 tolerance=0.5"},
      {"check.expect_close %s, %s, max_ulp_difference = 18446744073709551615, min_ulp_difference = 2 : Tf32, Tf32",
       "check %2, %2 ulps=2..18446744073709551615"},
      {"stablehlo.custom_call @check.expect_close(%s, %s) : (Tf32, Tf32) -> ()", "check %2, %2 ulps=0..3"},
      {"stablehlo.custom_call @check.expect_almost_eq(%s, %s) : (Tf32, Tf32) -> ()", "check %2, %2 tolerance=0.001"},
  };
  for (const auto& [ops, expected] : cases) EXPECT_EQ(translated(ops), "  " + expected + "\n");
}

void expect_refused(const std::string& ops, const std::string& message) {
  const Status status = status_of(with_arguments(ops));
  EXPECT_EQ(status.code(), StatusCode::InvalidArgument) << ops;
  EXPECT_THAT(status.message(), testing::AllOf(testing::StartsWith("p:2:"), HasSubstr(message)));
}

TEST(Constraints, Elementwise) {
  expect_refused("stablehlo.add %v, %s : (T3xf32, Tf32) -> T3xf32", "operand 0 to be tensor<f32>, found tensor<3xf32>");
  expect_refused("stablehlo.sine %i : Ti32", "not defined for elements of type i32");
  expect_refused("stablehlo.is_finite %s : Tf32", "result 0 to be tensor<i1>");
  expect_refused("stablehlo.convert %v : (T3xf32) -> T2xi8", "result 0 to be tensor<3xi8>");
  expect_refused("stablehlo.select %i, %s, %s : Ti32, Tf32", "operand 0 to be tensor<i1>");
  expect_refused("stablehlo.clamp %m, %v, %v : (T2x3xf32, T3xf32, T3xf32) -> T3xf32", "min to be tensor<3xf32>");
  expect_refused("stablehlo.compare LT, %i, %i, UNSIGNED : (Ti32, Ti32) -> Ti1", "type SIGNED for i32");
  expect_refused("stablehlo.compare LESS, %i, %i : (Ti32, Ti32) -> Ti1", "found LESS");
  expect_refused("stablehlo.real %s : (Tf32) -> Tf64", "the result to be tensor<f32>");
  expect_refused("stablehlo.bitcast_convert %v : (T3xf32) -> Tf64", "last dimension is 2");
  expect_refused("stablehlo.reduce_precision %s, format = e0m2 : Tf32", "found e0m2");
  expect_refused("check.expect_close %i, %i : Ti32, Ti32", "expected an operand of floats");
}

TEST(Constraints, Shapes) {
  expect_refused("stablehlo.iota dim = 1 : T3xi32", "below 1, found 1");
  expect_refused("stablehlo.broadcast_in_dim %v, dims = [0] : (T3xf32) -> T2x3xf32", "to be 1 or to match");
  expect_refused("stablehlo.reshape %m : (T2x3xf32) -> T5xf32", "the 6 elements");
  expect_refused("stablehlo.transpose %m, dims = [1, 1] : (T2x3xf32) -> T3x3xf32", "used twice");
  expect_refused("stablehlo.reverse %m, dims = [-1] : T2x3xf32", "found -1");
  expect_refused("stablehlo.slice %v [1:4] : (T3xf32) -> T3xf32", "within 0:3 in dimension 0, found 1:4");
  expect_refused("stablehlo.slice %v [0:3:0] : (T3xf32) -> T3xf32", "positive strides");
  expect_refused("stablehlo.slice %v [0:3:2] : (T3xf32) -> T1xf32", "to be tensor<2xf32>");
  expect_refused("stablehlo.pad %v, %s, low = [-4], high = [0], interior = [0] : (T3xf32, Tf32) -> T0xf32", "size -1");
  expect_refused(
      "stablehlo.pad %v, %s, low = [0], high = [0], interior = [9223372036854775807] : (T3xf32, Tf32) -> T1xf32",
      "past the limit");
  expect_refused("stablehlo.concatenate %m, %u, dim = 1 : (T2x3xf32, T4x3xf32) -> T2x6xf32", "operand 1 to be");
  expect_refused("stablehlo.dynamic_slice %v, %i, sizes = [4] : (T3xf32, Ti32) -> T4xf32", "fit in [3], found [4]");
  expect_refused("stablehlo.dynamic_slice %v, %i, sizes = [1] : (T3xf32, Ti32) -> T2xf32", "to be tensor<1xf32>");
  expect_refused("stablehlo.dynamic_update_slice %v, %v, %s : (T3xf32, T3xf32, Tf32) -> T3xf32", "integer start index");
  expect_refused("stablehlo.get_dimension_size %v, dim = 1 : (T3xf32) -> Ti32", "a dimension of tensor<3xf32>");
}

TEST(Constraints, DotAndReduce) {
  const std::string dot = "stablehlo.dot_general %m, %u, ";
  const std::string types = " : (T2x3xf32, T4x3xf32) -> T2x5xf32";
  expect_refused(dot + "contracting_dims = [1] x [0]" + types, "contracting dimensions of equal sizes");
  expect_refused(dot + "batching_dims = [1] x [1], contracting_dims = [1] x [1]" + types, "used twice");
  expect_refused(dot + "contracting_dims = [1] x [1]" + types, "to be tensor<2x4xf32>");
  const std::string dimensions = " {dimensions = array<i64: 0>} : ";
  expect_refused("\"stablehlo.reduce\"(%v, %s) " + combiner("Ti64") + dimensions + "(T3xf32, Tf32) -> Tf32",
                 "the region's argument 0 to be tensor<f32>");
  expect_refused("\"stablehlo.reduce\"(%v, %v) " + combiner("Tf32") + dimensions + "(T3xf32, T3xf32) -> Tf32",
                 "operand 1 to be tensor<f32>");
}

TEST(Constraints, GatherAndScatter) {
  const auto gather = [](std::string_view numbers, std::string_view sizes) {
    return fmt::format(
        "\"stablehlo.gather\"(%m, %x) {{dimension_numbers = #stablehlo.gather<offset_dims = [1], {}, "
        "index_vector_dim = 1>, slice_sizes = array<i64: {}>}} : (T2x3xf32, T4x1xi32) -> T4x3xf32",
        numbers, sizes);
  };
  const std::string rows = "collapsed_slice_dims = [0], start_index_map = [0]";
  EXPECT_TRUE(status_of(with_arguments(gather(rows, "1, 3"))).ok());
  expect_refused(gather(rows, "1, 4"), "slice_sizes to fit in [2, 3]");
  expect_refused(gather(rows, "2, 3"), "at most 1");
  expect_refused(gather(rows, "1, 2"), "to be tensor<4x2xf32>");
  expect_refused(gather("start_index_map = [0]", "1, 3"), "number of offset_dims to be 2");
  expect_refused(gather("collapsed_slice_dims = [0], start_index_map = [0, 1]", "1, 3"), "start_index_map to be 1");
  expect_refused(
      gather("operand_batching_dims = [0], start_indices_batching_dims = [0], start_index_map = [1]", "1, 3"),
      "batching dimensions of equal sizes");

  const auto scatter = [](int window, int inserted) {
    return fmt::format(
        "\"stablehlo.scatter\"(%m, %x, %m) {} {{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = "
        "[{}], inserted_window_dims = [{}], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}} : "
        "(T2x3xf32, T4x1xi32, T2x3xf32) -> T2x3xf32",
        combiner("Tf32"), window, inserted);
  };
  expect_refused(scatter(1, 0), "operand 2 to be tensor<4x3xf32>");
  expect_refused(scatter(1, 1), "window's sizes to fit in [2], found [3]");
  expect_refused(scatter(2, 0), "update_window_dims to be at least 0 and below 2");
}

TEST(Constraints, ControlFlow) {
  const std::string loop = "stablehlo.while(%a = %i) : Ti32 cond { stablehlo.return ";
  expect_refused(loop + "%a : Ti32 } do { stablehlo.return %a : Ti32 }", "condition's result 0 to be tensor<i1>");
  expect_refused(loop + "%p : Ti1 } do { stablehlo.return %s : Tf32 }", "body's result 0 to be tensor<i32>");
  expect_refused(R"("stablehlo.case"(%p) ({ stablehlo.return }) : (Ti1) -> ())", "operand 0 to be tensor<i32>");
  expect_refused(R"("stablehlo.case"(%i) ({ stablehlo.return }) : (Ti32) -> Tf32)", "a branch's results to be 1");
  expect_refused(R"("stablehlo.if"(%i) ({ stablehlo.return }, { stablehlo.return }) : (Ti32) -> ())", "the predicate");
  expect_refused("call @main(%i) : (Ti32) -> ()", "number of operands to be 7, found 1");
  expect_refused(
      "chlo.scan() inits() dimension=0 attributes {scan_dim_size = -9223372036854775808, is_reverse} "
      "{ stablehlo.return } : () -> ()",
      "scan_dim_size of at least 0");
}

}  // namespace
}  // namespace hotstart::import
