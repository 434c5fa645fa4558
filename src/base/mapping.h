#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

namespace hotstart {

int64_t page_size();
/// The machine's memory, or the container's share of it.
int64_t machine_memory();

/// An open file. It must not shrink while it is mapped.
class Descriptor {
 public:
  explicit Descriptor(const std::filesystem::path& path);
  ~Descriptor();
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int number() const { return number_; }
  int64_t size() const;

 private:
  int number_;
};

/// Pages that hold zeros, and take no memory until they are written.
class Mapping {
 public:
  explicit Mapping(int64_t size);
  /// All of the file, to be read only.
  explicit Mapping(const Descriptor& file);
  ~Mapping();
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  std::span<std::byte> bytes() const { return bytes_; }

  /// Replaces the pages from `address` with those of the file from `offset`, to be read only.
  void overlay(int64_t address, const Descriptor& file, int64_t offset, int64_t size);
  /// Says that the first `size` bytes will be written.
  void prepare(int64_t size);

 private:
  std::span<std::byte> bytes_;
};

}  // namespace hotstart
