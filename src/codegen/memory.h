#pragma once

#include "codegen/emitter.h"
#include "codegen/register_array.h"

namespace hotstart::codegen {

/// Translates an instruction from Alloca to Copy, and returns its result if it has one.
Parts emit_memory(Emitter& emitter, const RegisterArrays& arrays, const kernel::Instruction& instruction);

}  // namespace hotstart::codegen
