#include "codegen/memory.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "kernel/opcode.h"

namespace hotstart::codegen {
namespace {

using kernel::Instruction;
using kernel::Value;

constexpr unsigned kAllocaAlignment = 64;
// Up to this stride, loading all that lies between the lanes and shuffling beats a load per lane.
constexpr int64_t kMaxShuffledStride = 4;

ElementType in_memory(ElementType element) { return element == ElementType::Bool ? ElementType::U8 : element; }

int floor_power(int count) { return static_cast<int>(std::bit_floor(static_cast<unsigned>(count))); }
int ceil_power(int count) { return static_cast<int>(std::bit_ceil(static_cast<unsigned>(count))); }

/// Lanes that are masked off may lie anywhere, so their offsets may wrap.
int64_t step(int64_t base, int64_t lane, int64_t stride) {
  return static_cast<int64_t>(static_cast<uint64_t>(base) +
                              static_cast<uint64_t>(lane) * static_cast<uint64_t>(stride));
}

/// One load or store of any kind, emitted part by part.
class Transfer {
 public:
  /// An access without a base starts at the pointer.
  Transfer(Emitter& emitter, const RegisterArrays& arrays, const kernel::Access& access, int lanes)
      : e_(emitter),
        access_(access),
        lanes_(lanes),
        element_(emitter.function().type(access.pointer).element),
        size_(size_of(element_)),
        known_mask_(emitter.constant_of(access.mask)) {
    if (const auto found = arrays.find(access.pointer); found != arrays.end()) {
      array_ = &found->second;
    } else {
      first_ = e_.offset(memory_type(1), e_.scalar(access.pointer),
                         access.base.valid() ? e_.scalar(access.base) : e_.index(0));
    }
    if (!access.mask.valid() || known_mask_ != nullptr) return;
    if (emitter.function().type(access.mask).lanes == 1) {
      guard_ = e_.scalar(access.mask);
    } else {
      masks_ = e_.parts(access.mask);
    }
  }

  Parts load() {
    if (guard_ != nullptr && array_ == nullptr && access_.stride == 1) {
      // Reading zeros instead keeps the loop's body in one basic block.
      LLVMValueRef zeros = LLVMConstNull(LLVMArrayType2(memory_type(1), static_cast<uint64_t>(lanes_)));
      first_ = LLVMBuildSelect(e_.builder(), guard_, first_, e_.hidden_constant(zeros), "");
      guard_ = nullptr;
    }
    Parts parts;
    const auto load_all = [&] {
      for (Part part = part_at(0); part.count > 0; part = part_at(part.number + 1)) parts.push_back(load(part));
      return parts;
    };
    if (guard_ == nullptr) return load_all();
    return e_.branch(guard_, load_all, [&] {
      for (LLVMValueRef& part : parts) part = LLVMConstNull(LLVMTypeOf(part));
      return parts;
    });
  }

  void store(const Parts& values) {
    const auto store_all = [&] {
      for (size_t i = 0; i < values.size(); ++i) store(part_at(i), values[i]);
      return Parts();
    };
    if (guard_ == nullptr) {
      store_all();
    } else {
      e_.branch(guard_, store_all, [] { return Parts(); });
    }
  }

 private:
  struct Part {
    size_t number = 0;
    int first = 0;  // Its first lane in the whole value.
    int count = 0;
    // The lanes of the part that a constant mask leaves are within [begin, end), and all of those if `dense`.
    int begin = 0;
    int end = 0;
    bool dense = true;
    LLVMValueRef mask = nullptr;  // If it is known only at run time.

    int width() const { return ceil_power(count); }
  };

  bool is_active(const Part& part, int lane) const {
    return known_mask_ == nullptr ||
           lane_of(*known_mask_, ElementType::Bool, static_cast<size_t>(part.first) + static_cast<size_t>(lane)).bits !=
               0;
  }

  Part part_at(size_t number) const {
    Part part{
        .number = number, .first = static_cast<int>(number) * e_.part_lanes(), .count = e_.lanes_used(lanes_, number)};
    part.end = part.count;
    while (part.end > 0 && !is_active(part, part.end - 1)) --part.end;
    while (part.begin < part.end && !is_active(part, part.begin)) ++part.begin;
    for (int lane = part.begin; lane < part.end; ++lane) part.dense &= is_active(part, lane);
    if (number < masks_.size()) part.mask = masks_[number];
    return part;
  }

