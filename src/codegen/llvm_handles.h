#pragma once

#include <llvm-c/Core.h>

#include <exception>
#include <memory>
#include <new>
#include <string>

namespace hotstart::codegen {

/// LLVM does not expect exceptions. One that has passed through it, for want of memory, leaves its objects half
/// changed, so they are abandoned instead.
template <auto Dispose>
struct Disposer {
  void operator()(auto* handle) const {
    try {
      if (std::uncaught_exceptions() == 0) Dispose(handle);
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the rest of it is abandoned.
    }
  }
};

/// Owns an object of LLVM's C API.
template <class Handle, auto Dispose>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Disposer<Dispose>>;

using ObjectFile = Owned<LLVMMemoryBufferRef, LLVMDisposeMemoryBuffer>;

/// Copies and frees a string that LLVM allocated.
inline std::string take_message(char* message) {
  const Owned<char*, LLVMDisposeMessage> owned(message);
  return message != nullptr ? message : "";
}

}  // namespace hotstart::codegen
