#pragma once

#include <llvm-c/Types.h>

#include "hotstart/types.h"
#include "kernel/ir.h"

namespace hotstart::codegen {

/// The one symbol that a translated module exports: a KernelEntry.
constexpr const char* kEntrySymbol = "hotstart_entry";

/// Adds the functions of a verified module without device regions to `target`.
void translate(const kernel::Module& module, Isa isa, LLVMModuleRef target);

}  // namespace hotstart::codegen
