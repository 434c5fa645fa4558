#include "import/text/text.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <iterator>
#include <random>

#include "import/support.h"

namespace hotstart::import {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

std::string sample(const std::string& name) {
  std::ifstream file(HOTSTART_TESTS_DIR "/import/" + name);
  return {std::istreambuf_iterator<char>(file), {}};
}

std::string repeat(std::string_view text, size_t count) {
  std::string result;
  for (size_t i = 0; i < count; ++i) result += text;
  return result;
}

TEST(Text, PrettyAndGenericFormsAgree) {
  const graph::Module pretty = graph_of(sample("model.mlir"));
  const graph::Module generic = graph_of(sample("model_generic.mlir"));
  ASSERT_EQ(pretty.functions.size(), 2);
  ASSERT_EQ(generic.functions.size(), 2);
  EXPECT_EQ(pretty.entry, generic.entry);
  for (size_t i = 0; i < 2; ++i) EXPECT_EQ(to_string(pretty.functions[i]), to_string(generic.functions[i]));
}

TEST(Text, ParametersHaveNamesAndDonations) {
  EXPECT_THAT(printed(sample("model.mlir")),
              StartsWith(R"(function @main(%0: f32[2, 3] "x" donated to 0, %1: f32[3, 3] "p[\"w\"]" donated, )"
                         R"(%2: i32[2, 1] "indices", %3: i1) {)"));
}

TEST(Text, ReadsAttributesAfterTheRegionOfAGenericFunction) {
  EXPECT_EQ(printed(R"("func.func"() ({
    ^bb0(%a: tensor<2x2xi8>):
      %0 = "stablehlo.slice"(%a) {start_indices = dense<0> : tensor<2xi64>, limit_indices = dense<[1, 2]> : tensor<2xi64>,
                                  strides = dense<1> : tensor<2xi64>} : (tensor<2x2xi8>) -> tensor<1x2xi8>
      "func.return"(%0) : (tensor<1x2xi8>) -> ()
    }) {function_type = (tensor<2x2xi8>) -> tensor<1x2xi8>, sym_name = "f"} : () -> ())"),
            "function @f(%0: i8[2, 2]) {\n  %1: i8[1, 2] = slice %0 [0:1, 0:2]\n  return %1\n}\n");
}

TEST(Text, CrlfAndByteOrderMarkChangeNothing) {
  std::string windows = "\xEF\xBB\xBF";
  for (const char c : sample("model.mlir")) windows += c == '\n' ? "\r\n" : std::string(1, c);
  EXPECT_EQ(printed(windows), printed(sample("model.mlir")));
  std::erase(windows, '\n');
  EXPECT_EQ(printed(windows), printed(sample("model.mlir")));
  EXPECT_EQ(status_of("\xEF\xBB\xBFmodule 3\r\n").message(),
            "p:1:8: error: expected '{', found '3'\nmodule 3\n       ^");
}

TEST(Text, ChoosesTheEntry) {
  EXPECT_THAT(printed("func.func @f() { return } func.func @main() { return }"), HasSubstr("@main"));
  EXPECT_THAT(printed("func.func private @f() { return } func.func @g() { return }"), HasSubstr("@g"));
  EXPECT_THAT(printed("func.func private @f() { return }"), HasSubstr("@f"));
  EXPECT_THAT(status_of("func.func @f() { return } func.func @g() { return }").message(), HasSubstr("found 2 public"));
  EXPECT_THAT(status_of("").message(), HasSubstr("expected a function"));
}

TEST(Text, SplitsAtSeparatorsAndKeepsLineNumbers) {
  const auto parts = split_text("// only a comment\n// -----\na\n// ------ no\n  // -----\r\n\nb\n// -----");
  ASSERT_EQ(parts.size(), 2);
  EXPECT_EQ(parts[0].text, "a\n// ------ no\n");
  EXPECT_EQ(parts[0].first_line, 3);
  EXPECT_EQ(parts[1].first_line, 6);
  EXPECT_EQ(graph_of("\n  func.func @f() { return }", 6).functions[0].location, (Location{7, 3}));
  EXPECT_EQ(split_text("").size(), 1);
  EXPECT_EQ(split_text("a\n// // -----\nb").size(), 2);
}

