#pragma once

#include <filesystem>

namespace hotstart::api {

/// Whether Array::load takes the file for a safetensors file, whose tensors are known by their names.
bool has_named_tensors(const std::filesystem::path& path);

}  // namespace hotstart::api
