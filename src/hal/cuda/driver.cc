#include "hal/cuda/driver.h"

#include <map>
#include <mutex>
#include <utility>

#include "hal/cuda/backend.h"
#include "hal/gpu/device.h"

namespace hotstart::hal::cuda {
namespace {

class VendorDriver final : public Driver {
 public:
  using Load = std::shared_ptr<const Api>();

  VendorDriver(std::string_view name, GpuLanguage language, Load* load)
      : name_(name), language_(language), load_(load) {}

  std::string_view name() const override { return name_; }
  std::optional<GpuLanguage> language() const override { return language_; }
  std::vector<DeviceInfo> devices() const override { return survey().infos; }
  std::string why_unavailable() const override { return survey().failure; }

  std::unique_ptr<Device> open(int ordinal, const DeviceOptions& options) const override {
    Survey found = survey();
    if (ordinal < 0 || ordinal >= std::ssize(found.infos)) {
      throw Error(StatusCode::NotFound, fmt::format("there is no device '{}:{}'{}{}", name_, ordinal,
                                                    found.failure.empty() ? "" : ": ", found.failure));
    }
    std::unique_lock lock(mutex_);
    std::shared_ptr<gpu::Backend> backend = backends_[ordinal].lock();
    if (backend == nullptr) backends_[ordinal] = backend = make_backend(found.api, found.devices[ordinal]);
    lock.unlock();
    return gpu::make_device(std::move(found.infos[ordinal]), std::move(backend), options);
  }

 private:
  struct Survey {
    std::shared_ptr<const Api> api;
    std::vector<int> devices;
    std::vector<DeviceInfo> infos;
    std::string failure;
  };

  /// Only the first is slow, so nothing is kept, and a failure can pass.
  Survey survey() const {
    try {
      Survey found = {load_()};
      const Api& api = *found.api;
      int count = 0;
      api.count_devices(&count);
      for (int ordinal = 0; ordinal < count; ++ordinal) {
        int& device = found.devices.emplace_back();
        api.get_device(&device, ordinal);
        char model[256] = {};
        api.get_device_name(model, sizeof model - 1, device);
        size_t bytes = 0;
        api.get_device_memory(&bytes, device);
        found.infos.push_back({fmt::format("{}:{}", name_, ordinal),
                               fmt::format("{}, {}, {:.1f} GiB", model, api.architecture(device), bytes / 0x1p30)});
      }
      return found;
    } catch (const Error& error) {
      return {.failure = error.what()};
    }
  }

  std::string_view name_;
  GpuLanguage language_;
  Load* load_;
  mutable std::mutex mutex_;
  /// A device's context is given up with its last user, which is also how a lost device comes back.
  mutable std::map<int, std::weak_ptr<gpu::Backend>> backends_;
};

}  // namespace

const Driver& cuda_driver() {
  static const VendorDriver driver("cuda", GpuLanguage::Cuda, load_cuda);
  return driver;
}

const Driver& hip_driver() {
  static const VendorDriver driver("hip", GpuLanguage::Hip, load_hip);
  return driver;
}

}  // namespace hotstart::hal::cuda
