#include "kernel/scopes.h"

#include <utility>

namespace hotstart::kernel {
namespace {

uint64_t hash_of(const Instruction& instruction, Type type) {
  uint64_t hash = static_cast<uint64_t>(instruction.opcode) << 56 | static_cast<uint64_t>(type.element) << 48 |
                  uint64_t{type.lanes} << 32;
  for (const Value operand : instruction.operands) hash = hash_combine(hash, operand.index);
  for (const int64_t immediate : instruction.immediates) {
    hash = hash_combine(hash_combine(hash, 0), static_cast<uint64_t>(immediate));
  }
  return hash;
}

}  // namespace

Scopes::Scopes(Function& function) : function_(function), scopes_{{&function.body, 0, 0, 0}} {}

void Scopes::open(Kind kind) {
  Scope scope = scopes_.back();
  scope.block = &open_blocks_.emplace_back();
  scope.id = ++last_id_;
  if (kind != Kind::Loop) scope.arm = depth() + 1;
  if (kind == Kind::Device) scope.device = depth() + 1;
  scopes_.push_back(scope);
}

Block Scopes::close(Values yields) {
  Block block = std::move(open_blocks_.back());
  block.yields = std::move(yields);
  open_blocks_.pop_back();
  scopes_.pop_back();
  return block;
}

Value Scopes::parameter(Type type) { return scopes_.back().block->parameters.emplace_back(define(type, depth())); }

Values Scopes::append(Instruction instruction, const std::vector<Type>& results) {
  for (const Type type : results) instruction.results.push_back(define(type, depth()));
  return scopes_.back().block->instructions.emplace_back(std::move(instruction)).results;
}

Value Scopes::pure(Instruction instruction, Type result, bool may_trap) {
  Value& number = numbers_[hash_of(instruction, result)];
  const Instruction* earlier = made_by(number, instruction.opcode);
  if (earlier != nullptr && function_.type(number) == result && earlier->operands == instruction.operands &&
      earlier->immediates == instruction.immediates) {
    return number;
  }
  const uint32_t at = depth_for(instruction, may_trap);
  std::vector<Instruction>& instructions = scopes_[at].block->instructions;
  number = define(result, at, static_cast<uint32_t>(instructions.size()));
  instruction.results = {number};
  instructions.push_back(std::move(instruction));
  return number;
}

const Instruction* Scopes::made_by(Value value, Opcode opcode) const {
  const Place at = place(value);
  if (at.position == Value::kNone || at.depth > depth() || scopes_[at.depth].id != at.scope) return nullptr;
  const Instruction& instruction = scopes_[at.depth].block->instructions[at.position];
  return instruction.opcode == opcode ? &instruction : nullptr;
}

Value Scopes::define(Type type, uint32_t at, uint32_t position) {
  const Value value = function_.add_value(type);
  places_.resize(function_.types.size());
  places_.back() = {at, scopes_[at].id, position};
  return value;
}

uint32_t Scopes::depth_for(const Instruction& instruction, bool may_trap) const {
  if (may_trap) return depth();
  if (instruction.opcode == Opcode::Constant) return 0;
  uint32_t at = instruction.opcode == Opcode::Opaque ? scopes_.back().device : scopes_.back().arm;
  for (const Value operand : instruction.operands) {
    const Place from = place(operand);
    INVARIANT(from.depth <= depth() && scopes_[from.depth].id == from.scope);
    at = std::max(at, from.depth);
  }
  return at;
}

}  // namespace hotstart::kernel
