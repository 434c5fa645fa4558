#pragma once

// Finds a program's arguments among the tensors of a safetensors file, which are in the order of their names.

#include <span>
#include <string_view>
#include <vector>

#include "hotstart/hotstart.h"

namespace hotstart::cli {

/// Throws an Error if there is none.
Array tensor_named(std::string_view name, std::span<const NamedArray> tensors, std::string_view path);

/// The tensors that are named as the first of `arguments` are, for as long as there is one. If the names say
/// nothing, all of them in order. Throws an Error rather than guess.
std::vector<Array> tensors_for(std::span<const Signature::Input> arguments, std::span<const NamedArray> tensors,
                               std::string_view path);

}  // namespace hotstart::cli
