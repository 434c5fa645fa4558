#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <unordered_map>

#include "base/fork.h"
#include "base/kernel_abi.h"
#include "graph/fusion.h"

namespace hotstart::dispatch {

/// A standalone kernel for one piece of work, which may not have been made yet. Any thread may call it.
class Kernel {
 public:
  struct Code {
    KernelEntry entry = nullptr;        // The CPU's.
    std::shared_ptr<const void> owner;  // Keeps `entry` mapped, or is a GPU's code.
  };

  /// `launches` is how many it takes to do the whole work.
  explicit Kernel(std::function<Code()> make, int launches = 1) : make_(std::move(make)), launches_(launches) {}

  int launches() const { return launches_; }
  /// Null until it is made. It then stays valid as long as this object lives.
  KernelEntry entry() const { return entry_.load(std::memory_order_acquire); }
  bool is_made() const { return is_made_.load(std::memory_order_acquire); }
  /// Only once it is made.
  const void* owner() const { return owner_.get(); }
  /// Returns once it is made, by this thread or another. Throws what making it throws.
  void make();

  /// The nanoseconds that plans have spent on its work.
  int64_t heat() const { return heat_.load(std::memory_order_relaxed); }
  /// Returns true once, to the first caller that finds the heat at `threshold` or above. Threads that race may lose
  /// each other's time, which is cheaper than an atomic addition.
  bool add_heat(int64_t nanoseconds, int64_t threshold) {
    const int64_t total = heat() + nanoseconds;
    heat_.store(total, std::memory_order_relaxed);
    return total >= threshold && !is_hot_.load(std::memory_order_relaxed) && !is_hot_.exchange(true);
  }

 private:
  std::atomic<KernelEntry> entry_ = nullptr;
  std::atomic<int64_t> heat_ = 0;
  std::atomic<bool> is_hot_ = false, is_made_ = false;

  /// The generation of the process in which a thread is making it, or 0. That thread owns the next two. A forked child
  /// takes over.
  std::atomic<uint32_t> maker_ = 0;
  std::function<Code()> make_;
  std::shared_ptr<const void> owner_;
  int launches_;
};

/// The kernels of all live programs, by the work that they do. It holds none of them alive: a kernel leaves, and its
/// code is freed, with its last user. It outlives its kernels. Any thread may call it.
class KernelRegistry {
 public:
  struct Key {
    std::shared_ptr<const graph::Fusion> fusion;
    Isa isa = Isa::Baseline;
    /// Null for code that the whole process shares. A GPU's is for one toolchain, which it keeps alive, and one mode.
    const void* scope = nullptr;
    Subnormals subnormals = Subnormals::Keep;

    bool operator==(const Key& other) const {
      return isa == other.isa && scope == other.scope && subnormals == other.subnormals &&
             (fusion == other.fusion || *fusion == *other.fusion);
    }
  };

  static KernelRegistry& of_process();

  /// Null if there is none.
  std::shared_ptr<Kernel> find(const Key& key) const;
  /// The other arguments are those of a new Kernel, if there is none yet.
  std::shared_ptr<Kernel> find_or_add(const Key& key, std::function<Kernel::Code()> make, int launches = 1);
  size_t size() const;

 private:
  struct KeyHash {
    size_t operator()(const Key& key) const { return graph::hash_of(*key.fusion); }
  };

  mutable Mutex mutex_;  // A kernel's deleter takes it.
  std::unordered_map<Key, std::weak_ptr<Kernel>, KeyHash> kernels_;
};

}  // namespace hotstart::dispatch
