#include "dispatch/policy.h"

#include <gtest/gtest.h>

namespace hotstart::dispatch {
namespace {

void do_nothing(void* const*, const void*, const KernelContext*) {}

Kernel::Code prebuilt() { return {do_nothing}; }

/// Each call makes a fusion of its own; those of one extent are equal.
KernelRegistry::Key work(int64_t extent, Isa isa = Isa::Avx2) {
  return {std::make_shared<graph::Fusion>(graph::Fusion{.extents = {extent}}), isa};
}

TEST(Policy, AutoFollowsWhatTheRegistryHolds) {
  KernelRegistry registry;
  const auto way = [&](const KernelRegistry::Key& key) { return choose_route(DispatchMode::Auto, registry, key).way; };
  EXPECT_EQ(way(work(5)), Way::PlanUntilHot);
  std::shared_ptr<Kernel> kernel = registry.find_or_add(work(5), prebuilt);
  EXPECT_EQ(way(work(5)), Way::PlanUntilHot);
  kernel->make();
  EXPECT_EQ(way(work(5)), Way::Standalone);
  EXPECT_EQ(way(work(6)), Way::PlanUntilHot);
  EXPECT_EQ(way(work(5, Isa::Baseline)), Way::PlanUntilHot);
  kernel.reset();
  EXPECT_EQ(way(work(5)), Way::PlanUntilHot);
}

TEST(Policy, AutoPassesOverAKernelOfSeveralLaunches) {
  Kernel kernel(prebuilt, /*launches=*/2);
  kernel.make();
  EXPECT_EQ(choose_route(DispatchMode::Auto, &kernel).way, Way::Plan);
  EXPECT_EQ(choose_route(DispatchMode::Standalone, &kernel).way, Way::Standalone);
}

TEST(Policy, TheOtherModesNeverChangeTheirWay) {
  Kernel ready(prebuilt);
  ready.make();
  for (const Kernel* offered : {&ready, static_cast<Kernel*>(nullptr)}) {
    EXPECT_EQ(choose_route(DispatchMode::Dynamic, offered).way, Way::Plan);
    EXPECT_EQ(choose_route(DispatchMode::Standalone, offered).way, Way::Standalone);
  }
}

TEST(Registry, EqualWorkSharesAKernelThatGoesWithItsLastUser) {
  KernelRegistry registry;
  int made = 0;
  std::weak_ptr<int> code;
  const auto make = [&] {
    const auto owner = std::make_shared<int>(++made);
    code = owner;
    return Kernel::Code{do_nothing, owner};
  };
  std::shared_ptr<Kernel> first = registry.find_or_add(work(5), make);
  std::shared_ptr<Kernel> second = registry.find_or_add(work(5), make);
  first->make();
  second->make();
  EXPECT_EQ(made, 1);
  first.reset();
  EXPECT_FALSE(code.expired());
  second.reset();
  EXPECT_TRUE(code.expired());
  EXPECT_EQ(registry.size(), 0);
}

TEST(Registry, AKernelTurnsHotOnce) {
  Kernel kernel(prebuilt);
  EXPECT_FALSE(kernel.add_heat(60, 100));
  EXPECT_TRUE(kernel.add_heat(60, 100));
  EXPECT_FALSE(kernel.add_heat(60, 100));
  EXPECT_EQ(kernel.heat(), 180);
}

}  // namespace
}  // namespace hotstart::dispatch
