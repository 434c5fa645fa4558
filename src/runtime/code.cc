#include "runtime/code.h"

#include <deque>
#include <exception>
#include <span>

#include "codegen/jit.h"
#include "hal/cpu/image.h"
#include "kernel/split.h"
#include "kernel/verify.h"
#include "library/matmul.h"
#include "runtime/lowering.h"

namespace hotstart::runtime {
namespace {

using CompiledKernels = std::vector<codegen::CompiledKernel>;

codegen::CompiledKernel compile_kernel(const Schedule& schedule, const KernelList::Kernel& source,
                                       const CompileOptions& options) {
  kernel::Module module = lower_kernel(schedule, source, options);
  kernel::split_host_device(module);
  if (options.verify) kernel::verify(module);
  return codegen::compile(module, isa_of(options));
}

void load_kernels(const Schedule& schedule, hal::Device& device, ThreadPool& pool, const CompileOptions& options,
                  Code& code) {
  const KernelList list = list_kernels(schedule);
  const auto compiled = std::make_shared<CompiledKernels>(list.kernels.size());
  std::vector<std::exception_ptr> failures(list.kernels.size());
  pool.parallel_for(std::ssize(list.kernels), [&](int64_t i) {
    try {
      (*compiled)[i] = compile_kernel(schedule, list.kernels[i], options);
    } catch (...) {
      failures[i] = std::current_exception();
    }
  });

  std::vector<hal::CpuEntry> entries;
  for (size_t i = 0; i < list.kernels.size(); ++i) {
    if (failures[i]) std::rethrow_exception(failures[i]);
    entries.push_back({list.kernels[i].name, (*compiled)[i].entry});
  }
  const auto executable = device.load(hal::cpu_image(std::move(entries), compiled));
  for (const auto& [thunk, number] : list.numbers) code[thunk] = {executable, static_cast<int>(number)};
}

/// The constants of a dispatch of `run_matmul`.
struct MatmulCall {
  const MatmulSpec* spec;
  Isa isa;
};

void run_matmul(void* const* bindings, const void* constants, const KernelContext* context) {
  const auto& call = *static_cast<const MatmulCall*>(constants);
  library::matmul(*call.spec, bindings[0], bindings[1], bindings[2], *context->pool, call.isa);
}

void load_library_calls(const Schedule& schedule, hal::Device& device, Isa isa, Code& code) {
  const auto specs = std::make_shared<std::deque<MatmulSpec>>();
  const auto executable = device.load(hal::cpu_image({{"matmul", run_matmul}}, specs));
  for (const Thunk& outer : schedule.thunks) {
    walk(outer, [&](const Thunk& thunk) {
      if (const auto* matmul = thunk.as<Matmul>()) {
        const MatmulCall call{&specs->emplace_back(matmul->spec), isa};
        const auto bytes = std::as_bytes(std::span(&call, 1));
        code[&thunk] = {.executable = executable, .constants = {bytes.begin(), bytes.end()}};
      }
    });
  }
}

}  // namespace

Code load_code(const Schedule& schedule, hal::Device& device, ThreadPool& pool, const CompileOptions& options) {
  Code code;
  load_kernels(schedule, device, pool, options, code);
  load_library_calls(schedule, device, isa_of(options), code);
  return code;
}

}  // namespace hotstart::runtime
