#include "hal/scheduler.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <optional>
#include <thread>
#include <unordered_set>
#include <utility>
#include <vector>

#include "base/error.h"

namespace hotstart::hal {
namespace {

using Clock = std::chrono::steady_clock;
using Lock = std::unique_lock<std::mutex>;

constexpr int kMaxIdleThreads = 2;
constexpr auto kPatienceForOrder = std::chrono::seconds(1);
/// How far down the line a thread looks for work that nothing holds back.
constexpr size_t kLookAhead = 64;

thread_local bool in_blocking_call = false;

class ScopedValue {
 public:
  ScopedValue(bool& place, bool value) : place_(place), outer_(std::exchange(place, value)) {}
  ~ScopedValue() { place_ = outer_; }
  ScopedValue(const ScopedValue&) = delete;
  ScopedValue& operator=(const ScopedValue&) = delete;

 private:
  bool& place_;
  bool outer_;
};

bool may_block(const Submission& submission) { return submission.commands && submission.commands->may_block(); }

Status cancelled() { return status_of(StatusCode::Cancelled, "the work was cancelled"); }

void check(const Submission& submission) {
  for (const auto* list : {&submission.waits, &submission.signals}) {
    for (const auto& [semaphore, value] : *list) {
      if (!semaphore) invalid({}, "a submission names a null semaphore");
      if (const Status status = Semaphore::check_value(value); !status.ok()) invalid({}, "{}", status.message());
    }
  }
  if (submission.commands) submission.commands->check_bindings(submission.bindings);
}

/// Lets go first, so that whoever sees a signal holds the only references to its buffers.
void conclude(Submission& submission, const Status& status) {
  const std::vector<Timepoint> signals = std::move(submission.signals);
  {
    const Submission dropped = std::move(submission);
  }
  for (const auto& [semaphore, value] : signals) {
    if (!status.ok()) {
      semaphore->fail(status);
    } else if (const Status refusal = semaphore->signal(value); !refusal.ok()) {
      semaphore->fail(refusal);
    }
  }
}

struct Start {
  Clock::time_point time;
  std::optional<std::thread::id> blocker;
};

/// A submission that could not run inline. Once it is in line, it can end with no more memory than it has.
struct Operation {
  /// The submitter owns the members above `phase` while Arriving, and afterwards the thread that sets Taken.
  enum class Phase : uint8_t { Arriving, Waiting, Ready, Taken };

  Submission submission;
  std::optional<std::thread::id> blocker;  // The submitter, if the work may block. It never changes.
  std::vector<Semaphore::Ticket> tickets;
  std::optional<std::stop_callback<std::function<void()>>> on_stop;

  // Guarded by the scheduler's mutex. `failure` is frozen once the operation is taken.
  Phase phase = Phase::Arriving;
  size_t unmet_waits = 0;
  Status failure;

  std::atomic<uint32_t> interrupt = 0;
  std::stop_source stopping;
  std::list<Start> start{1};  // Its place among those that run.
  std::shared_ptr<Operation> next_skipped;
};
using OperationPtr = std::shared_ptr<Operation>;

void finish(Operation& operation, const Status& status) {
  operation.on_stop.reset();
  for (size_t i = 0; i < operation.tickets.size(); ++i) {
    operation.submission.waits[i].semaphore->forget(operation.tickets[i]);
  }
  conclude(operation.submission, status);
}

/// Failing one operation fails its dependants from inside its callbacks. They line up here, so that a long chain takes
/// no stack.
void skip(const OperationPtr& first) {
  thread_local Operation* last = nullptr;
  if (Operation* before = std::exchange(last, first.get())) {
    before->next_skipped = first;
    return;
  }
  for (OperationPtr at = first; at; at = std::exchange(at->next_skipped, nullptr)) finish(*at, at->failure);
  last = nullptr;
}

}  // namespace

class Scheduler::State : public std::enable_shared_from_this<State> {
 public:
  explicit State(Execute execute) : execute_(std::move(execute)) {}

  void start() {
    const Lock lock(mutex_);
    add_thread();
  }

  /// A forked child has none of the threads.
  bool is_orphaned() const { return process_generation() != generation_; }

  void run_inline(Submission& submission) const {
    std::atomic<uint32_t> interrupt = 0;
    const std::stop_callback on_stop(submission.stop, [&] { interrupt.store(1); });
    conclude(submission, run(submission, interrupt, submission.stop));
  }

