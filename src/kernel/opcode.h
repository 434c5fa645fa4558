#pragma once

#include <optional>
#include <string_view>

#include "graph/scalar_op.h"
#include "kernel/ir.h"

namespace hotstart::kernel {

struct OpcodeInfo {
  std::string_view name;
  // Of a lanewise op: how many operands it has, and the types of its last one.
  int operands = 0;
  graph::TypeSet types = graph::kAnyType;
};

const OpcodeInfo& info(Opcode opcode);
std::optional<Opcode> opcode_named(std::string_view name);

constexpr bool is_lanewise(Opcode opcode) { return opcode >= Opcode::Add && opcode <= Opcode::Bitcast; }
constexpr bool is_comparison(Opcode opcode) { return opcode >= Opcode::Eq && opcode <= Opcode::Le; }
constexpr bool is_access(Opcode opcode) { return opcode >= Opcode::Load && opcode <= Opcode::Scatter; }

/// The operands of a Load, Store, Gather or Scatter. Those that it lacks are not valid.
struct Access {
  Value pointer;
  Value base;
  Value offsets;
  Value stored;
  Value mask;
  int64_t stride = 0;
};

Access access_of(const Instruction& instruction);

/// One lane of a Constant.
inline Scalar lane_of(const Instruction& constant, ElementType element, size_t lane) {
  return {element, static_cast<uint64_t>(constant.immediates[constant.immediates.size() == 1 ? 0 : lane])};
}

/// Calls `visit` with each instruction of `block`, and then with those inside it.
template <class B, class F>
void walk(B& block, const F& visit) {
  for (auto& instruction : block.instructions) {
    visit(instruction);
    for (auto& inner : instruction.blocks) walk(inner, visit);
  }
}

}  // namespace hotstart::kernel
