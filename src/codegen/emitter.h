#pragma once

#include <llvm-c/Core.h>

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "kernel/ir.h"

namespace hotstart::codegen {

/// A value in LLVM's terms: one part per register. All parts but the last have the function's `part_lanes`. The last is
/// padded to a power of two with lanes that hold anything, and a part of one lane is a scalar.
using Parts = std::vector<LLVMValueRef>;

/// One lane of a part, or a scalar. Without a source it stands for anything.
struct Lane {
  LLVMValueRef source = nullptr;
  int index = 0;
};
using Lanes = std::vector<Lane>;

/// Bool is i1, and a width of 1 gives a scalar.
LLVMTypeRef llvm_type(LLVMContextRef context, ElementType element, int width);
/// The lanes of an LLVM value; 1 for a scalar.
int width_of(LLVMValueRef value);
/// The first `count` lanes of a part.
Lanes lanes_in(LLVMValueRef part, int count);

/// The state of one function's translation, and the LLVM idioms that its pieces share.
class Emitter {
 public:
  Emitter(const kernel::Function& function, LLVMValueRef target, Isa isa);
  ~Emitter() { LLVMDisposeBuilder(builder_); }
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;

  const kernel::Function& function() const { return function_; }
  LLVMContextRef context() const { return context_; }
  LLVMBuilderRef builder() const { return builder_; }
  Isa isa() const { return isa_; }
  int part_lanes() const { return part_lanes_; }

  Parts& parts(kernel::Value value) { return parts_[value.index]; }
  LLVMValueRef scalar(kernel::Value value) { return parts(value)[0]; }
  Lanes lanes(kernel::Value value);
  /// How many lanes of a part are not padding.
  int lanes_used(int lanes, size_t part) const;
  /// The Constant that made `value`, or null.
  const kernel::Instruction* constant_of(kernel::Value value) const;

  LLVMTypeRef type(ElementType element, int width = 1) const { return llvm_type(context_, element, width); }
  LLVMTypeRef pointer_type() const { return LLVMPointerTypeInContext(context_, 0); }
  LLVMValueRef constant(Scalar value, int width = 1) const;
  LLVMValueRef index(int64_t value) const { return constant(Scalar::of(value)); }

  /// One LLVM value of `width` lanes that starts with `lanes`, of which one at least has a source.
  LLVMValueRef assemble(std::span<const Lane> lanes, int width);
  Parts split(std::span<const Lane> lanes);
  LLVMValueRef extract(Lane lane);
  /// `part` with `fill` in its lanes from `used` on.
  LLVMValueRef pad(LLVMValueRef part, int used, Scalar fill);

  LLVMValueRef intrinsic(std::string_view name, std::vector<LLVMTypeRef> overloads,
                         std::vector<LLVMValueRef> arguments);
  LLVMValueRef load(LLVMTypeRef type, LLVMValueRef address, int alignment);
  void store(LLVMValueRef value, LLVMValueRef address, int alignment);
  LLVMValueRef offset(LLVMTypeRef element, LLVMValueRef address, LLVMValueRef count);
  /// Stack memory, reserved on entry to the function.
  LLVMValueRef stack_slot(LLVMTypeRef type);
  /// The address of read-only memory that holds `value`, whose loads LLVM does not fold.
  LLVMValueRef hidden_constant(LLVMValueRef value);

  LLVMBasicBlockRef new_block();
  LLVMBasicBlockRef current_block() const { return LLVMGetInsertBlock(builder_); }
  /// Goes on in `block`, which is laid out after all that came before.
  void enter(LLVMBasicBlockRef block);
  /// Emits a two-way branch, and returns the merged results of its sides.
  Parts branch(LLVMValueRef condition, const std::function<Parts()>& then, const std::function<Parts()>& otherwise,
               bool seldom = false);
  /// Phis that take `values` on the edge from `from`.
  Parts phis(const Parts& values, LLVMBasicBlockRef from);

 private:
  LLVMValueRef shuffle(LLVMValueRef first, LLVMValueRef second, std::span<const int> selection);

  const kernel::Function& function_;
  LLVMValueRef target_;
  LLVMModuleRef module_;
  LLVMContextRef context_;
  LLVMBuilderRef builder_;
  Isa isa_;
  int part_lanes_;
  std::vector<Parts> parts_;                           // By Value.
  std::vector<const kernel::Instruction*> constants_;  // By Value.
};

/// Gives each of `phis` its value on one more edge.
void add_incoming(const Parts& phis, Parts values, LLVMBasicBlockRef from);

}  // namespace hotstart::codegen
