#include "codegen/emitter.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/cpu.h"
#include "kernel/opcode.h"

namespace hotstart::codegen {
namespace {

constexpr int kAnyLane = -1;

bool is_vector(LLVMValueRef value) { return LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMVectorTypeKind; }

/// Adds up the vector work by the logarithm of its element size. Inner loops count for more.
void weigh(const kernel::Function& function, const kernel::Block& block, double weight, std::array<double, 4>& work) {
  using enum kernel::Opcode;
  constexpr double kAssumedTrips = 8;
  for (const kernel::Instruction& instruction : block.instructions) {
    const kernel::Opcode opcode = instruction.opcode;
    for (const kernel::Block& inner : instruction.blocks) {
      weigh(function, inner, opcode == If ? weight : weight * kAssumedTrips, work);
    }
    if (!is_lanewise(opcode) && !is_access(opcode)) continue;
    const kernel::Type type = function.type(instruction.results.empty() ? access_of(instruction).stored
                                            : is_comparison(opcode)     ? instruction.operands[0]
                                                                        : instruction.results[0]);
    if (type.lanes == 1 || type.element == ElementType::Bool) continue;
    work.at(static_cast<size_t>(std::countr_zero(static_cast<unsigned>(size_of(type.element))))) += weight * type.lanes;
  }
}

/// LLVM would split wide vectors too, but it finishes one half's chain before it starts the other's, and packs the
/// masks of wide comparisons into bytes.
int choose_part_lanes(const kernel::Function& function, Isa isa) {
  std::array<double, 4> work{};
  weigh(function, function.body, 1, work);
  return vector_bytes(isa) >> (std::max_element(work.begin(), work.end()) - work.begin());
}

}  // namespace

LLVMTypeRef llvm_type(LLVMContextRef context, ElementType element, int width) {
  if (width > 1) return LLVMVectorType(llvm_type(context, element, 1), static_cast<unsigned>(width));
  if (element == ElementType::F32) return LLVMFloatTypeInContext(context);
  if (element == ElementType::F64) return LLVMDoubleTypeInContext(context);
  return LLVMIntTypeInContext(context, static_cast<unsigned>(bit_width(element)));
}

int width_of(LLVMValueRef value) {
  return is_vector(value) ? static_cast<int>(LLVMGetVectorSize(LLVMTypeOf(value))) : 1;
}

Lanes lanes_in(LLVMValueRef part, int count) {
  Lanes lanes;
  lanes.reserve(static_cast<size_t>(count));
  for (int i = 0; i < count; ++i) lanes.push_back({part, i});
  return lanes;
}

void add_incoming(const Parts& phis, Parts values, LLVMBasicBlockRef from) {
  for (size_t i = 0; i < phis.size(); ++i) LLVMAddIncoming(phis[i], &values[i], &from, 1);
}

Emitter::Emitter(const kernel::Function& function, LLVMValueRef target, Isa isa)
    : function_(function),
      target_(target),
      module_(LLVMGetGlobalParent(target)),
      context_(LLVMGetModuleContext(module_)),
      builder_(LLVMCreateBuilderInContext(context_)),
      isa_(isa),
      part_lanes_(choose_part_lanes(function, isa)),
      parts_(function.types.size()),
      constants_(function.types.size()) {
  kernel::walk(function.body, [&](const kernel::Instruction& instruction) {
    if (instruction.opcode == kernel::Opcode::Constant) constants_[instruction.results[0].index] = &instruction;
  });
  enter(new_block());
}

Lanes Emitter::lanes(kernel::Value value) {
  Lanes lanes(function_.type(value).lanes);
  for (int i = 0; Lane & lane : lanes) {
    lane = {parts(value)[static_cast<size_t>(i / part_lanes_)], i % part_lanes_};
    ++i;
  }
  return lanes;
}

int Emitter::lanes_used(int lanes, size_t part) const {
  return std::min(part_lanes_, lanes - static_cast<int>(part) * part_lanes_);
}

const kernel::Instruction* Emitter::constant_of(kernel::Value value) const {
  return value.valid() ? constants_[value.index] : nullptr;
}

LLVMValueRef Emitter::constant(Scalar value, int width) const {
  LLVMTypeRef bits = LLVMIntTypeInContext(context_, static_cast<unsigned>(bit_width(value.type)));
  LLVMValueRef one = LLVMConstBitCast(LLVMConstInt(bits, value.bits, 0), type(value.type));
  if (width == 1) return one;
  Parts all(static_cast<size_t>(width), one);
  return LLVMConstVector(all.data(), static_cast<unsigned>(width));
}

LLVMValueRef Emitter::shuffle(LLVMValueRef first, LLVMValueRef second, std::span<const int> selection) {
  Parts mask;
  mask.reserve(selection.size());
  for (const int lane : selection) {
    mask.push_back(lane == kAnyLane ? LLVMGetPoison(type(ElementType::I32)) : constant(Scalar::of(lane)));
  }
  return LLVMBuildShuffleVector(builder_, first, second != nullptr ? second : LLVMGetPoison(LLVMTypeOf(first)),
                                LLVMConstVector(mask.data(), static_cast<unsigned>(mask.size())), "");
}

LLVMValueRef Emitter::extract(Lane lane) {
  return is_vector(lane.source) ? LLVMBuildExtractElement(builder_, lane.source, index(lane.index), "") : lane.source;
}

LLVMValueRef Emitter::assemble(std::span<const Lane> lanes, int width) {
  if (width == 1) return extract(lanes[0]);
  Parts vectors;
  Parts scalars;
  bool in_place = true;
  for (size_t i = 0; i < lanes.size(); ++i) {
    if (lanes[i].source == nullptr) continue;
    Parts& sources = is_vector(lanes[i].source) ? vectors : scalars;
    if (!contains(sources, lanes[i].source)) sources.push_back(lanes[i].source);
    in_place &= lanes[i].index == static_cast<int>(i);
  }
  if (scalars.empty() && vectors.size() == 1 && in_place && width_of(vectors[0]) == width) return vectors[0];

  std::vector<int> selection(static_cast<size_t>(width));
  LLVMValueRef result = nullptr;
  if (vectors.empty()) {
    result = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(scalars[0]), static_cast<unsigned>(width)));
    if (scalars.size() == 1) {
      return shuffle(LLVMBuildInsertElement(builder_, result, scalars[0], index(0), ""), nullptr, selection);
    }
  }
  // The sources go in by pairs where they have one type, and each pair's lanes are blended into the result.
  std::vector<int> blend(selection.size(), kAnyLane);
  for (size_t next = 0; next < vectors.size();) {
    LLVMValueRef first = vectors[next++];
    LLVMValueRef second =
        next < vectors.size() && width_of(vectors[next]) == width_of(first) ? vectors[next++] : nullptr;
    std::fill(selection.begin(), selection.end(), kAnyLane);
    for (size_t i = 0; i < lanes.size(); ++i) {
      const Lane lane = lanes[i];
      if (blend[i] != kAnyLane) blend[i] = static_cast<int>(i);
      if (lane.source == nullptr || (lane.source != first && lane.source != second)) continue;
      selection[i] = lane.source == first ? lane.index : width_of(first) + lane.index;
      blend[i] = width + static_cast<int>(i);
    }
    LLVMValueRef placed = shuffle(first, second, selection);
    result = result == nullptr ? placed : shuffle(result, placed, blend);
  }
  for (size_t i = 0; i < lanes.size(); ++i) {
    if (lanes[i].source == nullptr || is_vector(lanes[i].source)) continue;
    result = LLVMBuildInsertElement(builder_, result, lanes[i].source, index(static_cast<int64_t>(i)), "");
  }
  return result;
}

