#pragma once

#include <cstdint>
#include <vector>

#include "fuzz/reference.h"
#include "graph/graph.h"

namespace hotstart::fuzz {

struct Sample {
  graph::Function function;
  std::vector<Tensor> arguments;
};

/// A random valid program, the same for the same seed. Its float sums are exact, so unless it reads the bits of NaNs,
/// any order of evaluation gives one result.
Sample generate(uint64_t seed, bool reads_nans);

}  // namespace hotstart::fuzz
