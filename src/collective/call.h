#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "graph/collective.h"

namespace hotstart::collective {

/// A collective op with its sizes, and what follows from them. All ranks and runs share it. Its bindings are the
/// operands and then the results.
struct Call {
  Call(std::shared_ptr<const graph::CollectiveSpec> what, std::vector<int64_t> operands, std::vector<int64_t> results,
       std::function<std::string()> where);

  std::shared_ptr<const graph::CollectiveSpec> spec;
  std::vector<int64_t> operand_bytes, result_bytes;
  /// Where it stands in the program. Only for messages.
  std::function<std::string()> place;

  /// Of all but the groups. Ranks that meet must agree on it.
  uint64_t fingerprint = 0;
  /// "all_reduce(add) of 1024 x f32"
  std::string description;
  std::vector<int> group_by_rank;      // -1, or past the end, for none.
  std::vector<uint64_t> group_ids;     // Equal for equal groups.
  std::vector<int64_t> stage_offsets;  // Of each operand, if all lie side by side, and then their total size.

  const std::vector<graph::Exchange>& exchanges() const { return spec->exchanges; }
  int group_of(int rank) const { return rank < std::ssize(group_by_rank) ? group_by_rank[rank] : -1; }
};

/// With its place in the program.
std::string describe(const Call& call);

}  // namespace hotstart::collective
