#include "runtime/routes.h"

#include <map>

#include "graph/column_fusion.h"
#include "kernel/lower_fusion.h"
#include "runtime/column_routes.h"
#include "runtime/fusion_table.h"
#include "runtime/kernel_archive.h"
#include "runtime/loop_kernel.h"
#include "runtime/lowering.h"

namespace hotstart::runtime {
namespace {

using dispatch::Way;

class Router {
 public:
  explicit Router(const CompileOptions& options) : options_(options) {}

  std::vector<Routed> run(const Schedule& schedule) && {
    visit(schedule.thunks, std::nullopt);
    return std::move(routed_);
  }

 private:
  uint32_t next() const { return static_cast<uint32_t>(routed_.size()); }

  void add_launch(const Thunk& thunk, std::optional<uint32_t> loop) {
    const auto& fusion = thunk.as<Launch>()->fusion;
    const uint32_t number = fusions_.number(fusion);
    dispatch::Route route =
        reads_columns(*fusion)
            ? route_of(fusion, options_)
            : choose_route(options_.dispatch, dispatch::KernelRegistry::of_process(), key_of(fusion, options_));
    if (loop && route.way == Way::PlanUntilHot) route = {Way::Plan, "its loop is compiled whole"};
    const uint32_t first = firsts_.try_emplace({number, route.way}, next()).first->second;
    routed_.push_back({&thunk, fmt::format("fusion{}", number), route, first, loop});
  }

  void add_loop(const Thunk& thunk, std::optional<uint32_t> outer) {
    // A loop's kernel depends on its program's buffers, so no other program can have made it.
    const dispatch::Route route = dispatch::choose_route(options_.dispatch, nullptr);
    const uint32_t position = next();
    routed_.push_back({&thunk, fmt::format("loop{}", loops_++), route, position, outer});
    if (route.way != Way::Standalone) {
      const auto loop = route.way == Way::PlanUntilHot ? std::optional(position) : std::nullopt;
      for_each_region(thunk, [&](const Thunks& region) { visit(region, loop); });
      return;
    }
    // Its fusions need no code of their own, but the printed schedule counts them.
    walk(thunk, [&](const Thunk& inner) {
      if (const auto* launch = inner.as<Launch>()) fusions_.number(launch->fusion);
    });
  }

  void visit(const Thunks& thunks, std::optional<uint32_t> loop) {
    for (const Thunk& thunk : thunks) {
      if (thunk.as<Launch>() != nullptr) {
        add_launch(thunk, loop);
      } else if (thunk.as<While>() != nullptr && thunk.as<While>()->kernel) {
        add_loop(thunk, loop);
      } else {
        for_each_region(thunk, [&](const Thunks& region) { visit(region, loop); });
      }
    }
  }

  const CompileOptions& options_;
  std::vector<Routed> routed_;
  FusionTable fusions_;
  std::map<std::pair<uint32_t, Way>, uint32_t> firsts_;
  int loops_ = 0;
};

}  // namespace

dispatch::KernelRegistry::Key key_of(std::shared_ptr<const graph::Fusion> fusion, const CompileOptions& options) {
  // An archive that is being filled must see each kernel made, so it shares none with other programs.
  const bool is_filling = options.archive && options.archive->is_filling();
  if (!options.gpu) return {std::move(fusion), isa_of(options), is_filling ? options.archive.get() : nullptr};
  return {.fusion = std::move(fusion), .scope = options.toolchain.get(), .subnormals = options.subnormals};
}

std::vector<Routed> route_thunks(const Schedule& schedule, const CompileOptions& options) {
  return Router(options).run(schedule);
}

std::function<kernel::GridModule()> gpu_lowering(const std::shared_ptr<const Schedule>& schedule,
                                                 const Routed& routed) {
  const auto named = [name = routed.name](kernel::GridModule lowered) {
    lowered.module.functions[lowered.module.entry].name = name;
    return lowered;
  };
  if (const auto* launch = routed.thunk->as<Launch>()) {
    return [named, fusion = launch->fusion] { return named(kernel::lower_grids(*fusion)); };
  }
  return [named, schedule, loop = routed.thunk->as<While>()] {
    return named({lower_loop(*schedule, *loop, Isa::Baseline)});
  };
}

kernel::Module lower_thunk(const Schedule& schedule, const Routed& routed, const CompileOptions& options) {
  const auto* loop = routed.thunk->as<While>();
  kernel::Module module = loop != nullptr ? lower_loop(schedule, *loop, isa_of(options))
                                          : kernel::lower_fusion(*routed.thunk->as<Launch>()->fusion, isa_of(options));
  module.functions[module.entry].name = routed.name;
  return module;
}

}  // namespace hotstart::runtime
