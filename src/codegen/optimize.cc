// The one file that uses LLVM's C++ API: its C API names passes only as text, which links every pass there is.

#include "codegen/optimize.h"

#include <llvm-c/Core.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/Pass.h>
#include <llvm/Transforms/Scalar.h>
#include <llvm/Transforms/Utils.h>

#include "codegen/llvm_handles.h"

namespace hotstart::codegen {

void optimize(LLVMModuleRef module) {
  const Owned<LLVMPassManagerRef, LLVMDisposePassManager> owner(LLVMCreatePassManager());
  llvm::legacy::PassManagerBase& passes = *llvm::unwrap(owner.get());
  passes.add(llvm::createPromoteMemoryToRegisterPass());
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createDeadCodeEliminationPass());
  LLVMRunPassManager(owner.get(), module);
}

}  // namespace hotstart::codegen
