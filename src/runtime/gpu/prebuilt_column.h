#pragma once

#include "graph/fusion.h"
#include "hal/gpu/image.h"

namespace hotstart::runtime::gpu {

/// For a fusion that `has_prebuilt_grid`.
hal::gpu::Entry prebuilt_column_entry(const graph::Fusion& fusion, hal::gpu::Toolchain& toolchain,
                                      Subnormals subnormals);

}  // namespace hotstart::runtime::gpu
