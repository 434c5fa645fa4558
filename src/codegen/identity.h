#pragma once

// What an object file depends on, so that one from an earlier process is used only where it is right.

#include <string>

#include "hotstart/types.h"
#include "kernel/ir.h"

namespace hotstart::codegen {

/// Names this code generator, its LLVM and the instruction set.
std::string compiler_identity(Isa isa);

/// 32 bytes, which differ for modules that differ.
std::string digest_of(const kernel::Module& module);

}  // namespace hotstart::codegen
