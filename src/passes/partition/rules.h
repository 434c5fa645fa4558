#pragma once

// How an op may be divided, as in an einsum: its tensors' dimensions are made of factors, and an op on parts of a
// factor gives that part of the whole op's results.

#include <cstdint>
#include <vector>

#include "graph/graph.h"
#include "passes/partition/layout.h"

namespace hotstart::passes::partitioning {

struct Factor {
  enum class Kind : uint8_t {
    Parallel,
    Reduced,  // The results lack it. Those of its parts are to be combined.
    Whole,    // The op needs all of it, but its tensors are best divided alike.
  };

  int64_t size = 1;
  Kind kind = Kind::Parallel;
};

struct Rule {
  struct Tensor {
    graph::Value value;
    /// The factors of each dimension, from the major one. A dimension that has none is needed whole.
    std::vector<Dims> dimensions;
  };

  std::vector<Factor> factors;
  std::vector<Tensor> tensors;  // The operands, and then the results.
  size_t operands = 0;
};

/// For an op with no control flow. What is not known here gets no factors.
Rule rule_for(const graph::Op& op, const graph::Function& function, const Grid& grid);
/// The same for an op that is no Shard.
Rule rule_for(const graph::Op& op, const graph::Function& function);
/// Corrects the fields that repeat an extent of the first operand, which has been divided down to `shape`.
void shorten(graph::OpKind& kind, const Dims& shape);
/// For values of one shape that should be divided alike.
Rule rule_for_alike(const graph::Values& values, const graph::Function& function);

}  // namespace hotstart::passes::partitioning
