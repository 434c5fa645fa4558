#include "hal/driver.h"

#include <array>
#include <string>

#include "base/error.h"
#include "hal/cpu/driver.h"

namespace hotstart::hal {

std::span<const Driver* const> drivers() {
  static const std::array<const Driver*, 1> all = {&cpu::driver()};
  return all;
}

std::unique_ptr<Device> open_device(std::string_view name, const DeviceOptions& options) {
  std::string known;
  for (const Driver* driver : drivers()) {
    int ordinal = 0;
    for (const DeviceInfo& device : driver->devices()) {
      if (name == device.name || name == driver->name()) return driver->open(ordinal, options);
      known += (known.empty() ? "" : ", ") + device.name;
      ++ordinal;
    }
  }
  throw Error(StatusCode::NotFound, fmt::format("there is no device '{}'; this machine has {}", name, known));
}

}  // namespace hotstart::hal
