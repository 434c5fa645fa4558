// Arrays from files, and to them.

#include "api/array_files.h"

#include "api/state.h"
#include "api/transfer.h"
#include "base/mapping.h"
#include "io/npy.h"
#include "io/safetensors.h"

namespace hotstart {
namespace {

using detail::Access;

std::string origin_of(const std::string& name, const std::filesystem::path& path, size_t arrays_in_file) {
  return arrays_in_file == 1 ? path.string() : fmt::format("'{}' in {}", name, path.string());
}

std::vector<NamedArray> load_numpy(const Device& device, const std::filesystem::path& path,
                                   std::span<const ElementType> expected) {
  std::vector<io::Array> stored = io::read_arrays(path, expected);
  std::vector<NamedArray> arrays;
  for (io::Array& array : stored) {
    auto state = detail::copied_array(Access::state(device), array.type, array.bytes());
    array.storage.reset();
    state->origin = origin_of(array.name, path, stored.size());
    arrays.push_back({std::move(array.name), Access::make<Array>(std::move(state))});
  }
  return arrays;
}

std::vector<NamedArray> load_safetensors(const Device& device, const std::filesystem::path& path) {
  const auto mapping = std::make_shared<const Mapping>(Descriptor(path));
  std::vector<io::ArrayView> stored = io::parse_safetensors(mapping->bytes());
  std::vector<NamedArray> arrays;
  for (io::ArrayView& array : stored) {
    auto state = detail::borrowed_array(Access::state(device), array.type, array.bytes, [mapping] {});
    state->origin = origin_of(array.name, path, stored.size());
    arrays.push_back({std::move(array.name), Access::make<Array>(std::move(state))});
  }
  return arrays;
}

}  // namespace

bool api::has_named_tensors(const std::filesystem::path& path) { return io::is_safetensors(path); }

Result<std::vector<NamedArray>> Array::load(const Device& device, const std::filesystem::path& path,
                                            std::span<const ElementType> expected) try {
  if (!io::is_safetensors(path)) return load_numpy(device, path, expected);
  return within(path.native(), [&] { return load_safetensors(device, path); });
} catch (...) {
  return current_exception_status();
}

Status Array::save(const std::filesystem::path& folder, std::span<const NamedArray> arrays) try {
  if (folder.empty()) invalid({}, "the name of the folder to write to is empty");
  std::vector<io::ArrayView> views;
  for (const auto& [name, array] : arrays) {
    // A name may come from an archive, and must not lead out of the folder.
    if (name.empty() || name.find_first_of(std::string_view("/\0", 2)) != std::string::npos)
      invalid({}, "'{}' cannot be the name of a file", name);
    if (Status status = array.wait(); !status.ok()) return status;
    views.push_back({name, array.type(), api::host_view(*array.state_)});
  }
  io::write_arrays(folder, views);
  return {};
} catch (...) {
  return current_exception_status();
}

}  // namespace hotstart
