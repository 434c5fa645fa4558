#pragma once

#include <mutex>

#include "hal/gpu/work.h"
#include "hal/opencl/api.h"

namespace hotstart::hal::opencl {

class Kernel final : public gpu::Kernel {
 public:
  Kernel(cl_program program, const GpuKernelInfo& info);

  /// Any thread may call it.
  void enqueue(cl_command_queue queue, const gpu::Launch& launch) const;

 private:
  Owned<cl_kernel> kernel_;
  mutable std::mutex mutex_;  // Arguments are state of the kernel object.
};

/// As Toolchain::build.
gpu::Kernels build(cl_context context, cl_device_id device, const GpuSource& source, const gpu::BuildOptions& options);

}  // namespace hotstart::hal::opencl
