#include "hal/opencl/driver.h"

#include <mutex>

#include "base/error.h"
#include "hal/gpu/device.h"
#include "hal/opencl/backend.h"

namespace hotstart::hal::opencl {
namespace {

/// The answer of a clGet...IDs. It is empty if there is none.
template <class Id, class Function, class... Args>
std::vector<Id> list_of(Function* function, Args... args) {
  cl_uint count = 0;
  if (function(args..., 0, nullptr, &count) != CL_SUCCESS) return {};
  std::vector<Id> ids(count);
  return function(args..., count, ids.data(), nullptr) == CL_SUCCESS ? ids : std::vector<Id>();
}

/// Empty if it lacks nothing.
std::string_view lack_of(cl_device_id device) {
  const auto has = [&](cl_device_info name, cl_bitfield bits) {
    return (device_info<cl_bitfield>(device, name) & bits) == bits;
  };
  if (!has(CL_DEVICE_SVM_CAPABILITIES, CL_DEVICE_SVM_COARSE_GRAIN_BUFFER)) return "shared virtual memory";
  if (device_info<cl_uint>(device, CL_DEVICE_ADDRESS_BITS) != 64) return "64-bit addresses";
  if (!has(CL_DEVICE_DOUBLE_FP_CONFIG, CL_FP_ROUND_TO_NEAREST)) return "f64";
  if (!has(CL_DEVICE_SINGLE_FP_CONFIG, CL_FP_DENORM | CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT)) {
    return "subnormals or correctly rounded division in f32";
  }
  if (device_info<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE) < kMaxBlockThreads ||
      device_info<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE) < kMaxSharedBytes) {
    return "large enough work-groups";
  }
  return device_info<cl_bool>(device, CL_DEVICE_COMPILER_AVAILABLE) == CL_TRUE ? "" : "a compiler";
}

DeviceInfo info_of(cl_device_id device, size_t ordinal) {
  return {fmt::format("opencl:{}", ordinal),
          fmt::format("{}, {}, {:.1f} GiB", text_of(cl().GetDeviceInfo, device, CL_DEVICE_NAME), platform_name(device),
                      static_cast<double>(device_info<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE)) / (1 << 30))};
}

struct Machine {
  std::vector<cl_device_id> devices;  // GPUs come first.
  std::string why_none;
  std::mutex mutex;
  std::vector<std::shared_ptr<gpu::Backend>> backends;  // Each is made when its device is first opened.

  Machine() {
    try {
      survey();
    } catch (const Error& error) {
      why_none = error.what();
    }
    backends.resize(devices.size());
  }

  void survey() {
    const auto platforms = list_of<cl_platform_id>(cl().GetPlatformIDs);
    int gpus = 0;
    for (cl_platform_id platform : platforms) {
      for (cl_device_id device : list_of<cl_device_id>(cl().GetDeviceIDs, platform, CL_DEVICE_TYPE_ALL)) {
        if (const std::string_view lack = lack_of(device); lack.empty()) {
          const bool is_gpu = (device_info<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
          devices.insert(is_gpu ? devices.begin() + gpus++ : devices.end(), device);
        } else {
          why_none += fmt::format("{}{} lacks {}", why_none.empty() ? "" : "; ",
                                  text_of(cl().GetDeviceInfo, device, CL_DEVICE_NAME), lack);
        }
      }
    }
    if (why_none.empty()) why_none = platforms.empty() ? "no OpenCL platform is installed" : "OpenCL finds no device";
  }
};

/// Never destroyed: at the exit, the vendor's library may be gone before it.
Machine& machine() {
  static auto* const instance = new Machine;
  return *instance;
}

class OpenClDriver final : public Driver {
 public:
  std::string_view name() const override { return "opencl"; }
  std::optional<GpuLanguage> language() const override { return GpuLanguage::OpenCl; }

  std::vector<DeviceInfo> devices() const override {
    std::vector<DeviceInfo> infos(machine().devices.size());
    for (size_t i = 0; i < infos.size(); ++i) infos[i] = info_of(machine().devices[i], i);
    return infos;
  }

  std::string why_unavailable() const override { return machine().devices.empty() ? machine().why_none : ""; }

  std::unique_ptr<Device> open(int ordinal, const DeviceOptions& options) const override {
    Machine& all = machine();
    if (ordinal < 0 || ordinal >= std::ssize(all.devices)) {
      throw Error(StatusCode::NotFound, fmt::format("there is no device 'opencl:{}'", ordinal));
    }
    const std::scoped_lock lock(all.mutex);
    if (!all.backends[ordinal]) all.backends[ordinal] = make_backend(all.devices[ordinal]);
    return gpu::make_device(info_of(all.devices[ordinal], ordinal), all.backends[ordinal], options);
  }
};

}  // namespace

const Driver& driver() {
  static const OpenClDriver instance;
  return instance;
}

}  // namespace hotstart::hal::opencl
