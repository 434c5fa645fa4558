#pragma once

// A forked child has none of its parent's other threads, so nothing that they held is ever given back. A fork therefore
// waits for a moment at which no thread is in the middle of something that the child will need.

#include <cstdint>
#include <mutex>

namespace hotstart {

/// 1, and one more in each forked child than in its parent.
uint32_t process_generation();

/// A lock that is never held across a fork. Its holder waits for no other thread but a holder of another such lock.
class Mutex {
 public:
  void lock();
  void unlock();

 private:
  std::mutex mutex_;
};

/// Holds back forks for long work, such as a call of LLVM. It gives way to a fork that is waiting, so it must not begin
/// under a Mutex.
class NoFork {
 public:
  NoFork();
  ~NoFork();
  NoFork(const NoFork&) = delete;
  NoFork& operator=(const NoFork&) = delete;
};

}  // namespace hotstart