Parts Emitter::split(std::span<const Lane> lanes) {
  Parts parts;
  while (!lanes.empty()) {
    const size_t count = std::min(lanes.size(), static_cast<size_t>(part_lanes_));
    parts.push_back(assemble(lanes.first(count), static_cast<int>(std::bit_ceil(count))));
    lanes = lanes.subspan(count);
  }
  return parts;
}

LLVMValueRef Emitter::pad(LLVMValueRef part, int used, Scalar fill) {
  const int width = width_of(part);
  if (used == width) return part;
  Lanes lanes = lanes_in(constant(fill, width), width);
  for (int i = 0; i < used; ++i) lanes[static_cast<size_t>(i)].source = part;
  return assemble(lanes, width);
}

LLVMValueRef Emitter::intrinsic(std::string_view name, std::vector<LLVMTypeRef> overloads, Parts arguments) {
  const unsigned id = LLVMLookupIntrinsicID(name.data(), name.size());
  LLVMValueRef callee = LLVMGetIntrinsicDeclaration(module_, id, overloads.data(), overloads.size());
  return LLVMBuildCall2(builder_, LLVMGlobalGetValueType(callee), callee, arguments.data(),
                        static_cast<unsigned>(arguments.size()), "");
}

LLVMValueRef Emitter::load(LLVMTypeRef type, LLVMValueRef address, int alignment) {
  LLVMValueRef loaded = LLVMBuildLoad2(builder_, type, address, "");
  LLVMSetAlignment(loaded, static_cast<unsigned>(alignment));
  return loaded;
}

