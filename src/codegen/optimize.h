#pragma once

#include <llvm-c/Types.h>

namespace hotstart::codegen {

/// Runs the few passes that pay on code which is already vectorised, unrolled and hoisted.
void optimize(LLVMModuleRef module);

}  // namespace hotstart::codegen
