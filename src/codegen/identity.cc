#include "codegen/identity.h"

#include <llvm-c/blake3.h>
#include <llvm/Config/llvm-config.h>

#include "kernel/text.h"

namespace hotstart::codegen {

std::string compiler_identity(Isa isa) {
  return fmt::format("{} LLVM {} {} level {}", HOTSTART_CODEGEN_DIGEST, LLVM_VERSION_STRING, LLVM_HOST_TRIPLE,
                     static_cast<int>(isa));
}

std::string digest_of(const kernel::Module& module) {
  const std::string text = to_string(module);
  llvm_blake3_hasher hasher;
  llvm_blake3_hasher_init(&hasher);
  llvm_blake3_hasher_update(&hasher, text.data(), text.size());
  std::string digest(LLVM_BLAKE3_OUT_LEN, '\0');
  llvm_blake3_hasher_finalize(&hasher, reinterpret_cast<uint8_t*>(digest.data()), digest.size());
  return digest;
}

}  // namespace hotstart::codegen
