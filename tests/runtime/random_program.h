#pragma once

// Random functions in the form that passes::fuse leaves, over i32 tensors, and an evaluator for them.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "graph/fusion.h"
#include "graph/graph.h"

namespace hotstart::runtime {

using Bytes = std::vector<std::byte>;

/// Nested loops and cases that pass tensors around in every way: swapped, doubled, captured, updated, donated.
/// All parameters and results have `elements` elements, which is at least 2.
graph::Function random_function(uint64_t seed, int64_t elements, int ops = 12);

std::vector<Bytes> random_arguments(const graph::Function& function, uint64_t seed);

/// Runs a fusion of a random function point by point, so that an output in the wrong place spoils the result.
void run_fusion(const graph::Fusion& fusion, std::span<std::byte* const> slots);

/// Gives each value memory of its own.
std::vector<Bytes> evaluate(const graph::Function& function, const std::vector<Bytes>& arguments);

/// All elements of a constant that takes `bytes` bytes.
Bytes expand(const graph::Constant& constant, int64_t bytes);

/// The branch that the i32 at `index` selects.
size_t selected_branch(const std::byte* index, size_t branches);

}  // namespace hotstart::runtime
