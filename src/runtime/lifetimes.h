#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "runtime/thunk.h"

namespace hotstart::runtime {

/// From one tick to another, both included. Ticks count thunks in the order of their text.
struct Lifetime {
  static constexpr uint32_t kNever = UINT32_MAX;
  uint32_t first = kNever, last = 0;
};

struct Lifetimes {
  /// From a buffer's first use to its last, or to the end of a loop that uses it and starts after its first use.
  std::vector<Lifetime> buffers;
  /// A loop's first and last tick are its own: no thunk runs at them.
  std::unordered_map<const While*, Lifetime> loops;
};

Lifetimes lifetimes_of(const Schedule& schedule);

}  // namespace hotstart::runtime
