#include "codegen/arithmetic.h"

#include <bit>

#include "kernel/opcode.h"

namespace hotstart::codegen {
namespace {

using kernel::Instruction;
using kernel::Opcode;
using enum kernel::Opcode;

LLVMValueRef compare(Emitter& e, Opcode opcode, ElementType element, LLVMValueRef a, LLVMValueRef b) {
  const auto by_type = [&](LLVMRealPredicate real, LLVMIntPredicate with_sign, LLVMIntPredicate without) {
    return is_float(element) ? LLVMBuildFCmp(e.builder(), real, a, b, "")
                             : LLVMBuildICmp(e.builder(), is_signed(element) ? with_sign : without, a, b, "");
  };
  switch (opcode) {
    case Eq: return by_type(LLVMRealOEQ, LLVMIntEQ, LLVMIntEQ);
    case Ne: return by_type(LLVMRealUNE, LLVMIntNE, LLVMIntNE);
    case Lt: return by_type(LLVMRealOLT, LLVMIntSLT, LLVMIntULT);
    case Le: return by_type(LLVMRealOLE, LLVMIntSLE, LLVMIntULE);
    default: UNREACHABLE();
  }
}

LLVMValueRef convert(Emitter& e, LLVMValueRef value, ElementType from, ElementType to) {
  LLVMBuilderRef builder = e.builder();
  LLVMTypeRef type = e.type(to, width_of(value));
  if (to == ElementType::Bool) return compare(e, Ne, from, value, LLVMConstNull(LLVMTypeOf(value)));
  if (is_float(from) && is_float(to)) return LLVMBuildFPCast(builder, value, type, "");
  if (is_float(to)) return LLVMBuildCast(builder, is_signed(from) ? LLVMSIToFP : LLVMUIToFP, value, type, "");
  if (!is_float(from)) return LLVMBuildIntCast2(builder, value, type, is_signed(from) ? 1 : 0, "");
  return LLVMBuildFreeze(builder, LLVMBuildCast(builder, is_signed(to) ? LLVMFPToSI : LLVMFPToUI, value, type, ""), "");
}

LLVMValueRef multiply_high(Emitter& e, ElementType element, LLVMValueRef a, LLVMValueRef b) {
  LLVMBuilderRef builder = e.builder();
  const int width = width_of(a);
  LLVMTypeRef wide = LLVMIntTypeInContext(e.context(), 2 * static_cast<unsigned>(bit_width(element)));
  if (width > 1) wide = LLVMVectorType(wide, static_cast<unsigned>(width));
  const auto widen = [&](LLVMValueRef v) {
    return LLVMBuildIntCast2(builder, v, wide, is_signed(element) ? 1 : 0, "");
  };
  LLVMValueRef wide_a = widen(a);
  LLVMValueRef product = LLVMBuildMul(builder, wide_a, widen(b), "");
  LLVMValueRef amount = widen(e.constant(Scalar::from_int(element, bit_width(element)), width));
  return LLVMBuildTrunc(builder, LLVMBuildLShr(builder, product, amount, ""), LLVMTypeOf(a), "");
}

bool is_valid_shift(const Instruction* amounts, ElementType element) {
  return amounts != nullptr && std::all_of(amounts->immediates.begin(), amounts->immediates.end(),
                                           [&](int64_t amount) { return amount >= 0 && amount < bit_width(element); });
}

LLVMValueRef lanewise(Emitter& e, const Instruction& instruction, size_t part) {
  LLVMBuilderRef builder = e.builder();
  const kernel::Type result = e.function().type(instruction.results[0]);
  const ElementType element = e.function().type(instruction.operands.back()).element;
  Parts operands;
  for (const kernel::Value operand : instruction.operands) operands.push_back(e.parts(operand)[part]);
  LLVMValueRef a = operands.front();
  LLVMValueRef b = operands.back();
  if ((instruction.opcode == Div || instruction.opcode == Rem) && !is_float(element) &&
      e.constant_of(instruction.operands[1]) == nullptr) {
    b = e.pad(b, e.lanes_used(result.lanes, part), Scalar::from_int(element, 1));
  }
  const auto binary = [&](LLVMOpcode opcode) { return LLVMBuildBinOp(builder, opcode, a, b, ""); };
  const auto by_sign = [&](LLVMOpcode with, LLVMOpcode without) { return is_signed(element) ? with : without; };
  const auto intrinsic = [&](std::string_view name) { return e.intrinsic(name, {LLVMTypeOf(a)}, operands); };
  const auto without_poison = [&](std::string_view name) {
    return e.intrinsic(name, {LLVMTypeOf(a)}, {a, e.constant(Scalar::of(false))});
  };
  const auto shift = [&](LLVMOpcode opcode) {
    return is_valid_shift(e.constant_of(instruction.operands[1]), element)
               ? binary(opcode)
               : LLVMBuildFreeze(builder, binary(opcode), "");
  };
  switch (instruction.opcode) {
    case Add: return binary(is_float(element) ? LLVMFAdd : LLVMAdd);
    case Sub: return binary(is_float(element) ? LLVMFSub : LLVMSub);
    case Mul: return binary(is_float(element) ? LLVMFMul : LLVMMul);
    case Div: return binary(is_float(element) ? LLVMFDiv : by_sign(LLVMSDiv, LLVMUDiv));
    case Rem: return binary(by_sign(LLVMSRem, LLVMURem));
    case MulHi: return multiply_high(e, element, a, b);
    case Fma: return intrinsic("llvm.fma");
    case Neg: return is_float(element) ? LLVMBuildFNeg(builder, a, "") : LLVMBuildNeg(builder, a, "");
    case Abs:
      if (is_float(element)) return intrinsic("llvm.fabs");
      return is_signed(element) ? without_poison("llvm.abs") : a;
    case Min: return LLVMBuildSelect(builder, compare(e, Lt, element, a, b), a, b, "");
    case Max: return LLVMBuildSelect(builder, compare(e, Lt, element, b, a), a, b, "");
    case Sqrt: return intrinsic("llvm.sqrt");
    case Floor: return intrinsic("llvm.floor");
    case Ceil: return intrinsic("llvm.ceil");
    case Trunc: return intrinsic("llvm.trunc");
    case RoundEven: return intrinsic("llvm.rint");  // Kernels always run with rounding to nearest.
    case And: return binary(LLVMAnd);
    case Or: return binary(LLVMOr);
    case Xor: return binary(LLVMXor);
    case Not: return LLVMBuildNot(builder, a, "");
    case Shl: return shift(LLVMShl);
    case Shr: return shift(by_sign(LLVMAShr, LLVMLShr));
    case Popcount: return intrinsic("llvm.ctpop");
    case Clz: return without_poison("llvm.ctlz");
    case Select: return LLVMBuildSelect(builder, a, operands[1], b, "");
    case Convert: return convert(e, a, element, result.element);
    case Bitcast: return LLVMBuildBitCast(builder, a, e.type(result.element, width_of(a)), "");
    default: return compare(e, instruction.opcode, element, a, b);
  }
}

/// Padding repeats the last lane, so a constant is as good a divisor or shift amount there as elsewhere.
Parts constant(Emitter& e, const Instruction& instruction) {
  const kernel::Type type = e.function().type(instruction.results[0]);
  Parts parts;
  for (int first = 0; first < type.lanes; first += e.part_lanes()) {
    Parts lanes(std::bit_ceil(static_cast<size_t>(e.lanes_used(type.lanes, parts.size()))));
    for (size_t i = 0; i < lanes.size(); ++i) {
      const size_t lane = std::min<size_t>(static_cast<size_t>(first) + i, type.lanes - 1);
      lanes[i] = e.constant(lane_of(instruction, type.element, lane));
    }
    parts.push_back(lanes.size() == 1 ? lanes[0] : LLVMConstVector(lanes.data(), static_cast<unsigned>(lanes.size())));
  }
  return parts;
}

Parts opaque(Emitter& e, kernel::Value value) {
  Parts parts = e.parts(value);
  for (LLVMValueRef& part : parts) {
    LLVMTypeRef type = LLVMTypeOf(part);
    if (e.constant_of(value) != nullptr) {
      part = LLVMBuildLoad2(e.builder(), type, e.hidden_constant(part), "");
      continue;
    }
    LLVMValueRef slot = e.stack_slot(type);
    LLVMBuildStore(e.builder(), part, slot);
    part = LLVMBuildLoad2(e.builder(), type, slot, "");
    LLVMSetVolatile(part, 1);
  }
  return parts;
}

Parts shuffle(Emitter& e, const Instruction& instruction) {
  Lanes all;
  for (const kernel::Value operand : instruction.operands) {
    const Lanes lanes = e.lanes(operand);
    all.insert(all.end(), lanes.begin(), lanes.end());
  }
  Lanes chosen;
  chosen.reserve(instruction.immediates.size());
  for (const int64_t lane : instruction.immediates) chosen.push_back(all[static_cast<size_t>(lane)]);
  return e.split(chosen);
}

LLVMValueRef any(Emitter& e, kernel::Value mask) {
  const auto reduce = [&](LLVMValueRef part) {
    return width_of(part) == 1 ? part : e.intrinsic("llvm.vector.reduce.or", {LLVMTypeOf(part)}, {part});
  };
  Parts parts = e.parts(mask);
  parts.back() = e.pad(parts.back(), e.lanes_used(e.function().type(mask).lanes, parts.size() - 1), Scalar::of(false));
  LLVMValueRef merged = parts[0];
  for (LLVMValueRef part : std::span(parts).subspan(1)) {
    if (width_of(part) != width_of(merged)) {  // Only the last can be narrower.
      merged = reduce(merged);
      part = reduce(part);
    }
    merged = LLVMBuildOr(e.builder(), merged, part, "");
  }
  return reduce(merged);
}

}  // namespace

Parts emit_arithmetic(Emitter& emitter, const Instruction& instruction) {
  if (instruction.opcode == Constant) return constant(emitter, instruction);
  if (instruction.opcode == Opaque) return opaque(emitter, instruction.operands[0]);
  if (instruction.opcode == Shuffle) return shuffle(emitter, instruction);
  if (instruction.opcode == Any) return {any(emitter, instruction.operands[0])};
  Parts parts(emitter.parts(instruction.operands[0]).size());
  for (size_t part = 0; part < parts.size(); ++part) parts[part] = lanewise(emitter, instruction, part);
  return parts;
}

}  // namespace hotstart::codegen
