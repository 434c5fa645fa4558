#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <functional>
#include <thread>

#include "hardening/programs.h"
#include "hotstart/communicator.h"

namespace hotstart {
namespace {

/// Whether `check` holds in a forked child, which has 30 seconds.
bool holds_in_child(const std::function<bool()>& check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

bool runs(const Executable& executable, const Device& device) {
  return is_right(executable.run({ones(device).value()})->outputs()[0].to_values<float>().value());
}

bool compiles_and_runs(const Device& device, DispatchMode mode) {
  return runs(Executable::compile(device, Program::parse(kMixed).value(), {.dispatch = mode}).value(), device);
}

TEST(Fork, AChildWorksWhateverOtherThreadsWereDoing) {
  const Device device = Device::open("cpu", {.threads = 3}).value();
  const Executable inherited = Executable::compile(device, Program::parse(kMixed).value()).value();
  std::vector<std::jthread> busy;
  for (const DispatchMode mode : {DispatchMode::Auto, DispatchMode::Standalone, DispatchMode::Dynamic}) {
    // A cap of its own keeps each from finding its kernels made.
    const CompileOptions options{.isa = static_cast<Isa>(mode), .dispatch = mode};
    ASSERT_TRUE(compiles_and_runs(device, mode));
    busy.emplace_back([&, options](const std::stop_token& stop) {
      while (!stop.stop_requested())
        EXPECT_TRUE(runs(Executable::compile(device, Program::parse(kMixed).value(), options).value(), device));
    });
  }
  for (int round = 0; round < 20; ++round) {
    ASSERT_TRUE(holds_in_child([&] {
      const Device own = Device::open("cpu", {.threads = 2}).value();
      const CompileOptions shared{.isa = Isa::Avx2, .dispatch = DispatchMode::Standalone};
      return runs(inherited, device) && compiles_and_runs(device, DispatchMode::Auto) &&
             runs(Executable::compile(own, Program::parse(kMixed).value(), shared).value(), own);
    })) << "round "
        << round;
  }
}

TEST(Fork, AChildGetsAnErrorFromItsParentsRanksAndCancelsNothing) {
  const std::vector<Device> devices = Device::open_many("cpu", 2).value();
  const std::vector<Communicator> ranks = Communicator::create(devices).value();
  const std::array inputs{ones(devices[0]).value(), ones(devices[1]).value()};
  const Executable endless = Executable::compile(devices[0], Program::parse(kEndless).value()).value();
  const Execution pending = endless.run({inputs[0]}).value();
  const std::jthread busy([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const std::array sums{ranks[0].all_reduce(inputs[0]), ranks[1].all_reduce(inputs[1])};
      for (int i = 0; i < 100; ++i) endless.run(pending.outputs())->cancel();
      for (const Result<Array>& sum : sums) EXPECT_TRUE(sum->wait().ok());
    }
  });
  for (int round = 0; round < 100; ++round) {
    ASSERT_TRUE(holds_in_child([&] {
      pending.cancel();
      return ranks[0].all_reduce(inputs[0]).status().code() == StatusCode::FailedPrecondition;
    }));
  }
}

TEST(Fork, WorkThatWasPendingIsAnErrorInTheChildAlone) {
  std::optional<Device> device = Device::open("cpu", {.threads = 2}).value();
  std::optional<Executable> endless = Executable::compile(*device, Program::parse(kEndless).value()).value();
  std::optional<Execution> pending = endless->run({ones(*device).value()}).value();
  EXPECT_TRUE(holds_in_child([&] {
    const auto says_why = [](const Status& status) { return status.message().find("forked") != std::string::npos; };
    bool is_refused = says_why(pending->wait()) && says_why(pending->outputs()[0].view().status()) &&
                      says_why(endless->run(pending->outputs()).status());
    pending->on_ready([&](const Status& status) { is_refused &= says_why(status); });
    pending->cancel();
    // None of these may wait for the parent's threads.
    pending.reset();
    endless.reset();
    device.reset();
    return is_refused;
  }));
  EXPECT_EQ(pending->wait(std::chrono::milliseconds(1)).code(), StatusCode::DeadlineExceeded);
}

}  // namespace
}  // namespace hotstart