  void enqueue(Submission submission) {
    const auto operation = std::make_shared<Operation>();
    if (may_block(submission)) operation->blocker = std::this_thread::get_id();
    operation->submission = std::move(submission);
    operation->unmet_waits = operation->submission.waits.size();
    try {
      watch(operation);
      const Lock lock(mutex_);
      live_.insert(operation);
    } catch (...) {
      finish(*operation, out_of_memory());
      throw;
    }
    Lock lock(mutex_);
    operation->phase = Operation::Phase::Waiting;
    advance(operation, std::move(lock));
  }

  void close() {
    Lock lock(mutex_);
    closed_ = true;
    const std::unordered_set<OperationPtr> live = std::exchange(live_, {});
    lock.unlock();
    for (const OperationPtr& operation : live) notify(operation, cancelled());
    lock.lock();
    ready_.clear();
    changed_.notify_all();
    // The last reference to a device may die on one of its own threads, in a buffer's release callback.
    const int this_thread = computing_for == this ? 1 : 0;
    changed_.wait(lock, [&] { return idle_ == 0 && computing_ == this_thread; });
  }

 private:
  Status run(const Submission& submission, std::atomic<uint32_t>& interrupt, const std::stop_token& stop) const {
    const ScopedValue in_call(in_blocking_call, may_block(submission));
    try {
      const Clock::time_point start = submission.nanoseconds ? Clock::now() : Clock::time_point();
      Status status = interrupt.load() == 0 ? execute_(submission, interrupt, stop) : Status();
      if (submission.nanoseconds) {
        submission.nanoseconds->store(std::chrono::nanoseconds(Clock::now() - start).count(),
                                      std::memory_order_relaxed);
      }
      // A kernel that saw the interrupt has left its results unfinished.
      return status.ok() && interrupt.load() != 0 ? cancelled() : status;
    } catch (...) {
      return current_exception_status();
    }
  }

  /// Has its waits and its stop token call `notify`.
  void watch(const OperationPtr& operation) {
    const auto self = shared_from_this();
    operation->tickets.reserve(operation->submission.waits.size());
    for (const auto& [semaphore, value] : operation->submission.waits) {
      operation->tickets.push_back(
          semaphore->when_reached(value, [self, operation](const Status& status) { self->notify(operation, status); }));
    }
    operation->on_stop.emplace(operation->submission.stop, [self, operation] {
      // Copies, since finishing the operation destroys this closure.
      std::shared_ptr<State> { self } -> notify(OperationPtr(operation), cancelled());
    });
  }

  /// Ok for a wait that is reached; else a wait's failure, or a cancellation.
  void notify(const OperationPtr& operation, const Status& status) {
    if (is_orphaned()) return;
    Lock lock(mutex_);
    if (operation->phase == Operation::Phase::Taken) {
      operation->interrupt.store(1);
      lock.unlock();
      operation->stopping.request_stop();
      return;
    }
    if (status.ok()) --operation->unmet_waits;
    if (operation->failure.ok()) operation->failure = status_of(status.code(), status.message());
    if (operation->phase != Operation::Phase::Arriving) advance(operation, std::move(lock));
  }

  void advance(const OperationPtr& operation, Lock lock) {
    if (operation->failure.ok() && operation->unmet_waits == 0) {
      try {
        ready_.push_back(operation);
      } catch (const std::bad_alloc&) {
        operation->failure = out_of_memory();
      }
    }
    if (!operation->failure.ok()) {
      operation->phase = Operation::Phase::Taken;
      live_.erase(operation);
      lock.unlock();
      skip(operation);
    } else if (operation->unmet_waits == 0) {
      operation->phase = Operation::Phase::Ready;
      const bool may_be_next = ready_.size() == 1 || ready_.front()->blocker;
      lock.unlock();
      if (may_be_next) changed_.notify_one();
    }
  }

  /// When one more thread may start `operation`: once all that runs has run for a while. The while grows with the
  /// threads that cannot be blocked, which already keep the pool busy and each hold their temporaries.
  Clock::time_point start_of(const Operation& operation) const {
    if (starts_.empty() || operation.phase == Operation::Phase::Taken) return {};
    Clock::time_point due;
    int busy = 0;
    for (const Start& start : starts_) {
      busy += start.blocker ? 0 : 1;
      if (start.blocker && start.blocker == operation.blocker) due = start.time + kPatienceForOrder;
    }
    return std::max(due, starts_.back().time + std::chrono::microseconds(200) * (1 << (2 * std::min(busy, 5))));
  }

