#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>
#include <string>
#include <utility>

#include "base/error.h"

namespace hotstart::readers {

/// The path of a file in memory that holds these bytes, until the next call.
inline std::filesystem::path scratch_file(const void* data, size_t size) {
  static const int file = memfd_create("input", MFD_CLOEXEC);
  INVARIANT(ftruncate(file, 0) == 0 && std::cmp_equal(pwrite(file, data, size, 0), size));
  return "/proc/self/fd/" + std::to_string(file);
}

}  // namespace hotstart::readers
