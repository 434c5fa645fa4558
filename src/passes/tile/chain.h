#pragma once

// What the search for chains, in chain_finder.cc, hands to the writer of their loops, in chain_loop.cc.

#include <cstdint>
#include <map>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "graph/graph.h"
#include "passes/partition/rules.h"

namespace hotstart::passes::tiling {

using partitioning::Factor;
using partitioning::Rule;

constexpr int64_t kLargeBytes = int64_t{8} << 20;
constexpr int64_t kTileBytes = int64_t{2} << 20;

/// Whether a product can read the op's result where its operand lies.
bool is_view(const graph::Op& op);
/// A large value that takes only such ops, such as a mask, is computed again by each chain that reads it.
bool is_cheap(const graph::Op& op);
bool can_tile(const graph::Op& op);

/// The dimension of a tensor that has the factor. Negative if none has.
int64_t dimension_with(const Rule::Tensor& tensor, int64_t factor);
/// Whether a range of the factor is one range of each dimension that has it.
bool is_major(const Rule& rule, int64_t factor);

/// Who makes and who uses the values of one region. Ops are named by their positions.
struct Flow {
  struct Made {
    size_t by = 0;
    std::vector<size_t> users;
    bool is_result = false;
    bool is_heavy = false;  // Large, and not cheap to compute again.
  };
  std::unordered_map<graph::Value, Made, IdHash> values;

  Flow(const graph::Function& function, const graph::Region& region);

  /// Null unless an op of the region makes it.
  const Made* find(graph::Value value) const;
};

/// Ops that can run as one loop: none of them needs an op outside that needs one of them.
struct Chain {
  std::map<size_t, Rule> members;
  std::unordered_set<size_t> followers;  // The other ops before the last member that must come after the loop.
  graph::Values outputs;
};

/// Each dimension that is cut has `units` equal parts, of which a tile takes `width`.
struct Cut {
  std::unordered_map<size_t, int64_t> factors;  // By member.
  int64_t units = 0;
  int64_t width = 0;
  int64_t repeated_bytes = 0;  // What every tile reads or writes in full.
  bool accumulates = false;
};

}  // namespace hotstart::passes::tiling
