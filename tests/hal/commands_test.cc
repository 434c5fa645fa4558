#include <numeric>

#include "hal/conformance.h"

namespace hotstart::hal {
namespace {

using enum StatusCode;
using Bytes = std::vector<std::byte>;

/// A period that no chunk or pattern size divides, so that a misplaced byte shows.
Bytes numbered(int64_t size) {
  Bytes bytes(size);
  for (int64_t i = 0; i < size; ++i) bytes[i] = static_cast<std::byte>(i % 251);
  return bytes;
}

Buffer holding(Device& device, const Bytes& bytes) {
  Buffer buffer = device.allocate(std::ssize(bytes), Placement::Host);
  std::ranges::copy(bytes, buffer.map().begin());
  return buffer;
}

constexpr int64_t kLong = 600008;

TEST_P(Conformance, EmptyCommandsSignal) {
  const BufferRef nothing = whole(Buffer());
  EXPECT_EQ(run({}), Status());
  EXPECT_EQ(run({Fill{nothing}, Update{nothing}, Copy{nothing, nothing}}), Status());
  EXPECT_EQ(run({dispatch(Kernel::BlockIds, {whole(buffer_of({0})), nothing})}), Status());
}

TEST_P(Conformance, FillsWriteTheirRangeOnly) {
  for (const int size : {1, 2, 4, 8}) {
    for (const int64_t length : {int64_t{0}, int64_t{size}, int64_t{size} * 13, kLong}) {
      for (const auto& [offset, pattern] : {std::pair{0, uint64_t{0}}, {3, 0x0807060504030201}}) {
        Bytes expected = numbered(length + 16);
        const Buffer buffer = holding(*device, expected);
        for (int64_t i = 0; i < length; ++i) expected[offset + i] = static_cast<std::byte>(pattern >> (i % size * 8));
        ASSERT_EQ(run({Fill{{buffer, offset, length}, pattern, size}}), Status());
        EXPECT_TRUE(std::ranges::equal(buffer.map(), expected)) << size << ' ' << length << ' ' << offset;
      }
    }
  }
}

TEST_P(Conformance, CopiesMayOverlap) {
  for (const int64_t length : {int64_t{1}, int64_t{37}, kLong}) {
    for (const auto& [from, to] : {std::pair<int64_t, int64_t>{0, length + 3}, {length, 0}, {0, 5}, {5, 0}, {2, 2}}) {
      const Bytes before = numbered(2 * length + 8);
      const Buffer buffer = holding(*device, before);
      Bytes expected = before;
      std::copy_n(before.begin() + from, length, expected.begin() + to);
      ASSERT_EQ(run({Copy{{Slot{0}, from, length}, whole(buffer.slice(to, length))}}, {buffer}), Status());
      EXPECT_TRUE(std::ranges::equal(buffer.map(), expected)) << length << ' ' << from << ' ' << to;
    }
  }
}

TEST_P(Conformance, UpdatesCaptureTheirBytesAtRecording) {
  for (const int64_t length : {int64_t{1}, int64_t{37}, kLong}) {
    Bytes expected(length + 5);
    const Buffer buffer = holding(*device, expected);
    std::ranges::copy(numbered(length), expected.begin() + 3);
    Commands commands = {Update{{Slot{0}, 1, length}, numbered(length)}};
    const auto recording = device->record(commands);
    std::ranges::fill(std::get<Update>(commands[0]).data, std::byte{0xff});
    ASSERT_EQ(outcome(submit({.commands = recording, .bindings = {buffer.slice(2, length + 1)}})), Status());
    EXPECT_TRUE(std::ranges::equal(buffer.map(), expected)) << length;
  }
}

TEST_P(Conformance, DeviceMemoryIsReachedByCopies) {
  const Buffer local = device->allocate(8, Placement::Device);
  const Buffer result = buffer_of({0, 0});
  ASSERT_EQ(run({Copy{whole(buffer_of({3, 4})), whole(local)}, Copy{whole(local), whole(result)}}), Status());
  EXPECT_EQ(read(result), (Ints{3, 4}));
}

TEST_P(Conformance, ARecordingMixesFixedBuffersWithNewBindings) {
  const BufferRef middle = whole(buffer_of({0}));
  const auto commands = device->record({dispatch(Kernel::AddConstant, {{Slot{0}, 4, 4}, middle}, 10),
                                        dispatch(Kernel::AddConstant, {middle, {Slot{2}, 0, 4}}, 200)});
  kernels.reset();
  for (const int32_t input : {1, 2, 3}) {
    const Buffer output = buffer_of({0, 0});
    const std::vector bindings = {buffer_of({-1, input}), Buffer(), output.slice(4, 4)};
    ASSERT_EQ(outcome(submit({.commands = commands, .bindings = bindings})), Status());
    EXPECT_EQ(read(output), (Ints{0, input + 210}));
  }
}

TEST_P(Conformance, AGridOfAComputedSizeRunsEachBlockOnce) {
  for (const int32_t blocks : {1, 7, 100000}) {
    const BufferRef count = whole(buffer_of({0}));
    Ints expected(blocks + 1);
    const Buffer out = buffer_of(expected);
    std::iota(expected.begin(), expected.end() - 1, 1);
    ASSERT_EQ(
        run({dispatch(Kernel::AddConstant, {count, count}, blocks), dispatch(Kernel::BlockIds, {count, whole(out)})}),
        Status());
    EXPECT_EQ(read(out), expected);
  }
}

TEST_P(Conformance, ASubmissionCarriesItsSubnormalMode) {
  constexpr int32_t kSmallestNormal = 0x00800000;
  const Buffer out = buffer_of({-1});
  const auto commands = device->record({dispatch(Kernel::Halve, {whole(buffer_of({kSmallestNormal})), whole(out)})});
  for (const bool allow_inline : {false, true}) {
    for (const Subnormals mode : {Subnormals::Flush, Subnormals::Keep}) {
      ASSERT_EQ(outcome(submit({.commands = commands, .subnormals = mode, .allow_inline = allow_inline})), Status());
      EXPECT_EQ(read(out), Ints{mode == Subnormals::Flush ? 0 : kSmallestNormal / 2});
    }
  }
}

TEST_P(Conformance, AHostCallReadsAndWritesItsBindingsInOrder) {
  const Buffer cells = buffer_of({0, 0, 0});
  const auto repeat = [](std::span<const std::span<std::byte>> spans) {
    if (spans.size() != 2 || spans[0].size() != 4 || spans[1].size() != 8) return Status(Internal, "wrong spans");
    for (size_t i = 0; i < 8; ++i) spans[1][i] = spans[0][i % 4];
    return Status();
  };
  const BufferRef first{cells, 0, 4};
  ASSERT_EQ(run({Fill{first, 6, 4}, HostCall{repeat, {first, {Slot{0}, 4, 8}}}, Fill{first, 1, 4}}, {cells}), Status());
  EXPECT_EQ(read(cells), (Ints{1, 6, 6}));
}

TEST_P(Conformance, LoopsNestAndMayRunNoIteration) {
  for (const int32_t trips : {0, 1, 50}) {
    const Buffer state = buffer_of({0, 0, 0, 0});
    const auto cell = [&](int index) { return BufferRef{Slot{0}, 4 * index, 4}; };
    const BufferRef flag{Slot{0}, 12, 1};
    const auto add = [&](int index, int32_t n) { return dispatch(Kernel::AddConstant, {cell(index), cell(index)}, n); };
    const While inner{{dispatch(Kernel::Less, {cell(1), flag}, 3)}, flag, {add(1, 1), add(2, 1)}};
    const While outer{{dispatch(Kernel::Less, {cell(0), flag}, trips)}, flag, {inner, Fill{cell(1)}, add(0, 1)}};
    ASSERT_EQ(run({outer, add(2, 1000)}, {state}), Status());
    EXPECT_EQ(read(state), (Ints{trips, 0, 1000 + 3 * trips, 0}));
  }
}

TEST_P(Conformance, ALoopHandsOverItsRemainingIterations) {
  for (const int asked : {0, 3, 9}) {
    const Buffer state = buffer_of({0, 0});
    const BufferRef count{Slot{0}, 0, 4};
    const BufferRef flag{Slot{0}, 4, 1};
    int questions = 0;
    const While loop{.condition = {dispatch(Kernel::Less, {count, flag}, 5)},
                     .predicate = flag,
                     .body = {dispatch(Kernel::AddConstant, {count, count}, 1)},
                     .hands_over = [&] { return questions++ == asked; },
                     .rest = {dispatch(Kernel::AddConstant, {count, count}, 100)}};
    ASSERT_EQ(run({loop}, {state}), Status());
    EXPECT_EQ(read(state)[0], asked <= 5 ? asked + 100 : 5);
  }
}

TEST_P(Conformance, ACaseOutOfRangeTakesTheLastBranch) {
  const auto add = [&](int32_t n) { return dispatch(Kernel::AddConstant, {{Slot{0}, 4, 4}, {Slot{0}, 4, 4}}, n); };
  const BufferRef index{Slot{0}, 0, 4};
  const Commands commands = {Case{index, {{add(1), add(2)}, {}, {Case{index, {{add(10)}}}}, {add(20)}}}, add(100)};
  for (const auto& [choice, sum] :
       {std::pair{0, 103}, {1, 100}, {2, 110}, {3, 120}, {4, 120}, {-1, 120}, {INT32_MIN, 120}}) {
    const Buffer state = buffer_of({choice, 0});
    ASSERT_EQ(run(commands, {state}), Status());
    EXPECT_EQ(read(state), (Ints{choice, sum}));
  }
}

TEST_P(Conformance, MalformedCommandsAreRefused) {
  const Buffer buffer = buffer_of({0, 0});
  const BufferRef byte{buffer, 0, 1};
  const BufferRef word{buffer, 0, 4};
  const Commands malformed = {
      Fill{{buffer, 5, 4}},
      Fill{{Slot{0}, -1, 4}},
      Fill{{Slot{0}, INT64_MAX, 4}},
      Fill{{Slot{UINT32_MAX}, 0, 4}},
      Fill{word, 0, 8},
      Fill{{buffer, 0, 6}, 0, 3},
      Update{word, Bytes(3)},
      Copy{word, byte},
      Dispatch{},
      Dispatch{kernels, -1},
      Dispatch{kernels, static_cast<int>(kernels->entry_names().size())},
      HostCall{},
      While{{}, word, {}},
      While{{}, byte, {HostCall{}}},
      Case{byte, {{}}},
      Case{word, {}},
  };
  for (const Command& command : malformed)
    EXPECT_THROW(device->record({command}), Error) << &command - malformed.data();
}

TEST_P(Conformance, BuffersAreAlignedAndOutliveTheirDevice) {
  std::vector<Buffer> buffers;
  for (const int64_t size : {0, 1, 100, 65536, 70001, 3 << 20}) {
    const Buffer& buffer = buffers.emplace_back(device->allocate(size, Placement::Host));
    EXPECT_EQ(std::ssize(buffer.map()), size);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.map().data()) % kBufferAlignment, 0U);
  }
  device.reset();
  for (const Buffer& buffer : buffers) std::ranges::fill(buffer.map(), std::byte{1});
  EXPECT_EQ(buffers.back().map().back(), std::byte{1});
}

