#pragma once

#include "hal/gpu/toolchain.h"
#include "kernel/ir.h"

namespace hotstart::runtime::gpu {

/// The kernels that were built from `module`, as a launch numbers them. Functions of other kinds have null.
inline hal::gpu::Kernels kernels_by_function(const kernel::Module& module, const hal::gpu::Kernels& built) {
  hal::gpu::Kernels kernels;
  kernels.reserve(module.functions.size());
  auto next = built.begin();
  for (const kernel::Function& function : module.functions) {
    kernels.push_back(function.kind == kernel::FunctionKind::Kernel ? *next++ : nullptr);
  }
  return kernels;
}

}  // namespace hotstart::runtime::gpu
