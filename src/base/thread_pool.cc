#include "base/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <fstream>
#include <thread>
#include <utility>
#include <vector>

#include "base/cpu.h"
#include "base/fork.h"
#include "base/types.h"
#include "base/waiting.h"

// A job's indices are dealt into one contiguous share per thread. A thread takes from the front of its own share, so
// that consecutive kernels find their data in its cache, and then from the back of the others'. The caller counts
// finished indices, not threads: a worker that is asleep or has lost its core holds nobody up.

namespace hotstart {
namespace {

constexpr size_t kStackBytes = size_t{8} << 20;
constexpr int64_t kMaxJob = int64_t{1} << 30;
constexpr uint32_t kNoFailure = UINT32_MAX;
constexpr uint32_t kCallerAsleep = uint32_t{1} << 31;

struct alignas(8) Range {
  uint32_t begin = 0;
  uint32_t end = 0;

  uint32_t size() const { return end - begin; }
};

/// The indices of one thread that nobody has claimed.
struct alignas(kLinePair) Share {
  std::atomic<Range> range;

  bool has_work() const { return range.load().size() != 0; }

  /// Claims shrink with the share: few atomic operations for many tiny tasks, and still an even finish.
  Range claim(bool from_front) {
    Range seen = range.load(std::memory_order_relaxed);
    while (seen.size() != 0) {
      const uint32_t size = std::max(seen.size() / 8, 1U);
      const uint32_t cut = from_front ? seen.begin + size : seen.end - size;
      const Range front{seen.begin, cut};
      const Range back{cut, seen.end};
      if (range.compare_exchange_weak(seen, from_front ? back : front, std::memory_order_acquire)) {
        return from_front ? front : back;
      }
    }
    return {};
  }
};
static_assert(std::atomic<Range>::is_always_lock_free);

struct alignas(kLinePair) Job {
  ThreadPool::Task task = nullptr;
  const void* context = nullptr;
  int64_t first = 0;
  int shares = 0;
  Subnormals mode = Subnormals::Keep;
};

}  // namespace

struct ThreadPool::State {
  explicit State(int threads) : shares(threads), oversubscribed(threads > 1 && threads > available_cores()) {
    workers.reserve(threads);  // So that starting them cannot throw.
  }

  int threads() const { return static_cast<int>(shares.size()); }

  /// If the system refuses a thread, its share is stolen like that of any absent worker.
  void start_workers() {
    // A forked child may find its parent's workers and job here.
    workers.clear();
    workers_named = 0;
    take_failure();
    for (Share& share : shares) share.range.store({});
    started_in = process_generation();
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kStackBytes);
    const auto enter = [](void* state) -> void* {
      static_cast<State*>(state)->serve();
      return nullptr;
    };
    for (int i = 1; i < threads(); ++i) {
      pthread_t worker{};
      if (pthread_create(&worker, &attributes, enter, this) == 0) workers.push_back(worker);
    }
    pthread_attr_destroy(&attributes);
  }

  void serve() {
    pthread_setname_np(pthread_self(), "hotstart-pool");
    const int self = ++workers_named;
    const auto wanted = [&] { return shares[self].has_work() || stopping.load(); };
    while (!stopping.load()) {
      if (!spin_until(wanted, Yields::NowAndThen)) {
        const uint32_t seen = wakeups.load();
        has_sleepers.store(true);
        if (!wanted()) sleep_while_equal(wakeups, seen);
      }
      help(self);
    }
  }

  /// `job` may be read only between a claim and its report, when the job cannot end.
  void help(int self) {
    Range claimed = shares[self].claim(true);
    for (int other = 0; claimed.size() == 0 && other < threads(); ++other) claimed = shares[other].claim(false);
    if (claimed.size() == 0) return;
    const ScopedSubnormals mode(job.mode);
    const uint32_t finished = execute(claimed);
    const uint32_t total = finished + drain(self);
    if (unfinished.fetch_sub(total, std::memory_order_release) - total == kCallerAsleep) wake_all(unfinished);
  }

  uint32_t execute(Range range) {
    uint32_t i = range.begin;
    try {
      for (; i < range.end && i < failed.load(std::memory_order_relaxed); ++i) job.task(job.context, job.first + i);
    } catch (...) {
      const std::scoped_lock lock(failing);
      if (i < failed) {
        failed = i;
        failure = std::current_exception();
      }
    }
    return range.size();
  }

