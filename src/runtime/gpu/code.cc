#include "runtime/gpu/code.h"

#include "base/trace.h"
#include "dispatch/gpu/generic_kernel.h"
#include "dispatch/gpu/plan.h"
#include "dispatch/gpu/prebuilt.h"
#include "kernel/grid.h"
#include "runtime/background_compiler.h"
#include "runtime/column_routes.h"
#include "runtime/gpu/collectives.h"
#include "runtime/gpu/on_host.h"
#include "runtime/gpu/prebuilt.h"
#include "runtime/gpu/prebuilt_column.h"
#include "runtime/gpu/routines.h"
#include "runtime/gpu/sites.h"
#include "runtime/gpu/standalone.h"
#include "runtime/routes.h"

namespace hotstart::runtime::gpu {
namespace {

using dispatch::Kernel;
using dispatch::Way;
using hal::gpu::Context;
using hal::gpu::Entry;

/// More would leave threads idle, and keep more code alive for the sake of one kernel.
constexpr size_t kMaxBatch = 16;
// Launches are not waited for, so their heat is an estimate.
constexpr int64_t kLaunchNanoseconds = 3000;
constexpr int64_t kThreadNanosecondsPerWork = 20;

class Loader {
 public:
  /// `host_pool` serves what runs on the host.
  Loader(const std::shared_ptr<const Schedule>& schedule, std::shared_ptr<ThreadPool> host_pool,
         const CompileOptions& options, std::shared_ptr<const Source> source)
      : schedule_(schedule),
        host_pool_(std::move(host_pool)),
        options_(options),
        toolchain_(*options.toolchain),
        source_(std::move(source)),
        routed_(route_thunks(*schedule, options)) {}

  Code load(hal::Device& device, ThreadPool& pool) {
    const auto executable = device.load(hal::gpu::image_of(make_entries(pool)));
    for (auto& [thunk, code] : code_) code.dispatch.executable = executable;
    return std::move(code_);
  }

  std::vector<Entry> make_entries(ThreadPool& pool) {
    dispatch::gpu::check_calls(toolchain_.traits().language, options_.calls);
    for (uint32_t i = 0; i < routed_.size(); ++i) {
      const Routed& routed = routed_[i];
      if (const auto* launch = routed.thunk->as<Launch>();
          launch != nullptr && routed.route.way == Way::Standalone && has_prebuilt_grid(*launch->fusion)) {
        add(*routed.thunk, prebuilt_column_entry(*launch->fusion, toolchain_, options_.subnormals),
            [] { return "standalone"; });
        targets_.emplace_back();
        continue;
      }
      targets_.push_back(routed.first < i ? targets_[routed.first] : target_for(routed));
      const Target& target = targets_.back();
      if (routed.loop && target.site != nullptr) targets_[*routed.loop].loop->nanoseconds += target.site->nanoseconds;
      add(routed, target);
    }
    for (const Thunk& outer : schedule_->thunks) {
      walk(outer,
           [&](const Thunk& thunk) { thunk.as<Collective>() ? add_collective(thunk) : add_library_call(thunk); });
    }
    make_all(needed_, pool);
    if (!words_.empty()) {
      sites_->generic =
          prebuilt_kernels(toolchain_, dispatch::gpu::generic_module(options_.calls), options_.subnormals)[0];
      sites_->words = toolchain_.upload(std::as_bytes(std::span(words_)));
    }
    return std::move(entries_);
  }

 private:
  /// A loop that stays in plans has no site, and neither has a fusion that runs on the host.
  struct Target {
    const Site* site = nullptr;
    LoopSite* loop = nullptr;
  };

  /// If it is needed now, it joins the others that are.
  std::shared_ptr<Kernel> kernel_for(const Routed& routed, bool is_needed) {
    auto& registry = dispatch::KernelRegistry::of_process();
    const auto* launch = routed.thunk->as<Launch>();
    std::shared_ptr<Kernel> kernel = launch != nullptr ? registry.find(key_of(launch->fusion, options_)) : nullptr;
    if (!kernel) {
      const auto new_batch = [&] { return std::make_shared<Batch>(options_.toolchain, options_.subnormals); };
      if (is_needed && (!batch_ || batch_->size() == kMaxBatch)) batch_ = new_batch();
      auto make = (is_needed ? batch_ : new_batch())->add(routed.name, gpu_lowering(schedule_, routed));
      kernel = launch != nullptr ? registry.find_or_add(key_of(launch->fusion, options_), std::move(make))
                                 : std::make_shared<Kernel>(std::move(make));
    }
    if (is_needed && !kernel->is_made()) needed_.push_back(kernel.get());
    return kernel;
  }

