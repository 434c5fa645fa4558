#include "runtime/gpu/on_host.h"

#include "base/cpu.h"
#include "base/trace.h"
#include "runtime/lowering.h"
#include "runtime/sites.h"

namespace hotstart::runtime::gpu {
namespace {

hal::HostCall host_call(HostSite site, std::function<void(void* const*, ThreadPool&)> run) {
  auto function = [site = std::move(site), run = std::move(run)](std::span<const std::span<std::byte>> spans) {
    std::vector<void*> addresses;
    addresses.reserve(spans.size());
    for (const std::span<std::byte> bytes : spans) addresses.push_back(bytes.data());
    const ScopedSubnormals mode(site.options.subnormals);
    const trace::Clock::time_point begin = trace::Clock::now();
    run(addresses.data(), *site.pool);
    if (trace::enabled()) trace::record("launch", site.name, begin, "host", site.place);
    return Status();
  };
  return {.function = std::move(function), .may_block = false};
}

}  // namespace

KernelContext host_context(ThreadPool& pool, collective::Seat* seat) {
  static const std::atomic<uint32_t> never = 0;
  const auto launch = [](const KernelContext* context, ThreadPool::Task task, const void* arguments, int64_t blocks) {
    context->pool->run(blocks, task, arguments);
  };
  return {.launch = launch, .interrupt = &never, .pool = &pool, .seat = seat};
}

hal::HostCall on_host(std::shared_ptr<const library::Routine> routine, HostSite site) {
  const Isa isa = isa_of(site.options);
  return host_call(std::move(site), [routine = std::move(routine), isa](void* const* addresses, ThreadPool& pool) {
    library::run(*routine, {addresses, pool, isa});
  });
}

hal::HostCall on_host(const graph::Fusion& fusion, HostSite site) {
  auto plan = std::make_shared<const PlanSite>(make_plan_site(fusion, site.options));
  return host_call(std::move(site), [plan = std::move(plan)](void* const* addresses, ThreadPool& pool) {
    run_plan(plan->plan, plan->walk, addresses, host_context(pool));
  });
}

}  // namespace hotstart::runtime::gpu
