#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>

#include "base/fork.h"

namespace hotstart::hal::cpu {

/// Hands out blocks aligned to kBufferAlignment, on any thread. Large ones are kept for reuse, since faulting in fresh
/// pages costs more than most kernels.
class MemoryPool {
 public:
  /// Large blocks, in use or kept, never add up to more than `limit` bytes, nor the kept ones to more than `keep`.
  MemoryPool(int64_t limit, int64_t keep) : limit_(limit), keep_(keep) {}
  ~MemoryPool();
  MemoryPool(const MemoryPool&) = delete;
  MemoryPool& operator=(const MemoryPool&) = delete;

  /// Never null. Throws ResourceExhausted where the kernel would overcommit and kill the process later.
  std::byte* take(int64_t size);
  void give_back(std::byte* block, int64_t size);

  int64_t kept_bytes() const;

 private:
  struct Block {
    std::byte* address;
    int64_t capacity;
  };

  std::byte* take_large(int64_t capacity);
  void trim_to(int64_t bytes);

  const int64_t limit_;
  const int64_t keep_;
  mutable Mutex mutex_;
  std::deque<Block> kept_;  // The latest first.
  int64_t kept_bytes_ = 0;
  int64_t used_bytes_ = 0;
};

}  // namespace hotstart::hal::cpu
