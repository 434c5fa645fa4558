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

/// Holds back forks for longer work that waits for no other thread: a call of LLVM, or code that may be the first to
/// reach a function's static, whose guard a child would find taken. It gives way to a fork that is already waiting.
class NoFork {
 public:
  NoFork();
  ~NoFork();
  NoFork(const NoFork&) = delete;
  NoFork& operator=(const NoFork&) = delete;
};

}  // namespace hotstart
