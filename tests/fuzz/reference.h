#pragma once

#include <vector>

#include "graph/graph.h"

namespace hotstart::fuzz {

struct Tensor {
  TensorType type;
  std::vector<Scalar> elements;
};

std::vector<std::byte> bytes_of(const Tensor& tensor);
Tensor tensor_of(const TensorType& type, std::span<const std::byte> bytes);

/// Runs an unoptimised function element by element, as the StableHLO specification words each op. It shares only the
/// scalar ops with the compiler.
std::vector<Tensor> run_reference(const graph::Function& function, const std::vector<Tensor>& arguments);

}  // namespace hotstart::fuzz
