#include "codegen/jit.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/ErrorHandling.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm/Support/ErrorHandling.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <string_view>
#include <vector>

#include "base/cpu.h"
#include "base/fork.h"
#include "codegen/link.h"
#include "codegen/optimize.h"
#include "codegen/translate.h"
#include "codegen/widen_masks.h"
#include "kernel/threads_to_loops.h"
#include "kernel/verify.h"

namespace hotstart::codegen {
namespace {

using Machine = Owned<LLVMTargetMachineRef, LLVMDisposeTargetMachine>;

const char* cpu_name([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
  return std::array{"x86-64", "x86-64-v3", "x86-64-v4"}.at(static_cast<size_t>(isa));
#else
  return "generic";
#endif
}

/// LLVM may not survive an allocation that fails, so it starts only with far more memory at hand than it will use. The
/// trial touches no page.
void require_headroom(size_t values = 0) {
  constexpr size_t kBytes = size_t{64} << 20, kBytesPerValue = 4 << 10;
  void* volatile trial = ::operator new(kBytes + kBytesPerValue * values);
  ::operator delete(trial);
}

void admit(const kernel::Module& module) {
  kernel::verify_split(module);
  size_t values = 0;
  for (const kernel::Function& function : module.functions) values += function.types.size();
  require_headroom(values);
}

/// The host as LLVM knows it. A target machine serves one thread at a time and is slow to warm up, so they are reused.
class Host {
 public:
  /// Never destroyed: a thread may be compiling as the process exits.
  static Host& get() {
    static auto* const host = new Host;
    return *host;
  }

  const std::string& triple() const { return triple_; }
  const std::string& cpu() const { return cpu_; }

  Machine borrow(Isa isa) {
    const std::lock_guard lock(mutex_);
    std::vector<Machine>& idle = idle_.at(static_cast<size_t>(isa));
    if (idle.empty()) {
      return Machine(LLVMCreateTargetMachine(target_, triple_.c_str(), cpu_name(isa), "", LLVMCodeGenLevelLess,
                                             LLVMRelocPIC, LLVMCodeModelSmall));
    }
    Machine machine = std::move(idle.back());
    idle.pop_back();
    return machine;
  }

  void give_back(Isa isa, Machine machine) {
    const std::lock_guard lock(mutex_);
    idle_.at(static_cast<size_t>(isa)).push_back(std::move(machine));
  }

 private:
  Host() : triple_(take_message(LLVMGetDefaultTargetTriple())), cpu_(take_message(LLVMGetHostCPUName())) {
    // LLVM exits if a handler returns. Unwinding through it leaks what it had allocated, which is the lesser harm.
    LLVMInstallFatalErrorHandler(
        [](const char* reason) { throw InternalError(fmt::format("LLVM failed: {}", reason)); });
    llvm::install_bad_alloc_error_handler([](void*, const char*, bool) { throw std::bad_alloc(); });
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
    char* message = nullptr;
    if (LLVMGetTargetFromTriple(triple_.c_str(), &target_, &message) != 0) throw InternalError(take_message(message));
  }

  std::string triple_;
  std::string cpu_;
  LLVMTargetRef target_ = nullptr;
  std::mutex mutex_;
  std::array<std::vector<Machine>, 3> idle_;  // By Isa.
};

/// One module on its way through LLVM. It shares nothing with other threads.
class Compilation {
 public:
  Compilation(const kernel::Module& module, Isa isa)
      : isa_(isa),
        machine_(Host::get().borrow(isa)),
        context_(LLVMContextCreate()),
        module_(LLVMModuleCreateWithNameInContext("kernel", context_.get())) {
    LLVMContextSetDiagnosticHandler(context_.get(), note_error, &errors_);
    LLVMSetTarget(module_.get(), Host::get().triple().c_str());
    const Owned<LLVMTargetDataRef, LLVMDisposeTargetData> layout(LLVMCreateTargetDataLayout(machine_.get()));
    LLVMSetModuleDataLayout(module_.get(), layout.get());
    const auto has_threads = [](const kernel::Function& each) { return kernel::threads_of(each.body) > 0; };
    if (std::ranges::any_of(module.functions, has_threads)) {
      kernel::Module serial = module;
      kernel::threads_to_loops(serial);
      translate(serial, isa, module_.get());
    } else {
      translate(module, isa, module_.get());
    }
    char* message = nullptr;
    LLVMVerifyModule(module_.get(), LLVMReturnStatusAction, &message);
    errors_ += take_message(message);
    throw_errors();
    optimize(module_.get());
    for (LLVMValueRef at = LLVMGetFirstFunction(module_.get()); at != nullptr; at = LLVMGetNextFunction(at)) {
      if (LLVMIsDeclaration(at) != 0) continue;
      set_attributes(at);
      if (isa == Isa::Avx2) widen_masks(at);
    }
  }

  std::string text() && {
    Host::get().give_back(isa_, std::move(machine_));
    return take_message(LLVMPrintModuleToString(module_.get()));
  }

  ObjectFile object() && {
    char* message = nullptr;
    LLVMMemoryBufferRef buffer = nullptr;
    LLVMTargetMachineEmitToMemoryBuffer(machine_.get(), module_.get(), LLVMObjectFile, &message, &buffer);
    ObjectFile object(buffer);
    errors_ += take_message(message);
    throw_errors();
    Host::get().give_back(isa_, std::move(machine_));
    return object;
  }

 private:
  static void note_error(LLVMDiagnosticInfoRef diagnostic, void* errors) {
    if (LLVMGetDiagInfoSeverity(diagnostic) != LLVMDSError) return;
    *static_cast<std::string*>(errors) += take_message(LLVMGetDiagInfoDescription(diagnostic));
  }

  void throw_errors() const {
    if (!errors_.empty()) throw InternalError("LLVM refused a kernel: " + errors_);
  }

  void set_attributes(LLVMValueRef function) const {
    constexpr std::string_view kNoUnwind = "nounwind";
    const unsigned kind = LLVMGetEnumAttributeKindForName(kNoUnwind.data(), kNoUnwind.size());
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, LLVMCreateEnumAttribute(context_.get(), kind, 0));
    LLVMAddTargetDependentFunctionAttr(function, "target-cpu", cpu_name(isa_));
    LLVMAddTargetDependentFunctionAttr(function, "tune-cpu", Host::get().cpu().c_str());
    LLVMAddTargetDependentFunctionAttr(function, "prefer-vector-width", std::to_string(8 * vector_bytes(isa_)).c_str());
  }

  Isa isa_;
  std::string errors_;
  Machine machine_;
  Owned<LLVMContextRef, LLVMContextDispose> context_;
  Owned<LLVMModuleRef, LLVMDisposeModule> module_;
};

}  // namespace

std::string make_object(const kernel::Module& split_module, Isa isa) {
  admit(split_module);
  const NoFork no_fork;
  const ObjectFile object = Compilation(split_module, isa).object();
  return {LLVMGetBufferStart(object.get()), LLVMGetBufferSize(object.get())};
}

CompiledKernel load_object(std::string_view object) {
  require_headroom();
  const NoFork no_fork;
  Host::get();
  ObjectFile copy(LLVMCreateMemoryBufferWithMemoryRangeCopy(object.data(), object.size(), "kernel"));
  if (!copy) throw std::bad_alloc();
  return link(std::move(copy));
}

std::string to_llvm_text(const kernel::Module& split_module, Isa isa) {
  admit(split_module);
  const NoFork no_fork;
  return Compilation(split_module, isa).text();
}

}  // namespace hotstart::codegen
