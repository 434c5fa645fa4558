#pragma once

#include <llvm-c/Types.h>

namespace hotstart::codegen {

/// For AVX2, where LLVM packs a vector of i1 into half a register to pass it from one basic block to another, and
/// unpacks it there. Passes it as a whole register of integers instead. It runs last, as simplifying would undo it.
void widen_masks(LLVMValueRef function);

}  // namespace hotstart::codegen
