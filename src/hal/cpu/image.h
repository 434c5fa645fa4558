#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/kernel_abi.h"
#include "hal/executable.h"

namespace hotstart::hal {

constexpr std::string_view kCpuFormat = "cpu-functions";

struct CpuEntry {
  std::string name;
  KernelEntry function = nullptr;
};

/// What an image in kCpuFormat holds: functions that are in this process already.
struct CpuCode {
  std::vector<CpuEntry> entries;
  /// Keeps alive the functions, and anything that the constants of their dispatches point to.
  std::shared_ptr<const void> owner;
};

inline ExecutableImage cpu_image(std::vector<CpuEntry> entries, std::shared_ptr<const void> owner = nullptr) {
  return {std::string(kCpuFormat), CpuCode{std::move(entries), std::move(owner)}};
}

}  // namespace hotstart::hal
