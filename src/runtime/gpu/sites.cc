#include "runtime/gpu/sites.h"

#include <algorithm>
#include <array>
#include <utility>

#include "dispatch/gpu/generic_kernel.h"
#include "kernel/grid.h"
#include "runtime/gpu/routines.h"
#include "runtime/gpu/standalone.h"

namespace hotstart::runtime::gpu {
namespace {

using hal::gpu::Context;
using hal::gpu::word_of;
using Words = std::vector<uint64_t>;

/// The bindings, and then one piece of scratch memory for each size.
Words addresses_for(Context& context, std::span<const int64_t> scratch_bytes) {
  Words addresses(context.bindings.size());
  std::ranges::transform(context.bindings, addresses.begin(), word_of);
  for (const int64_t bytes : scratch_bytes) addresses.push_back(word_of(context.scratch(bytes)));
  return addresses;
}

/// `code` is a plan or compiled code, and `step_for` gives one of its launches its arguments.
template <class Code, class StepFor>
void launch_all(const Code& code, const SortKeys& sort, Context& context, const StepFor& step_for) {
  const Words addresses = addresses_for(context, code.scratch_bytes);
  for (const auto& launch : code.launches) {
    context.add(step_for(launch, addresses));
    if (sort && &launch == code.launches.data()) sort(context, addresses.back());
  }
}

}  // namespace

SortKeys sort_for(const graph::Fusion& fusion, hal::gpu::Toolchain& toolchain, Subnormals subnormals) {
  const std::optional<kernel::SortedScatter> scatter = kernel::sorted_scatter_of(fusion);
  if (!scatter) return {};
  const library::SortSpec spec{.rows = scatter->rows,
                               .length = scatter->length,
                               .kept = scatter->length,
                               .keys = {{ElementType::I32}},
                               .payloads = {ElementType::I32},
                               .positions = ElementType::I32};
  std::optional<hal::gpu::Entry> entry = routine_entry({spec}, toolchain, subnormals);
  INVARIANT(entry.has_value());
  return [entry = std::move(*entry), bytes = 4 * scatter->elements()](Context& context, uint64_t keys) {
    const auto array = [&](int number) { return reinterpret_cast<void*>(keys + number * bytes); };
    // The last result is the CPU's scratch memory.
    const std::array<void*, 5> buffers{array(0), array(0), array(1), array(2), nullptr};
    run_with(entry, context, buffers);
  };
}

void Sites::run(const Site& site, Context& context) const {
  if (site.is_compiled() || !site.plan) {
    const auto step_for = [&](const Compiled::Launch& launch, const Words& addresses) {
      hal::gpu::Launch step{launch.kernel, launch.blocks};
      step.words.reserve(launch.addresses.size() + 1);
      for (const uint32_t position : launch.addresses) step.words.push_back(addresses[position]);
      if (launch.kernel->info().takes_interrupt) step.words.push_back(word_of(context.interrupt));
      return step;
    };
    return launch_all(code_of(*site.promotion.kernel), site.sort, context, step_for);
  }
  launch_all(*site.plan, site.sort, context, [&](const dispatch::gpu::Plan::Launch& launch, const Words& addresses) {
    hal::gpu::Launch step{generic, launch.blocks, Words(2 + dispatch::gpu::kTableAddresses)};
    step.words[0] = word_of(words.get()) + site.first_word * sizeof(uint64_t);
    step.words[1] = launch.place;
    for (size_t i = 0; i < launch.addresses.size(); ++i) step.words[2 + i] = addresses[launch.addresses[i]];
    return step;
  });
  if (site.promotion.kernel) site.promotion.add_heat(site.nanoseconds);
}

}  // namespace hotstart::runtime::gpu
