#include "pjrt/process.h"

#include <semaphore.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <map>
#include <vector>

#include "api/settings.h"
#include "api/state.h"
#include "base/error.h"
#include "base/fork.h"

namespace hotstart::pjrt {
namespace {

constexpr unsigned kMaxRunsInFlight = 32;
constexpr std::chrono::milliseconds kLongestPermitWait{500};
/// A run stops at its next launch or iteration. The exit does not wait out a launch that takes longer than this.
constexpr std::chrono::seconds kExitPatience{1};

/// POSIX's semaphore, since a signal interrupts a wait on it, and none on the standard library's.
class Permits {
 public:
  explicit Permits(unsigned count) { sem_init(&semaphore_, 0, count); }
  ~Permits() { sem_destroy(&semaphore_); }
  Permits(const Permits&) = delete;
  Permits& operator=(const Permits&) = delete;

  void give() { sem_post(&semaphore_); }

  // These two return 0, EINTR or ETIMEDOUT.
  int take() { return sem_wait(&semaphore_) == 0 ? 0 : errno; }
  int take_within(std::chrono::nanoseconds limit) {
    constexpr int64_t kSecond = 1'000'000'000;
    timespec deadline{};
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    const int64_t nanoseconds = deadline.tv_nsec + limit.count();
    deadline = {deadline.tv_sec + nanoseconds / kSecond, nanoseconds % kSecond};
    return sem_clockwait(&semaphore_, CLOCK_MONOTONIC, &deadline) == 0 ? 0 : errno;
  }

 private:
  sem_t semaphore_{};
};

bool is_pending(const Execution& execution) { return detail::Access::state(execution)->done.is_pending(); }

/// Never destroyed: its users may die at any point of the exit.
struct Process {
  static Process& get() {
    static auto* const process = new Process;
    return *process;
  }

  const uint32_t generation = process_generation();
  Permits flights{kMaxRunsInFlight};
  Mutex mutex;
  std::vector<Execution> runs;  // With no outputs. Some may have ended.
  std::string trace_path;
  Mutex opening;
  std::map<std::pair<std::string, int>, Device> devices;
};

void start_tracing() {
  if (const char* path = std::getenv("HOTSTART_TRACE"); path != nullptr && *path != '\0') {
    require(start_trace());
    Process& process = Process::get();
    const std::scoped_lock lock(process.mutex);
    process.trace_path = std::filesystem::absolute(path);
  }
}

void wind_up() {
  if (is_forked_child()) return;
  cancel_runs();
  Process& process = Process::get();
  std::unique_lock lock(process.mutex);
  const std::vector<Execution> runs = std::move(process.runs);
  const std::string trace_path = process.trace_path;
  lock.unlock();

  const auto deadline = std::chrono::steady_clock::now() + kExitPatience;
  for (const Execution& run : runs) std::ignore = run.wait(deadline - std::chrono::steady_clock::now());
  if (trace_path.empty()) return;
  if (const Status status = finish_trace(trace_path); !status.ok()) {
    std::fprintf(stderr, "hotstart: error: %s\n", status.message().c_str());
  }
}

struct ExitGuard {
  ExitGuard() = default;
  ExitGuard(const ExitGuard&) = delete;
  ExitGuard& operator=(const ExitGuard&) = delete;
  ~ExitGuard() { wind_up(); }
};

}  // namespace

const Device& shared_device(const std::string& name, int index) {
  const Device* first = index > 0 ? &shared_device(name) : nullptr;
  Process& process = Process::get();
  const std::scoped_lock lock(process.opening);
  if (const auto found = process.devices.find({name, index}); found != process.devices.end()) return found->second;
  api::resolve(CompileOptions());  // A bad setting shows at the first use, whatever that is.
  Device device = first != nullptr ? detail::open_beside(*first) : require(Device::open(name));
  if (process.devices.empty()) start_tracing();
  return process.devices.emplace(std::pair(name, index), std::move(device)).first->second;
}

void admit(const Execution& execution) {
  if (!is_pending(execution)) return;
  Process& process = Process::get();
  {
    const std::scoped_lock lock(process.mutex);
    std::erase_if(process.runs, [](const Execution& run) { return !is_pending(run); });
    process.runs.push_back(execution);
  }
  // The permits may all be held by work that never ends and that this run does not need.
  // A signal between two waits goes unseen, so they get longer.
  for (std::chrono::milliseconds limit(1); is_pending(execution); limit = std::min(2 * limit, kLongestPermitWait)) {
    const int outcome = process.flights.take_within(limit);
    if (outcome == 0) execution.on_ready([&process](const Status&) { process.flights.give(); });
    if (outcome != ETIMEDOUT) return;
  }
}

void cancel_runs() {
  if (is_forked_child()) return;
  Process& process = Process::get();
  std::unique_lock lock(process.mutex);
  const std::vector<Execution> runs = process.runs;
  lock.unlock();
  for (const Execution& run : runs) run.cancel();
}

bool wait_interruptibly(const Array& array) {
  if (!detail::Access::state(array)->ready.is_pending()) return true;
  const auto ended = std::make_shared<Permits>(0);
  array.on_ready([ended](const Status&) { ended->give(); });
  return ended->take() == 0;
}

void guard_exit() {
  Process::get();
  // The main thread's own objects are destroyed before any static that a run may still be using.
  if (gettid() == getpid()) {
    thread_local const ExitGuard guard;
  } else {
    static const ExitGuard guard;
  }
}

bool is_forked_child() { return Process::get().generation != process_generation(); }

}  // namespace hotstart::pjrt
