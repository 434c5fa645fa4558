#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/gpu_abi.h"
#include "base/thread_pool.h"
#include "hal/device.h"

namespace hotstart::hal {

struct DeviceOptions {
  /// For work on the host; devices may share one. If null, the device makes its own, of all available cores.
  std::shared_ptr<ThreadPool> pool;
};

class Driver {
 public:
  virtual ~Driver() = default;

  virtual std::string_view name() const = 0;
  /// That of its devices' kernels, whether or not there are any. Empty for the CPU.
  virtual std::optional<GpuLanguage> language() const { return std::nullopt; }
  /// By ordinal. Empty on a machine without the hardware.
  virtual std::vector<DeviceInfo> devices() const = 0;
  /// Why there are none, such as a library that is missing. Empty if there are some.
  virtual std::string why_unavailable() const { return {}; }
  /// Each call gives a device with queues of its own. Throws NotFound for an ordinal that `devices` does not list.
  virtual std::unique_ptr<Device> open(int ordinal, const DeviceOptions& options) const = 0;
};

/// Every driver in this build.
std::span<const Driver* const> drivers();

/// Opens "cpu:0", or for "cpu" that driver's first device. It asks no other driver. Throws Unavailable with the
/// driver's reason, or NotFound with the devices that there are.
std::unique_ptr<Device> open_device(std::string_view name, const DeviceOptions& options = {});

}  // namespace hotstart::hal
