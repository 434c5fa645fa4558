#include "hal/executable.h"

#include <algorithm>

namespace hotstart::hal {

std::optional<int> Executable::find_entry(std::string_view name) const {
  const auto found = std::find(entry_names_.begin(), entry_names_.end(), name);
  if (found == entry_names_.end()) return std::nullopt;
  return static_cast<int>(found - entry_names_.begin());
}

}  // namespace hotstart::hal