void Emitter::store(LLVMValueRef value, LLVMValueRef address, int alignment) {
  LLVMSetAlignment(LLVMBuildStore(builder_, value, address), static_cast<unsigned>(alignment));
}

LLVMValueRef Emitter::offset(LLVMTypeRef element, LLVMValueRef address, LLVMValueRef count) {
  return count == index(0) ? address : LLVMBuildGEP2(builder_, element, address, &count, 1, "");
}

LLVMValueRef Emitter::stack_slot(LLVMTypeRef type) {
  LLVMBasicBlockRef here = current_block();
  LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(target_);
  LLVMPositionBuilder(builder_, entry, LLVMGetFirstInstruction(entry));
  LLVMValueRef slot = LLVMBuildAlloca(builder_, type, "");
  LLVMPositionBuilderAtEnd(builder_, here);
  return slot;
}

LLVMValueRef Emitter::hidden_constant(LLVMValueRef value) {
  LLVMValueRef global = LLVMAddGlobal(module_, LLVMTypeOf(value), "data");
  LLVMSetInitializer(global, value);
  LLVMSetLinkage(global, LLVMPrivateLinkage);
  LLVMSetGlobalConstant(global, 1);
  LLVMSetExternallyInitialized(global, 1);
  return global;
}

LLVMBasicBlockRef Emitter::new_block() { return LLVMCreateBasicBlockInContext(context_, ""); }

void Emitter::enter(LLVMBasicBlockRef block) {
  LLVMAppendExistingBasicBlock(target_, block);
  LLVMPositionBuilderAtEnd(builder_, block);
}

Parts Emitter::phis(const Parts& values, LLVMBasicBlockRef from) {
  Parts merged;
  merged.reserve(values.size());
  for (LLVMValueRef value : values) merged.push_back(LLVMBuildPhi(builder_, LLVMTypeOf(value), ""));
  add_incoming(merged, values, from);
  return merged;
}

Parts Emitter::branch(LLVMValueRef condition, const std::function<Parts()>& then,
                      const std::function<Parts()>& otherwise, bool seldom) {
  LLVMBasicBlockRef first = new_block();
  LLVMBasicBlockRef second = new_block();
  LLVMBasicBlockRef join = new_block();
  LLVMValueRef jump = LLVMBuildCondBr(builder_, condition, first, second);
  if (seldom) {
    constexpr std::string_view kKind = "prof";
    constexpr std::string_view kTag = "branch_weights";
    constexpr int kOdds = 2000;
    std::array weights = {LLVMMDStringInContext2(context_, kTag.data(), kTag.size()),
                          LLVMValueAsMetadata(constant(Scalar::of(1))),
                          LLVMValueAsMetadata(constant(Scalar::of(kOdds)))};
    LLVMSetMetadata(jump, LLVMGetMDKindIDInContext(context_, kKind.data(), kKind.size()),
                    LLVMMetadataAsValue(context_, LLVMMDNodeInContext2(context_, weights.data(), weights.size())));
  }
  enter(first);
  const Parts from_first = then();
  first = current_block();
  LLVMBuildBr(builder_, join);
  enter(second);
  const Parts from_second = otherwise();
  second = current_block();
  LLVMBuildBr(builder_, join);
  enter(join);
  Parts merged = phis(from_first, first);
  add_incoming(merged, from_second, second);
  return merged;
}

}  // namespace hotstart::codegen
