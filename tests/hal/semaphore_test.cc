#include "hal/semaphore.h"

#include <thread>

#include "hal/conformance.h"

namespace hotstart::hal {
namespace {

using enum StatusCode;

const Status kBroken(DataLoss, "the disk caught fire");

TEST(Semaphore, QuerySeesTheInitialValueAndRisingSignals) {
  Semaphore semaphore(3);
  EXPECT_EQ(semaphore.query(), 3U);
  for (const uint64_t value : {uint64_t{4}, uint64_t{100}, Semaphore::kFailureValue - 1}) {
    EXPECT_EQ(semaphore.signal(value), Status());
    EXPECT_EQ(semaphore.query(), value);
    EXPECT_EQ(semaphore.status(), Status());
  }
}

TEST(Semaphore, RefusesStaleValuesAndTheFailureRange) {
  Semaphore semaphore(5);
  for (const uint64_t value : {uint64_t{4}, uint64_t{5}, Semaphore::kFailureValue, Semaphore::kStatusBit | 1}) {
    EXPECT_THAT(semaphore.signal(value), Fails(InvalidArgument, std::to_string(value)));
  }
  EXPECT_EQ(semaphore.wait(Semaphore::kFailureValue).code(), InvalidArgument);
  EXPECT_THROW(semaphore.fail(Status()), Error);
  EXPECT_THROW(semaphore.fail_with_value(7), Error);
  EXPECT_THROW(semaphore.fail_with_value(Semaphore::kStatusBit | 64), Error);
  EXPECT_THROW(Semaphore{Semaphore::kFailureValue}, Error);
  EXPECT_EQ(semaphore.query(), 5U);
}

TEST(Semaphore, ReachedValuesCanBeWaitedForAgainAndAgain) {
  Semaphore semaphore(2);
  for (const uint64_t value : {0, 1, 2, 2, 2}) EXPECT_EQ(semaphore.wait(value, Deadline()), Status());
  EXPECT_EQ(wait_all({}), Status());
  EXPECT_EQ(wait_any({}), Status());
}

TEST(Semaphore, ExpiryChangesNothing) {
  Semaphore semaphore;
  EXPECT_EQ(semaphore.wait(1, Deadline()).code(), DeadlineExceeded);
  EXPECT_EQ(semaphore.wait(1, in_ms(2)).code(), DeadlineExceeded);
  EXPECT_EQ(semaphore.query(), 0U);
  EXPECT_EQ(semaphore.signal(1), Status());
  EXPECT_EQ(semaphore.wait(1), Status());
}

TEST(Semaphore, ASignalPastTheTargetWakesEveryWaiter) {
  const Timepoint first = new_timepoint();
  const Timepoint second = new_timepoint();
  std::vector<std::jthread> waiters;
  for (uint64_t value = 1; value <= 4; ++value) {
    waiters.emplace_back([=] { EXPECT_EQ(wait_all({{first, {second.semaphore, value}}}), Status()); });
  }
  EXPECT_TRUE(stays_pending(first));
  reach({second.semaphore, 9});
  reach(first);
}

TEST(Semaphore, WaitAllNeedsAllAndWaitAnyNeedsOne) {
  const std::vector list = {new_timepoint(), new_timepoint()};
  EXPECT_EQ(wait_any(list, in_ms(1)).code(), DeadlineExceeded);
  std::jthread waiter([&] { EXPECT_EQ(wait_any(list), Status()); });
  EXPECT_TRUE(stays_pending(list[0]));
  reach(list[1]);
  waiter.join();
  EXPECT_EQ(wait_any(list, Deadline()), Status());
  EXPECT_EQ(wait_all(list, in_ms(1)).code(), DeadlineExceeded);
  reach(list[0]);
  EXPECT_EQ(wait_all(list, Deadline()), Status());
}

TEST(Semaphore, PingPong) {
  constexpr uint64_t kRounds = 500;
  Semaphore ping;
  Semaphore pong;
  uint64_t ball = 0;
  const std::jthread partner([&] {
    for (uint64_t round = 1; round <= kRounds; ++round) {
      ASSERT_EQ(ping.wait(round), Status());
      ++ball;
      ASSERT_EQ(pong.signal(round), Status());
    }
  });
  for (uint64_t round = 1; round <= kRounds; ++round) {
    ++ball;
    ASSERT_EQ(ping.signal(round), Status());
    ASSERT_EQ(pong.wait(round), Status());
  }
  EXPECT_EQ(ball, 2 * kRounds);
}

TEST(Semaphore, EveryStatusSurvivesTheWord) {
  for (int code = 1; code <= static_cast<int>(Unauthenticated); ++code) {
    for (const std::string& message : {std::string(), std::string("a\0b", 3), std::string(1000, 'x')}) {
      const Status status(static_cast<StatusCode>(code), message);
      Semaphore semaphore;
      Status heard;
      semaphore.when_reached(1, [&](const Status& failure) { heard = failure; });
      semaphore.fail(status);
      EXPECT_GE(semaphore.query(), Semaphore::kStatusBit);
      EXPECT_EQ(semaphore.status(), status);
      EXPECT_EQ(semaphore.wait(1), status);
      EXPECT_EQ(heard, status);
    }
  }
}

TEST(Semaphore, AFailureValueWithoutAStatusIsAnInternalError) {
  for (const uint64_t value : {Semaphore::kFailureValue, Semaphore::kFailureValue + 1, Semaphore::kStatusBit - 1}) {
    Semaphore semaphore;
    semaphore.fail_with_value(value);
    EXPECT_EQ(semaphore.query(), value);
    EXPECT_EQ(semaphore.wait(1).code(), Internal);
  }
}

TEST(Semaphore, TheFirstFailureStaysAndCoversTheWholeTimeline) {
  Semaphore semaphore(2);
  semaphore.fail(kBroken);
  semaphore.fail(Status(Aborted, "later"));
  semaphore.fail_with_value(Semaphore::kFailureValue);
  EXPECT_EQ(semaphore.signal(3), kBroken);
  EXPECT_EQ(semaphore.wait(1), kBroken);
}

TEST(Semaphore, OneFailedMemberEndsAWaitForAList) {
  const std::vector list = {new_timepoint(), new_timepoint()};
  {
    const std::jthread all([&] { EXPECT_EQ(wait_all(list), kBroken); });
    const std::jthread any([&] { EXPECT_EQ(wait_any(list), kBroken); });
    EXPECT_TRUE(stays_pending(list[1]));
    list[1].semaphore->fail(kBroken);
  }
  reach(list[0]);
  EXPECT_EQ(wait_all(list), kBroken);
}

TEST(Semaphore, CallbacksRunOnceWhenDueUnlessForgotten) {
  std::vector<std::pair<int, StatusCode>> calls;
  {
    Semaphore semaphore(1);
    const auto watch = [&](int value) {
      return semaphore.when_reached(value,
                                    [&, value](const Status& status) { calls.emplace_back(value, status.code()); });
    };
    for (const int value : {9, 4, 2, 1}) watch(value);
    semaphore.forget(watch(3));
    EXPECT_EQ(semaphore.signal(4), Status());
  }
  EXPECT_EQ(calls, (decltype(calls){{1, Ok}, {2, Ok}, {4, Ok}, {9, Cancelled}}));
}

TEST(Semaphore, AWaiterMayDestroyItAsSoonAsItIsReached) {
  for (int round = 0; round < 100; ++round) {
    auto semaphore = std::make_unique<Semaphore>();
    const std::jthread signaller([borrowed = semaphore.get()] { EXPECT_EQ(borrowed->signal(1), Status()); });
    EXPECT_EQ(semaphore->wait(1), Status());
    semaphore.reset();
  }
}

}  // namespace
}  // namespace hotstart::hal
