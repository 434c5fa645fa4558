#pragma once

// The steps from a module to a schedule, which an executable and the text of a stage share.

#include "graph/graph.h"
#include "passes/pipeline.h"
#include "runtime/options.h"
#include "runtime/thunk.h"

namespace hotstart::runtime {

passes::Options pass_options(const CompileOptions& options);

/// The instruction set that kernels use on this host.
Isa isa_of(const CompileOptions& options);

/// All the passes.
graph::Function optimise_and_fuse(graph::Module module, const CompileOptions& options);

/// Plans the buffers of a fused function and chooses its loop kernels.
Schedule make_schedule(const graph::Function& function, const CompileOptions& options);

}  // namespace hotstart::runtime