  LLVMTypeRef memory_type(int width) const { return e_.type(in_memory(element_), width); }
  LLVMValueRef advance(LLVMValueRef address, int64_t count) {
    return e_.offset(memory_type(1), address, e_.index(count));
  }
  LLVMValueRef alignment() const { return e_.constant(Scalar::of(size_)); }

  LLVMValueRef address(const Part& part, int lane) {
    if (!access_.offsets.valid()) return advance(first_, step(0, part.first + lane, access_.stride));
    return e_.offset(memory_type(1), first_, e_.extract({e_.parts(access_.offsets)[part.number], lane}));
  }

  /// Where a lane is masked off, `fallback`.
  LLVMValueRef address_or(const Part& part, int lane, LLVMValueRef fallback) {
    LLVMValueRef own = address(part, lane);
    return part.mask == nullptr ? own : LLVMBuildSelect(e_.builder(), e_.extract({part.mask, lane}), own, fallback, "");
  }

  /// The lowest address of the active lanes of a strided part.
  LLVMValueRef lowest(const Part& part) { return address(part, access_.stride > 0 ? part.begin : part.end - 1); }

  bool is_contiguous() const { return access_.stride == 1 || access_.stride == -1; }

  /// Turns the lanes of a contiguous part into the order of their addresses, or back.
  Lanes by_address(Lanes lanes) const {
    if (access_.stride < 0) std::reverse(lanes.begin(), lanes.end());
    return lanes;
  }

  bool has_masked_access(const Part& part) const {
    return part.mask != nullptr && part.count > 1 && is_contiguous() &&
           (e_.isa() == Isa::Avx512 || (e_.isa() == Isa::Avx2 && size_ >= 4));
  }

  LLVMValueRef mask_by_address(const Part& part) {
    return e_.pad(e_.assemble(by_address(lanes_in(part.mask, part.count)), part.width()), part.count,
                  Scalar::of(false));
  }

  /// Whether a run of `count` elements is best moved under a mask rather than in pieces. What is stored on the stack is
  /// soon read again, and a masked store is not forwarded to the load.
  bool prefers_mask(int count) const {
    return e_.isa() == Isa::Avx512 && count != floor_power(count) &&
           LLVMIsAAllocaInst(e_.scalar(access_.pointer)) == nullptr;
  }

  LLVMValueRef prefix_mask(int count) {
    return e_.pad(e_.constant(Scalar::of(true), ceil_power(count)), count, Scalar::of(false));
  }

  LLVMValueRef masked_load(LLVMValueRef from, LLVMValueRef mask) {
    LLVMTypeRef type = memory_type(width_of(mask));
    return e_.intrinsic("llvm.masked.load", {type, e_.pointer_type()}, {from, alignment(), mask, LLVMConstNull(type)});
  }

  void masked_store(LLVMValueRef to, std::span<const Lane> lanes, LLVMValueRef mask) {
    LLVMValueRef value = e_.assemble(lanes, width_of(mask));
    e_.intrinsic("llvm.masked.store", {LLVMTypeOf(value), e_.pointer_type()}, {value, to, alignment(), mask});
  }

  Lanes load_run(LLVMValueRef from, int count) {
    if (prefers_mask(count)) return lanes_in(masked_load(from, prefix_mask(count)), count);
    Lanes lanes;
    for (int done = 0; done < count;) {
      const int piece = floor_power(count - done);
      LLVMValueRef loaded = e_.load(memory_type(piece), advance(from, done), size_);
      for (int i = 0; i < piece; ++i) lanes.push_back({loaded, i});
      done += piece;
    }
    return lanes;
  }

  void store_run(LLVMValueRef to, std::span<const Lane> lanes) {
    const auto count = static_cast<int>(lanes.size());
    if (prefers_mask(count)) {
      masked_store(to, lanes, prefix_mask(count));
      return;
    }
    for (size_t done = 0; done < lanes.size();) {
      const size_t piece = std::bit_floor(lanes.size() - done);
      LLVMValueRef value = e_.assemble(lanes.subspan(done, piece), static_cast<int>(piece));
      e_.store(value, advance(to, static_cast<int64_t>(done)), size_);
      done += piece;
    }
  }

