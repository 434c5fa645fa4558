#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "library/routine.h"
#include "passes/rewriter.h"

namespace hotstart::passes {

/// Whether a factorisation or a solve is written out as core ops, which can run inside a loop's kernel. The ops grow
/// with the cube of the size `n`, and with many `elements` in all, the library's vectors are worth more.
constexpr bool is_tiny_matrix(bool complex, int64_t n, int64_t elements) {
  constexpr int64_t kMaxSize = 6;
  constexpr int64_t kMaxElementsInAll = 256;
  return !complex && (n == 1 || (n <= kMaxSize && elements <= kMaxElementsInAll));
}

/// Calls the routine. Its first results take `shapes`; any others are its scratch memory, and are not returned.
inline graph::Values call_library(Rewriter& r, library::Routine routine, graph::Values operands,
                                  const std::vector<Dims>& shapes) {
  std::vector<TensorType> types;
  for (const auto& [element, elements] : buffers_of(routine).results) {
    types.push_back({element, types.size() < shapes.size() ? shapes[types.size()] : Dims{elements}});
  }
  graph::Values results = r.make(graph::LibraryCall{std::make_shared<const library::Routine>(std::move(routine))},
                                 std::move(operands), types, {});
  results.resize(shapes.size());
  return results;
}

}  // namespace hotstart::passes
