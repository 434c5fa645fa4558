#include "pjrt/releases.h"

#include <atomic>
#include <utility>
#include <vector>

#include "base/fork.h"

namespace hotstart::pjrt {
namespace {

/// Never destroyed: a buffer may die at any point of the exit.
struct Deferred {
  static Deferred& get() {
    static auto* const deferred = new Deferred;
    return *deferred;
  }

  Mutex mutex;
  std::vector<std::function<void()>> releases;
  std::atomic<bool> has_releases = false;
};

}  // namespace

void defer_release(std::function<void()> release) {
  Deferred& deferred = Deferred::get();
  const std::scoped_lock lock(deferred.mutex);
  deferred.releases.push_back(std::move(release));
  deferred.has_releases.store(true, std::memory_order_relaxed);
}

void run_releases() {
  Deferred& deferred = Deferred::get();
  if (!deferred.has_releases.load(std::memory_order_relaxed)) return;
  std::unique_lock lock(deferred.mutex);
  const auto releases = std::exchange(deferred.releases, {});
  deferred.has_releases.store(false, std::memory_order_relaxed);
  lock.unlock();
  for (const auto& release : releases) release();
}

}  // namespace hotstart::pjrt
