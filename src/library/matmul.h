#pragma once

#include "base/matmul_spec.h"
#include "base/thread_pool.h"
#include "hotstart/types.h"

namespace hotstart::library {

/// Computes the product that `spec` describes. `out` overlaps neither operand, all three are aligned to their element
/// size, and the host supports `isa`. The bits of the result follow from `spec` and the operands' values alone, never
/// from the pool, the instruction set or an address.
void matmul(const MatmulSpec& spec, const void* a, const void* b, void* out, ThreadPool& pool, Isa isa);

}  // namespace hotstart::library
