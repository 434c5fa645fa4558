#include "hal/opencl/backend.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/error.h"
#include "base/types.h"
#include "hal/gpu/spares.h"
#include "hal/gpu/vendor_library.h"
#include "hal/opencl/program.h"
#include "hal/opencl/stream.h"

namespace hotstart::hal::opencl {
namespace {

constexpr cl_uint kLargestTypeBytes = 128;  // OpenCL need not align to more.

/// For what every device knows. A failure must not pass for an answer, which would be kept.
template <class T>
T required_info(cl_device_id device, cl_device_info name) {
  T value{};
  // NOLINTNEXTLINE(bugprone-sizeof-expression)
  check(cl().GetDeviceInfo(device, name, sizeof value, &value, nullptr), "clGetDeviceInfo");
  return value;
}

Owned<cl_context> context_for(cl_device_id device) {
  const auto platform = required_info<cl_platform_id>(device, CL_DEVICE_PLATFORM);
  const std::array<cl_context_properties, 3> properties{CL_CONTEXT_PLATFORM,
                                                        reinterpret_cast<cl_context_properties>(platform), 0};
  return create("clCreateContext", cl().CreateContext, properties.data(), 1, &device, nullptr, nullptr);
}

int lanes_of(cl_device_id device) {
  const int units = std::max(static_cast<int>(required_info<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS)), 1);
  return (required_info<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0 ? units : 64 * units;
}

class Backend final : public gpu::Backend {
  template <class Attempt>
  auto with_room(const Attempt& attempt) {
    return gpu::retry_with_room(attempt, [this] { spares_.free(); });
  }

 public:
  explicit Backend(cl_device_id device) : device_(device), context_(context_for(device)) {}

  const gpu::Traits& traits() const override { return traits_; }

  gpu::Kernels build(const GpuSource& source, const gpu::BuildOptions& options) override {
    // PoCL has a cache of its own, and compiles everything a second time if it is asked for a binary.
    const bool is_cached = options.is_cached && platform_name(device_) != "Portable Computing Language";
    return with_room([&] { return opencl::build(context_.get(), device_, source, {options.subnormals, is_cached}); });
  }

  std::shared_ptr<const void> upload(std::span<const std::byte> bytes) override {
    gpu::refuse_forked_child();
    const gpu::Memory memory = with_room([&] { return allocate_device(std::max<int64_t>(std::ssize(bytes), 1)); });
    const std::scoped_lock lock(uploads_mutex_);
    if (!uploads_) {
      uploads_ = create("clCreateCommandQueueWithProperties", cl().CreateCommandQueueWithProperties, context_.get(),
                        device_, nullptr);
    }
    if (!bytes.empty()) {
      check(cl().EnqueueSVMMemcpy(uploads_.get(), CL_TRUE, memory.device, bytes.data(), bytes.size(), 0, nullptr,
                                  nullptr),
            "clEnqueueSVMMemcpy");
    }
    return {memory.owner, memory.device};
  }

  int64_t memory_bytes() const override {
    return static_cast<int64_t>(required_info<cl_ulong>(device_, CL_DEVICE_GLOBAL_MEM_SIZE));
  }

  gpu::Memory allocate_device(int64_t size) override { return allocate_shared(size, 0); }

  /// Only fine-grained memory can be used by both sides without being mapped.
  gpu::Memory allocate_pinned(int64_t size) override {
    const auto has = required_info<cl_device_svm_capabilities>(device_, CL_DEVICE_SVM_CAPABILITIES);
    if ((has & CL_DEVICE_SVM_FINE_GRAIN_BUFFER) != 0) {
      const cl_svm_mem_flags atomics = (has & CL_DEVICE_SVM_ATOMICS) != 0 ? CL_MEM_SVM_ATOMICS : 0;
      gpu::Memory memory = allocate_shared(size, CL_MEM_SVM_FINE_GRAIN_BUFFER | atomics);
      memory.host = memory.device;
      return memory;
    }
    void* block = std::aligned_alloc(gpu::kMemoryAlignment, round_up(size, gpu::kMemoryAlignment));
    if (block == nullptr) throw Error(StatusCode::ResourceExhausted, "the host has no such block");
    return {.host = static_cast<std::byte*>(block), .owner = std::shared_ptr<void>(block, std::free)};
  }

  gpu::Spares& spares() override { return spares_; }
  std::unique_ptr<gpu::Stream> make_stream() override { return opencl::make_stream(context_.get(), device_); }

 private:
  gpu::Memory allocate_shared(int64_t size, cl_svm_mem_flags flags) {
    void* block = cl().SVMAlloc(context_.get(), CL_MEM_READ_WRITE | flags,
                                size + gpu::kMemoryAlignment - kLargestTypeBytes, kLargestTypeBytes);
    if (block == nullptr) {
      throw Error(StatusCode::ResourceExhausted,
                  fmt::format("clSVMAlloc failed, on a device that allows {} bytes in one block",
                              device_info<cl_ulong>(device_, CL_DEVICE_MAX_MEM_ALLOC_SIZE)));
    }
    const auto give_back = [context = context_](void* start) {
      if (!gpu::is_vendor_gone()) cl().SVMFree(context.get(), start);
    };
    return {.device = static_cast<std::byte*>(block) + -gpu::word_of(block) % gpu::kMemoryAlignment,
            .owner = {block, give_back}};
  }

  cl_device_id device_;
  const gpu::Traits traits_{.language = GpuLanguage::OpenCl, .lanes = lanes_of(device_)};
  std::shared_ptr<std::remove_pointer_t<cl_context>> context_;
  gpu::Spares spares_;
  std::mutex uploads_mutex_;
  Owned<cl_command_queue> uploads_;
};

}  // namespace

std::shared_ptr<gpu::Backend> make_backend(cl_device_id device) { return std::make_shared<Backend>(device); }

}  // namespace hotstart::hal::opencl
