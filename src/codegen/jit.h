#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/kernel_abi.h"
#include "hotstart/types.h"
#include "kernel/ir.h"

namespace hotstart::codegen {

struct CompiledKernel {
  KernelEntry entry = nullptr;
  /// Keeps the machine code mapped. Any thread may drop the last reference, at any time.
  std::shared_ptr<const void> code;
};

/// Makes an object file that uses no instruction above `isa`. Calls from several threads run in parallel.
std::string make_object(const kernel::Module& split_module, Isa isa);
/// Maps what `make_object` gave, in this process or in one with the same `compiler_identity`.
CompiledKernel load_object(std::string_view object);

inline CompiledKernel compile(const kernel::Module& split_module, Isa isa) {
  return load_object(make_object(split_module, isa));
}

/// The optimised LLVM IR that `compile` would make its code from.
std::string to_llvm_text(const kernel::Module& split_module, Isa isa);

}  // namespace hotstart::codegen
