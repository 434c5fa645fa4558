#pragma once

#include <any>
#include <string>
#include <vector>

namespace hotstart::hal {

/// Code for a device to load. The format says what `code` holds; see `cpu_image` in hal/cpu/image.h.
struct ExecutableImage {
  std::string format;
  std::any code;
};

/// Loaded code, with entry points numbered in the order of its image. It may outlive its device.
class Executable {
 public:
  explicit Executable(std::vector<std::string> entry_names) : entry_names_(std::move(entry_names)) {}
  virtual ~Executable() = default;
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  const std::vector<std::string>& entry_names() const { return entry_names_; }

 private:
  std::vector<std::string> entry_names_;
};

}  // namespace hotstart::hal
