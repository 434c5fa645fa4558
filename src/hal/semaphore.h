#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <utility>

#include "base/fork.h"
#include "hotstart/status.h"

namespace hotstart::hal {

using Deadline = std::chrono::steady_clock::time_point;
constexpr Deadline kNoDeadline = Deadline::max();

/// Drops the message if there is no memory for it, so that a failure always reaches those who wait.
Status status_of(StatusCode code, std::string_view message) noexcept;

/// A timeline: a value that only rises, until the semaphore fails. Every driver uses this one class, from any thread.
///
/// Its whole state is one atomic word. Below kFailureValue the word is the timeline. At or above it the semaphore has
/// failed, for good and for every value; with kStatusBit set, the other bits hold the status.
class Semaphore {
 public:
  /// Vulkan's timelines promise no larger range.
  static constexpr uint64_t kFailureValue = (uint64_t{1} << 31) - 1;
  static constexpr uint64_t kStatusBit = uint64_t{1} << 63;

  /// Ok if a timeline can reach `value`.
  static Status check_value(uint64_t value);

  /// Throws for a value in the failure range.
  explicit Semaphore(uint64_t initial = 0);
  /// Callbacks that still wait are called with Cancelled.
  ~Semaphore();
  Semaphore(const Semaphore&) = delete;
  Semaphore& operator=(const Semaphore&) = delete;

  /// The word. Test it for failure first, with `>= kFailureValue`: a failure satisfies every target.
  uint64_t query() const { return word_.load(std::memory_order_acquire); }
  /// Whether it was made before the process forked. If so, only a thread that is gone could still signal it.
  bool is_inherited() const { return generation_ != process_generation(); }
  /// Ok, or the failure.
  Status status() const;

  /// Refuses a value that does not rise or that lies in the failure range. Returns the failure of a failed semaphore.
  Status signal(uint64_t value);
  /// The first failure stays. Throws if `status` is Ok.
  void fail(const Status& status);
  /// For a device that can report no more than a number, at least kFailureValue and without kStatusBit. It reads as an
  /// internal error.
  void fail_with_value(uint64_t value);

  /// Ok once the timeline is at or past `value`; the whole status of a failure; or DeadlineExceeded. A deadline in the
  /// past polls.
  Status wait(uint64_t value, Deadline deadline = kNoDeadline);

  using Callback = std::function<void(const Status&)>;
  using Ticket = std::pair<uint64_t, uint64_t>;
  /// Calls `callback` once, when `value` is reached or the semaphore fails: on the signalling thread with no lock held,
  /// or on this one if it is due already or is inherited and never will be. A callback neither blocks nor throws.
  Ticket when_reached(uint64_t value, Callback callback);
  /// Drops a callback, unless a signal has already taken it to be called.
  void forget(Ticket ticket);

 private:
  void settle(uint64_t word, std::unique_lock<Mutex> lock);

  std::atomic<uint64_t> word_;
  Mutex mutex_;                           // Orders changes of the word with the list of callbacks.
  std::map<Ticket, Callback> callbacks_;  // By value, then by arrival.
  uint64_t arrivals_ = 0;
  const uint32_t generation_ = process_generation();
};

struct Timepoint {
  std::shared_ptr<Semaphore> semaphore;
  uint64_t value = 1;

  // These two never block. Without a semaphore there is nothing to wait for.
  bool is_reached() const {
    const uint64_t word = semaphore ? semaphore->query() : value;
    return word >= value && word < Semaphore::kFailureValue;
  }
  /// Neither reached nor failed.
  bool is_pending() const { return semaphore && semaphore->query() < value; }
};

/// Takes the outcome of `then`, but not before `first` has been reached or has failed.
Timepoint in_turn(const Timepoint& first, const Timepoint& then);

/// An empty list succeeds, and a failed member ends either wait.
Status wait_all(std::span<const Timepoint> timepoints, Deadline deadline = kNoDeadline);
Status wait_any(std::span<const Timepoint> timepoints, Deadline deadline = kNoDeadline);

}  // namespace hotstart::hal
