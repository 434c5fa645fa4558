// Random loads and stores of every kind, against a loop over the lanes.

#include <fmt/ranges.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "codegen/run_kernel.h"

namespace hotstart::codegen {
namespace {

using Bytes = std::vector<uint8_t>;

/// Bytes that touch an inaccessible page, at their start or at their end.
class GuardedBytes {
 public:
  GuardedBytes(const Bytes& contents, bool at_end)
      : page_(static_cast<size_t>(sysconf(_SC_PAGESIZE))),
        usable_((contents.size() / page_ + 1) * page_),
        size_(contents.size()),
        mapping_(
            static_cast<uint8_t*>(mmap(nullptr, usable_ + 2 * page_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))),
        data_(mapping_ + page_ + (at_end ? usable_ - size_ : 0)) {
    EXPECT_EQ(mprotect(mapping_ + page_, usable_, PROT_READ | PROT_WRITE), 0);
    std::copy(contents.begin(), contents.end(), data_);
  }
  ~GuardedBytes() { munmap(mapping_, usable_ + 2 * page_); }
  GuardedBytes(const GuardedBytes&) = delete;
  GuardedBytes& operator=(const GuardedBytes&) = delete;

  uint8_t* data() const { return data_; }
  Bytes contents() const { return {data_, data_ + size_}; }

