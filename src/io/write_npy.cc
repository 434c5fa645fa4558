#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <system_error>

#include "base/error.h"
#include "io/npy.h"
#include "io/npy_header.h"

namespace hotstart::io {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot_write(const fs::path& path, std::error_code cause) {
  StatusCode code = StatusCode::InvalidArgument;
  if (cause == std::errc::permission_denied) code = StatusCode::PermissionDenied;
  if (cause == std::errc::no_space_on_device) code = StatusCode::ResourceExhausted;
  throw Error(code, fmt::format("{}: cannot write: {}", path.native(), cause.message()));
}

std::error_code last_error() { return {errno, std::generic_category()}; }

/// A fresh folder inside the destination, so that a file moves out of it atomically. It is removed with all it holds.
class StagingFolder {
 public:
  explicit StagingFolder(const fs::path& parent) {
    std::string name = parent / ".hotstart-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) cannot_write(parent, last_error());
    path_ = name;
  }
  ~StagingFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }
  StagingFolder(const StagingFolder&) = delete;
  StagingFolder& operator=(const StagingFolder&) = delete;

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

fs::path file_name(const ArrayView& array) { return array.name + ".npy"; }

std::error_code write_npy(const fs::path& path, const ArrayView& array) {
  INVARIANT(std::ssize(array.bytes) == array.type.bytes());
  std::ofstream file(path, std::ios::binary);
  if (!file) return last_error();
  file << npy_preamble(array.type);
  file.write(reinterpret_cast<const char*>(array.bytes.data()), std::ssize(array.bytes));
  file.close();
  return file ? std::error_code() : last_error();
}

}  // namespace

void write_arrays(const fs::path& folder, std::span<const ArrayView> arrays) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) cannot_write(folder, error);

  const StagingFolder staging(folder);
  for (const ArrayView& array : arrays) {
    const fs::path name = file_name(array);
    if (name.has_parent_path()) invalid({}, "an array named '{}' cannot be saved: the name holds a '/'", array.name);
    // A rename would find this out only after others had replaced their files.
    if (fs::is_directory(folder / name, error)) {
      cannot_write(folder / name, std::make_error_code(std::errc::is_a_directory));
    }
    error = write_npy(staging.path() / name, array);
    if (error) cannot_write(folder / name, error);
  }
  for (const ArrayView& array : arrays) {
    const fs::path name = file_name(array);
    fs::rename(staging.path() / name, folder / name, error);
    if (error) cannot_write(folder / name, error);
  }
}

}  // namespace hotstart::io
