#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/fork.h"

namespace hotstart::hal::cpu {

/// Hands out blocks aligned to kBufferAlignment, on any thread. Large ones are kept for reuse, since faulting in fresh
/// pages costs more than most kernels.
class MemoryPool {
 public:
  /// Large blocks, in use or kept, never add up to more than `limit` bytes, nor the kept ones to more than `keep`.
  /// One that nobody has wanted for `patience` goes when the next is given back, so a rare peak does not last.
  MemoryPool(int64_t limit, int64_t keep, std::chrono::nanoseconds patience = std::chrono::seconds(5));
  ~MemoryPool();
  MemoryPool(const MemoryPool&) = delete;
  MemoryPool& operator=(const MemoryPool&) = delete;

  /// Never null. Throws ResourceExhausted where the kernel would overcommit and kill the process later.
  std::byte* take(int64_t size);
  /// It allocates nothing.
  void give_back(std::byte* block, int64_t size);

  int64_t kept_bytes() const;

 private:
  using Clock = std::chrono::steady_clock;
  struct Block {
    std::byte* address;
    int64_t capacity;
    Clock::time_point returned;
  };

  std::byte* take_large(int64_t capacity);
  /// Also drops those that were returned before `stale`.
  void trim_to(int64_t bytes, Clock::time_point stale = {});

  const int64_t limit_;
  const int64_t keep_;
  const std::chrono::nanoseconds patience_;
  mutable Mutex mutex_;
  std::vector<Block> kept_;  // The latest last.
  int64_t kept_bytes_ = 0;
  int64_t used_bytes_ = 0;
};

}  // namespace hotstart::hal::cpu
