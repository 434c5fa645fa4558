// A program in the kernel IR as an executable: commands that clear its outputs, and one dispatch of its entry.

#include <utility>

#include "base/cpu.h"
#include "base/trace.h"
#include "codegen/source.h"
#include "hal/cpu/image.h"
#include "kernel/program.h"
#include "kernel/split.h"
#include "runtime/compile.h"
#include "runtime/executable.h"
#include "runtime/gpu/host_function.h"
#include "runtime/lowering.h"
#include "runtime/sites.h"

namespace hotstart::runtime {
namespace {

hal::Dispatch dispatch_on_cpu(hal::Device& device, const std::string& name, dispatch::Kernel::Code compiled) {
  if (!trace::enabled()) return {device.load(hal::cpu_image({{name, compiled.entry}}, std::move(compiled.owner)))};
  const auto owner = std::make_shared<std::pair<TracedSite, dispatch::Kernel::Code>>(
      TracedSite{.entry = compiled.entry, .name = name, .tier = "standalone"}, std::move(compiled));
  const void* site = &owner->first;
  const auto bytes = std::as_bytes(std::span(&site, 1));
  return {.executable = device.load(hal::cpu_image({{name, run_traced_site}}, owner)),
          .constants = {bytes.begin(), bytes.end()}};
}

/// Without its bindings.
hal::Dispatch dispatch_of(kernel::Module program, hal::Device& device, const CompileOptions& options) {
  const std::string name = program.functions[program.entry].name;
  const auto& toolchain = device.toolchain();
  if (!toolchain)
    return dispatch_on_cpu(device, name, compile_for_cpu(name, options, [&] { return std::move(program); }));
  const trace::Span span("compile", name);
  const ScopedSubnormals mode(Subnormals::Keep);
  kernel::split_host_device(program);
  const GpuSource source = codegen::emit_source(program, toolchain->traits().language);
  const hal::gpu::Kernels kernels =
      source.kernels.empty() ? hal::gpu::Kernels() : toolchain->build(source, {.subnormals = options.subnormals});
  return {device.load(hal::gpu::image_of({gpu::host_function_entry(std::move(program), kernels)}))};
}

}  // namespace

Executable Executable::compile(const kernel::Module& program, hal::Device& device, const CompileOptions& options) {
  Executable executable;
  executable.device_ = &device;
  executable.subnormals_ = options.subnormals;
  const auto inputs = static_cast<uint32_t>(std::ranges::count(program.bindings, false, &kernel::Binding::is_output));
  executable.parameters_.resize(inputs);

  hal::Commands commands;
  hal::Dispatch dispatch = dispatch_of(program, device, options);
  for (size_t i = 0; i < program.bindings.size(); ++i) {
    const TensorType type = type_of_binding(program, i);
    if (program.bindings[i].is_output) {
      const uint32_t slot = inputs + static_cast<uint32_t>(executable.outputs_.size());
      executable.result_types_.push_back(type);
      executable.result_slots_.push_back(slot);
      executable.outputs_.push_back({.bytes = type.bytes()});
      dispatch.bindings.push_back({hal::Slot{slot}, 0, type.bytes()});
      commands.emplace_back(hal::Fill{dispatch.bindings.back()});
    } else {
      const hal::Slot slot{static_cast<uint32_t>(executable.parameter_types_.size())};
      executable.parameter_types_.push_back(type);
      dispatch.bindings.push_back({.buffer = slot, .length = type.bytes(), .is_read_only = true});
    }
  }
  commands.emplace_back(std::move(dispatch));
  executable.commands_ = device.record(commands);
  return executable;
}

}  // namespace hotstart::runtime
