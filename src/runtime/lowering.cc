#include "runtime/lowering.h"

#include <algorithm>

#include "base/cpu.h"
#include "graph/verify.h"
#include "kernel/lower_fusion.h"
#include "runtime/fusion_table.h"
#include "runtime/loop_kernel.h"
#include "runtime/plan_buffers.h"

namespace hotstart::runtime {
namespace {

void verify_after(std::string_view pass, const graph::Function& function) {
  try {
    graph::verify(function);
  } catch (const Error& error) {
    throw InternalError(
        fmt::format("the pass '{}' broke the graph near line {}: {}", pass, error.location().line, error.what()));
  }
}

class Lister {
 public:
  KernelList run(const Schedule& schedule) && {
    visit(schedule.thunks);
    return std::move(list_);
  }

 private:
  uint32_t add(std::string name, const Thunk& thunk) {
    list_.kernels.push_back({std::move(name), &thunk});
    return static_cast<uint32_t>(list_.kernels.size() - 1);
  }

  void visit(const Thunks& thunks) {
    for (const Thunk& thunk : thunks) {
      if (const auto* launch = thunk.as<Launch>()) {
        const uint32_t fusion = fusions_.number(launch->fusion);
        const auto [kernel, is_new] = kernels_by_fusion_.try_emplace(fusion);
        if (is_new) kernel->second = add(fmt::format("fusion{}", fusion), thunk);
        list_.numbers[&thunk] = kernel->second;
      } else if (const auto* loop = thunk.as<While>(); loop != nullptr && loop->kernel) {
        list_.numbers[&thunk] = add(fmt::format("loop{}", loops_++), thunk);
        // Its fusions need no kernels, but the printed schedule counts them.
        walk(thunk, [&](const Thunk& inner) {
          if (const auto* inner_launch = inner.as<Launch>()) fusions_.number(inner_launch->fusion);
        });
      } else {
        for_each_region(thunk, [&](const Thunks& region) { visit(region); });
      }
    }
  }

  KernelList list_;
  FusionTable fusions_;
  std::unordered_map<uint32_t, uint32_t> kernels_by_fusion_;
  int loops_ = 0;
};

}  // namespace

passes::Options pass_options(const CompileOptions& options) {
  passes::Options result{.fold_constants = options.fold_constants,
                         .change_rounding = options.change_rounding,
                         .subnormals = options.subnormals};
  if (options.verify) result.after_pass = verify_after;
  return result;
}

Isa isa_of(const CompileOptions& options) { return std::min(options.isa, host_isa()); }

Schedule make_schedule(const graph::Function& function, const CompileOptions& options) {
  Schedule schedule = plan_buffers(function);
  if (options.loop_kernels) choose_loop_kernels(schedule);
  return schedule;
}

KernelList list_kernels(const Schedule& schedule) { return Lister().run(schedule); }

kernel::Module lower_kernel(const Schedule& schedule, const KernelList::Kernel& kernel, const CompileOptions& options) {
  const auto* loop = kernel.thunk->as<While>();
  kernel::Module module = loop != nullptr ? lower_loop(schedule, *loop, isa_of(options))
                                          : kernel::lower_fusion(*kernel.thunk->as<Launch>()->fusion, isa_of(options));
  module.functions[module.entry].name = kernel.name;
  return module;
}

}  // namespace hotstart::runtime
