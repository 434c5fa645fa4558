#pragma once

#include <functional>
#include <string_view>

#include "graph/graph.h"

namespace hotstart::passes {

struct Options {
  /// Off, arithmetic on constants is left for the kernels, which is what a test of the kernels needs.
  bool fold_constants = true;
  /// Off, each op rounds as it was written: no fused multiply-adds, and no cheaper forms of powers and quotients.
  bool change_rounding = true;
  /// Off, large intermediate values stay whole, as a GPU needs them for its many threads.
  bool tile_for_cache = true;
  /// The mode in which constants are folded.
  Subnormals subnormals = Subnormals::Flush;
  /// Called after each pass with its name, to verify or to dump.
  std::function<void(std::string_view pass, const graph::Function&)> after_pass;
};

/// Inlines the verified module into its entry, and simplifies and decomposes that.
graph::Function optimise(graph::Module module, const Options& options);

/// Takes what `optimise` gave, and leaves only these kinds of op: Constant, Reshape (the same bytes under another
/// shape), Fused, LibraryCall, CustomCall, Collective, While, Case and Check. A tensor with no elements is a parameter,
/// a Constant, or state of control flow.
void fuse(graph::Function& function, const Options& options);

}  // namespace hotstart::passes
