#pragma once

#include <deque>
#include <unordered_map>
#include <vector>

#include "kernel/ir.h"

namespace hotstart::kernel {

/// The blocks that a Builder has open. Decides which of them an instruction goes to, and finds the equal ones.
class Scopes {
 public:
  enum class Kind : uint8_t { Loop, Arm, Device };

  explicit Scopes(Function& function);

  Function& function() const { return function_; }

  void open(Kind kind);
  Block close(Values yields);
  /// Adds a parameter to the innermost block.
  Value parameter(Type type);

  /// Appends to the innermost block, and returns the results.
  Values append(Instruction instruction, const std::vector<Type>& results = {});

  /// The result of an equal instruction in scope, or else of this one, placed outside as many loops as it can be.
  Value pure(Instruction instruction, Type result, bool may_trap = false);

  /// The pure instruction with this opcode that made `value`, if there is one. Good until the next is added.
  const Instruction* made_by(Value value, Opcode opcode) const;

 private:
  struct Scope {
    Block* block;
    uint32_t id;      // Tells it from the earlier scopes of its depth.
    uint32_t arm;     // The depth of the innermost scope, this one included, that is no loop.
    uint32_t device;  // That of the device region, or 0.
  };
  struct Place {
    uint32_t depth = 0;
    uint32_t scope = 0;
    uint32_t position = Value::kNone;  // In the block, for the result of a pure instruction.
  };

  uint32_t depth() const { return static_cast<uint32_t>(scopes_.size() - 1); }
  Place place(Value value) const { return value.index < places_.size() ? places_[value.index] : Place(); }
  Value define(Type type, uint32_t at, uint32_t position = Value::kNone);
  uint32_t depth_for(const Instruction& instruction, bool may_trap) const;

  Function& function_;
  std::deque<Block> open_blocks_;
  std::vector<Scope> scopes_;
  std::vector<Place> places_;  // By Value.
  // By hash. An entry may be out of scope or collide, and is then replaced.
  std::unordered_map<uint64_t, Value> numbers_;
  uint32_t last_id_ = 0;
};

}  // namespace hotstart::kernel