  /// Every `stride`-th element. The last load steps back so that it ends with the last lane.
  Lanes load_spaced(LLVMValueRef from, int count, int stride) {
    const int width = ceil_power(count);
    const int span = (count - 1) * stride + 1;
    Lanes lanes;
    LLVMValueRef loaded = nullptr;
    int start = -width;
    for (int offset = 0; offset < span; offset += stride) {
      if (offset >= start + width) {
        start = std::min(offset / width * width, span - width);
        loaded = e_.load(memory_type(width), advance(from, start), size_);
      }
      lanes.push_back({loaded, offset - start});
    }
    return lanes;
  }

  LLVMValueRef hardware_gather(const Part& part) {
    LLVMValueRef addresses = e_.offset(memory_type(1), first_, e_.parts(access_.offsets)[part.number]);
    LLVMTypeRef type = memory_type(part.width());
    return e_.intrinsic(
        "llvm.masked.gather", {type, LLVMTypeOf(addresses)},
        {addresses, alignment(), e_.pad(part.mask, part.count, Scalar::of(false)), LLVMConstNull(type)});
  }

  /// The lanes from `begin` to `end`, in their type in memory. Those that a run-time mask turns off are zero.
  Lanes load_from_memory(const Part& part) {
    const int count = part.end - part.begin;
    if (has_masked_access(part)) return by_address(lanes_in(masked_load(lowest(part), mask_by_address(part)), count));
    if (part.mask == nullptr && part.dense && !access_.offsets.valid()) {
      const int64_t stride = access_.stride;
      if (is_contiguous()) return by_address(load_run(lowest(part), count));
      if (stride == 0) return Lanes(static_cast<size_t>(count), {e_.load(memory_type(1), first_, size_)});
      if (count > 2 && stride >= -kMaxShuffledStride && stride <= kMaxShuffledStride) {
        return by_address(load_spaced(lowest(part), count, static_cast<int>(std::abs(stride))));
      }
    }
    // A gather instruction loses to plain loads on many CPUs, but not to those and a test of each lane's mask.
    if (part.mask != nullptr && access_.offsets.valid() && e_.isa() == Isa::Avx512 && size_ >= 4 && count >= 4) {
      return lanes_in(hardware_gather(part), count);
    }
    LLVMValueRef zero = part.mask != nullptr ? e_.hidden_constant(LLVMConstNull(memory_type(1))) : nullptr;
    Lanes lanes;
    for (int lane = part.begin; lane < part.end; ++lane) {
      lanes.push_back({is_active(part, lane) ? e_.load(memory_type(1), address_or(part, lane, zero), size_) : nullptr});
    }
    return lanes;
  }

  std::vector<int64_t> array_offsets(const Part& part) const {
    const int64_t base = access_.base.valid() ? e_.constant_of(access_.base)->immediates[0] : 0;
    std::vector<int64_t> offsets;
    for (int lane = part.first; lane < part.first + part.count; ++lane) {
      if (const Instruction* listed = e_.constant_of(access_.offsets)) {
        const ElementType type = e_.function().type(access_.offsets).element;
        offsets.push_back(step(base, 1, lane_of(*listed, type, static_cast<size_t>(lane)).to_int()));
      } else {
        offsets.push_back(step(base, lane, access_.stride));
      }
    }
    return offsets;
  }

  LLVMValueRef load(const Part& part) {
    if (part.begin == part.end) return e_.constant({element_}, part.width());
    Lanes lanes;
    if (array_ != nullptr) {
      lanes = array_->read(array_offsets(part));
    } else {
      lanes = load_from_memory(part);
      lanes.insert(lanes.begin(), static_cast<size_t>(part.begin), Lane());
      lanes.resize(static_cast<size_t>(part.count));
    }
    LLVMValueRef zero = e_.constant({array_ != nullptr ? element_ : in_memory(element_)}, part.width());
    for (int lane = 0; lane < part.count; ++lane) {
      if (!is_active(part, lane)) lanes[static_cast<size_t>(lane)] = {zero, lane};
    }
    LLVMValueRef value = e_.assemble(lanes, part.width());
    if (array_ != nullptr)
      return part.mask != nullptr ? LLVMBuildSelect(e_.builder(), part.mask, value, zero, "") : value;
    return element_ == ElementType::Bool ? LLVMBuildICmp(e_.builder(), LLVMIntNE, value, zero, "") : value;
  }

