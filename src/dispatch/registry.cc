#include "dispatch/registry.h"

#include <utility>

#include "base/waiting.h"

namespace hotstart::dispatch {

void Kernel::make() {
  if (is_made()) return;
  const uint32_t here = process_generation();
  while (maker_.exchange(here) == here) sleep_while_equal(maker_, here);
  const auto give_up = [](std::atomic<uint32_t>* maker) {
    maker->store(0);
    wake_all(*maker);
  };
  const std::unique_ptr<std::atomic<uint32_t>, decltype(give_up)> turn(&maker_);
  if (is_made()) return;
  Code code = make_();
  owner_ = std::move(code.owner);
  entry_.store(code.entry, std::memory_order_release);
  is_made_.store(true, std::memory_order_release);
  make_ = nullptr;
}

KernelRegistry& KernelRegistry::of_process() {
  // Never destroyed, since a static of the user's may hold a program.
  static auto* const registry = new KernelRegistry;
  return *registry;
}

std::shared_ptr<Kernel> KernelRegistry::find(const Key& key) const {
  const std::scoped_lock lock(mutex_);
  const auto found = kernels_.find(key);
  return found != kernels_.end() ? found->second.lock() : nullptr;
}

std::shared_ptr<Kernel> KernelRegistry::find_or_add(const Key& key, std::function<Kernel::Code()> make, int launches) {
  if (std::shared_ptr<Kernel> known = find(key)) return known;
  auto forget = [this, key](Kernel* dead) {
    delete dead;
    const std::scoped_lock lock(mutex_);
    // A new kernel may have taken its place meanwhile.
    if (const auto found = kernels_.find(key); found != kernels_.end() && found->second.expired())
      kernels_.erase(found);
  };
  std::shared_ptr<Kernel> kernel(new Kernel(std::move(make), launches), std::move(forget));  // It outlives the lock.
  const std::scoped_lock lock(mutex_);
  std::weak_ptr<Kernel>& entry = kernels_[key];
  if (std::shared_ptr<Kernel> rival = entry.lock()) return rival;
  entry = kernel;
  return kernel;
}

size_t KernelRegistry::size() const {
  const std::scoped_lock lock(mutex_);
  return kernels_.size();
}

}  // namespace hotstart::dispatch
