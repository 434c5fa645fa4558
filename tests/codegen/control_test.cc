#include <numeric>

#include "codegen/run_kernel.h"

namespace hotstart::codegen {
namespace {

using ControlTest = IsaTest;

TEST_P(ControlTest, LoopsCarryVectorsAndMayNotRun) {
  const kernel::Module module = parse_and_split(R"(
    entry host @main(%count: i64*, %output: i32*) {
      %zero: i64 = constant [0]
      %end: i64 = load %count, %zero [1]
      %start: i32x9 = constant [1, 2, 3, 4, 5, 6, 7, 8, 9]
      %no: i1 = constant [0]
      %sum: i32x9, %odd: i1 = for %zero, %end, %start, %no [3] (%i: i64, %partial: i32x9, %flag: i1) {
        %next: i32x9 = if %flag [1] {
          %doubled: i32x9 = add %partial, %partial
          yield %doubled
        } {
          %grown: i32x9 = add %partial, %start
          yield %grown
        }
        %flipped: i1 = not %flag
        yield %next, %flipped
      }
      store %output, %zero, %sum [1]
    })");
  for (auto [count, factor] : {std::pair<int64_t, int32_t>(-2, 1), {0, 1}, {1, 2}, {6, 4}, {7, 5}}) {
    std::vector<int32_t> output(9);
    if (!run(module, {&count, output.data()})) return;
    for (int lane = 1; const int32_t value : output) EXPECT_EQ(value, factor * lane++) << count;
  }
}

TEST_P(ControlTest, MasksCrossBranchesAndIterations) {
  const kernel::Module module = parse_and_split(R"(
    entry host @main(%data: i32*, %seen: i1*) {
      %zero: i64 = constant [0]
      %end: i64 = constant [33]
      %none: i1x11 = constant [0]
      %low: i32x11 = constant [8]
      %high: i32x11 = constant [14]
      %ever: i1x11 = for %zero, %end, %none [11] (%i: i64, %before: i1x11) {
        %row: i32x11 = load %data, %i [1]
        %above: i1x11 = lt %low, %row
        %below: i1x11 = lt %row, %high
        %inside: i1x11 = and %above, %below
        %some: i1 = any %inside
        if %some [1] {
          store %data, %i, %low, %inside [1]
        } {
        }
        %after: i1x11 = or %before, %inside
        yield %after
      }
      store %seen, %zero, %ever [1]
    })");
  std::vector<int32_t> data(33);
  std::iota(data.begin(), data.end(), 0);
  std::vector<int32_t> expected = data;
  std::fill_n(expected.begin() + 9, 5, 8);
  std::vector<uint8_t> seen(11, 9);
  if (!run(module, {data.data(), seen.data()})) return;
  EXPECT_EQ(data, expected);
  EXPECT_EQ(seen, (std::vector<uint8_t>{1, 1, 1, 0, 0, 0, 0, 0, 0, 1, 1}));
}

TEST_P(ControlTest, KernelsTakeCapturesAndCallDeviceFunctions) {
  const kernel::Module module = parse_and_split(R"(
    entry host @main(%data: f64*, %count: i64*) {
      %zero: i64 = constant [0]
      %one: i64 = constant [1]
      %blocks: i64 = load %count, %zero [1]
      %scale: f64x5 = load %data, %zero [1]
      %two: f64x5 = constant [2]
      %large: i1x5 = lt %two, %scale
      device %blocks (%block: i64) {
        %at: i64, %value: f64x5 = call @place %block, %scale
        store %data, %at, %value, %large [1]
      }
      device %one (%block: i64) {
        store %count, %block, %zero [1]
      }
    }
    device @place(%block: i64, %row: f64x5) {
      %five: i64 = constant [5]
      %own: i64 = block_id
      %before: i64 = mul %own, %five
      %at: i64 = add %before, %five
      %number: f64 = convert %block
      %spread: f64x5 = shuffle %number [0, 0, 0, 0, 0]
      %product: f64x5 = mul %row, %spread
      yield %at, %product
    })");
  std::vector<double> data(20, -1);
  std::iota(data.begin(), data.begin() + 5, 1);
  int64_t count = 3;
  if (!run(module, {data.data(), &count})) return;
  EXPECT_EQ(data, (std::vector<double>{1, 2, 3, 4, 5, -1, -1, 0, 0, 0, -1, -1, 3, 4, 5, -1, -1, 6, 8, 10}));
  EXPECT_EQ(count, 0);
}

TEST_P(ControlTest, AWhileLoopInAKernelPollsTheInterrupt) {
  const kernel::Module module = parse_and_split(R"(
    entry host @main(%counter: i64*) {
      %zero: i64 = constant [0]
      %one: i64 = constant [1]
      %limit: i64 = constant [10]
      device %one (%block: i64) {
        while {
          %value: i64 = load %counter, %zero [1]
          %more: i1 = lt %value, %limit
          %stop: i1 = interrupted
          %go: i1 = lt %stop, %more
          yield %go
        } {
          %value: i64 = load %counter, %zero [1]
          %next: i64 = add %value, %one
          store %counter, %zero, %next [1]
        }
      }
    })");
  int64_t counter = 0;
  if (!run(module, {&counter}, 256)) return;
  EXPECT_EQ(counter, 0);
  run(module, {&counter});
  EXPECT_EQ(counter, 10);
}

INSTANTIATE_TEST_SUITE_P(Levels, ControlTest, every_isa(), isa_name);

}  // namespace
}  // namespace hotstart::codegen
