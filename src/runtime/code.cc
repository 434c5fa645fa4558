#include "runtime/code.h"

#include <deque>
#include <span>

#include "base/trace.h"
#include "hal/cpu/image.h"
#include "hal/gpu/toolchain.h"
#include "library/routine.h"
#include "runtime/background_compiler.h"
#include "runtime/collective_site.h"
#include "runtime/column_site.h"
#include "runtime/compile.h"
#include "runtime/gpu/code.h"
#include "runtime/lowering.h"
#include "runtime/routes.h"
#include "runtime/sites.h"

namespace hotstart::runtime {
namespace {

using dispatch::Kernel;
using dispatch::Way;

/// All that a program's entry points use. Deques, so that a site stays where it is.
struct Sites {
  std::vector<std::shared_ptr<Kernel>> kernels;
  std::deque<PlanSite> plans;
  std::deque<ColumnSite> columns;
  std::deque<LoopSite> loops;
  std::deque<LibrarySite> library_calls;
  std::deque<CollectiveSite> collectives;
  std::deque<TracedSite> traced;
};

class Loader {
 public:
  Loader(const std::shared_ptr<const Schedule>& schedule, const CompileOptions& options,
         const std::shared_ptr<const Source>& source)
      : schedule_(schedule), options_(options), source_(source), routed_(route_thunks(*schedule, options)) {}

  Code load(hal::Device& device, ThreadPool& pool) {
    find_kernels(pool);
    for (uint32_t i = 0; i < routed_.size(); ++i) {
      const Routed& routed = routed_[i];
      targets_.push_back(routed.first < i ? targets_[routed.first] : target_for(routed, sites_->kernels[i]));
      if (routed.loop) targets_[*routed.loop].loop->nanoseconds += targets_[i].nanoseconds;
      if (targets_[i].entry != nullptr) add(*routed.thunk, routed.name, targets_[i]);
    }
    make_all(needed_by_columns_, pool);
    for (const Thunk& outer : schedule_->thunks) {
      walk(outer, [&](const Thunk& thunk) {
        if (const auto* call = thunk.as<LibraryCall>()) {
          const LibrarySite& site = sites_->library_calls.emplace_back(LibrarySite{call->routine, isa_of(options_)});
          add(thunk, std::string(name_of(*call->routine)), {run_library_site, &site, "library"});
        } else if (const auto* collective = thunk.as<Collective>()) {
          if (!folds_) folds_ = make_host_folds(options_);
          const CollectiveSite& site = sites_->collectives.emplace_back(thunk, *schedule_, source_, folds_);
          add(thunk, name_of(*collective), {run_collective_site, &site, "collective"});
        }
      });
    }
    const auto executable = device.load(hal::cpu_image(std::move(entries_), sites_));
    for (auto& [thunk, code] : code_) code.dispatch.executable = executable;
    return std::move(code_);
  }

 private:
  /// An entry point with its site.
  struct Target {
    KernelEntry entry = nullptr;
    const void* site = nullptr;
    std::string_view tier;
    std::function<bool()> has_moved;
    int64_t nanoseconds = 10;
    LoopSite* loop = nullptr;
  };

  static bool has_columns(const Routed& routed) {
    return routed.thunk->as<Launch>() != nullptr && reads_columns(*routed.thunk->as<Launch>()->fusion);
  }

  std::shared_ptr<Kernel> kernel_for(const Routed& routed) const {
    if (const auto* launch = routed.thunk->as<Launch>()) return cpu_kernel_for(launch->fusion, routed.name, options_);
    return std::make_shared<Kernel>([routed, schedule = schedule_, options = options_] {
      return compile_for_cpu(routed.name, options, [&] { return lower_thunk(*schedule, routed, options); });
    });
  }

  void find_kernels(ThreadPool& pool) {
    std::vector<Kernel*> needed;
    for (uint32_t i = 0; i < routed_.size(); ++i) {
      const Routed& routed = routed_[i];
      const bool has_own = routed.first == i && routed.route.way != Way::Plan && !has_columns(routed);
      const std::shared_ptr<Kernel>& kernel = sites_->kernels.emplace_back(has_own ? kernel_for(routed) : nullptr);
      if (has_own && routed.route.way == Way::Standalone && kernel->entry() == nullptr) needed.push_back(kernel.get());
    }
    make_all(needed, pool);
  }

  /// A loop that stays in plans has no entry point.
  Target target_for(const Routed& routed, const std::shared_ptr<Kernel>& kernel) {
    if (has_columns(routed)) {
      const ColumnSite& site =
          sites_->columns.emplace_back(routed.thunk->as<Launch>()->fusion, routed.name, options_, needed_by_columns_);
      return {run_column_site, &site, "plan", [&site] { return site.is_standalone(); }};
    }
    if (routed.route.way == Way::Standalone) return {kernel->entry(), nullptr, "standalone"};
    if (const auto* launch = routed.thunk->as<Launch>()) {
      PlanSite& site = sites_->plans.emplace_back(make_plan_site(*launch->fusion, options_));
      site.promotion = {kernel, options_.tiering};
      return {run_plan_site, &site, "plan", [kernel = kernel.get()] { return kernel != nullptr && kernel->is_made(); },
              site.nanoseconds};
    }
    if (!kernel) return {};
    const LoopSite* outer = routed.loop ? targets_[*routed.loop].loop : nullptr;
    LoopSite& site = sites_->loops.emplace_back(LoopSite{{kernel, options_.tiering}, 10, outer});
    return {.entry = run_loop_site, .site = &site, .tier = "standalone", .loop = &site};
  }

  void add(const Thunk& thunk, const std::string& name, Target target) {
    if (trace::enabled()) {
      const std::string place = source_ != nullptr ? place_of(*source_, thunk.location) : "";
      target.site = &sites_->traced.emplace_back(
          TracedSite{target.entry, target.site, name, place, target.tier, target.has_moved});
      target.entry = run_traced_site;
    }
    const auto [number, is_new] = numbers_.try_emplace(target.entry, static_cast<int>(entries_.size()));
    if (is_new) entries_.push_back({name, target.entry});
    const auto bytes = std::as_bytes(std::span(&target.site, 1));
    ThunkCode& code = code_[&thunk] = {{.entry = number->second, .constants = {bytes.begin(), bytes.end()}}};
    if (target.loop != nullptr) code.is_ready = [site = target.loop] { return site->is_ready(); };
  }

  const std::shared_ptr<const Schedule>& schedule_;
  const CompileOptions& options_;
  const std::shared_ptr<const Source>& source_;
  const std::vector<Routed> routed_;
  std::vector<Target> targets_;  // One for each of those.
  std::shared_ptr<Sites> sites_ = std::make_shared<Sites>();
  std::shared_ptr<HostFolds> folds_;
  std::vector<Kernel*> needed_by_columns_;
  std::vector<hal::CpuEntry> entries_;
  std::unordered_map<KernelEntry, int> numbers_;
  Code code_;
};

}  // namespace

CompileOptions for_device(CompileOptions options, const hal::Device& device) {
  options.toolchain = device.toolchain();
  options.gpu = options.toolchain ? std::optional(options.toolchain->traits().language) : std::nullopt;
  return options;
}

Code load_code(const std::shared_ptr<const Schedule>& schedule, hal::Device& device, ThreadPool& pool,
               const CompileOptions& options, const std::shared_ptr<const Source>& source) {
  if (options.toolchain) return gpu::load_code(schedule, device, pool, options, source);
  return Loader(schedule, options, source).load(device, pool);
}

}  // namespace hotstart::runtime
