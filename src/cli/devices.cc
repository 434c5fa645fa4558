#include "cli/common.h"

namespace hotstart::cli {

void list_devices() {
  const auto row = [](std::string_view name, std::string_view text) { print(fmt::format("{:9} {}\n", name, text)); };
  for (const std::string& driver : Device::drivers()) {
    const Result<std::vector<DeviceInfo>> devices = Device::list(driver);
    if (!devices.ok()) {
      row(driver, "unavailable: " + devices.status().message());
      continue;
    }
    for (const DeviceInfo& device : devices.value()) row(device.name, device.description);
  }
}

}  // namespace hotstart::cli
