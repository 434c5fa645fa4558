#include "runtime/stages.h"

#include "codegen/jit.h"
#include "graph/print.h"
#include "kernel/prune.h"
#include "kernel/split.h"
#include "kernel/text.h"
#include "runtime/lowering.h"

namespace hotstart::runtime {

std::string stage_text(graph::Module module, Stage stage, const CompileOptions& options) {
  graph::Function function = passes::optimise(std::move(module), pass_options(options));
  if (stage == Stage::Graph) return graph::to_string(function);
  passes::fuse(function, pass_options(options));
  if (stage == Stage::Fused) return graph::to_string(function);
  const Schedule schedule = make_schedule(function, options);
  if (stage == Stage::Thunks) return to_string(schedule);

  std::string text;
  const KernelList list = list_kernels(schedule);
  for (const KernelList::Kernel& source : list.kernels) {
    kernel::Module lowered = lower_kernel(schedule, source, options);
    if (stage == Stage::Kernel) {
      kernel::prune(lowered.functions[lowered.entry]);
    } else {
      kernel::split_host_device(lowered);
    }
    if (!text.empty()) text += '\n';
    text += stage == Stage::Llvm ? codegen::to_llvm_text(lowered, isa_of(options)) : kernel::to_string(lowered);
  }
  return text;
}

}  // namespace hotstart::runtime
