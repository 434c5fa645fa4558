#pragma once

// A plan is a fusion as steps that prebuilt functions run, tile by tile. It is plain data, and takes microseconds to
// make.

#include <cstdint>
#include <string>
#include <vector>

#include "base/kernel_abi.h"
#include "dispatch/step.h"
#include "graph/fusion.h"

namespace hotstart::dispatch {

/// The bases that the generic kernel sets. One for each binding follows them.
constexpr uint32_t kScratchBase = 0;  // A thread's own: positions, then locals and tile registers.
constexpr uint32_t kDataBase = 1;     // Plan::data
constexpr uint32_t kFirstBindingBase = 2;

struct Plan {
  /// The generic kernel cuts the rows into tiles, and walks the steps once for each. It keeps the position of loop `i`
  /// in the I64 number `i` of the scratch memory.
  struct RowLoop {
    int64_t trips = 1;
    int64_t step = 1;
  };

  std::vector<Step> steps;
  std::vector<int64_t> data;  // The steps' words, and constants.
  std::vector<RowLoop> row_loops;
  /// Where the walk starts in the last trip of the last row loop, whose tile may be smaller. Others start at 0.
  uint32_t last_entry = 0;

  int64_t row_tiles = 1;
  int64_t blocks = 1;  // Runs of row tiles, for threads to take.
  uint32_t bindings = 0;
  uint32_t bases = 0;
  uint32_t positions = 0;  // The I64s at the start of the scratch memory, which begin as zeros.
  int64_t scratch_bytes = 0;
};

Plan make_plan(const graph::Fusion& fusion);

/// The generic kernel. `bindings` are the fusion's inputs and outputs. Throws std::bad_alloc if a thread cannot get its
/// scratch memory.
void run_plan(const Plan& plan, Walker walk, void* const* bindings, const KernelContext& context);

/// Several lines, each starting with `indent` and ending in a newline.
std::string to_string(const Plan& plan, const std::string& indent);

}  // namespace hotstart::dispatch
