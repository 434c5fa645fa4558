#pragma once

#include "codegen/jit.h"
#include "codegen/llvm_handles.h"

namespace hotstart::codegen {

/// Loads a translated module's object file into a mapping of its own, which LLVM keeps no record of. The native target
/// must be initialised. Any thread may call it.
CompiledKernel link(ObjectFile object);

}  // namespace hotstart::codegen
