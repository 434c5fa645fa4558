#include <deque>
#include <system_error>

#include "base/draft_file.h"
#include "base/error.h"
#include "io/npy.h"
#include "io/npy_header.h"

namespace hotstart::io {

void write_arrays(const std::filesystem::path& folder, std::span<const ArrayView> arrays) {
  std::error_code error;
  create_directories(folder, error);
  if (error) fail_with_errno(folder.native() + ": cannot write", error.value());

  std::deque<DraftFile> files;
  for (const ArrayView& array : arrays) {
    INVARIANT(std::ssize(array.bytes) == array.type.bytes());
    const std::filesystem::path name = array.name + ".npy";
    if (name.has_parent_path()) invalid({}, "an array named '{}' cannot be saved: the name holds a '/'", array.name);
    DraftFile& file = files.emplace_back(folder / name);
    file.write(npy_preamble(array.type));
    file.write(array.bytes);
    file.close();
  }
  for (DraftFile& file : files) file.commit();
}

}  // namespace hotstart::io