TEST(Text, AnErrorShowsItsLineAndColumn) {
  EXPECT_EQ(status_of(program("%a: tensor<2xf32>", "  %0 = stablehlo.add %a, %b : tensor<2xf32>")).message(),
            "p:2:26: error: %b is not defined here\n"
            "  %0 = stablehlo.add %a, %b : tensor<2xf32>\n"
            "                         ^");
}

TEST(Text, AnErrorShowsWhereItsOpCameFrom) {
  const auto note = [](const std::string& text) {
    const std::string message = status_of(text).message();
    EXPECT_THAT(message, HasSubstr("error: "));
    return message.substr(message.rfind('^') + 1);
  };
  const std::string bad = "stablehlo.custom_call @nobody() {api_version = 9 : i32} : () -> ()";
  EXPECT_EQ(note(program("", bad + " loc(#a)") + R"(#file = loc("a.py":3:4 to :9)
                                                   #a = loc("f:"("jit(g)/f"(callsite("g"(#file) at "b.py":1:1)))))"),
            "\n  from a.py:3:4 (jit(g)/f)");
  EXPECT_EQ(note(program("", R"(call @f() : () -> () loc("outer"("a.py":5:6)))") + "func.func private @f() {\n" + bad +
                 " loc(\"inner\")\nreturn }"),
            "\n  from a.py:5:6 (outer/inner)");
  EXPECT_EQ(note(program("%i: tensor<i32>", R"(stablehlo.while(%a = %i) : tensor<i32>
                    cond { stablehlo.return %a : tensor<i32> loc("b.py":1:1)
                    } do { stablehlo.return %a : tensor<i32> } loc(fused[unknown, "a.py":7:8]))")),
            "\n  from a.py:7:8");
  EXPECT_EQ(note(program("", bad + "\n" + bad + R"( loc("a.py":1:1))")), "");
  EXPECT_EQ(note(program("", bad + " loc(#a)") + "#a = loc(fused[#a, #a])"), "");
}

TEST(Text, AliasesStandForTypesAndAttributes) {
  EXPECT_EQ(printed(R"(!e = complex<f32>
                       !t = tensor<2x3x!e>
                       #swap = array<i64: 1, 0>)" +
                    program("%a: !t", R"("stablehlo.transpose"(%a) {permutation = #swap} : (!t) -> tensor<3x2x!e>)")),
            printed(program("%a: tensor<2x3xcomplex<f32>>",
                            "stablehlo.transpose %a, dims = [1, 0] : (tensor<2x3xcomplex<f32>>) -> "
                            "tensor<3x2xcomplex<f32>>")));
  std::string doubling = "!t0 = tuple<>\n";
  for (int i = 1; i < 40; ++i) doubling += fmt::format("!t{0} = tuple<!t{1}, !t{1}>\n", i, i - 1);
  EXPECT_THAT(status_of(doubling + program("%a: !t39", "")).message(),
              HasSubstr("the aliases take more than the limit"));
}

TEST(Text, ALongLineIsShownAroundTheColumn) {
  const std::string zeros = repeat("0, ", 1000);
  const std::string message =
      status_of(program("", "stablehlo.constant dense<[" + zeros + "?" + zeros + "]> : tensor<9xi8>")).message();
  EXPECT_LT(message.size(), 400);
  const size_t line = message.find("\n...");
  const size_t caret_line = message.rfind('\n');
  EXPECT_EQ(message[line + message.size() - 1 - caret_line], '?');
}

TEST(Text, CountsLinesInsideTypesAndLiterals) {
  const std::string op = "stablehlo.constant dense<[1, // a > b\n2]> : tensor<2x\ni8>\n";
  EXPECT_THAT(status_of(program("", op + op + "?")).message(), StartsWith("p:8:1:"));
}

struct Refusal {
  std::string text, message;
};

TEST(Text, RefusesWhatIsMalformed) {
  const std::string a = "%a: tensor<f32>";
  const std::vector<Refusal> refusals = {
      {program(a, "%0 = stablehlo.frobnicate %a : tensor<f32>"), "2:6: error: unknown op 'stablehlo.frobnicate'"},
      {program(a, "%0 = stablehlo.abs %a tensor<f32>"), "2:23: error: expected ':', found 'tensor'"},
      {program(a, "%0 = stablehlo.abs %a : tensor<f64>"), "to be tensor<f64>, found tensor<f32>"},
      {program(a, "%a = stablehlo.abs %a : tensor<f32>"), "%a is already defined"},
      {program(a, "%0:2 = stablehlo.abs %a : tensor<f32>"), "the 1 results of stablehlo.abs, found 2"},
      {program(a, "%0 = stablehlo.abs %a#1 : tensor<f32>"), "found #1"},
      {program(a, "%0 = stablehlo.add %a : tensor<f32>"), "number of operands to be 2, found 1"},
      {program(a, "%0 = stablehlo.reverse %a : tensor<f32>"), "expected the attribute 'dimensions'"},
      {program(a, "%0 = stablehlo.reverse %a, dims = [], dims = [] : tensor<f32>"), "given twice"},
      {program(a, "%0 = stablehlo.reverse %a, axes = [] : tensor<f32>"), "or 'dims', found 'axes'"},
      {program(a, R"("stablehlo.dot_general"(%a, %a) {dot_dimension_numbers = #stablehlo.dot<lhs = []>})"),
       "expected a field of #stablehlo.dot, found 'lhs'"},
      {program("%i: tensor<i32>", R"("stablehlo.case"(%i) ({ %0 = stablehlo.abs %i : tensor<i32> stablehlo.return })
                                     : (tensor<i32>) -> ()  stablehlo.abs %0 : tensor<i32>)"),
       "%0 is not defined here"},
      {program("", "call @f() : () -> ()"), "2:1: error: the function @f is not defined"},
      {program("", "call @main() : () -> ()"), "makes @main recursive"},
      {program("", "") + program("", ""), "@main is already defined on line 1"},
      {program("%a: !t", ""), "the alias !t is not defined"},
      {program("", "stablehlo.constant dense_resource<w> : tensor<f32>"), "the resource 'w' are not in this file"},
      {program("%a: tensor<!quant.uniform<i8<-200:0>:f32, 1.0>>", ""), "expected a value of type i8, found '-200'"},
      {program("%a: tensor<2xfloat>", ""), "expected an element type, found 'float'"},
      {program("%a: tensor<f32> {tf.aliasing_output = 0 : i32}", ""), "aliased to result 0, but there are 0"},
      {"func.func @f(%a: tensor<f32>) -> tensor<i8> { return %a : tensor<f32> }", "to be tensor<i8>, found"},
      {"func.func @f() { }", "expected an op or a return, found '}'"},
      {"module attributes {a = \"b} {}\n", "to end this string"},
      {"module attributes {a = [(]} {}", "expected ')', found ']'"},
      {"\x93NUMPY", "found the byte 0x93"},
      {"\xFF\xFEm", "found UTF-16"},
  };
  for (const auto& [text, message] : refusals) {
    EXPECT_EQ(status_of(text).code(), StatusCode::InvalidArgument) << text;
    EXPECT_THAT(status_of(text).message(), HasSubstr(message));
  }
}

TEST(Text, NamesWhatIsNotSupported) {
  const std::vector<Refusal> refusals = {
      {program("%a: tensor<2xf80>", ""), "tensor<2xf80> is not supported"},
      {program("%a: tensor<complex<f16>>", ""), "complex<f16>"},
      {program("%a: tensor<i3> // A comment.\n", ""), "tensor<i3> is not supported"},
      {program("%a: tensor<*xf32>", ""), "unknown rank"},
      {program("%a: tensor<4x4x!quant.uniform<i8:f32:{0:2}, {{1.0}, {2.0}}>>", ""), "!quant.uniform"},
      {program("", "%0 = arith.constant 1 : i32"), "2:6: error: the op arith.constant is not supported"},
      {program("", "stablehlo.custom_call @nobody() {called_computations = [@main]} : () -> ()"), "@nobody"},
      {program("", "stablehlo.constant sparse<[[0]], [1.0]> : tensor<2xf32>"), "a sparse constant"},
      {"module { module {} }", "a module inside another"},
  };
  for (const auto& [text, message] : refusals) {
    EXPECT_EQ(status_of(text).code(), StatusCode::Unimplemented) << text;
    EXPECT_THAT(status_of(text).message(), HasSubstr(message));
  }
}

TEST(Text, AcceptsUpToEachLimitAndNoFurther) {
  const auto check = [](size_t limit, const auto& make) {
    EXPECT_EQ(status_of(make(limit)).message(), "");
    EXPECT_THAT(status_of(make(limit + 1)).message(), HasSubstr(fmt::format("the limit of {}", limit)));
  };
  check(kMaxRank, [](size_t rank) { return program("%a: tensor<" + repeat("1x", rank) + "f32>", ""); });
  check(kMaxElements, [](size_t size) { return program(fmt::format("%a: tensor<0x{}xf32>", size), ""); });
  check(1000, [](size_t depth) {
    return "module attributes {a = " + repeat("[", depth) + repeat("]", depth) + "} {" + program("", "") + "}";
  });
  check(graph::kMaxNesting, [](size_t depth) {
    return program("%i: tensor<i32>",
                   repeat("\"stablehlo.case\"(%i) ({", depth) + repeat("return }) : (tensor<i32>) -> () ", depth));
  });
  check(graph::kMaxNesting, [](size_t depth) {
    std::string text = "func.func private @f0() { return }";
    for (size_t i = 1; i < depth; ++i) {
      text += fmt::format("func.func private @f{}() {{ call @f{}() : () -> () return }}", i, i - 1);
    }
    return text + program("", fmt::format("call @f{}() : () -> ()", depth - 1));
  });
}

TEST(Text, EveryTruncationIsALocatedError) {
  for (const char* name : {"model.mlir", "model_generic.mlir"}) {
    const std::string text = sample(name);
    for (size_t size = 0; size < text.rfind('}'); ++size) {
      const Status status = status_of(text.substr(0, size));
      ASSERT_EQ(status.code(), StatusCode::InvalidArgument) << size << ": " << status.message();
      ASSERT_THAT(status.message(), StartsWith("p:"));
    }
  }
}

TEST(Text, MutationsAreReadOrRefused) {
  const std::vector<std::string> pieces = {
      "",  "0", "1", "2", "-1", "64", "9223372036854775807", "-9223372036854775808", ", 0", "0x", "%n", ", %x", "\"",
      "(", ")", "[", "]", "{",  "}",  std::string(1, '\0')};
  std::mt19937 random(1);
  for (const char* name : {"model.mlir", "model_generic.mlir"}) {
    const std::string original = sample(name);
    for (int round = 0; round < 1500; ++round) {
      std::string text = original;
      const size_t at = random() % text.size();
      if (round % 2 == 0) {
        text.replace(std::min(text.find_first_of("0123456789", at), text.size()), 1, pieces[random() % 10]);
      } else {
        const size_t erased = random() % 8;
        text.replace(at, erased, pieces[random() % pieces.size()]);
      }
      ASSERT_THAT(status_of(text).code(),
                  testing::AnyOf(StatusCode::Ok, StatusCode::InvalidArgument, StatusCode::Unimplemented))
          << text;
    }
  }
}

}  // namespace
}  // namespace hotstart::import
