#include "codegen/link.h"

#include <llvm-c/Error.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/OrcEE.h>
#include <sys/mman.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <mutex>
#include <utility>
#include <vector>

#include "base/error.h"
#include "codegen/translate.h"

namespace hotstart::codegen {
namespace {

void check(LLVMErrorRef error) {
  if (error == nullptr) return;
  const Owned<char*, LLVMDisposeErrorMessage> message(LLVMGetErrorMessage(error));
  throw InternalError(fmt::format("LLVM could not link a kernel: {}", message.get()));
}

/// All sections of one object. Kernels have no writable data, so one protection serves, and the system merges the
/// mappings of neighbours.
class CodeMapping {
 public:
  explicit CodeMapping(size_t size)
      : start_(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
        size_(size),
        next_(start_),
        left_(size) {
    if (start_ == MAP_FAILED) throw Error(StatusCode::ResourceExhausted, "no memory for a kernel's code");
  }
  ~CodeMapping() { munmap(start_, size_); }
  CodeMapping(const CodeMapping&) = delete;
  CodeMapping& operator=(const CodeMapping&) = delete;

  uint8_t* allocate(size_t size, size_t alignment) {
    auto* section = static_cast<uint8_t*>(std::align(std::max<size_t>(alignment, 1), size, next_, left_));
    if (section == nullptr) return nullptr;
    next_ = section + size;
    left_ -= size;
    return section;
  }

  void make_executable() {
    if (mprotect(start_, size_, PROT_READ | PROT_EXEC) != 0) {
      throw Error(StatusCode::PermissionDenied, "the system refuses to make a kernel's code executable");
    }
    __builtin___clear_cache(static_cast<char*>(start_), static_cast<char*>(next_));
  }

 private:
  void* start_;
  size_t size_;
  void* next_;
  size_t left_;
};

class Linker {
 public:
  CompiledKernel link(ObjectFile object) {
    // The linker's stubs and table entries are about as large as the relocations that ask for them.
    auto mapping = std::make_shared<CodeMapping>(2 * LLVMGetBufferSize(object.get()));
    LLVMOrcExecutorAddress entry = 0;
    {
      const std::lock_guard lock(mutex_);
      if (!std::exchange(is_sound_, false)) start();
      current_ = mapping.get();
      LLVMOrcResourceTrackerRef tracker = LLVMOrcJITDylibCreateResourceTracker(LLVMOrcLLJITGetMainJITDylib(jit_));
      check(LLVMOrcLLJITAddObjectFileWithRT(jit_, tracker, object.release()));
      check(LLVMOrcLLJITLookup(jit_, &entry, kEntrySymbol));
      // This frees the entry's name for the next object. The code stays, as the mapping is not LLVM's.
      check(LLVMOrcResourceTrackerRemove(tracker));
      LLVMOrcReleaseResourceTracker(tracker);
      is_sound_ = true;
    }
    mapping->make_executable();
    return {.entry = std::bit_cast<KernelEntry>(entry), .code = std::move(mapping)};
  }

 private:
  void start() {
    LLVMOrcLLJITBuilderRef builder = LLVMOrcCreateLLJITBuilder();
    LLVMOrcLLJITBuilderSetObjectLinkingLayerCreator(builder, create_layer, this);
    check(LLVMOrcCreateLLJIT(&jit_, builder));
    define_library();
  }

  static LLVMOrcObjectLayerRef create_layer(void* linker, LLVMOrcExecutionSessionRef session, const char* /*triple*/) {
    return LLVMOrcCreateRTDyldObjectLinkingLayerWithMCJITMemoryManagerLikeCallbacks(
        session, linker, [](void* self) -> void* { return static_cast<Linker*>(self)->current_; }, [](void*) {},
        [](void* mapping, uintptr_t size, unsigned alignment, unsigned, const char*) {
          return static_cast<CodeMapping*>(mapping)->allocate(size, alignment);
        },
        [](void* mapping, uintptr_t size, unsigned alignment, unsigned, const char*, LLVMBool) {
          return static_cast<CodeMapping*>(mapping)->allocate(size, alignment);
        },
        [](void*, char**) -> LLVMBool { return 0; }, [](void*) {});
  }

  /// What LLVM calls where the instruction set has no instruction.
  void define_library() {
    std::vector<LLVMOrcCSymbolMapPair> symbols;
    const auto define = [&]<class Signature>(const char* name, Signature* function) {
      symbols.push_back({LLVMOrcLLJITMangleAndIntern(jit_, name),
                         {std::bit_cast<uint64_t>(function), {LLVMJITSymbolGenericFlagsExported, 0}}});
    };
    const auto define_rounding = [&](const std::string& name, double (*wide)(double), float (*narrow)(float)) {
      define(name.c_str(), wide);
      define((name + 'f').c_str(), narrow);
    };
    define("memcpy", &std::memcpy);
    define("memmove", &std::memmove);
    define("memset", &std::memset);
    define("fma", static_cast<double (*)(double, double, double)>(::fma));
    define("fmaf", &::fmaf);
    define_rounding("floor", ::floor, ::floorf);
    define_rounding("ceil", ::ceil, ::ceilf);
    define_rounding("trunc", ::trunc, ::truncf);
    define_rounding("rint", ::rint, ::rintf);
    check(LLVMOrcJITDylibDefine(LLVMOrcLLJITGetMainJITDylib(jit_),
                                LLVMOrcAbsoluteSymbols(symbols.data(), symbols.size())));
  }

  LLVMOrcLLJITRef jit_ = nullptr;
  bool is_sound_ = false;           // After a failure the JIT may hold its locks, so it is abandoned for a new one.
  std::mutex mutex_;                // Held for a whole link, which ORC does on the calling thread.
  CodeMapping* current_ = nullptr;  // Of the object being linked.
};

}  // namespace

CompiledKernel link(ObjectFile object) {
  static auto* const linker = new Linker;  // Never destroyed: a thread may be linking as the process exits.
  return linker->link(std::move(object));
}

}  // namespace hotstart::codegen
