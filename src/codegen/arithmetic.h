#pragma once

#include "codegen/emitter.h"

namespace hotstart::codegen {

/// Translates an instruction from Constant to Any: those that only compute a value.
Parts emit_arithmetic(Emitter& emitter, const kernel::Instruction& instruction);

}  // namespace hotstart::codegen
