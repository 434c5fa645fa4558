#include "hal/cpu/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <fstream>
#include <new>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/mapping.h"
#include "base/types.h"
#include "hal/buffer.h"

#if __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) static_cast<void>(0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) static_cast<void>(0)
#endif

namespace hotstart::hal::cpu {
namespace {

constexpr int64_t kLargeBlock = int64_t{64} << 10;  // Below this, malloc reuses its pages.
constexpr int64_t kHugePage = int64_t{2} << 20;
constexpr int64_t kRiskyBlock = int64_t{64} << 20;  // From here on it pays to ask what other processes have left.
constexpr size_t kMaxKeptBlocks = 1024;             // Bounds the search.

/// malloc's own aligned blocks bypass its caches. The byte before the block says how far back the memory starts.
std::byte* take_small(int64_t size) {
  auto* memory = static_cast<std::byte*>(::operator new(size + kBufferAlignment));
  const size_t skipped = kBufferAlignment - reinterpret_cast<uintptr_t>(memory) % kBufferAlignment;
  memory[skipped - 1] = static_cast<std::byte>(skipped);
  ASAN_POISON_MEMORY_REGION(memory + skipped + size, kBufferAlignment - skipped);
  return memory + skipped;
}

void give_back_small(std::byte* block) { ::operator delete(block - static_cast<size_t>(block[-1])); }

/// Eight capacities to each doubling, so that blocks of similar sizes serve one another.
int64_t capacity_for(int64_t size) {
  static const int64_t page = page_size();
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size)) / 8);
  return round_up(size, std::clamp(step, page, 8 * kHugePage));
}

int64_t available_memory() {
  std::ifstream file("/proc/meminfo");
  int64_t kibibytes = 0;
  for (std::string word; file >> word;) {
    if (word == "MemAvailable:" && file >> kibibytes) return kibibytes << 10;
  }
  return INT64_MAX;
}

/// Null if the kernel refuses.
std::byte* map_pages(int64_t capacity) {
  const int64_t slack = capacity >= kHugePage ? kHugePage : 0;
  void* mapped = mmap(nullptr, capacity + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  auto* start = static_cast<std::byte*>(mapped);
  if (slack == 0) return start;
  const auto head = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(start) % kHugePage);
  if (head != 0) munmap(start, head);
  munmap(start + head + capacity, slack - head);
  madvise(start + head, capacity, MADV_HUGEPAGE);
  return start + head;
}

double gibibytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 30); }

}  // namespace

MemoryPool::MemoryPool(int64_t limit, int64_t keep, std::chrono::nanoseconds patience)
    : limit_(limit), keep_(keep), patience_(patience) {
  kept_.reserve(kMaxKeptBlocks + 1);
}

MemoryPool::~MemoryPool() { trim_to(0); }

std::byte* MemoryPool::take(int64_t size) {
  if (size < kLargeBlock) return take_small(size);
  const std::lock_guard lock(mutex_);
  std::byte* block = size <= limit_ ? take_large(capacity_for(size)) : nullptr;
  if (block == nullptr) {
    const int64_t free = std::min(limit_ - used_bytes_, available_memory());
    throw Error(StatusCode::ResourceExhausted,
                fmt::format("out of memory: cannot allocate {} bytes ({:.1f} GiB) with {:.1f} of {:.1f} GiB free", size,
                            gibibytes(size), gibibytes(free), gibibytes(limit_)));
  }
  used_bytes_ += capacity_for(size);
  ASAN_POISON_MEMORY_REGION(block, capacity_for(size));
  ASAN_UNPOISON_MEMORY_REGION(block, size);
  return block;
}

std::byte* MemoryPool::take_large(int64_t capacity) {
  const auto found =
      std::find_if(kept_.rbegin(), kept_.rend(), [&](const Block& kept) { return kept.capacity == capacity; });
  if (found != kept_.rend()) {
    std::byte* block = found->address;
    kept_.erase(std::next(found).base());
    kept_bytes_ -= capacity;
    return block;
  }
  if (capacity > limit_ - used_bytes_) return nullptr;
  trim_to(limit_ - used_bytes_ - capacity);
  const auto try_map = [&] {
    return capacity < kRiskyBlock || capacity <= available_memory() ? map_pages(capacity) : nullptr;
  };
  if (std::byte* block = try_map()) return block;
  trim_to(0);
  return try_map();
}

void MemoryPool::give_back(std::byte* block, int64_t size) {
  if (size < kLargeBlock) return give_back_small(block);
  const Block returned{block, capacity_for(size), Clock::now()};
  ASAN_POISON_MEMORY_REGION(block, returned.capacity);
  const std::lock_guard lock(mutex_);
  used_bytes_ -= returned.capacity;
  kept_bytes_ += returned.capacity;
  // One that is too large to keep goes first, and pushes no others out.
  kept_.insert(returned.capacity > keep_ ? kept_.begin() : kept_.end(), returned);
  trim_to(keep_, returned.returned - patience_);
}

int64_t MemoryPool::kept_bytes() const {
  const std::lock_guard lock(mutex_);
  return kept_bytes_;
}

void MemoryPool::trim_to(int64_t bytes, Clock::time_point stale) {
  auto oldest = kept_.begin();
  const auto is_too_many = [&] {
    return kept_bytes_ > bytes || std::cmp_greater(kept_.end() - oldest, kMaxKeptBlocks);
  };
  for (; oldest != kept_.end() && (is_too_many() || oldest->returned < stale); ++oldest) {
    ASAN_UNPOISON_MEMORY_REGION(oldest->address, oldest->capacity);
    munmap(oldest->address, oldest->capacity);
    kept_bytes_ -= oldest->capacity;
  }
  kept_.erase(kept_.begin(), oldest);
}

}  // namespace hotstart::hal::cpu
