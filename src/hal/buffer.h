#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace hotstart::hal {

/// Of every buffer that a device allocates.
constexpr int64_t kBufferAlignment = 64;

/// A driver's block of memory. It may outlive its device.
class Allocation {
 public:
  Allocation() = default;
  virtual ~Allocation() = default;
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;

  /// Null if the host cannot reach the block, or while it is reserved and has no memory.
  std::byte* host_address() const { return host_address_; }

 protected:
  std::byte* host_address_ = nullptr;
};

/// A range of an allocation. Copies share the bytes, which live as long as any copy, slice or submission holds them.
class Buffer {
 public:
  /// No bytes.
  Buffer() = default;
  Buffer(std::shared_ptr<Allocation> allocation, int64_t size) : allocation_(std::move(allocation)), size_(size) {}

  const std::shared_ptr<Allocation>& allocation() const { return allocation_; }
  int64_t offset() const { return offset_; }
  int64_t size() const { return size_; }

  /// Throws if the range does not lie inside.
  Buffer slice(int64_t offset, int64_t length) const;

  /// The bytes, to read or write; semaphores order that against the device's work. Throws if the host cannot reach
  /// them.
  std::span<std::byte> map() const {
    std::byte* base = allocation_ ? allocation_->host_address() : nullptr;
    if (base != nullptr) return {base + offset_, static_cast<size_t>(size_)};
    if (size_ != 0) refuse_map();
    return {};
  }

 private:
  [[noreturn]] void refuse_map() const;

  std::shared_ptr<Allocation> allocation_;
  int64_t offset_ = 0;
  int64_t size_ = 0;
};

}  // namespace hotstart::hal
