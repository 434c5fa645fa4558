#include "runtime/check.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "base/cpu.h"

namespace hotstart::runtime {
namespace {

using Kind = graph::Check::Kind;

constexpr float kInf = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kTiny = std::numeric_limits<float>::denorm_min();

template <class T>
std::optional<std::string> compare(const graph::Check& check, Dims shape, const std::vector<T>& actual,
                                   const std::vector<T>& expected) {
  return find_mismatch(check, {element_type_of<T>(), std::move(shape)}, std::as_bytes(std::span(actual)),
                       std::as_bytes(std::span(expected)));
}

template <class T>
bool holds(const graph::Check& check, T actual, T expected) {
  return !compare<T>(check, {}, {actual}, {expected});
}

TEST(Check, EqualIsExactButForNansAndZeros) {
  EXPECT_TRUE(holds({}, kNan, -kNan));
  EXPECT_TRUE(holds({}, 0.0F, -0.0F));
  EXPECT_FALSE(holds({}, 1.0F, std::nextafter(1.0F, 2.0F)));
  EXPECT_FALSE(holds({}, kNan, 1.0F));
  EXPECT_FALSE(holds({}, INT64_MAX, INT64_MAX - 1));
}

TEST(Check, ASubnormalIsNotZeroInAnyMode) {
  const ScopedSubnormals flush(Subnormals::Flush);
  EXPECT_FALSE(holds({}, kTiny, 0.0F));
}

TEST(Check, UlpsAreCountedAcrossZeroAndHaveTwoBounds) {
  const graph::Check two{.kind = Kind::WithinUlps, .min_ulps = 2, .max_ulps = 2};
  EXPECT_TRUE(holds(two, kTiny, -kTiny));
  EXPECT_TRUE(holds(two, 1.0, 1.0 + 0x2p-52));
  EXPECT_FALSE(holds(two, 1.0, 1.0 + 0x1p-52));
  EXPECT_FALSE(holds(two, 1.0, 1.0 + 0x3p-52));
}

TEST(Check, NothingFiniteIsCloseToInfinity) {
  for (const graph::Check check : {graph::Check{.kind = Kind::WithinUlps, .max_ulps = 3},
                                   graph::Check{.kind = Kind::WithinTolerance, .tolerance = 1e300}}) {
    EXPECT_FALSE(holds(check, std::numeric_limits<float>::max(), kInf));
    EXPECT_FALSE(holds(check, -kInf, kInf));
    EXPECT_TRUE(holds(check, kInf, kInf));
    EXPECT_TRUE(holds(check, kNan, kNan));
  }
}

TEST(Check, ToleranceIsAbsolute) {
  const graph::Check check{.kind = Kind::WithinTolerance, .tolerance = 0.25};
  EXPECT_TRUE(holds(check, 0.0, 0.25));
  EXPECT_FALSE(holds(check, 1e6, 1e6 + 0.5));
}

TEST(Check, AMismatchGivesTheFirstIndexAndBothValues) {
  EXPECT_EQ(compare<int8_t>({}, {2, 3}, {0, 0, 0, -7, 0, 1}, {0, 0, 0, 65, 0, 2}),
            "check failed for 2 of 6 elements, first at [1, 0]: got -7, expected 65");
  EXPECT_EQ(compare<float>({.kind = Kind::WithinUlps, .max_ulps = 3}, {}, {1.0F}, {1.000001F}),
            "check failed: got 1, expected 1.000001 within 3 ULP (they are 8 apart)");
  EXPECT_EQ(compare<float>({}, {3, 0}, {}, {}), std::nullopt);
}

}  // namespace
}  // namespace hotstart::runtime
