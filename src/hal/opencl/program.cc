#include "hal/opencl/program.h"

#include <optional>
#include <vector>

#include "base/cpu.h"
#include "base/error.h"
#include "base/types.h"
#include "hal/gpu/binary_cache.h"

namespace hotstart::hal::opencl {
namespace {

constexpr size_t kMaxLogBytes = 4000;

std::string flags_for(Subnormals subnormals) {
  const std::string flags = "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt";
  return subnormals == Subnormals::Flush ? flags + " -cl-denorms-are-zero -DHOTSTART_FLUSH" : flags;
}

gpu::Kernels kernels_of(cl_program program, const GpuSource& source) {
  gpu::Kernels kernels;
  kernels.reserve(source.kernels.size());
  for (const GpuKernelInfo& info : source.kernels) kernels.push_back(std::make_shared<Kernel>(program, info));
  return kernels;
}

/// Null if the device cannot run it.
Owned<cl_program> from_binary(cl_context context, cl_device_id device, std::span<const std::byte> binary,
                              const char* flags) {
  if (binary.empty()) return nullptr;
  const size_t size = binary.size();
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  Owned<cl_program> program(cl().CreateProgramWithBinary(context, 1, &device, &size, &bytes, nullptr, nullptr));
  if (program && cl().BuildProgram(program.get(), 1, &device, flags, nullptr, nullptr) != CL_SUCCESS) return nullptr;
  return program;
}

Owned<cl_program> from_text(cl_context context, cl_device_id device, const std::string& source, const char* flags) {
  const char* text = source.c_str();
  Owned<cl_program> program =
      create("clCreateProgramWithSource", cl().CreateProgramWithSource, context, 1, &text, nullptr);
  const cl_int code = cl().BuildProgram(program.get(), 1, &device, flags, nullptr, nullptr);
  if (code == CL_BUILD_PROGRAM_FAILURE) {
    const std::string log = text_of(cl().GetProgramBuildInfo, program.get(), device, CL_PROGRAM_BUILD_LOG);
    throw Error(StatusCode::Internal, fmt::format("the OpenCL compiler failed:\n{}", log.substr(0, kMaxLogBytes)));
  }
  check(code, "clBuildProgram");
  return program;
}

/// Empty if the device gives none.
std::vector<std::byte> binary_of(cl_program program) {
  size_t size = 0;
  cl().GetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr);
  std::vector<std::byte> binary(size);
  std::byte* address = binary.data();
  if (cl().GetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof address, &address, nullptr) != CL_SUCCESS) return {};
  return binary;
}

}  // namespace

Kernel::Kernel(cl_program program, const GpuKernelInfo& info)
    : gpu::Kernel(info), kernel_(create("clCreateKernel", cl().CreateKernel, program, info.name.c_str())) {}

void Kernel::enqueue(cl_command_queue queue, const gpu::Launch& launch) const {
  using enum GpuParameter::Kind;
  std::span<const uint64_t> rest = launch.words;
  std::vector<void*> reached;  // Through tables, where the runtime cannot see them.
  cl_uint index = 0;
  const std::scoped_lock lock(mutex_);
  for (const GpuParameter& parameter : info().parameters) {
    const size_t count = ceil_div(parameter.bytes, sizeof(uint64_t));
    INVARIANT(count <= rest.size());
    if (parameter.kind == Address) {
      check(cl().SetKernelArgSVMPointer(kernel_.get(), index++, reinterpret_cast<void*>(rest[0])),
            "clSetKernelArgSVMPointer");
    } else {
      check(cl().SetKernelArg(kernel_.get(), index++, parameter.bytes, rest.data()), "clSetKernelArg");
    }
    for (const uint64_t word : rest.first(parameter.kind == Table ? count : 0)) {
      if (word != 0) reached.push_back(reinterpret_cast<void*>(word));
    }
    rest = rest.subspan(count);
  }
  if (!reached.empty()) {
    check(cl().SetKernelExecInfo(kernel_.get(), CL_KERNEL_EXEC_INFO_SVM_PTRS, std::span(reached).size_bytes(),
                                 reached.data()),
          "clSetKernelExecInfo");
  }
  const size_t local = info().threads;
  const size_t global = launch.blocks * local;
  check(cl().EnqueueNDRangeKernel(queue, kernel_.get(), 1, nullptr, &global, &local, 0, nullptr, nullptr),
        "clEnqueueNDRangeKernel");
}

gpu::Kernels build(cl_context context, cl_device_id device, const GpuSource& source, const gpu::BuildOptions& options) {
  const ScopedSubnormals mode(Subnormals::Keep);  // The compiler runs on this thread.
  const std::string flags = flags_for(options.subnormals);
  std::optional<gpu::CachedBinary> cached;
  if (options.is_cached) {
    const auto about = [&](cl_device_info name) { return text_of(cl().GetDeviceInfo, device, name); };
    cached = gpu::CachedBinary(
        {source.text, flags, about(CL_DEVICE_NAME), about(CL_DEVICE_VERSION), about(CL_DRIVER_VERSION)});
    if (const auto program = from_binary(context, device, cached->read(), flags.c_str())) {
      return kernels_of(program.get(), source);
    }
  }
  const Owned<cl_program> program = from_text(context, device, source.text, flags.c_str());
  if (cached) cached->write(binary_of(program.get()));
  return kernels_of(program.get(), source);
}

}  // namespace hotstart::hal::opencl
