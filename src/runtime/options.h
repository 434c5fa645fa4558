#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "base/gpu_abi.h"
#include "hotstart/types.h"

namespace hotstart::hal::gpu {
class Toolchain;
}

namespace hotstart::runtime {

class KernelArchive;

/// When DispatchMode::Auto compiles a kernel.
struct Tiering {
  /// The time in plans that makes work hot. Compiling takes a few times as long.
  std::chrono::nanoseconds hot_after = std::chrono::milliseconds(2);
  /// Off, the run that finds work hot waits for the compiler, so that the swap comes at a known point.
  bool in_background = true;
};

struct CompileOptions {
  DispatchMode dispatch = DispatchMode::Auto;
  Calls calls = Calls::Indirect;
  Tiering tiering;
  /// A cap: kernels use the lower of this and what the host supports.
  Isa isa = Isa::Avx512;
  Subnormals subnormals = Subnormals::Flush;
  /// These two are those of passes::Options.
  bool fold_constants = true;
  bool change_rounding = true;
  /// Verifies the graph after each pass.
  bool verify = false;
  /// Compiles a loop of small thunks as one kernel. Results are the same either way.
  bool loop_kernels = true;
  /// If there is one, a kernel for the CPU comes from it or goes to it.
  std::shared_ptr<KernelArchive> archive;
  /// Compiling sets these two from its device. The first alone is enough to print a stage for a GPU.
  std::optional<GpuLanguage> gpu;
  std::shared_ptr<hal::gpu::Toolchain> toolchain;
};

}  // namespace hotstart::runtime
