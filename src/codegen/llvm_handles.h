#pragma once

#include <llvm-c/Core.h>

#include <memory>
#include <string>

namespace hotstart::codegen {

template <auto Dispose>
struct Disposer {
  void operator()(auto* handle) const { Dispose(handle); }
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
