#pragma once

#include <span>
#include <unordered_map>

#include "codegen/emitter.h"

namespace hotstart::codegen {

/// A small Alloca that is reached only at constant offsets, held as a row of equally wide variables. LLVM keeps those
/// in registers, which it does not do for an array whose vector accesses overlap in part.
class RegisterArray {
 public:
  RegisterArray(Emitter& emitter, ElementType element, int64_t count, int width);

  /// An offset outside the array, which only a lane that is masked off can have, reads as zero and is not written.
  Lanes read(std::span<const int64_t> offsets) const;
  /// In order. Lanes without a source are skipped.
  void write(std::span<const int64_t> offsets, std::span<const Lane> lanes) const;

 private:
  bool holds(int64_t offset) const { return offset >= 0 && offset < count_; }
  LLVMValueRef load(size_t variable) const;

  Emitter& emitter_;
  ElementType element_;
  int64_t count_;
  int width_;
  Parts variables_;
};

using RegisterArrays = std::unordered_map<kernel::Value, RegisterArray, IdHash>;

/// The Allocas of the emitter's function that can be held so.
RegisterArrays find_register_arrays(Emitter& emitter);

}  // namespace hotstart::codegen
