#include "hal/gpu/resources.h"

#include <map>
#include <utility>

#include "hal/gpu/lane.h"
#include "hal/gpu/spares.h"
#include "hal/gpu/vendor_library.h"

namespace hotstart::hal::gpu {
namespace {

constexpr size_t kMaxIdleLanes = 8;

}  // namespace

std::shared_ptr<Resources> Resources::of(std::shared_ptr<Backend> backend) {
  struct Registry {
    std::mutex mutex;
    std::map<const Backend*, std::weak_ptr<Resources>> by_backend;
  };
  static auto* const registry = new Registry;  // Never destroyed: a thread may open a device during the exit.
  const std::scoped_lock lock(registry->mutex);
  std::erase_if(registry->by_backend, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Resources>& known = registry->by_backend[backend.get()];
  std::shared_ptr<Resources> resources = known.lock();
  if (!resources) known = resources = std::make_shared<Resources>(std::move(backend));
  return resources;
}

Resources::Resources(std::shared_ptr<Backend> owner)
    : backend(std::move(owner)),
      pools_{std::make_shared<MemoryPool>(backend, Side::Host), std::make_shared<MemoryPool>(backend, Side::Device)} {
  for (const std::shared_ptr<MemoryPool>& pool : pools_) backend->spares().add(pool);
}

Resources::~Resources() = default;

std::unique_ptr<Lane> Resources::take_lane() {
  refuse_forked_child();
  std::unique_lock lock(mutex_);
  if (idle_lanes_.empty()) {
    lock.unlock();
    return std::make_unique<Lane>(*this);
  }
  std::unique_ptr<Lane> lane = std::move(idle_lanes_.back());
  idle_lanes_.pop_back();
  return lane;
}

void Resources::give_back(std::unique_ptr<Lane> lane) {
  const std::scoped_lock lock(mutex_);
  if (idle_lanes_.size() < kMaxIdleLanes) idle_lanes_.push_back(std::move(lane));
}

}  // namespace hotstart::hal::gpu
