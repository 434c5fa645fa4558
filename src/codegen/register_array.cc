#include "codegen/register_array.h"

#include <bit>
#include <map>

#include "kernel/opcode.h"

namespace hotstart::codegen {
namespace {

// Past this, moving spilled variables between stack slots costs more than the array's loads and stores.
constexpr int64_t kMaxVariables = 32;

struct Candidate {
  int64_t count = 0;
  int64_t widest_access = 0;
};
using Candidates = std::map<kernel::Value, Candidate>;

void note_uses(Emitter& e, const kernel::Instruction& instruction, Candidates& candidates) {
  if (instruction.opcode == kernel::Opcode::Alloca) {
    candidates[instruction.results[0]].count = instruction.immediates[0];
  } else if (is_access(instruction.opcode)) {
    const kernel::Access access = access_of(instruction);
    const auto found = candidates.find(access.pointer);
    if (found == candidates.end()) return;
    if (e.constant_of(access.base) == nullptr || (access.offsets.valid() && e.constant_of(access.offsets) == nullptr)) {
      candidates.erase(found);
      return;
    }
    const int64_t lanes = e.function().type(access.stored.valid() ? access.stored : instruction.results[0]).lanes;
    found->second.widest_access = std::max(found->second.widest_access, lanes);
  } else if (instruction.opcode != kernel::Opcode::Copy || instruction.immediates[0] > kMaxVariables * e.part_lanes()) {
    for (const kernel::Value operand : instruction.operands) candidates.erase(operand);
  }
}

}  // namespace

RegisterArray::RegisterArray(Emitter& emitter, ElementType element, int64_t count, int width)
    : emitter_(emitter),
      element_(element),
      count_(count),
      width_(width),
      variables_(static_cast<size_t>(ceil_div(count, width))) {
  for (LLVMValueRef& variable : variables_) variable = emitter.stack_slot(emitter.type(element, width));
}

LLVMValueRef RegisterArray::load(size_t variable) const {
  return LLVMBuildLoad2(emitter_.builder(), emitter_.type(element_, width_), variables_[variable], "");
}

Lanes RegisterArray::read(std::span<const int64_t> offsets) const {
  Parts loaded(variables_.size());
  Lanes lanes;
  for (const int64_t offset : offsets) {
    if (!holds(offset)) {
      lanes.push_back({emitter_.constant({element_})});
      continue;
    }
    const auto variable = static_cast<size_t>(offset / width_);
    if (loaded[variable] == nullptr) loaded[variable] = load(variable);
    lanes.push_back({loaded[variable], static_cast<int>(offset % width_)});
  }
  return lanes;
}

void RegisterArray::write(std::span<const int64_t> offsets, std::span<const Lane> lanes) const {
  std::vector<Lanes> contents(variables_.size());
  for (size_t i = 0; i < offsets.size(); ++i) {
    if (lanes[i].source == nullptr || !holds(offsets[i])) continue;
    const auto variable = static_cast<size_t>(offsets[i] / width_);
    if (contents[variable].empty()) {
      // The lanes past the array's end may hold anything.
      const int64_t used = std::min<int64_t>(width_, count_ - static_cast<int64_t>(variable) * width_);
      contents[variable] = lanes_in(load(variable), static_cast<int>(used));
    }
    contents[variable][static_cast<size_t>(offsets[i] % width_)] = lanes[i];
  }
  for (size_t variable = 0; variable < contents.size(); ++variable) {
    if (contents[variable].empty()) continue;
    LLVMBuildStore(emitter_.builder(), emitter_.assemble(contents[variable], width_), variables_[variable]);
  }
}

RegisterArrays find_register_arrays(Emitter& emitter) {
  const kernel::Function& function = emitter.function();
  Candidates candidates;
  kernel::walk(function.body, [&](const kernel::Instruction& at) { note_uses(emitter, at, candidates); });
  kernel::walk(function.body, [&](const kernel::Instruction& at) {
    for (const kernel::Block& block : at.blocks) {
      for (const kernel::Value value : block.yields) candidates.erase(value);
    }
  });
  for (const kernel::Value value : function.body.yields) candidates.erase(value);

  RegisterArrays arrays;
  for (const auto& [value, candidate] : candidates) {
    const int64_t widest = candidate.widest_access > 0 ? candidate.widest_access : candidate.count;
    const int width = std::min(emitter.part_lanes(), static_cast<int>(std::bit_ceil(static_cast<uint64_t>(widest))));
    if (ceil_div(candidate.count, width) > kMaxVariables) continue;
    arrays.try_emplace(value, emitter, function.type(value).element, candidate.count, width);
  }
  return arrays;
}

}  // namespace hotstart::codegen