  Target target_for(const Routed& routed) {
    const auto* launch = routed.thunk->as<Launch>();
    Way way = routed.route.way;
    if (launch != nullptr ? !kernel::fits_grids(*launch->fusion) : way == Way::Plan) return {};
    Site& site = sites_->sites.emplace_back();
    site.nanoseconds = kLaunchNanoseconds;
    if (launch != nullptr) site.sort = sort_for(*launch->fusion, toolchain_, options_.subnormals);
    if (launch != nullptr && way != Way::Standalone) {
      site.plan = dispatch::gpu::make_plan(*launch->fusion);
      site.nanoseconds += work_of(*launch->fusion) / toolchain_.traits().lanes * kThreadNanosecondsPerWork;
      if (!site.plan) way = Way::Standalone;
    }
    if (site.plan) {
      site.first_word = words_.size();
      const std::vector<uint64_t> words = std::move(site.plan->words);
      words_.insert(words_.end(), words.begin(), words.end());
    }
    if (way != Way::Plan) site.promotion = {kernel_for(routed, way == Way::Standalone), options_.tiering};
    if (launch != nullptr || way == Way::Standalone) return {&site};
    const LoopSite* outer = routed.loop ? targets_[*routed.loop].loop : nullptr;
    return {&site, &sites_->loops.emplace_back(LoopSite{site.promotion, kLaunchNanoseconds, outer})};
  }

  std::string place_of(const Thunk& thunk) const {
    return source_ != nullptr && trace::enabled() ? hotstart::place_of(*source_, thunk.location) : "";
  }

  void add(const Routed& routed, const Target& target) {
    const Thunk& thunk = *routed.thunk;
    const Site* site = target.site;
    if (site == nullptr) {
      if (const auto* launch = thunk.as<Launch>()) {
        code_[&thunk].on_host = on_host(*launch->fusion, {routed.name, place_of(thunk), host_pool_, options_});
      }
      return;
    }
    add(thunk,
        {routed.name, [sites = sites_, site](Context& context) { sites->run(*site, context); },
         [site] { return !site->promotion.kernel || site->is_compiled(); }},
        [site] { return site->is_compiled() ? "standalone" : "plan"; });
    if (target.loop != nullptr) code_[&thunk].is_ready = [loop = target.loop] { return loop->is_ready(); };
  }

  void add_library_call(const Thunk& thunk) {
    const auto* call = thunk.as<LibraryCall>();
    if (call == nullptr) return;
    if (std::optional<Entry> entry = routine_entry(*call->routine, toolchain_, options_.subnormals)) {
      return add(thunk, std::move(*entry), [] { return "library"; });
    }
    code_[&thunk].on_host =
        on_host(call->routine, {std::string(name_of(*call->routine)), place_of(thunk), host_pool_, options_});
  }

  void add_collective(const Thunk& thunk) {
    if (!folds_) {
      host_folds_ = make_host_folds(options_);
      folds_ = std::make_shared<DeviceFolds>(options_, [options = options_](const auto& fusion) {
        const auto schedule = std::make_shared<const Schedule>(Schedule{.thunks = {{Launch{fusion}}}});
        ThreadPool alone(1);
        return std::move(Loader(schedule, nullptr, options, nullptr).make_entries(alone).at(0));
      });
    }
    auto site = std::make_shared<const CollectiveSite>(thunk, *schedule_, source_, host_folds_);
    add(thunk, collective_entry(name_of(*thunk.as<Collective>()), std::move(site), folds_),
        [] { return "collective"; });
  }

  void add(const Thunk& thunk, Entry entry, const std::function<const char*()>& tier) {
    if (trace::enabled()) {
      entry.run = [run = std::move(entry.run), name = entry.name, place = place_of(thunk), tier](Context& context) {
        const std::string_view before = tier();
        const trace::Clock::time_point begin = trace::Clock::now();
        run(context);
        trace::record("launch", name, begin, before, place);
      };
    }
    code_[&thunk].dispatch.entry = static_cast<int>(entries_.size());
    entries_.push_back(std::move(entry));
  }

  const std::shared_ptr<const Schedule>& schedule_;
  std::shared_ptr<ThreadPool> host_pool_;
  const CompileOptions& options_;
  hal::gpu::Toolchain& toolchain_;
  std::shared_ptr<const Source> source_;
  const std::vector<Routed> routed_;
  std::vector<Target> targets_;  // One for each of those.
  std::shared_ptr<Sites> sites_ = std::make_shared<Sites>();
  std::shared_ptr<Batch> batch_;
  std::shared_ptr<HostFolds> host_folds_;
  std::shared_ptr<DeviceFolds> folds_;
  std::vector<Kernel*> needed_;
  std::vector<uint64_t> words_;
  std::vector<Entry> entries_;
  Code code_;
};

}  // namespace

Code load_code(const std::shared_ptr<const Schedule>& schedule, hal::Device& device, ThreadPool& pool,
               const CompileOptions& options, const std::shared_ptr<const Source>& source) {
  return Loader(schedule, device.pool(), options, source).load(device, pool);
}

}  // namespace hotstart::runtime::gpu
