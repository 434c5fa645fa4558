#include "pjrt/effects.h"

#include <algorithm>
#include <tuple>
#include <vector>

#include "api/state.h"
#include "base/fork.h"
#include "pjrt/process.h"

namespace hotstart::pjrt {
namespace {

/// A callback may be waiting for something that its caller does next.
constexpr std::chrono::seconds kEffectsPatience{1};

thread_local hal::Timepoint last_effects;
/// The end of the last run in `last_effects`, until one of its results is read.
thread_local hal::Timepoint unseen;

/// The runs whose callers have not waited for them. Never destroyed: its users may die at any point of the exit.
struct LeftBehind {
  static LeftBehind& get() {
    static auto* const left = new LeftBehind;
    return *left;
  }

  Mutex mutex;
  std::vector<hal::Timepoint> ends;
};

}  // namespace

hal::Timepoint admit_effects(const Execution& execution) {
  const bool is_behind = !settle_effects({});
  unseen = detail::Access::state(execution)->done;
  last_effects = hal::in_turn(last_effects, unseen);
  if (!is_behind && settle_effects(kEffectsPatience)) return last_effects;
  {
    LeftBehind& left = LeftBehind::get();
    const std::scoped_lock lock(left.mutex);
    std::erase_if(left.ends, [](const hal::Timepoint& end) { return !end.is_pending(); });
    left.ends.push_back(last_effects);
  }
  admit(execution);
  return last_effects;
}

bool settle_all_effects(std::chrono::nanoseconds patience) {
  if (is_forked_child()) return true;
  LeftBehind& left = LeftBehind::get();
  std::unique_lock lock(left.mutex);
  const std::vector<hal::Timepoint> ends = left.ends;
  lock.unlock();
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (const hal::Timepoint& end : ends)
    std::ignore = end.semaphore ? end.semaphore->wait(end.value, deadline) : Status();
  return std::ranges::none_of(ends, &hal::Timepoint::is_pending);
}

bool settle_effects(std::chrono::nanoseconds patience) {
  if (is_forked_child()) last_effects = {};  // A forked child's runs end before they return.
  if (last_effects.is_pending()) std::ignore = detail::wait_for(last_effects, patience);
  return !last_effects.is_pending();
}

bool has_unseen_failure() { return !unseen.is_pending() && !unseen.is_reached(); }

void note_read(const Array& array) {
  if (unseen.semaphore == detail::Access::state(array)->ready.semaphore) unseen = {};
}

}  // namespace hotstart::pjrt