  /// The first of those that may start soonest, with that time.
  std::pair<size_t, Clock::time_point> choose() const {
    std::pair best{size_t{0}, start_of(*ready_[0])};
    if (!ready_[0]->blocker || best.second <= Clock::now()) return best;
    for (size_t i = 1; i < std::min(ready_.size(), kLookAhead); ++i) {
      if (const auto due = start_of(*ready_[i]); due < best.second) best = {i, due};
    }
    return best;
  }

  void add_thread() {
    std::thread([self = shared_from_this()] { self->serve(); }).detach();
    ++idle_;
  }

  /// Whoever takes work leaves a thread behind to watch the line.
  void leave_a_watcher() {
    if (idle_ > 0) {
      if (!ready_.empty()) changed_.notify_one();
      return;
    }
    try {
      add_thread();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the line moves on when this thread is back.
    }
  }

  void serve() {
    pthread_setname_np(pthread_self(), "hotstart-queue");
    Lock lock(mutex_);
    while (!closed_) {
      if (ready_.empty()) {
        if (idle_ > kMaxIdleThreads) break;
        changed_.wait(lock);
      } else if (const auto [position, due] = choose(); Clock::now() < due) {
        changed_.wait_until(lock, due);
      } else {
        const auto place = ready_.begin() + static_cast<ptrdiff_t>(position);
        const OperationPtr operation = std::move(*place);
        ready_.erase(place);
        if (operation->phase != Operation::Phase::Taken) run_here(operation, lock);
      }
    }
    --idle_;
    if (closed_) changed_.notify_all();
  }

  void run_here(const OperationPtr& operation, Lock& lock) {
    operation->phase = Operation::Phase::Taken;
    const bool computes = !operation->submission.commands || !operation->submission.commands->calls_host();
    computing_ += computes ? 1 : 0;
    --idle_;
    const auto start = operation->start.begin();
    *start = {Clock::now(), operation->blocker};
    starts_.splice(starts_.end(), operation->start);
    leave_a_watcher();
    lock.unlock();

    computing_for = computes ? this : nullptr;
    finish(*operation, run(operation->submission, operation->interrupt, operation->stopping.get_token()));

    lock.lock();
    live_.erase(operation);
    starts_.erase(start);
    computing_ -= computes ? 1 : 0;
    ++idle_;
  }

  static inline thread_local const State* computing_for = nullptr;

  const Execute execute_;
  const uint32_t generation_ = process_generation();
  std::mutex mutex_;
  std::condition_variable changed_;
  std::unordered_set<OperationPtr> live_;  // Waiting, ready or running.
  std::deque<OperationPtr> ready_;         // May still hold some that were cancelled.
  std::list<Start> starts_;                // Of the operations that run, in order.
  bool closed_ = false;
  int idle_ = 0;       // Threads without an operation.
  int computing_ = 0;  // Threads whose operation calls no host function, and so ends soon after an interrupt.
};

Scheduler::Scheduler(Execute execute) : state_(std::make_shared<State>(std::move(execute))) { state_->start(); }

Scheduler::~Scheduler() {
  if (!state_->is_orphaned()) state_->close();
}

void Scheduler::submit(Submission submission) {
  check(submission);
  const bool can_start = std::ranges::all_of(submission.waits, &Timepoint::is_reached);
  if (submission.seat && state_->is_orphaned()) {
    throw Error(StatusCode::FailedPrecondition, "a forked process cannot run collectives on a device of its parent's");
  }
  if (can_start && (submission.allow_inline || (in_blocking_call && !submission.seat) || state_->is_orphaned()))
    return state_->run_inline(submission);
  if (!state_->is_orphaned()) return state_->enqueue(std::move(submission));
  if (std::ranges::any_of(submission.waits, &Timepoint::is_pending)) {
    throw Error(StatusCode::FailedPrecondition, "an input was not ready when the process forked, so it never will be");
  }
  conclude(submission, wait_all(submission.waits));
}

}  // namespace hotstart::hal