TEST_P(Conformance, ImpossibleSizesAreRefused) {
  for (const int64_t size : {int64_t{1} << 46, INT64_MAX}) {
    EXPECT_THAT(refusal([&] { device->allocate(size, Placement::Device); }),
                Fails(ResourceExhausted, std::to_string(size)));
  }
  EXPECT_THROW(device->allocate(-1, Placement::Device), Error);
}

TEST_P(Conformance, SlicesNestAndStayInside) {
  const Buffer slice = buffer_of({0, 1, 2, 3, 4}).slice(4, 12);
  EXPECT_EQ(read(slice.slice(4, 8)), (Ints{2, 3}));
  EXPECT_EQ(slice.slice(12, 0).size(), 0);
  for (const auto& [offset, length] : {std::pair<int64_t, int64_t>{-1, 1}, {0, -1}, {9, 4}, {13, 0}, {1, INT64_MAX}}) {
    EXPECT_THROW(slice.slice(offset, length), Error);
  }
}

TEST_P(Conformance, ImportedMemoryIsUsedInPlaceAndReleasedWithItsLastSlice) {
  Ints memory = {1, 2};
  const auto bytes = std::as_writable_bytes(std::span(memory));
  ASSERT_EQ(run({Fill{{device->import_host(bytes, nullptr), 4, 4}, 9, 4}}), Status());
  EXPECT_EQ(memory, (Ints{1, 9}));
  int releases = 0;
  Buffer slice = device->import_host(bytes, [&] { ++releases; }).slice(4, 4);
  EXPECT_EQ(releases, 0);
  slice = {};
  EXPECT_EQ(releases, 1);
}

