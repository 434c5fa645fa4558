#pragma once

#include <cstdint>

#include "hotstart/types.h"

namespace hotstart {

/// The best level that this CPU and its operating system support.
Isa host_isa();

/// The width of a vector register.
constexpr int vector_bytes(Isa isa) { return 16 << static_cast<int>(isa); }

/// The calling thread's mode.
Subnormals current_subnormals();

/// Sets the calling thread's subnormal mode, with rounding to nearest, and restores the former state at its end.
class ScopedSubnormals {
 public:
  explicit ScopedSubnormals(Subnormals mode);
  ~ScopedSubnormals();
  ScopedSubnormals(const ScopedSubnormals&) = delete;
  ScopedSubnormals& operator=(const ScopedSubnormals&) = delete;

 private:
  uint64_t saved_;
};

}  // namespace hotstart
