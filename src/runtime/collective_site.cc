#include "runtime/collective_site.h"

#include <algorithm>
#include <cstring>

#include "base/stream_copy.h"
#include "collective/perform.h"
#include "dispatch/policy.h"
#include "runtime/compile.h"
#include "runtime/routes.h"

namespace hotstart::runtime {
namespace {

/// A tile of the result stays in the first cache while it is copied to the other ranks.
constexpr int64_t kTileBytes = 16 << 10;

class HostWorker final : public collective::Worker {
 public:
  HostWorker(const CollectiveSite& site, const KernelContext& context) : site_(site), context_(context) {}

  int64_t tile(ElementType element, int64_t /*elements*/, int /*members*/) const override {
    return kTileBytes / size_of(element);
  }

  void fold(graph::ScalarOp op, ElementType element, std::span<const std::byte* const> terms, std::byte* to,
            int64_t elements) override {
    const HostFolds::Made& made =
        site_.folds->find({op, element, static_cast<int>(terms.size()), elements}, site_.recent);
    std::array<void*, collective::kMaxTerms + 1> bindings;
    *std::ranges::transform(made.terms, bindings.begin(), [&](int term) {
       return const_cast<std::byte*>(terms[term]);
     }).out = to;
    made.code.run(bindings.data(), context_);
  }

  void copy(std::byte* to, const std::byte* from, int64_t bytes, bool is_large) override {
    is_large ? stream_copy(to, from, bytes) : void(std::copy_n(from, bytes, to));
  }
  void clear(std::byte* to, int64_t bytes) override { std::fill_n(to, bytes, std::byte{}); }
  std::byte* scratch(int64_t /*bytes*/) override { return scratch_.data(); }
  void finish() override { finish_streaming(); }

 private:
  const CollectiveSite& site_;
  const KernelContext& context_;
  alignas(64) std::array<std::byte, kTileBytes> scratch_;
};

std::vector<int64_t> sizes_of(const BufferIds& buffers, const Schedule& schedule) {
  std::vector<int64_t> sizes(buffers.size());
  std::ranges::transform(buffers, sizes.begin(), [&](BufferId id) { return schedule.buffer(id).bytes(); });
  return sizes;
}

}  // namespace

std::shared_ptr<HostFolds> make_host_folds(CompileOptions options) {
  // No file holds their kernels, and its first run must not wait for a compiler.
  if (std::exchange(options.archive, nullptr)) options.dispatch = DispatchMode::Auto;
  options.gpu.reset();
  options.toolchain.reset();
  return std::make_shared<HostFolds>(options, [options](const std::shared_ptr<const graph::Fusion>& fusion) {
    PlanSite site = make_plan_site(*fusion, options);
    const dispatch::Way way =
        choose_route(options.dispatch, dispatch::KernelRegistry::of_process(), key_of(fusion, options)).way;
    if (way != dispatch::Way::Plan) site.promotion = {cpu_kernel_for(fusion, "fold", options), options.tiering};
    if (way == dispatch::Way::Standalone) site.promotion.kernel->make();
    return site;
  });
}

CollectiveSite::CollectiveSite(const Thunk& thunk, const Schedule& schedule, std::shared_ptr<const Source> source,
                               std::shared_ptr<HostFolds> host_folds)
    : call(thunk.as<Collective>()->spec, sizes_of(thunk.as<Collective>()->inputs, schedule),
           sizes_of(thunk.as<Collective>()->outputs, schedule),
           [source = std::move(source), location = thunk.location] {
             return source && !source->name.empty() && location.line != 0 ? place_of(*source, location) : "";
           }),
      folds(std::move(host_folds)) {}

void CollectiveSite::run(void* const* bindings, const KernelContext& context,
                         std::function<bool()> is_interrupted) const {
  INVARIANT(context.seat != nullptr);
  HostWorker worker(*this, context);
  worker.is_interrupted = std::move(is_interrupted);
  perform(call, bindings, *context.seat, worker);
}

std::string name_of(const Collective& thunk) {
  const std::vector<graph::Exchange>& exchanges = thunk.spec->exchanges;
  return exchanges.size() == 1 ? std::string(name_of(exchanges[0].kind)) : "collectives";
}

void run_collective_site(void* const* bindings, const void* constants, const KernelContext* context) {
  site_at<CollectiveSite>(constants).run(bindings, *context, [context] { return context->interrupt->load() != 0; });
}

}  // namespace hotstart::runtime
