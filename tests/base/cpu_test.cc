#include "base/cpu.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cfenv>
#include <fstream>
#include <iterator>
#include <set>
#include <string>

namespace hotstart {
namespace {

uint32_t product_bits(float a, float b) {
  const volatile float left = a;
  const volatile float right = b;
  const volatile float result = left * right;
  return std::bit_cast<uint32_t>(float{result});
}

TEST(Subnormals, FlushAppliesToOperandsAndResultsUntilItsScopeEnds) {
  const ScopedSubnormals keep(Subnormals::Keep);
  {
    const ScopedSubnormals flush(Subnormals::Flush);
    EXPECT_EQ(current_subnormals(), Subnormals::Flush);
    EXPECT_EQ(product_bits(0x1p-126F, 0.5F), 0U);
    EXPECT_EQ(product_bits(0x1p-127F, 2.0F), 0U);
  }
  EXPECT_EQ(current_subnormals(), Subnormals::Keep);
  EXPECT_EQ(product_bits(0x1p-126F, 0.5F), 0x00400000U);
  EXPECT_EQ(product_bits(0x1p-127F, 2.0F), 0x00800000U);
}

TEST(Subnormals, AScopeRoundsToNearestAndRestoresTheCallersRounding) {
  constexpr float kJustAboveOne = 0x1.000002p0F;
  std::fesetround(FE_UPWARD);
  {
    const ScopedSubnormals keep(Subnormals::Keep);
    EXPECT_EQ(product_bits(kJustAboveOne, kJustAboveOne), 0x3f800002U);
  }
  EXPECT_EQ(product_bits(kJustAboveOne, kJustAboveOne), 0x3f800003U);
  std::fesetround(FE_TONEAREST);
}

TEST(HostIsa, AgreesWithTheKernel) {
  std::ifstream file("/proc/cpuinfo");
  const std::set<std::string> words(std::istream_iterator<std::string>(file), {});
  const auto has = [&](std::initializer_list<std::string> flags) {
    return std::ranges::all_of(flags, [&](const std::string& flag) { return words.contains(flag); });
  };
  Isa expected = Isa::Baseline;
  if (has({"avx2", "fma", "bmi1", "bmi2", "f16c", "movbe", "abm"})) expected = Isa::Avx2;
  if (has({"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"})) expected = Isa::Avx512;
  EXPECT_EQ(host_isa(), expected);
}

}  // namespace
}  // namespace hotstart
