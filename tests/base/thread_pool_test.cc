#include "base/thread_pool.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <pthread.h>

#include <atomic>
#include <chrono>
#include <latch>
#include <thread>
#include <vector>

#include "base/cpu.h"

namespace hotstart {
namespace {

using ::testing::Each;

class PoolOfThreads : public ::testing::TestWithParam<int> {
 protected:
  /// Runs `f(index)` on every thread of the pool at once.
  template <class F>
  void on_every_thread(const F& f) {
    std::latch arrived(pool.threads());
    pool.parallel_for(pool.threads(), [&](int64_t index) {
      arrived.arrive_and_wait();
      f(index);
    });
  }

  ThreadPool pool{GetParam()};
};

TEST_P(PoolOfThreads, RunsEachIndexOnce) {
  for (const int64_t count : {0, 1, 2, 3, 5, 7, 64, 1000, 100003}) {
    std::vector<int> runs(count);
    pool.parallel_for(count, [&](int64_t index) { ++runs[index]; });
    EXPECT_THAT(runs, Each(1)) << count;
  }
}

TEST_P(PoolOfThreads, EachJobSeesTheOneBefore) {
  constexpr int kJobs = 20000;
  std::vector<int> from(7);
  std::vector<int> to(7);
  for (int job = 0; job < kJobs; ++job) {
    pool.parallel_for(7, [&](int64_t index) { to[index] = from[(index + 3) % 7] + 1; });
    from.swap(to);
  }
  EXPECT_THAT(from, Each(kJobs));
}

TEST_P(PoolOfThreads, SleepingWorkersAndCallersWake) {
  std::vector<int> runs(pool.threads());
  for (int round = 0; round < 5; ++round) {
    on_every_thread([&](int64_t index) {
      std::this_thread::sleep_for(std::chrono::milliseconds(index));
      ++runs[index];
    });
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  EXPECT_THAT(runs, Each(5));
}

TEST_P(PoolOfThreads, Nests) {
  std::vector<int> runs(400);
  pool.parallel_for(20,
                    [&](int64_t row) { pool.parallel_for(20, [&](int64_t column) { ++runs[row * 20 + column]; }); });
  EXPECT_THAT(runs, Each(1));
}

TEST_P(PoolOfThreads, ServesConcurrentCallers) {
  std::vector<std::vector<int>> runs(3, std::vector<int>(33));
  std::vector<std::jthread> callers;
  callers.reserve(runs.size());
  for (std::vector<int>& own : runs) {
    callers.emplace_back([&] {
      for (int job = 0; job < 2000; ++job) pool.parallel_for(33, [&](int64_t index) { ++own[index]; });
    });
  }
  callers.clear();
  EXPECT_THAT(runs, Each(Each(2000)));
}

TEST_P(PoolOfThreads, ACallerFinishesWhileEveryWorkerIsHeld) {
  std::latch held(pool.threads());
  std::latch released(1);
  const std::jthread holder([&] {
    pool.parallel_for(pool.threads(), [&](int64_t) {
      held.count_down();
      released.wait();
    });
  });
  held.wait();
  std::atomic<int64_t> sum = 0;
  pool.parallel_for(100, [&](int64_t index) { sum += index; });
  EXPECT_EQ(sum, 4950);
  released.count_down();
}

TEST_P(PoolOfThreads, TasksRunInTheCallersMode) {
  for (const Subnormals mode : {Subnormals::Flush, Subnormals::Keep, Subnormals::Flush}) {
    const ScopedSubnormals scope(mode);
    std::vector<Subnormals> seen(pool.threads());
    on_every_thread([&](int64_t index) { seen[index] = current_subnormals(); });
    EXPECT_THAT(seen, Each(mode));
  }
}

TEST_P(PoolOfThreads, StacksHoldTwoMegabytes) {
  const std::thread::id caller = std::this_thread::get_id();
  on_every_thread([&](int64_t) {
    if (std::this_thread::get_id() == caller) return;
    pthread_attr_t attributes;
    size_t bytes = 0;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstacksize(&attributes, &bytes);
    pthread_attr_destroy(&attributes);
    EXPECT_GE(bytes, size_t{2} << 20);
  });
  EXPECT_EQ(pool.threads(), GetParam());
}

TEST_P(PoolOfThreads, ThrowsTheExceptionOfTheLowestIndexAndGoesOn) {
  for (int64_t first = 0; first < 1000; first += 37) {
    std::vector<int> runs(1000);
    const auto failing = [&](int64_t index) {
      ++runs[index];
      if (index >= first && index % 3 == first % 3) throw std::runtime_error(std::to_string(index));
    };
    EXPECT_THAT([&] { pool.parallel_for(1000, failing); },
                ::testing::ThrowsMessage<std::runtime_error>(std::to_string(first)));
    runs.resize(first + 1);
    EXPECT_THAT(runs, Each(1));
  }
}

INSTANTIATE_TEST_SUITE_P(Pool, PoolOfThreads, ::testing::Values(1, 2, 5), ::testing::PrintToStringParamName());

TEST(AvailableCores, FollowsTheAffinityMask) {
  std::jthread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(available_cores(), 1);
  }).join();
}

}  // namespace
}  // namespace hotstart
