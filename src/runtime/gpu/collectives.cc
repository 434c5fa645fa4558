#include "runtime/gpu/collectives.h"

#include <utility>

#include "base/cpu.h"
#include "collective/perform.h"
#include "runtime/gpu/on_host.h"

namespace hotstart::runtime::gpu {
namespace {

using hal::gpu::Context;

class DeviceWorker final : public collective::Worker {
 public:
  DeviceWorker(Context& context, DeviceFolds& folds) : context_(context), folds_(folds) {
    is_on_host = false;
    is_interrupted = [&context] { return context.is_interrupted(); };
  }

  /// One launch for each rank, on an aligned share.
  int64_t tile(ElementType /*element*/, int64_t elements, int members) const override {
    return round_up(std::max<int64_t>(ceil_div(elements, members), 1), 256);
  }

  void fold(graph::ScalarOp op, ElementType element, std::span<const std::byte* const> terms, std::byte* to,
            int64_t elements) override {
    const DeviceFolds::Made& made = folds_.find({op, element, static_cast<int>(terms.size()), elements}, recent_);
    std::vector<void*> bindings(made.terms.size() + 1, to);
    std::ranges::transform(made.terms, bindings.begin(), [&](int term) { return const_cast<std::byte*>(terms[term]); });
    run_with(made.code, context_, bindings);
  }

  void copy(std::byte* to, const std::byte* from, int64_t bytes, bool /*is_large*/) override {
    if (bytes > 0) context_.add(hal::gpu::Transfer{to, from, bytes});
  }
  void clear(std::byte* to, int64_t bytes) override {
    if (bytes > 0) context_.add(hal::gpu::Set{to, bytes});
  }
  std::byte* scratch(int64_t bytes) override {
    if (bytes > std::ssize(scratch_)) scratch_ = std::span(static_cast<std::byte*>(context_.scratch(bytes)), bytes);
    return scratch_.data();
  }
  void finish() override { context_.synchronise(); }

 private:
  Context& context_;
  DeviceFolds& folds_;
  DeviceFolds::Recent recent_{};
  std::span<std::byte> scratch_;
};

void run_on_copies(const CollectiveSite& site, Context& context) {
  const collective::Call& call = site.call;
  std::vector<std::unique_ptr<std::byte[]>> copies;
  std::vector<void*> addresses;
  const auto add_copy = [&](int64_t bytes) {
    addresses.push_back(copies.emplace_back(std::make_unique_for_overwrite<std::byte[]>(bytes)).get());
    return std::span(copies.back().get(), bytes);
  };
  for (size_t i = 0; i < call.operand_bytes.size(); ++i)
    context.read(add_copy(call.operand_bytes[i]), context.bindings[i]);
  for (const int64_t bytes : call.result_bytes) add_copy(bytes);
  if (call.exchanges()[0].kind == graph::Exchange::Kind::RaggedAllToAll) addresses.back() = addresses[1];

  {
    const ScopedSubnormals mode(context.subnormals);
    ThreadPool alone(1);
    site.run(addresses.data(), host_context(alone, context.seat), [&context] { return context.is_interrupted(); });
  }
  for (size_t i = 0, at = call.operand_bytes.size(); i < call.result_bytes.size(); ++i, ++at) {
    context.write(context.bindings[at], std::span(static_cast<const std::byte*>(addresses[at]), call.result_bytes[i]));
  }
}

}  // namespace

hal::gpu::Entry collective_entry(std::string name, std::shared_ptr<const CollectiveSite> site,
                                 std::shared_ptr<DeviceFolds> folds) {
  return {std::move(name), [site = std::move(site), folds = std::move(folds)](Context& context) {
            INVARIANT(context.seat != nullptr);
            if (!stays_on_devices(site->call, *context.seat)) return run_on_copies(*site, context);
            DeviceWorker worker(context, *folds);
            perform(site->call, context.bindings.data(), *context.seat, worker);
          }};
}

}  // namespace hotstart::runtime::gpu