  void store_to_array(const Part& part, LLVMValueRef value) {
    const std::vector<int64_t> offsets = array_offsets(part);
    if (part.mask != nullptr && access_.stride == 0) {  // Lanes may share an offset.
      for (int lane = 0; const int64_t& offset : offsets) {
        LLVMValueRef old = e_.extract(array_->read({&offset, 1})[0]);
        LLVMValueRef taken = e_.extract({part.mask, lane});
        array_->write({&offset, 1},
                      Lanes{{LLVMBuildSelect(e_.builder(), taken, e_.extract({value, lane++}), old, "")}});
      }
      return;
    }
    if (part.mask != nullptr) {
      value = LLVMBuildSelect(e_.builder(), part.mask, value, e_.assemble(array_->read(offsets), part.width()), "");
    }
    Lanes lanes = lanes_in(value, part.count);
    for (Lane& lane : lanes) {
      if (!is_active(part, lane.index)) lane = {};
    }
    array_->write(offsets, lanes);
  }

  void store(const Part& part, LLVMValueRef value) {
    if (part.begin == part.end) return;
    if (array_ != nullptr) {
      store_to_array(part, value);
      return;
    }
    if (element_ == ElementType::Bool) value = LLVMBuildZExt(e_.builder(), value, memory_type(part.width()), "");
    Lanes lanes = lanes_in(value, part.end);
    lanes.erase(lanes.begin(), lanes.begin() + part.begin);
    if (has_masked_access(part)) {
      LLVMValueRef to = lowest(part);
      masked_store(to, by_address(lanes), mask_by_address(part));
    } else if (part.mask == nullptr && part.dense && is_contiguous()) {
      store_run(lowest(part), by_address(lanes));
    } else {
      LLVMValueRef sink = part.mask != nullptr ? e_.stack_slot(memory_type(1)) : nullptr;
      for (const Lane lane : lanes) {
        if (!is_active(part, lane.index)) continue;
        LLVMValueRef to = address_or(part, lane.index, sink);
        e_.store(e_.extract(lane), to, size_);
      }
    }
  }

  Emitter& e_;
  kernel::Access access_;  // Its stride is 0 for a gather or a scatter.
  int lanes_;
  ElementType element_;
  int size_;
  // The target is one of these.
  const RegisterArray* array_ = nullptr;
  LLVMValueRef first_ = nullptr;  // The address of the base.
  // The mask is at most one of these.
  const Instruction* known_mask_;
  LLVMValueRef guard_ = nullptr;
  Parts masks_;
};

void copy(Emitter& e, const RegisterArrays& arrays, Value to, Value from, int64_t count) {
  if (arrays.contains(to) || arrays.contains(from)) {
    const auto whole = [&](Value pointer) {
      return Transfer(e, arrays, {.pointer = pointer, .stride = 1}, static_cast<int>(count));
    };
    const Parts values = whole(from).load();
    whole(to).store(values);
    return;
  }
  const int size = size_of(e.function().type(to).element);
  const auto alignment = static_cast<unsigned>(size);
  LLVMBuildMemCpy(e.builder(), e.scalar(to), alignment, e.scalar(from), alignment, e.index(count * size));
}

}  // namespace

Parts emit_memory(Emitter& emitter, const RegisterArrays& arrays, const Instruction& instruction) {
  const kernel::Function& function = emitter.function();
  if (instruction.opcode == kernel::Opcode::Alloca) {
    if (arrays.contains(instruction.results[0])) return {};
    LLVMTypeRef element = emitter.type(in_memory(function.type(instruction.results[0]).element));
    LLVMValueRef slot = emitter.stack_slot(LLVMArrayType2(element, static_cast<uint64_t>(instruction.immediates[0])));
    LLVMSetAlignment(slot, kAllocaAlignment);
    return {slot};
  }
  if (instruction.opcode == kernel::Opcode::Copy) {
    copy(emitter, arrays, instruction.operands[0], instruction.operands[1], instruction.immediates[0]);
    return {};
  }
  const kernel::Access access = access_of(instruction);
  if (!access.stored.valid())
    return Transfer(emitter, arrays, access, function.type(instruction.results[0]).lanes).load();
  Transfer(emitter, arrays, access, function.type(access.stored).lanes).store(emitter.parts(access.stored));
  return {};
}

}  // namespace hotstart::codegen
