#include "pjrt/process.h"

#include <semaphore.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <map>
#include <vector>

#include "api/settings.h"
#include "api/state.h"
#include "base/fork.h"
#include "pjrt/boundary.h"

namespace hotstart::pjrt {
namespace {

constexpr unsigned kMaxRunsInFlight = 32;
constexpr std::chrono::milliseconds kLongestPermitWait{500};
/// A run stops at its next launch or iteration. The exit does not wait out a launch that takes longer than this.
constexpr std::chrono::seconds kExitPatience{1};
/// A callback may be waiting for something that its caller does next.
constexpr std::chrono::seconds kEffectsPatience{1};

thread_local hal::Timepoint last_effects;
/// The end of the last run in `last_effects`, until one of its results is read.
thread_local hal::Timepoint unseen;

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

  bool is_inherited() const { return generation != process_generation(); }

  const uint32_t generation = process_generation();
  Permits flights{kMaxRunsInFlight};
  Mutex mutex;
  std::vector<Execution> runs;          // With no outputs. Some may have ended.
  std::vector<hal::Timepoint> effects;  // Of the runs that call back and that their callers have left behind.
  std::string trace_path;
  std::vector<std::function<void()>> releases;
  std::atomic<bool> has_releases = false;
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
  Process& process = Process::get();
  if (process.is_inherited()) return;  // A forked child has none of the threads.
  cancel_runs();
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

hal::Timepoint admit_effects(const Execution& execution) {
  const bool is_behind = !settle_effects({});
  unseen = detail::Access::state(execution)->done;
  last_effects = hal::in_turn(last_effects, unseen);
  if (!is_behind && settle_effects(kEffectsPatience)) return last_effects;
  {
    Process& process = Process::get();
    const std::scoped_lock lock(process.mutex);
    std::erase_if(process.effects, [](const hal::Timepoint& end) { return !end.is_pending(); });
    process.effects.push_back(last_effects);
  }
  admit(execution);
  return last_effects;
}

bool settle_all_effects(std::chrono::nanoseconds patience) {
  Process& process = Process::get();
  if (process.is_inherited()) return true;
  std::unique_lock lock(process.mutex);
  const std::vector<hal::Timepoint> ends = process.effects;
  lock.unlock();
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (const hal::Timepoint& end : ends)
    std::ignore = end.semaphore ? end.semaphore->wait(end.value, deadline) : Status();
  return std::ranges::none_of(ends, &hal::Timepoint::is_pending);
}

bool settle_effects(std::chrono::nanoseconds patience) {
  if (Process::get().is_inherited()) last_effects = {};  // A forked child's runs end before they return.
  if (last_effects.is_pending()) std::ignore = detail::wait_for(last_effects, patience);
  return !last_effects.is_pending();
}

bool has_unseen_failure() { return !unseen.is_pending() && !unseen.is_reached(); }

void note_read(const Array& array) {
  if (unseen.semaphore == detail::Access::state(array)->ready.semaphore) unseen = {};
}

void cancel_runs() {
  Process& process = Process::get();
  if (process.is_inherited()) return;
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

void defer_release(std::function<void()> release) {
  Process& process = Process::get();
  const std::scoped_lock lock(process.mutex);
  process.releases.push_back(std::move(release));
  process.has_releases.store(true, std::memory_order_relaxed);
}

void run_releases() {
  Process& process = Process::get();
  if (!process.has_releases.load(std::memory_order_relaxed)) return;
  std::unique_lock lock(process.mutex);
  const auto releases = std::exchange(process.releases, {});
  process.has_releases.store(false, std::memory_order_relaxed);
  lock.unlock();
  for (const auto& release : releases) release();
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

}  // namespace hotstart::pjrt
