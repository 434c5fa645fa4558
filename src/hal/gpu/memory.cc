#include "hal/gpu/memory.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/mapping.h"
#include "base/types.h"
#include "hal/gpu/vendor_library.h"

namespace hotstart::hal::gpu {
namespace {

/// Eight capacities to each doubling, so that blocks of similar sizes serve one another.
int64_t capacity_for(int64_t size) {
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size)) / 8);
  return round_up(size, std::clamp<int64_t>(step, kMemoryAlignment, 16 << 20));
}

double gibibytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 30); }

}  // namespace

MemoryPool::MemoryPool(std::shared_ptr<Backend> backend, Side side)
    : backend_(std::move(backend)),
      side_(side),
      limit_(side == Side::Device ? backend_->memory_bytes() : machine_memory()) {}

Memory MemoryPool::take(int64_t size) {
  if (size == 0) return {};
  refuse_forked_child();  // A child does not inherit pinned memory, not even what is kept here.
  std::string cause;
  try {
    if (size <= limit_) {
      const int64_t capacity = capacity_for(size);
      Memory block = take_block(capacity);
      const Place start = start_of(block);
      auto deleter = [pool = shared_from_this(), block = std::move(block), capacity](void*) mutable {
        pool->give_back(std::move(block), capacity);
      };
      return {start.host, start.device, std::shared_ptr<void>(start.on(side_), std::move(deleter))};
    }
  } catch (const Error& error) {
    if (error.code() != StatusCode::ResourceExhausted) throw;
    cause = fmt::format(": {}", error.what());
  }
  const std::scoped_lock lock(mutex_);
  throw Error(StatusCode::ResourceExhausted,
              fmt::format("out of {} memory: cannot allocate {} bytes ({:.1f} GiB) with {:.1f} of {:.1f} GiB in use{}",
                          side_ == Side::Device ? "device" : "pinned", size, gibibytes(size), gibibytes(used_bytes_),
                          gibibytes(limit_), cause));
}

Memory MemoryPool::take_block(int64_t capacity) {
  std::unique_lock lock(mutex_);
  if (const auto found = kept_.lower_bound({capacity, nullptr});
      found != kept_.end() && found->first.first == capacity) {
    kept_bytes_ -= capacity;
    used_bytes_ += capacity;
    return std::move(kept_.extract(found).mapped());
  }
  // Only a miss frees anything, so a steady state never calls the vendor.
  const bool keeps_too_much = kept_bytes_ > std::min(limit_ / 4, limit_ - used_bytes_ - capacity);
  lock.unlock();
  if (keeps_too_much) free_kept();
  const auto allocate = [&] {
    return side_ == Side::Device ? backend_->allocate_device(capacity) : backend_->allocate_pinned(capacity);
  };
  Memory block;
  try {
    block = allocate();
  } catch (const Error& error) {
    if (error.code() != StatusCode::ResourceExhausted || !free_kept()) throw;
    block = allocate();
  }
  lock.lock();
  used_bytes_ += capacity;
  return block;
}

void MemoryPool::give_back(Memory block, int64_t capacity) {
  const std::pair key(capacity, start_of(block).on(side_));
  const std::scoped_lock lock(mutex_);
  kept_.emplace(key, std::move(block));
  kept_bytes_ += capacity;
  used_bytes_ -= capacity;
}

bool MemoryPool::free_kept() {
  std::unique_lock lock(mutex_);
  const auto freed = std::exchange(kept_, {});
  kept_bytes_ = 0;
  lock.unlock();
  return !freed.empty();
}

PooledAllocation::PooledAllocation(std::shared_ptr<MemoryPool> pool, int64_t size, bool is_reserved)
    : pool_(std::move(pool)), size_(size), is_reserved_(is_reserved) {
  if (size < 0) invalid({}, "a buffer cannot have {} bytes", size);
}

void PooledAllocation::commit() {
  if (!memory_.owner) memory_ = pool_->take(size_);
  host_address_ = memory_.host;
}

void PooledAllocation::release() {
  memory_ = {};
  host_address_ = nullptr;
}

Place place_of(const Buffer& buffer, const Backend& backend) {
  if (buffer.size() == 0) return {};
  Place place{buffer.allocation()->host_address()};
  const auto* pooled = dynamic_cast<const PooledAllocation*>(buffer.allocation().get());
  if (pooled != nullptr && &pooled->backend() == &backend) place.device = pooled->device_address();
  if (place.host == nullptr && place.device == nullptr) {
    throw Error(StatusCode::FailedPrecondition,
                fmt::format("a buffer of {} bytes has no memory that this device can reach", buffer.size()));
  }
  return place + buffer.offset();
}

}  // namespace hotstart::hal::gpu
