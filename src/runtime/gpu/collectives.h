#pragma once

// Collectives on GPUs. Where the ranks reach each other's memory, kernels and copies work on it. Otherwise the host
// does, on copies.

#include <memory>

#include "hal/gpu/image.h"
#include "runtime/collective_site.h"

namespace hotstart::runtime::gpu {

using DeviceFolds = Folds<hal::gpu::Entry>;

hal::gpu::Entry collective_entry(std::string name, std::shared_ptr<const CollectiveSite> site,
                                 std::shared_ptr<DeviceFolds> folds);

}  // namespace hotstart::runtime::gpu
