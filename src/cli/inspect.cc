#include "cli/common.h"

namespace hotstart::cli {

void emit(const Settings& settings, const Job& job, Stage stage) {
  print(require(program_for(job).emit(stage, settings.compile_options, settings.device.value_or(""))));
}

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
