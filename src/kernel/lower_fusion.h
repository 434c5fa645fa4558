#pragma once

#include <span>

#include "graph/fusion.h"
#include "kernel/builder.h"

namespace hotstart::kernel {

/// A module whose entry takes the fusion's inputs and outputs and runs it in one device region, not yet split.
/// `isa` decides only how wide the vectors are.
Module lower_fusion(const graph::Fusion& fusion, Isa isa);

/// Emits the whole fusion, for one thread, where `builder` stands. `pointers` are its inputs and outputs.
void emit_fusion(Builder& builder, const graph::Fusion& fusion, std::span<const Value> pointers, Isa isa);

}  // namespace hotstart::kernel
