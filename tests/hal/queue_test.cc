#include <stop_token>
#include <thread>

#include "hal/conformance.h"

namespace hotstart::hal {
namespace {

using enum StatusCode;

const Status kBroken(DataLoss, "the disk caught fire");

TEST_P(Conformance, ASubmissionWithoutCommandsSignals) { EXPECT_EQ(outcome(submit({})), Status()); }

TEST_P(Conformance, AllWaitsComeBeforeAllSignals) {
  const std::vector waits = {new_timepoint(), new_timepoint()};
  const std::vector signals = {new_timepoint(), new_timepoint()};
  const Timepoint done = submit({.waits = waits, .signals = signals, .allow_inline = true});
  reach(waits[1]);
  EXPECT_TRUE(stays_pending(done));
  reach(waits[0]);
  EXPECT_EQ(wait_all(signals), Status());
}

TEST_P(Conformance, TheHostWaitsForItsOwnAndTheDevicesSignalsTogether) {
  const std::vector both = {new_timepoint(), submit({})};
  EXPECT_EQ(wait_any(both), Status());
  EXPECT_EQ(wait_all(both, in_ms(1)).code(), DeadlineExceeded);
  reach(both[0]);
  EXPECT_EQ(wait_all(both), Status());
}

TEST_P(Conformance, AChainMayBeSubmittedBackwards) {
  constexpr int kLinks = 20;
  Ints start(kLinks + 1);
  const Buffer cells = buffer_of(start);
  const auto timeline = std::make_shared<Semaphore>();
  for (int link = kLinks; link >= 1; --link) {
    const Dispatch step = dispatch(Kernel::AddConstant, {{cells, 4 * (link - 1), 4}, {cells, 4 * link, 4}}, 1);
    submit(
        {.waits = {{timeline, link - 1ULL}}, .signals = {{timeline, link + 0ULL}}, .commands = device->record({step})});
  }
  ASSERT_EQ(outcome({timeline, kLinks}), Status());
  EXPECT_EQ(read(cells).back(), kLinks);
}

TEST_P(Conformance, OneSignalReleasesAllThatWaitForItsValueOrLess) {
  const auto timeline = std::make_shared<Semaphore>();
  std::vector<Timepoint> early;
  for (const uint64_t value : {1, 2, 2, 3}) early.push_back(submit({.waits = {{timeline, value}}}));
  const Timepoint late = submit({.waits = {{timeline, 4}}});
  submit({.signals = {{timeline, 3}}});
  EXPECT_EQ(wait_all(early), Status());
  EXPECT_EQ(outcome(submit({.waits = {{timeline, 2}}})), Status());
  EXPECT_TRUE(stays_pending(late));
  reach({timeline, 4});
  EXPECT_EQ(outcome(late), Status());
}

TEST_P(Conformance, WorkCanWaitForBothWorkAndTheHost) {
  const Timepoint host = new_timepoint();
  const Timepoint producer = submit({});
  const Timepoint consumer = submit({.waits = {producer, host}});
  EXPECT_EQ(outcome(producer), Status());
  EXPECT_TRUE(stays_pending(consumer));
  reach(host);
  EXPECT_EQ(outcome(consumer), Status());
}

TEST_P(Conformance, AFailureSkipsAndFailsExactlyItsDependants) {
  const Buffer cell = buffer_of({0});
  const auto write = device->record({Fill{whole(cell), 1, 4}});
  const Timepoint bad = new_timepoint();
  const Timepoint good = new_timepoint();
  const Timepoint finished = submit({});
  const Timepoint direct = submit({.waits = {good, bad}, .commands = write});
  const Timepoint indirect = submit({.waits = {direct}, .commands = write});
  const Timepoint unrelated = submit({.waits = {good}});
  bad.semaphore->fail(kBroken);
  EXPECT_EQ(outcome(direct), kBroken);
  EXPECT_EQ(outcome(indirect), kBroken);
  EXPECT_EQ(outcome(submit({.waits = {bad}, .commands = write, .allow_inline = true})), kBroken);
  reach(good);
  EXPECT_EQ(outcome(unrelated), Status());
  EXPECT_EQ(outcome(finished), Status());
  EXPECT_EQ(read(cell), Ints{0});
}

TEST_P(Conformance, EveryStatusPassesThroughAQueueWhole) {
  for (int code = 1; code <= static_cast<int>(Unauthenticated); ++code) {
    for (const char* message : {"", "with a message"}) {
      const Status status(static_cast<StatusCode>(code), message);
      const Timepoint source = submit({.commands = device->record({HostCall{[&](auto) { return Status(status); }}})});
      EXPECT_EQ(outcome(submit({.waits = {source}})), status);
    }
  }
}

TEST_P(Conformance, AFailureTravelsDownALongChain) {
  const Timepoint head = new_timepoint();
  Timepoint tail = head;
  for (int link = 0; link < 30000; ++link) tail = submit({.waits = {tail}});
  head.semaphore->fail(kBroken);
  EXPECT_EQ(outcome(tail), kBroken);
}

TEST_P(Conformance, AStaleSignalFailsItsSemaphore) {
  const auto timeline = std::make_shared<Semaphore>(5);
  EXPECT_EQ(outcome(submit({.signals = {{timeline, 5}}})), Status());
  EXPECT_EQ(timeline->status().code(), InvalidArgument);
}

TEST_P(Conformance, MalformedSubmissionsAreRefused) {
  const Timepoint signal = new_timepoint();
  const auto commands = device->record({Fill{{Slot{1}, 4, 4}}});
  const Buffer word = buffer_of({0});
  EXPECT_THAT(refusal([&] { submit({.signals = {signal}, .commands = commands, .bindings = {word}}); }),
              Fails(InvalidArgument, "2 slots"));
  EXPECT_THAT(refusal([&] { submit({.signals = {signal}, .commands = commands, .bindings = {word, word}}); }),
              Fails(InvalidArgument, "slot 1 needs 8 bytes"));
  EXPECT_THROW(submit({.waits = {Timepoint{}}, .signals = {signal}}), Error);
  EXPECT_THROW(submit({.signals = {{signal.semaphore, Semaphore::kFailureValue}}}), Error);
  EXPECT_THROW(submit({.signals = {signal}, .commit = {word}}), Error);
  EXPECT_THROW(device->queue(device->queue_count()), Error);
  EXPECT_EQ(signal.semaphore->query(), 0U);
}

TEST_P(Conformance, BindingsLiveUntilTheWorkEndsAndNoLonger) {
  Ints memory = {0};
  std::atomic<int> releases = 0;
  const Timepoint gate = new_timepoint();
  const Timepoint done =
      submit({.waits = {gate},
              .commands = device->record({Fill{{Slot{0}, 0, 4}, 7, 4}}),
              .bindings = {device->import_host(std::as_writable_bytes(std::span(memory)), [&] { ++releases; })}});
  EXPECT_EQ(releases, 0);
  reach(gate);
  ASSERT_EQ(outcome(done), Status());
  EXPECT_EQ(releases, 1);
  EXPECT_EQ(memory, Ints{7});
}

TEST_P(Conformance, AHostCallsErrorStopsTheCommandsAndFailsEverySignal) {
  const Buffer cell = buffer_of({0});
  const Timepoint other = new_timepoint();
  const Commands commands = {Fill{whole(cell), 1, 4}, endless_loop({HostCall{[](auto) { return Status(kBroken); }}}),
                             Fill{whole(cell), 2, 4}};
  EXPECT_EQ(outcome(submit({.signals = {other}, .commands = device->record(commands)})), kBroken);
  EXPECT_EQ(outcome(other), kBroken);
  EXPECT_EQ(read(cell), Ints{1});
  EXPECT_EQ(run({HostCall{[](auto) -> Status { invalid({}, "thrown"); }}}), Status(InvalidArgument, "thrown"));
}

TEST_P(Conformance, BlockedHostCallsStarveNothing) {
  const Timepoint gate = new_timepoint();
  const auto blocked = device->record({HostCall{[gate](auto) { return outcome(gate); }}});
  std::vector<Timepoint> calls(16);
  for (Timepoint& call : calls) call = submit({.commands = blocked});
  EXPECT_TRUE(stays_pending(calls[0]));
  submit({.signals = {gate}});
  EXPECT_EQ(wait_all(calls), Status());
}

TEST_P(Conformance, EndlessWorkStarvesNothingAndCanBeCancelled) {
  std::stop_source source;
  const Buffer cell = buffer_of({0});
  std::vector<Timepoint> endless;
  for (const Command& command : {Command(endless_loop({})), Command(dispatch(Kernel::Spin, {}))}) {
    endless.push_back(
        submit({.commands = device->record({command, Fill{whole(cell), 1, 4}}), .stop = source.get_token()}));
  }
  EXPECT_EQ(run({}), Status());
  source.request_stop();
  for (const Timepoint& done : endless) EXPECT_EQ(outcome(done).code(), Cancelled);
  EXPECT_EQ(read(cell), Ints{0});
}

TEST_P(Conformance, WorkIsCancelledBeforeItStarts) {
  std::stop_source source;
  const Buffer cell = buffer_of({0});
  const auto write = device->record({Fill{whole(cell), 1, 4}});
  const Timepoint waiting = submit({.waits = {new_timepoint()}, .commands = write, .stop = source.get_token()});
  const Timepoint dependant = submit({.waits = {waiting}});
  const Timepoint finished = submit({.stop = source.get_token()});
  ASSERT_EQ(outcome(finished), Status());
  source.request_stop();
  EXPECT_EQ(outcome(dependant).code(), Cancelled);
  EXPECT_EQ(outcome(finished), Status());
  for (const bool allow_inline : {false, true}) {
    const Timepoint late = submit({.commands = write, .allow_inline = allow_inline, .stop = source.get_token()});
    EXPECT_EQ(outcome(late).code(), Cancelled);
  }
  EXPECT_EQ(read(cell), Ints{0});
}

TEST_P(Conformance, InlineWorkIsCancelledFromAnotherThread) {
  std::stop_source source;
  const Timepoint started = new_timepoint();
  const std::jthread canceller([&] {
    EXPECT_EQ(outcome(started), Status());
    source.request_stop();
  });
  const auto commands = device->record({announce(started), dispatch(Kernel::Spin, {})});
  EXPECT_EQ(outcome(submit({.commands = commands, .allow_inline = true, .stop = source.get_token()})).code(),
            Cancelled);
}

TEST_P(Conformance, CancellingRacesWithSubmittingAndSignalling) {
  for (int round = 0; round < 200; ++round) {
    std::stop_source source;
    const Timepoint gate = new_timepoint();
    const std::jthread signaller([&] { reach(gate); });
    const std::jthread canceller([&] { source.request_stop(); });
    EXPECT_THAT(outcome(submit({.waits = {gate}, .stop = source.get_token()})).code(), ::testing::AnyOf(Ok, Cancelled));
  }
}

TEST_P(Conformance, ClosingADeviceCancelsItsWork) {
  const Timepoint gate = new_timepoint();
  const Timepoint in_call = new_timepoint();
  const Timepoint waiting = submit({.waits = {new_timepoint()}});
  const Timepoint running = submit({.commands = device->record({endless_loop({})})});
  const Timepoint blocked =
      submit({.commands = device->record({announce(in_call), HostCall{[gate](auto) { return outcome(gate); }}})});
  ASSERT_EQ(outcome(in_call), Status());
  device.reset();
  EXPECT_EQ(waiting.semaphore->status().code(), Cancelled);
  EXPECT_EQ(running.semaphore->status().code(), Cancelled);
  reach(gate);
  EXPECT_EQ(outcome(blocked).code(), Cancelled);
}

TEST_P(Conformance, ADeviceMayBeClosedByItsOwnWork) {
  const Timepoint gate = new_timepoint();
  const Timepoint done = submit({.waits = {gate}, .bindings = {device->import_host({}, [&] { device.reset(); })}});
  reach(gate);
  EXPECT_EQ(outcome(done), Status());
  EXPECT_EQ(device, nullptr);
}

TEST_P(Conformance, ReservedBuffersHaveMemoryBetweenCommitAndRelease) {
  const Buffer transient = device->reserve(1 << 20);
  const Buffer result = buffer_of({0});
  const BufferRef word = whole(transient.slice(4096, 4));
  const auto commands = device->record({Fill{word, 5, 4}, Copy{word, whole(result)}});
  for (int round = 0; round < 3; ++round) {
    const Timepoint gate = new_timepoint();
    const Timepoint committed = submit({.waits = {gate}, .commit = {transient}});
    const Timepoint used = submit({.waits = {committed}, .commands = commands});
    const Timepoint released = submit({.waits = {used}, .release = {transient}});
    EXPECT_THROW(transient.map(), Error);
    reach(gate);
    EXPECT_EQ(outcome(released), Status());
    EXPECT_EQ(read(result), Ints{5});
  }
  EXPECT_EQ(outcome(submit({.commands = commands, .commit = {transient}, .release = {transient}})), Status());
  EXPECT_EQ(outcome(submit({.commands = commands})).code(), FailedPrecondition);
}

TEST_P(Conformance, AFailedWaitReleasesNothing) {
  const Buffer transient = device->reserve(64);
  const Timepoint bad = new_timepoint();
  bad.semaphore->fail(kBroken);
  ASSERT_EQ(outcome(submit({.commit = {transient}})), Status());
  EXPECT_EQ(outcome(submit({.waits = {bad}, .release = {transient}})), kBroken);
  EXPECT_EQ(run({Fill{whole(transient)}}), Status());
}

TEST_P(Conformance, ACommitThatDoesNotFitFailsTheSubmission) {
  EXPECT_THAT(outcome(submit({.commit = {device->reserve(int64_t{1} << 50)}})),
              Fails(ResourceExhausted, "1125899906842624 bytes"));
}

TEST_P(Conformance, ThreadsSubmitOneRecordingAtOnce) {
  constexpr int kRuns = 300;
  const BufferRef cell{Slot{0}, 0, 4};
  const auto increment = device->record({dispatch(Kernel::AddConstant, {cell, cell}, 1)});
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      const Buffer counter = buffer_of({0});
      Timepoint last = submit({});
      for (int i = 0; i < kRuns; ++i) {
        last = submit({.waits = {last}, .commands = increment, .bindings = {counter}, .allow_inline = i % 2 == 0});
      }
      ASSERT_EQ(outcome(last), Status());
      EXPECT_EQ(read(counter), Ints{kRuns});
    });
  }
}

}  // namespace
}  // namespace hotstart::hal
