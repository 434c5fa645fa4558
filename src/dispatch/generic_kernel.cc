#include <alloca.h>

#include <algorithm>
#include <memory>

#include "dispatch/plan.h"

namespace hotstart::dispatch {
namespace {

constexpr int64_t kStackScratchBytes = 16 << 10;

struct alignas(64) CacheLine {
  std::array<std::byte, 64> bytes;
};

/// The thread keeps it for its next plan.
std::byte* large_scratch(int64_t bytes) {
  thread_local std::unique_ptr<CacheLine[]> lines;
  thread_local int64_t capacity = 0;
  if (const int64_t count = ceil_div(bytes, sizeof(CacheLine)); count > capacity) {
    lines = std::make_unique_for_overwrite<CacheLine[]>(count);
    capacity = count;
  }
  return reinterpret_cast<std::byte*>(lines.get());
}

void walk_rows(const Plan& plan, Walker walk, std::byte** bases, int64_t begin, int64_t end) {
  auto* positions = reinterpret_cast<int64_t*>(bases[kScratchBase]);
  const std::vector<Plan::RowLoop>& loops = plan.row_loops;
  int64_t rest = begin;
  for (size_t i = loops.size(); i-- > 0; rest /= loops[i].trips) positions[i] = rest % loops[i].trips * loops[i].step;
  const auto is_last = [&](size_t i) { return positions[i] == (loops[i].trips - 1) * loops[i].step; };
  for (int64_t tile = begin; tile < end; ++tile) {
    walk(&plan.steps[is_last(loops.size() - 1) ? plan.last_entry : 0], bases);
    size_t i = loops.size() - 1;
    for (; i > 0 && is_last(i); --i) positions[i] = 0;
    positions[i] += loops[i].step;
  }
}

/// Never inlined, so that its stack space is given back.
[[gnu::noinline]] void run_block(const Plan& plan, Walker walk, void* const* bindings, int64_t block) {
  alignas(CacheLine) std::array<std::byte, kStackScratchBytes> stack;
  std::byte* scratch = plan.scratch_bytes <= kStackScratchBytes ? stack.data() : large_scratch(plan.scratch_bytes);
  auto** bases = static_cast<std::byte**>(alloca(plan.bases * sizeof(std::byte*)));
  bases[kScratchBase] = scratch;
  bases[kDataBase] = reinterpret_cast<std::byte*>(const_cast<int64_t*>(plan.data.data()));
  // Through a volatile pointer, or this short loop would become a call of memcpy.
  std::byte* volatile* bound = bases + kFirstBindingBase;
  for (uint32_t i = 0; i < plan.bindings; ++i) bound[i] = static_cast<std::byte*>(bindings[i]);
  if (plan.positions > 0) std::fill_n(reinterpret_cast<int64_t*>(scratch), plan.positions, 0);

  if (plan.row_loops.empty()) {
    walk(plan.steps.data(), bases);
  } else {
    walk_rows(plan, walk, bases, plan.row_tiles * block / plan.blocks, plan.row_tiles * (block + 1) / plan.blocks);
  }
}

}  // namespace

void run_plan(const Plan& plan, Walker walk, void* const* bindings, const KernelContext& context) {
  if (plan.blocks == 1) return run_block(plan, walk, bindings, 0);
  context.pool->parallel_for(plan.blocks, [&](int64_t block) { run_block(plan, walk, bindings, block); });
}

}  // namespace hotstart::dispatch
