#pragma once

#include "runtime/thunk.h"

namespace hotstart::runtime {

/// Sets the offset of each temporary, a multiple of hal::kBufferAlignment, and the size of the arena. Buffers whose
/// lifetimes meet do not overlap. Throws ResourceExhausted if no memory could hold the arena.
void pack_arena(Schedule& schedule);

}  // namespace hotstart::runtime