  /// Runs all that is left to claim, and returns how many indices that was.
  uint32_t drain(int self) {
    uint32_t finished = 0;
    for (int step = 0, index = self % job.shares; step < job.shares; ++step) {
      while (const uint32_t count = execute(shares[index].claim(index == self))) finished += count;
      if (++index == job.shares) index = 0;
    }
    return finished;
  }

  /// For the thread that has set `busy`.
  void lead(Task task, const void* context, int64_t first, int64_t count) {
    if (started_in != process_generation()) start_workers();
    const int dealt = static_cast<int>(std::min<int64_t>(threads(), count));
    job = {task, context, first, dealt, current_subnormals()};
    unfinished.store(count, std::memory_order_relaxed);
    const auto boundary = [&](int share) { return static_cast<uint32_t>(ceil_div(count * share, dealt)); };
    for (int i = 0; i < dealt; ++i) shares[i].range.store({boundary(i), boundary(i + 1)}, std::memory_order_release);
    // Either a worker on its way to sleep sees its share, or this thread sees its flag.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (has_sleepers.load()) wake_workers();

    const uint32_t finished = drain(0);
    if (unfinished.fetch_sub(finished, std::memory_order_acquire) == finished) return;
    const Yields yields = oversubscribed ? Yields::NowAndThen : Yields::Never;
    if (spin_until([&] { return unfinished.load(std::memory_order_acquire) == 0; }, yields)) return;
    for (uint32_t seen = 0; (seen = unfinished.fetch_or(kCallerAsleep) | kCallerAsleep) != kCallerAsleep;) {
      sleep_while_equal(unfinished, seen);
    }
  }

  std::exception_ptr take_failure() {
    if (failed.load(std::memory_order_relaxed) == kNoFailure) return nullptr;
    failed = kNoFailure;
    return std::exchange(failure, nullptr);
  }

  void wake_workers() {
    has_sleepers.store(false);
    ++wakeups;
    wake_all(wakeups);
  }

  Job job;
  alignas(kLinePair) std::atomic<uint32_t> unfinished = 0;

  // Rarely written.
  alignas(kLinePair) std::vector<Share> shares;
  std::atomic<uint32_t> wakeups = 0;
  std::atomic<int> workers_named = 0;
  std::atomic<bool> has_sleepers = false;
  std::atomic<bool> stopping = false;
  std::atomic<uint32_t> failed = kNoFailure;  // The job's lowest index that has thrown.
  std::exception_ptr failure;
  Mutex failing;  // Orders the writers of those two.

  // The pool runs one job at a time. `busy` guards the members below it.
  alignas(kLinePair) std::atomic<uint32_t> busy = 0;  // The generation of the leader's process, or 0.
  uint32_t started_in = 0;
  bool oversubscribed;
  std::vector<pthread_t> workers;
};

ThreadPool::ThreadPool(int threads) : state_(std::make_unique<State>(std::max(threads, 1))) {}

ThreadPool::~ThreadPool() {
  if (state_->started_in != process_generation()) return;
  state_->stopping.store(true);
  state_->wake_workers();
  for (const pthread_t worker : state_->workers) pthread_join(worker, nullptr);
}

int ThreadPool::threads() const { return state_->threads(); }

void ThreadPool::run(int64_t count, Task task, const void* context) {
  State& state = *state_;
  const bool has_workers = state.threads() > 1;
  const uint32_t here = process_generation();
  // While another job has the pool, this one goes on alone and tries again after each index.
  for (int64_t next = 0; next < count;) {
    if (has_workers && count - next > 1 && state.busy.load(std::memory_order_relaxed) != here &&
        state.busy.exchange(here, std::memory_order_acquire) != here) {
      const int64_t size = std::min(count - next, kMaxJob);
      state.lead(task, context, next, size);
      const std::exception_ptr failure = state.take_failure();
      state.busy.store(0, std::memory_order_release);
      if (failure) std::rethrow_exception(failure);
      next += size;
    } else {
      task(context, next++);
    }
  }
}

int available_cores() {
  cpu_set_t allowed;
  int64_t cores =
      sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : std::thread::hardware_concurrency();
  // A container's quota. Without one the file starts with "max".
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0) {
    cores = std::min(cores, ceil_div(quota, period));
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

}  // namespace hotstart