 private:
  size_t page_;
  size_t usable_;
  size_t size_;
  uint8_t* mapping_;
  uint8_t* data_;
};

enum class Mask : uint8_t { None, Scalar, Vector, ConstantRange, Constant };

struct Case {
  ElementType element;
  int lanes;
  bool stores;
  bool indexed;
  bool in_alloca;
  int64_t stride;
  Mask mask;
  Bytes active;
  std::vector<int64_t> offsets;
  // The memory spans the active lanes exactly.
  int64_t base;
  int64_t elements;
};

Case random_case(std::mt19937& random) {
  using enum ElementType;
  const auto pick = [&]<class T>(std::initializer_list<T> choices) {
    return choices.begin()[random() % choices.size()];
  };
  Case c{.element = pick({Bool, I8, U16, F32, F32, I32, F64}),
         .lanes = pick({1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 23, 35}),
         .stores = random() % 2 == 0,
         .indexed = random() % 5 == 0,
         .in_alloca = random() % 4 == 0,
         .stride = pick({1, 1, 1, 1, -1, -1, 0, 2, 3, 4, -2, 7}),
         .mask = pick({Mask::None, Mask::None, Mask::Scalar, Mask::Vector, Mask::ConstantRange, Mask::Constant})};
  const auto draw = [&](int bound) { return static_cast<int>(random() % static_cast<unsigned>(bound)); };
  const int begin = draw(c.lanes);
  const int end = begin + 1 + draw(c.lanes - begin);
  const bool guard = draw(3) != 0;
  std::vector<int64_t> touched;
  for (int lane = 0; lane < c.lanes; ++lane) {
    bool active = c.mask != Mask::Scalar || guard;
    if (c.mask == Mask::ConstantRange) active = lane >= begin && lane < end;
    if (c.mask == Mask::Vector || c.mask == Mask::Constant) active = draw(2) == 0;
    c.active.push_back(active ? 1 : 0);
    c.offsets.push_back(c.indexed ? (active ? draw(20) - 10 : 1000) : lane * c.stride);
    if (active) touched.push_back(c.offsets.back());
  }
  if (!touched.empty()) {
    c.base = -*std::min_element(touched.begin(), touched.end());
    c.elements = c.base + *std::max_element(touched.begin(), touched.end()) + 1;
  }
  return c;
}

std::string text_of(const Case& c) {
  const std::string_view element = name_of(c.element);
  std::string text = fmt::format(
      "entry host @main(%memory: {0}*, %values: {0}*, %masks: i1*, %indices: i64*) {{\n"
      "%zero: i64 = constant [0]\n%base: i64 = constant [{1}]\n",
      element, c.base);
  if (c.mask == Mask::Scalar || c.mask == Mask::Vector) {
    text += fmt::format("%mask: i1x{} = load %masks, %zero [1]\n", c.mask == Mask::Scalar ? 1 : c.lanes);
  } else if (c.mask != Mask::None) {
    text += fmt::format("%mask: i1x{} = constant [{}]\n", c.lanes, fmt::join(c.active, ", "));
  }
  if (c.in_alloca) {
    text += fmt::format("%array: {0}* = alloca [{1}]\ncopy %array, %memory [{1}]\n", element, c.elements);
    text += fmt::format("%offsets: i32x{} = constant [{}]\n", c.lanes, fmt::join(c.offsets, ", "));
  } else {
    text += fmt::format("%wide: i64x{0} = load %indices, %zero [1]\n%offsets: i{1}x{0} = convert %wide\n", c.lanes,
                        c.lanes % 2 == 0 ? 64 : 32);
  }
  const std::string place =
      fmt::format("{}, %base{}", c.in_alloca ? "%array" : "%memory", c.indexed ? ", %offsets" : "");
  const std::string rest = (c.mask == Mask::None ? "" : ", %mask") + (c.indexed ? "" : fmt::format(" [{}]", c.stride));
  text += fmt::format("%value: {}x{} = ", element, c.lanes);
  if (c.stores) {
    text += fmt::format("load %values, %zero [1]\n{} {}, %value{}\n", c.indexed ? "scatter" : "store", place, rest);
  } else {
    text += fmt::format("{} {}{}\nstore %values, %zero, %value [1]\n", c.indexed ? "gather" : "load", place, rest);
  }
  if (c.in_alloca) text += fmt::format("copy %memory, %array [{}]\n", c.elements);
  return text + "}\n";
}

using MemoryTest = IsaTest;

TEST_P(MemoryTest, AccessesTouchExactlyTheirLanes) {
  std::mt19937 random(static_cast<unsigned>(GetParam()));
  for (int round = 0; round < 160; ++round) {
    Case c = random_case(random);
    const std::string text = text_of(c);
    SCOPED_TRACE(text);
    const CompiledKernel kernel = compile(parse_and_split(text), GetParam());
    ASSERT_NE(kernel.entry, nullptr);
    if (!can_run()) continue;

    const int64_t size = size_of(c.element);
    const auto random_bytes = [&](int64_t elements) {
      Bytes bytes(static_cast<size_t>(elements * size));
      for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(random() % (c.element == ElementType::Bool ? 2 : 256));
      return bytes;
    };
    const Bytes memory = random_bytes(c.elements);
    const Bytes values = random_bytes(c.lanes);
    Bytes expected_memory = memory;
    Bytes expected_values = c.stores ? values : Bytes(values.size());
    for (size_t lane = 0; lane < c.active.size(); ++lane) {
      if (c.active[lane] == 0) continue;
      const auto in_memory = expected_memory.begin() + (c.base + c.offsets[lane]) * size;
      const auto in_value = expected_values.begin() + static_cast<int64_t>(lane) * size;
      std::copy_n(c.stores ? in_value : in_memory, size, c.stores ? in_memory : in_value);
    }
    for (const bool at_end : {false, true}) {
      const GuardedBytes guarded_memory(memory, at_end);
      const GuardedBytes guarded_values(values, at_end);
      run_kernel(kernel, {guarded_memory.data(), guarded_values.data(), c.active.data(), c.offsets.data()});
      ASSERT_EQ(guarded_memory.contents(), expected_memory);
      ASSERT_EQ(guarded_values.contents(), expected_values);
    }
  }
}

TEST_P(MemoryTest, SmallArraysWithOverlappingAccessesLiveInRegisters) {
  const kernel::Module module = parse_and_split(R"(
    entry host @main(%state: f32*) {
      %zero: i64 = constant [0]
      %one: i64 = constant [1]
      %trips: i64 = constant [5]
      %last: i64 = constant [12]
      %array: f32* = alloca [13]
      copy %array, %state [13]
      for %zero, %trips [1] (%i: i64) {
        %head: f32 = load %array, %zero [1]
        %low: f32x12 = load %array, %zero [1]
        %high: f32x12 = load %array, %one [1]
        %sum: f32x12 = add %low, %high
        store %array, %zero, %sum [1]
        store %array, %last, %head [1]
      }
      copy %state, %array [13]
    })");
  EXPECT_EQ(to_llvm_text(module, GetParam()).find("alloca"), std::string::npos);
  std::vector<float> state = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9};
  std::vector<float> expected = state;
  for (int trip = 0; trip < 5; ++trip) {
    const float head = expected[0];
    for (size_t i = 0; i < 12; ++i) expected[i] += expected[i + 1];
    expected[12] = head;
  }
  if (!run(module, {state.data()})) return;
  EXPECT_EQ(state, expected);
}

TEST_P(MemoryTest, LargeArraysAndCopiesUseMemory) {
  const kernel::Module module = parse_and_split(R"(
    entry host @main(%data: i32*) {
      %zero: i64 = constant [0]
      %count: i64 = constant [50000]
      %last: i64 = constant [49999]
      %array: i32* = alloca [50000]
      for %zero, %count [10] (%i: i64) {
        %from: i64 = sub %last, %i
        %reversed: i32x10 = load %data, %from [-1]
        store %array, %i, %reversed [1]
      }
      copy %data, %array [50000]
    })");
  std::vector<int32_t> data(50000);
  std::iota(data.begin(), data.end(), 0);
  const std::vector<int32_t> expected(data.rbegin(), data.rend());
  if (!run(module, {data.data()})) return;
  EXPECT_EQ(data, expected);
}

INSTANTIATE_TEST_SUITE_P(Levels, MemoryTest, every_isa(), isa_name);

}  // namespace
}  // namespace hotstart::codegen
