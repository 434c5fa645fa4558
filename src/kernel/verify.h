#pragma once

#include "kernel/ir.h"

namespace hotstart::kernel {

/// Checks types, scopes and function kinds. Throws an Error that names the function and the instruction.
void verify(const Module& module);

}  // namespace hotstart::kernel
