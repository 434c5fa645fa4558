#pragma once

#include <functional>
#include <memory>
#include <string>

#include "dispatch/registry.h"
#include "kernel/ir.h"
#include "runtime/options.h"

namespace hotstart::runtime {

/// Makes machine code of the module that `lower` gives, which is not yet split, or takes that from the archive. `name`
/// is for the trace.
dispatch::Kernel::Code compile_for_cpu(const std::string& name, const CompileOptions& options,
                                       const std::function<kernel::Module()>& lower);

/// The process's one CPU kernel for this fusion, which may not be made yet.
std::shared_ptr<dispatch::Kernel> cpu_kernel_for(const std::shared_ptr<const graph::Fusion>& fusion,
                                                 const std::string& name, const CompileOptions& options);

}  // namespace hotstart::runtime
