#include "runtime/gpu/standalone.h"

#include <span>
#include <unordered_map>

#include "base/cpu.h"
#include "base/trace.h"
#include "codegen/source.h"
#include "kernel/link.h"
#include "kernel/split.h"
#include "runtime/gpu/kernels_by_function.h"

namespace hotstart::runtime::gpu {
namespace {

/// `kernels` is by function.
std::vector<Compiled::Launch> launches_of(const kernel::Function& host, const hal::gpu::Kernels& kernels) {
  std::unordered_map<kernel::Value, int64_t, IdHash> numbers;  // A constant's value, or a parameter's position.
  for (const kernel::Value parameter : host.body.parameters) numbers.emplace(parameter, numbers.size());
  std::vector<Compiled::Launch> launches;
  for (const kernel::Instruction& at : host.body.instructions) {
    if (at.opcode == kernel::Opcode::Constant) {
      numbers.emplace(at.results[0], at.immediates[0]);
      continue;
    }
    INVARIANT(at.opcode == kernel::Opcode::Launch);
    Compiled::Launch& launch =
        launches.emplace_back(Compiled::Launch{kernels[at.immediates[0]], numbers.at(at.operands[0])});
    for (const kernel::Value argument : std::span(at.operands).subspan(1)) {
      INVARIANT(host.type(argument).pointer);
      launch.addresses.push_back(numbers.at(argument));
    }
  }
  return launches;
}

}  // namespace

std::function<dispatch::Kernel::Code()> Batch::add(const std::string& name, std::function<kernel::GridModule()> lower) {
  names_ += (names_.empty() ? "" : ", ") + name;
  members_.push_back(std::move(lower));
  return [self = shared_from_this(), position = members_.size() - 1] {
    const std::scoped_lock lock(self->mutex_);
    if (self->made_.empty()) self->compile();
    return dispatch::Kernel::Code{.owner = self->made_[position]};
  };
}

void Batch::compile() {
  const trace::Span span("compile", names_);
  const ScopedSubnormals mode(Subnormals::Keep);
  kernel::Module all;
  std::vector<std::pair<uint32_t, std::vector<int64_t>>> entries;
  for (const auto& lower : members_) {
    kernel::GridModule lowered = lower();
    kernel::split_host_device(lowered.module);
    entries.emplace_back(link(all, std::move(lowered.module)), std::move(lowered.scratch_bytes));
  }
  const hal::gpu::Kernels built =
      toolchain_->build(codegen::emit_source(all, toolchain_->traits().language), {subnormals_});
  const hal::gpu::Kernels by_function = kernels_by_function(all, built);
  std::vector<std::shared_ptr<const void>> made;
  made.reserve(entries.size());
  for (auto& [entry, scratch_bytes] : entries) {
    made.push_back(std::make_shared<Compiled>(
        Compiled{launches_of(all.functions[entry], by_function), std::move(scratch_bytes), toolchain_}));
  }
  made_ = std::move(made);
}

}  // namespace hotstart::runtime::gpu
