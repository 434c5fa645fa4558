#pragma once

#include "hotstart/types.h"

namespace hotstart::runtime {

struct CompileOptions {
  /// A cap: kernels use the lower of this and what the host supports.
  Isa isa = Isa::Avx512;
  Subnormals subnormals = Subnormals::Flush;
  /// These two are those of passes::Options.
  bool fold_constants = true;
  bool change_rounding = true;
  /// Verifies the graph after each pass, and each kernel before it is compiled.
  bool verify = false;
  /// Compiles a loop of small thunks as one kernel. Results are the same either way.
  bool loop_kernels = true;
};

}  // namespace hotstart::runtime
