#include "base/mapping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>

#include "base/error.h"

namespace hotstart {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;

std::span<std::byte> map(void* at, int64_t size, int protection, int flags, int descriptor, int64_t offset) {
  if (size == 0) return {};
  void* pages = mmap(at, size, protection, flags, descriptor, offset);
  if (pages == MAP_FAILED) fail_with_errno("cannot map it into memory", errno);
  return {static_cast<std::byte*>(pages), static_cast<size_t>(size)};
}

}  // namespace

int64_t page_size() { return sysconf(_SC_PAGESIZE); }

int64_t machine_memory() {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (int64_t limit = 0; std::ifstream(path) >> limit) bytes = std::min(bytes, limit);
  }
  return bytes;
}

// Without O_NONBLOCK, opening a pipe would wait for its writer.
Descriptor::Descriptor(const std::filesystem::path& path)
    : number_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (number_ < 0) fail_with_errno("cannot open it", errno);
}

Descriptor::~Descriptor() { close(number_); }

int64_t Descriptor::size() const {
  struct stat status{};
  if (fstat(number_, &status) != 0) fail_with_errno("cannot read it", errno);
  if (!S_ISREG(status.st_mode)) invalid({}, "this is no regular file, so it cannot be mapped into memory");
  return status.st_size;
}

Mapping::Mapping(int64_t size)
    : bytes_(map(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {}

Mapping::Mapping(const Descriptor& file)
    : bytes_(map(nullptr, file.size(), PROT_READ, MAP_PRIVATE, file.number(), 0)) {}

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

void Mapping::overlay(int64_t address, const Descriptor& file, int64_t offset, int64_t size) {
  INVARIANT(address + size <= std::ssize(bytes_));
  map(bytes_.data() + address, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, file.number(), offset);
}

void Mapping::prepare(int64_t size) {
  if (size >= kHugePage) madvise(bytes_.data(), size, MADV_HUGEPAGE);
}

}  // namespace hotstart
