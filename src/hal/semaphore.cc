#include "hal/semaphore.h"

#include <algorithm>
#include <condition_variable>
#include <string>
#include <vector>

#include "base/error.h"

namespace hotstart::hal {
namespace {

// A failed word is kStatusBit | the address of the message, or zero | the code.
constexpr uint64_t kCodeMask = 31;
static_assert(static_cast<uint64_t>(StatusCode::Unauthenticated) <= kCodeMask);

struct alignas(kCodeMask + 1) Message {
  std::string text;
};

Status left_by_fork() {
  return status_of(StatusCode::FailedPrecondition,
                   "the result was not ready when the process forked, so it never will be");
}

/// The word owns the message.
uint64_t encode(const Status& status) {
  const Message* message = nullptr;
  try {
    if (!status.message().empty()) message = new Message{status.message()};
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the code alone must do.
  }
  return Semaphore::kStatusBit | reinterpret_cast<uintptr_t>(message) | static_cast<uint64_t>(status.code());
}

const Message* message_in(uint64_t word) {
  if ((word & Semaphore::kStatusBit) == 0) return nullptr;
  return reinterpret_cast<const Message*>(word & ~(Semaphore::kStatusBit | kCodeMask));
}

Status decode(uint64_t word) {
  if (word < Semaphore::kFailureValue) return {};
  if ((word & Semaphore::kStatusBit) == 0) {
    return Status(StatusCode::Internal, fmt::format("a semaphore failed with the value {:#x} and no status", word));
  }
  const Message* message = message_in(word);
  return status_of(static_cast<StatusCode>(word & kCodeMask), message != nullptr ? message->text : std::string_view());
}

Status timed_out() { return Status(StatusCode::DeadlineExceeded, "the wait for a semaphore timed out"); }

/// Waits until `needed` of the timepoints are reached, or one fails.
Status wait_for(std::span<const Timepoint> timepoints, size_t needed, Deadline deadline) {
  size_t reached = 0;
  for (const auto& [semaphore, value] : timepoints) {
    const uint64_t word = semaphore->query();
    if (word >= Semaphore::kFailureValue) return decode(word);
    if (Status status = Semaphore::check_value(value); !status.ok()) return status;
    reached += word >= value ? 1 : 0;
  }
  if (reached >= needed) return {};
  if (deadline <= Deadline::clock::now()) return timed_out();

  // Shared, since a callback that a signal has taken may run after this function has returned.
  struct Waiter {
    std::mutex mutex;
    std::condition_variable changed;
    size_t reached = 0;
    Status failure;
  };
  const auto waiter = std::make_shared<Waiter>();
  std::vector<Semaphore::Ticket> tickets;
  tickets.reserve(timepoints.size());
  for (const auto& [semaphore, value] : timepoints) {
    tickets.push_back(semaphore->when_reached(value, [waiter](const Status& status) {
      {
        const std::lock_guard lock(waiter->mutex);
        ++waiter->reached;
        if (waiter->failure.ok()) waiter->failure = status_of(status.code(), status.message());
      }
      waiter->changed.notify_one();
    }));
  }
  std::unique_lock lock(waiter->mutex);
  const auto ended = [&] { return waiter->reached >= needed || !waiter->failure.ok(); };
  Status result = waiter->changed.wait_until(lock, deadline, ended) ? waiter->failure : timed_out();
  lock.unlock();
  for (size_t i = 0; i < tickets.size(); ++i) timepoints[i].semaphore->forget(tickets[i]);
  return result;
}

}  // namespace

Status status_of(StatusCode code, std::string_view message) noexcept try {
  return Status(code, std::string(message));
} catch (const std::bad_alloc&) {
  return Status(code);
}

Status Semaphore::check_value(uint64_t value) {
  if (value < kFailureValue) return {};
  return Status(StatusCode::InvalidArgument,
                fmt::format("the semaphore value {} is past the largest, {}", value, kFailureValue - 1));
}

Semaphore::Semaphore(uint64_t initial) : word_(initial) { require(check_value(initial)); }

Semaphore::~Semaphore() {
  // The lock also waits out a signaller whose value the last owner has already seen.
  std::unique_lock lock(mutex_);
  const auto orphans = std::move(callbacks_);
  lock.unlock();
  for (const auto& [ticket, callback] : orphans) {
    if (!is_inherited()) callback(status_of(StatusCode::Cancelled, "the semaphore was destroyed"));
  }
  delete message_in(query());
}

Status Semaphore::status() const { return decode(query()); }

Status Semaphore::signal(uint64_t value) {
  if (Status status = check_value(value); !status.ok()) return status;
  std::unique_lock lock(mutex_);
  const uint64_t word = query();
  if (word >= kFailureValue) return decode(word);
  if (value <= word) {
    return Status(StatusCode::InvalidArgument, fmt::format("a semaphore at {} was signalled with {}", word, value));
  }
  settle(value, std::move(lock));
  return {};
}

void Semaphore::fail(const Status& status) {
  if (status.ok()) invalid({}, "a semaphore cannot fail with the status ok");
  std::unique_lock lock(mutex_);
  if (query() < kFailureValue) settle(encode(status), std::move(lock));
}

void Semaphore::fail_with_value(uint64_t value) {
  if (value < kFailureValue || value >= kStatusBit) invalid({}, "{:#x} is not a bare failure value", value);
  std::unique_lock lock(mutex_);
  if (query() < kFailureValue) settle(value, std::move(lock));
}

void Semaphore::settle(uint64_t word, std::unique_lock<Mutex> lock) {
  word_.store(word, std::memory_order_release);
  if (callbacks_.empty()) return;
  const Status status = decode(word);
  decltype(callbacks_) due;
  while (!callbacks_.empty() && (!status.ok() || callbacks_.begin()->first.first <= word)) {
    due.insert(due.end(), callbacks_.extract(callbacks_.begin()));
  }
  lock.unlock();  // From here on the semaphore may be gone.
  for (const auto& [ticket, callback] : due) callback(status);
}

Status Semaphore::wait(uint64_t value, Deadline deadline) {
  const Timepoint borrowed{std::shared_ptr<Semaphore>(std::shared_ptr<void>(), this), value};
  return wait_all({&borrowed, 1}, deadline);
}

Semaphore::Ticket Semaphore::when_reached(uint64_t value, Callback callback) {
  std::unique_lock lock(mutex_);
  const Ticket ticket{value, arrivals_++};
  const uint64_t word = query();
  const bool is_pending = word < kFailureValue && word < value;
  if (is_pending && !is_inherited()) {
    callbacks_.emplace(ticket, std::move(callback));
  } else {
    lock.unlock();
    callback(is_pending ? left_by_fork() : decode(word));
  }
  return ticket;
}

void Semaphore::forget(Ticket ticket) {
  std::unique_lock lock(mutex_);
  const auto dropped = callbacks_.extract(ticket);
  lock.unlock();  // What the callback captured dies outside the lock.
}

Timepoint in_turn(const Timepoint& first, const Timepoint& then) {
  if (!first.is_pending()) return then;
  const auto both = std::make_shared<Semaphore>();
  const auto pass_on = [both](const Status& status) { status.ok() ? void(both->signal(1)) : both->fail(status); };
  first.semaphore->when_reached(first.value, [then, pass_on](const Status&) {
    try {
      then.semaphore ? void(then.semaphore->when_reached(then.value, pass_on)) : pass_on({});
    } catch (const std::bad_alloc&) {
      pass_on(out_of_memory());
    }
  });
  return {both};
}

Status wait_all(std::span<const Timepoint> timepoints, Deadline deadline) {
  return wait_for(timepoints, timepoints.size(), deadline);
}

Status wait_any(std::span<const Timepoint> timepoints, Deadline deadline) {
  return wait_for(timepoints, std::min<size_t>(timepoints.size(), 1), deadline);
}

}  // namespace hotstart::hal
