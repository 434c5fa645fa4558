#include "codegen/widen_masks.h"

#include <bit>

#include "base/cpu.h"
#include "codegen/emitter.h"
#include "codegen/llvm_handles.h"

namespace hotstart::codegen {
namespace {

bool is_mask(LLVMValueRef value) {
  return width_of(value) > 1 &&
         LLVMGetElementType(LLVMTypeOf(value)) == LLVMInt1TypeInContext(LLVMGetTypeContext(LLVMTypeOf(value)));
}

/// The masks that fill a part, which are the widest.
Parts whole_masks(LLVMValueRef function) {
  Parts masks;
  for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block != nullptr;
       block = LLVMGetNextBasicBlock(block)) {
    for (LLVMValueRef at = LLVMGetFirstInstruction(block); at != nullptr; at = LLVMGetNextInstruction(at)) {
      if (!is_mask(at)) continue;
      if (!masks.empty() && width_of(at) > width_of(masks[0])) masks.clear();
      if (masks.empty() || width_of(at) == width_of(masks[0])) masks.push_back(at);
    }
  }
  return masks;
}

bool leaves_its_block(LLVMValueRef value) {
  for (LLVMUseRef use = LLVMGetFirstUse(value); use != nullptr; use = LLVMGetNextUse(use)) {
    if (LLVMGetInstructionParent(LLVMGetUser(use)) != LLVMGetInstructionParent(value)) return true;
  }
  return false;
}

LLVMValueRef test_signs(LLVMBuilderRef builder, LLVMValueRef wide) {
  return LLVMBuildICmp(builder, LLVMIntSLT, wide, LLVMConstNull(LLVMTypeOf(wide)), "");
}

void widen_phi(LLVMBuilderRef builder, LLVMValueRef phi, LLVMTypeRef type) {
  LLVMPositionBuilderBefore(builder, phi);
  LLVMValueRef wide = LLVMBuildPhi(builder, type, "");
  for (unsigned i = 0; i < LLVMCountIncoming(phi); ++i) {
    LLVMBasicBlockRef from = LLVMGetIncomingBlock(phi, i);
    LLVMPositionBuilderBefore(builder, LLVMGetBasicBlockTerminator(from));
    add_incoming({wide}, {LLVMBuildSExt(builder, LLVMGetIncomingValue(phi, i), type, "")}, from);
  }
  LLVMValueRef after_phis = phi;
  while (LLVMIsAPHINode(after_phis) != nullptr) after_phis = LLVMGetNextInstruction(after_phis);
  LLVMPositionBuilderBefore(builder, after_phis);
  LLVMReplaceAllUsesWith(phi, test_signs(builder, wide));
  LLVMInstructionEraseFromParent(phi);
}

void widen_result(LLVMBuilderRef builder, LLVMValueRef mask, LLVMTypeRef type) {
  LLVMPositionBuilderBefore(builder, LLVMGetNextInstruction(mask));
  LLVMValueRef wide = LLVMBuildSExt(builder, mask, type, "");
  LLVMReplaceAllUsesWith(mask, test_signs(builder, wide));
  LLVMSetOperand(wide, 0, mask);
}

}  // namespace

// Each mask that leaves its block ends up as a comparison, which LLVM repeats in the blocks that use it.
void widen_masks(LLVMValueRef function) {
  const Parts masks = whole_masks(function);
  if (masks.empty()) return;
  const int width = width_of(masks[0]);
  const int bytes = vector_bytes(Isa::Avx2) / width;
  if (bytes < 1 || bytes > 8 || !std::has_single_bit(static_cast<unsigned>(width))) return;
  LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(function));
  LLVMTypeRef type = llvm_type(context, signed_of_size(bytes), width);
  const Owned<LLVMBuilderRef, LLVMDisposeBuilder> builder(LLVMCreateBuilderInContext(context));
  Parts others;
  for (LLVMValueRef mask : masks) {
    if (LLVMIsAPHINode(mask) != nullptr) {
      widen_phi(builder.get(), mask, type);
    } else if (LLVMIsACmpInst(mask) == nullptr) {
      others.push_back(mask);
    }
  }
  for (LLVMValueRef mask : others) {
    if (leaves_its_block(mask)) widen_result(builder.get(), mask, type);
  }
}

}  // namespace hotstart::codegen
