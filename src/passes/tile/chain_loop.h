#pragma once

#include "passes/tile/chain.h"

namespace hotstart::passes::tiling {

/// Puts a loop over tiles in the place of the chain's members. That moves the region's ops, so `flow` no longer holds.
void replace_by_loop(graph::Function& function, graph::Region& region, const Flow& flow, const Chain& chain,
                     const Cut& cut, Location location);

}  // namespace hotstart::passes::tiling
