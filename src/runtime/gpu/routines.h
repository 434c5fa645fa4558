#pragma once

#include <optional>

#include "hal/gpu/image.h"
#include "library/routine.h"

namespace hotstart::runtime::gpu {

/// Runs the routine on the device, with its operands and then its results as bindings. The entry's name says how, for
/// the trace. There is none if the routine has no device form.
std::optional<hal::gpu::Entry> routine_entry(const library::Routine& routine, hal::gpu::Toolchain& toolchain,
                                             Subnormals subnormals);

}  // namespace hotstart::runtime::gpu
