#include "cli/common.h"

namespace hotstart::cli {

void emit(const Settings& settings, const std::string& program, Stage stage) {
  print(require(require(Program::load(program)).emit(stage, settings.compile_options)));
}

void list_devices() {
  for (const DeviceInfo& device : require(Device::list()))
    print(fmt::format("{:8} {}\n", device.name, device.description));
}

}  // namespace hotstart::cli
