#include "runtime/compile.h"

#include "base/cpu.h"
#include "base/trace.h"
#include "codegen/identity.h"
#include "codegen/jit.h"
#include "kernel/lower_fusion.h"
#include "kernel/split.h"
#include "runtime/kernel_archive.h"
#include "runtime/lowering.h"
#include "runtime/routes.h"

namespace hotstart::runtime {

dispatch::Kernel::Code compile_for_cpu(const std::string& name, const CompileOptions& options,
                                       const std::function<kernel::Module()>& lower) {
  const trace::Clock::time_point begin = trace::Clock::now();
  // The thread may be in the middle of a run that flushes subnormals.
  const ScopedSubnormals mode(Subnormals::Keep);
  kernel::Module module = lower();
  kernel::split_host_device(module);
  const std::string digest = options.archive ? codegen::digest_of(module) : "";
  const std::string* stored = options.archive ? options.archive->find(digest) : nullptr;
  const std::string fresh = stored != nullptr ? "" : codegen::make_object(module, isa_of(options));
  if (options.archive) options.archive->offer(digest, fresh);
  codegen::CompiledKernel loaded = codegen::load_object(stored != nullptr ? *stored : fresh);
  if (trace::enabled()) trace::record(stored != nullptr ? "load" : "compile", name, begin);
  return {loaded.entry, std::move(loaded.code)};
}

std::shared_ptr<dispatch::Kernel> cpu_kernel_for(const std::shared_ptr<const graph::Fusion>& fusion,
                                                 const std::string& name, const CompileOptions& options) {
  return dispatch::KernelRegistry::of_process().find_or_add(key_of(fusion, options), [options, name, fusion] {
    return compile_for_cpu(name, options, [&] { return kernel::lower_fusion(*fusion, isa_of(options)); });
  });
}

}  // namespace hotstart::runtime
