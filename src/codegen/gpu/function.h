#pragma once

#include <functional>
#include <string>
#include <vector>

#include "codegen/gpu/dialect.h"

namespace hotstart::codegen {

/// A function for one choice of the memory that its pointers are into.
struct Instance {
  size_t function = 0;
  std::vector<Space> spaces;  // By parameter.

  auto operator<=>(const Instance&) const = default;
};

/// What the functions of one file share.
struct SourceUnit {
  const kernel::Module& module;
  GpuLanguage language;
  std::vector<bool> takes_interrupt;  // By function.
  /// Gives the instance's name, and sees that it is emitted.
  std::function<std::string(const Instance&)> require;
};

struct FunctionText {
  /// Without what says where it runs, and for a kernel without its return type.
  std::string declarator;
  std::string body;
};

/// The threads of each of a kernel's blocks, which is 1 if it has no Threads.
int block_size(const kernel::Function& function);

FunctionText print_function(const SourceUnit& unit, const Instance& instance, const std::string& name);

}  // namespace hotstart::codegen