TEST_P(Conformance, ExecutablesNameTheirEntries) {
  EXPECT_THAT(kernels->entry_names(), ::testing::ElementsAre("add_constant", "less", "block_ids", "spin", "halve"));
  EXPECT_THAT(refusal([&] { device->load({"punched-cards"}); }), Fails(Unimplemented, "punched-cards"));
  EXPECT_THROW(device->load({test_kernels(GetParam()).format, 42}), Error);
}

TEST_P(Conformance, DevicesOpenByNameAndByOrdinal) {
  const Driver& driver = **std::ranges::find(drivers(), GetParam(), &Driver::name);
  int ordinal = 0;
  for (const DeviceInfo& info : driver.devices()) {
    EXPECT_EQ(info.name, GetParam() + ':' + std::to_string(ordinal));
    EXPECT_FALSE(info.description.empty());
    EXPECT_EQ(open_device(info.name)->info().name, info.name);
    EXPECT_EQ(driver.open(ordinal++, {})->info().name, info.name);
  }
  EXPECT_EQ(refusal([&] { driver.open(ordinal, {}); }).code(), NotFound);
  EXPECT_THAT(refusal([] { open_device("abacus"); }), Fails(NotFound, device->info().name));
}

}  // namespace
}  // namespace hotstart::hal
