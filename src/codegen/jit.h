#pragma once

#include <memory>
#include <string>

#include "base/kernel_abi.h"
#include "hotstart/types.h"
#include "kernel/ir.h"

namespace hotstart::codegen {

struct CompiledKernel {
  KernelEntry entry = nullptr;
  /// Keeps the machine code mapped. Any thread may drop the last reference, at any time.
  std::shared_ptr<const void> code;
};

/// Makes machine code that uses no instruction above `isa`. Calls from several threads run in parallel.
CompiledKernel compile(const kernel::Module& split_module, Isa isa);

/// The optimised LLVM IR that `compile` would make its code from.
std::string to_llvm_text(const kernel::Module& split_module, Isa isa);

}  // namespace hotstart::codegen
