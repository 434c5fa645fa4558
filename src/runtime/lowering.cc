#include "runtime/lowering.h"

#include <algorithm>

#include "base/cpu.h"
#include "base/trace.h"
#include "graph/verify.h"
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

}  // namespace

passes::Options pass_options(const CompileOptions& options) {
  passes::Options result{.fold_constants = options.fold_constants,
                         .change_rounding = options.change_rounding,
                         .tile_for_cache = !options.gpu,
                         .subnormals = options.subnormals};
  if (!options.verify && !trace::enabled()) return result;
  result.after_pass = [verify = options.verify, begin = trace::Clock::now()](std::string_view pass,
                                                                             const graph::Function& function) mutable {
    trace::record("pass", pass, begin);
    if (verify) verify_after(pass, function);
    begin = trace::Clock::now();
  };
  return result;
}

Isa isa_of(const CompileOptions& options) { return std::min(options.isa, host_isa()); }

graph::Function optimise_and_fuse(graph::Module module, const CompileOptions& options) {
  graph::Function function = passes::optimise(std::move(module), pass_options(options));
  passes::fuse(function, pass_options(options));
  return function;
}

Schedule make_schedule(const graph::Function& function, const CompileOptions& options) {
  const trace::Span span("pass", "plan-buffers");
  Schedule schedule = plan_buffers(function);
  if (options.loop_kernels && options.dispatch != DispatchMode::Dynamic)
    choose_loop_kernels(schedule, options.gpu.has_value());
  return schedule;
}

}  // namespace hotstart::runtime
