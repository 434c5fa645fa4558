#pragma once

// What has no form for a GPU runs in the CPU's code, on copies that the HAL makes. Its tier in a trace is "host".

#include <memory>
#include <string>

#include "base/kernel_abi.h"
#include "base/thread_pool.h"
#include "graph/fusion.h"
#include "hal/command_buffer.h"
#include "library/routine.h"
#include "runtime/options.h"

namespace hotstart::runtime::gpu {

/// For the CPU's code, outside the CPU's driver. Nothing interrupts it.
KernelContext host_context(ThreadPool& pool, collective::Seat* seat = nullptr);

struct HostSite {
  std::string name, place;  // For the trace.
  std::shared_ptr<ThreadPool> pool;
  CompileOptions options;
};

// Both leave the bindings to the recorder.
hal::HostCall on_host(std::shared_ptr<const library::Routine> routine, HostSite site);
hal::HostCall on_host(const graph::Fusion& fusion, HostSite site);

}  // namespace hotstart::runtime::gpu
