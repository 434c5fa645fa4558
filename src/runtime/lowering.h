#pragma once

// The steps from a module to kernel IR, which an executable and the text of a stage share.

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"
#include "kernel/ir.h"
#include "passes/pipeline.h"
#include "runtime/options.h"
#include "runtime/thunk.h"

namespace hotstart::runtime {

passes::Options pass_options(const CompileOptions& options);

/// The instruction set that kernels use on this host.
Isa isa_of(const CompileOptions& options);

/// Plans the buffers of a fused function and chooses its loop kernels.
Schedule make_schedule(const graph::Function& function, const CompileOptions& options);

/// The code that a schedule needs generated. It points into the schedule.
struct KernelList {
  struct Kernel {
    std::string name;    // A fusion has the one that the printed schedule gives it.
    const Thunk* thunk;  // A Launch, or a While that is one kernel.
  };

  /// Equal fusions appear once.
  std::vector<Kernel> kernels;
  std::unordered_map<const Thunk*, uint32_t> numbers;
};

KernelList list_kernels(const Schedule& schedule);

/// Not yet split.
kernel::Module lower_kernel(const Schedule& schedule, const KernelList::Kernel& kernel, const CompileOptions& options);

}  // namespace hotstart::runtime
