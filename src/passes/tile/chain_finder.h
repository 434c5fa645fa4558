#pragma once

#include <optional>
#include <unordered_set>
#include <utility>

#include "passes/tile/chain.h"

namespace hotstart::passes::tiling {

using ValueSet = std::unordered_set<graph::Value, IdHash>;

/// The chain around the product at position `seed`, and how to cut it, if a loop would gain. `zeros` are the constants
/// that are zero. Adds to `tried` the first result of each op whose search would find the same.
std::optional<std::pair<Chain, Cut>> find_chain(const graph::Function& function, const graph::Region& region,
                                                const Flow& flow, const ValueSet& zeros, size_t seed, ValueSet& tried);

}  // namespace hotstart::passes::tiling
