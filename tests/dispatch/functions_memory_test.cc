// The families that move elements or steer the walk, against plain loops.

#include <numeric>

#include "dispatch/functions_support.h"

namespace hotstart::dispatch {
namespace {

using enum ElementType;

int64_t one_of(std::initializer_list<int64_t> choices, std::mt19937_64& random) {
  return choices.begin()[random() % choices.size()];
}

/// A Layout, and the offset of each element from the tile's first.
struct Tile {
  Words words;
  Words offsets{0};
  int64_t lowest = 0;
  int64_t span = 0;

  int64_t size() const { return std::ssize(offsets); }
};

/// Permuted, padded, stepped and reversed axes. Two elements share an address only if `may_repeat`.
Tile random_tile(bool may_repeat, std::mt19937_64& random) {
  const int64_t rank = one_of({1, 2, 2, 3, 4}, random);
  Words extents(rank);
  int64_t room = 3000;
  for (int64_t& extent : extents) {
    extent = std::min(room, random() % 2 == 0 ? one_of({1, 2, 3, 4, 8, 16, 32, 64, 129, 300}, random)
                                              : static_cast<int64_t>(1 + random() % 70));
    room /= extent;
  }
  std::ranges::shuffle(extents, random);

  Words order(rank);
  std::iota(order.rbegin(), order.rend(), 0);
  if (random() % 2 == 0) std::ranges::shuffle(order, random);
  Words strides(rank);
  int64_t stride = one_of({1, 1, 1, 2, 3}, random);
  for (const int64_t axis : order) {
    strides[axis] = stride * one_of({1, 1, 1, 1, -1, may_repeat ? 0 : 1}, random);
    stride = stride * extents[axis] + one_of({0, 0, 1, 5}, random);
  }

  Tile tile{{rank}};
  for (int64_t axis = 0; axis < rank; ++axis) {
    tile.words.insert(tile.words.end(), {extents[axis], strides[axis]});
    Words offsets;
    for (const int64_t outer : tile.offsets) {
      for (int64_t i = 0; i < extents[axis]; ++i) offsets.push_back(outer + i * strides[axis]);
    }
    tile.offsets = offsets;
  }
  tile.lowest = std::ranges::min(tile.offsets);
  tile.span = std::ranges::max(tile.offsets) - tile.lowest + 1;
  return tile;
}

constexpr int kTiles = 400;

TEST(Functions, LoadFollowsAnyLayout) {
  std::mt19937_64 random(1);
  for (const FunctionKey& key : keys_of(Family::Load)) {
    for (int round = 0; round < kTiles; ++round) {
      const Tile tile = random_tile(true, random);
      const Elements source = random_elements(key.type, tile.span, random);
      Elements expected;
      for (const int64_t offset : tile.offsets) expected.push_back(source[offset - tile.lowest]);
      Memory memory;
      const Step step{id_of(key),
                      0,
                      0,
                      memory.add(Elements(tile.size(), Scalar{key.type})),
                      {memory.add(source, -tile.lowest)},
                      memory.add_words(tile.words)};
      ASSERT_TRUE(memory.gives({step}, step.out, expected)) << testing::PrintToString(tile.words);
    }
  }
}

/// The functions write zeros outside the buffer for every type, though they need to only for bytes.
TEST(Functions, LoadClippedReadsOnlyItsBuffer) {
  std::mt19937_64 random(2);
  for (const FunctionKey& key : keys_of(Family::LoadClipped)) {
    for (int round = 0; round < kTiles; ++round) {
      Tile tile = random_tile(true, random);
      const auto cut = [&] {
        return one_of({0, 0, 1, 2, -3, static_cast<int64_t>(random() % (tile.span + 2))}, random);
      };
      const int64_t start = tile.lowest + cut();
      const int64_t size = std::max<int64_t>(0, tile.lowest + tile.span - cut() - start);
      const Elements source = random_elements(key.type, size, random);
      Elements expected;
      for (const int64_t offset : tile.offsets) {
        expected.push_back(offset >= start && offset < start + size ? source[offset - start] : Scalar{key.type});
      }
      tile.words.push_back(size * size_of(key.type));
      Memory memory;
      const Operand buffer = memory.add(source);
      const Operand first{buffer.base, static_cast<int32_t>(-start * size_of(key.type))};
      const Step step{id_of(key),
                      0,
                      0,
                      memory.add(Elements(tile.size(), Scalar{key.type, 7})),
                      {first, buffer},
                      memory.add_words(tile.words)};
      ASSERT_TRUE(memory.gives({step}, step.out, expected)) << testing::PrintToString(tile.words) << " from " << start;
    }
  }
}

TEST(Functions, StoreFollowsAnyLayout) {
  std::mt19937_64 random(3);
  for (const FunctionKey& key : keys_of(Family::Store)) {
    for (int round = 0; round < kTiles; ++round) {
      const Tile tile = random_tile(false, random);
      const bool is_one = round % 4 == 0;
      const Elements source = random_elements(key.type, is_one ? 1 : tile.size(), random);
      Elements target = random_elements(key.type, tile.span, random);
      Memory memory;
      const Step step{
          id_of(key), is_one, 0, memory.add(target, -tile.lowest), {memory.add(source)}, memory.add_words(tile.words)};
      for (int64_t i = 0; i < tile.size(); ++i) target[tile.offsets[i] - tile.lowest] = source[is_one ? 0 : i];
      ASSERT_TRUE(memory.gives({step}, step.out, target)) << testing::PrintToString(tile.words);
    }
  }
}

void append_term(Words& words, Memory& memory, ElementType type, int64_t value, int64_t stride) {
  const Term term{memory.add_integers(type, {value}), size_of(type), stride};
  std::ranges::copy(std::bit_cast<std::array<int64_t, 3>>(term), std::back_inserter(words));
}

TEST(Functions, RampAddsCoordinatesAndTermsAndWraps) {
  std::mt19937_64 random(4);
  for (const FunctionKey& key : keys_of(Family::Ramp)) {
    for (int round = 0; round < kTiles; ++round) {
      Tile tile = random_tile(true, random);
      const int64_t start = one_of({0, -9, INT32_MAX - 20, INT64_MAX - 20}, random);
      Memory memory;
      tile.words.insert(tile.words.end(), {start, 2});
      append_term(tile.words, memory, I32, -3, 5);
      append_term(tile.words, memory, I64, int64_t{1} << 33, round % 2);
      const uint64_t sum = static_cast<uint64_t>(start) - 15 + (static_cast<uint64_t>(round % 2) << 33);
      Elements expected;
      for (const int64_t offset : tile.offsets)
        expected.push_back(Scalar::from_int(key.type, static_cast<int64_t>(sum + offset)));
      const Step step{
          id_of(key), 0, 0, memory.add(Elements(tile.size(), Scalar{key.type})), {}, memory.add_words(tile.words)};
      ASSERT_TRUE(memory.gives({step}, step.out, expected)) << testing::PrintToString(tile.words);
    }
  }
}

/// Rows overlap, and a masked one has an offset that must not be followed.
testing::AssertionResult check_indexed(const FunctionKey& key, int count, int length, int stride, bool is_masked,
                                       std::mt19937_64& random) {
  constexpr int kStarts = 20;
  const int reach = (length - 1) * std::abs(stride);
  const int origin = kStarts / 2 + (stride < 0 ? reach : 0);
  Elements table = random_elements(key.type, kStarts + reach, random);
  Elements tile = random_elements(key.type, count * length, random);
  const Elements mask = random_elements(Bool, count, random);
  const auto is_skipped = [&](int row) { return is_masked && mask[row].bits == 0; };
  Words offsets(count);
  for (int r = 0; r < count; ++r)
    offsets[r] = is_skipped(r) ? INT32_MIN : static_cast<int64_t>(random() % kStarts) - kStarts / 2;

  Memory memory;
  Step step{id_of(key),
            is_masked,
            count,
            memory.add(table, origin),
            {memory.add(tile), memory.add_integers(key.to, offsets), memory.add(mask)},
            memory.add_words({length, stride})};
  const bool gathers = key.family == Family::Gather;
  if (gathers) std::swap(step.out, step.in[0]);
  for (int r = 0; r < count; ++r) {
    for (int i = 0; i < length; ++i) {
      Scalar& element = tile[r * length + i];
      if (is_skipped(r)) {
        element.bits = 0;
        continue;
      }
      Scalar& entry = table[origin + offsets[r] + i * stride];
      if (gathers) {
        element = entry;
      } else {
        entry = key.family == Family::Scatter ? element : evaluate(key.op, key.type, std::array{entry, element});
      }
    }
  }
  return memory.gives({step}, step.out, gathers ? tile : table) << " length " << length << " stride " << stride;
}

TEST(Functions, GatherScatterAndUpdateGoRowByRow) {
  std::mt19937_64 random(5);
  for (const Family family : {Family::Gather, Family::Scatter, Family::Update}) {
    for (const FunctionKey& key : keys_of(family)) {
      for (const int length : {1, 2, 3, 16, 37, 255}) {
        for (const int stride : {1, 3, -1, 0}) {
          const auto count = static_cast<int>(one_of({1, 4, length < 16 ? 23 : 9}, random));
          const ScopedSubnormals mode(random() % 2 == 0 ? Subnormals::Flush : Subnormals::Keep);
          for (const bool is_masked : {false, true})
            ASSERT_TRUE(check_indexed(key, count, length, stride, is_masked, random));
        }
      }
    }
  }
}

TEST(Functions, RepeatAndPointMakeNestedLoops) {
  Memory memory;
  const Operand table = memory.add_integers(I32, {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0});
  const Operand clock = memory.add_integers(I32, {0, 1});
  const Operand pointer = memory.add({});
  const Operand outer = memory.add_words({0});
  const Operand inner = memory.add_words({0});
  Words place{4, 2};
  for (const Term term : {Term{outer, 8, 24}, Term{inner, 8, 4}}) {
    std::ranges::copy(std::bit_cast<std::array<int64_t, 3>>(term), std::back_inserter(place));
  }
  const FunctionId add = id_of({Family::Apply, I32, graph::ScalarOp::Add});
  const FunctionId repeat = id_of({Family::Repeat});
  const std::vector<Step> steps{
      {id_of({Family::Point}), 0, 0, pointer, {table}, memory.add_words(place)},
      {add, 0, 1, clock, {clock, {clock.base, 4}}},
      {add, 0, 1, pointer, {pointer, clock}},
      {repeat, 0, 3, inner, {}, memory.add_words({2, 5})},
      {repeat, 0, 4, outer, {}, memory.add_words({1, 2})},
  };
  Elements expected;
  for (const int value : {0, 1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6}) expected.push_back(Scalar::of(value));
  EXPECT_TRUE(memory.gives(steps, table, expected, &clock));
}

}  // namespace
}  // namespace hotstart::dispatch
