#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <vector>

#include "io/npy.h"

namespace hotstart::io {

/// By its first bytes, or by its extension, so that a damaged one is refused for what it is.
bool is_safetensors(const std::filesystem::path& path);

/// The tensors in the order of their names. They point into `file`, where they need not be aligned. Throws an Error
/// that says what is wrong.
std::vector<ArrayView> parse_safetensors(std::span<const std::byte> file);

}  // namespace hotstart::io
