#pragma once

// One row of a sweep: its program, its inputs, and what its results should be.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "api/collective_text.h"

namespace hotstart::cli {

struct SweepCase {
  using Kind = api::CollectiveText::Kind;

  Kind kind = Kind::AllReduce;  // Send stands for a ring of sends and receives.
  ElementType element = ElementType::F32;
  Reduction reduction = Reduction::Sum;
  int ranks = 1, root = 0;
  int64_t count = 0;  // The elements of a block, or of the whole if it has no blocks.

  bool reduces() const { return kind <= Kind::Reduce; }
  bool has_root() const { return kind == Kind::Reduce || kind == Kind::Broadcast; }
  bool has_blocks() const {
    return kind == Kind::ReduceScatter || (kind >= Kind::AllGather && kind <= Kind::RaggedAllToAll);
  }
  /// The larger of a rank's two buffers.
  TensorType larger() const { return {element, {has_blocks() ? count * ranks : count}}; }
  TensorType operand() const { return kind == Kind::AllGather ? TensorType{element, {count}} : larger(); }
  TensorType result() const { return kind == Kind::ReduceScatter ? TensorType{element, {count}} : larger(); }
  /// What turns a rank's bytes per second into those of each link.
  double bus_factor() const;
};

/// A loop around `copies` of the collective. Its inputs are those of `inputs_for`, and last the number of iterations as
/// an i32. Its outputs take the memory of its first `copies` inputs. In place, those are also the operands.
std::string program_for(const SweepCase& row, bool in_place, int copies);

struct HostArray {
  TensorType type;
  std::vector<std::byte> bytes;
};

std::vector<HostArray> inputs_for(const SweepCase& row, bool in_place, int copies, int rank);

/// The elements of an output, after one iteration, that differ from what plain arithmetic on the host gives.
int64_t count_wrong(const SweepCase& row, bool in_place, int rank, std::span<const std::byte> output);

}  // namespace hotstart::cli
