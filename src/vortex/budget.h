#pragma once

// What the reader refuses, and how it says so.

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace hotstart::vortex {

/// Of types, of layouts and of arrays, each on their own.
constexpr int kMaxNesting = 64;
/// Of any array, with the elements of its lists counted.
constexpr int64_t kMaxRows = int64_t{1} << 40;

template <class... Args>
[[noreturn]] void damaged(fmt::format_string<Args...> format, Args&&... args) {
  invalid({}, format, std::forward<Args>(args)...);
}

template <class... Args>
[[noreturn]] void unsupported(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(StatusCode::Unimplemented, fmt::format(format, std::forward<Args>(args)...));
}

/// A number from the file that counts or skips rows.
int64_t checked_rows(uint64_t rows);
void check_nesting(int depth);

/// Text from the file, cut short and made safe for a message.
std::string printable(std::string_view text);

/// A few bytes can claim any number of rows. So whatever the host allocates or computes for one request is first
/// charged to this, in bytes, and may total 64 MiB and 32,768 times the size of the file. Any thread may call it.
class Budget {
 public:
  /// For reading one node of an array, or for laying out one chunk.
  static constexpr int64_t kNodeCost = 2048;

  explicit Budget(int64_t file_size);

  void spend(int64_t bytes);

 private:
  int64_t total_;
  std::atomic<int64_t> spent_ = 0;
};

}  // namespace hotstart::vortex
