#pragma once

#include "kernel/ir.h"

namespace hotstart::kernel {

/// Removes the instructions that change no memory and whose results nothing needs.
void prune(Function& function);

}  // namespace hotstart::kernel
