#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <string>
#include <vector>

#include "base/cpu.h"
#include "codegen/jit.h"
#include "kernel/split.h"
#include "kernel/text.h"

namespace hotstart::codegen {

/// Runs the blocks backwards, on the calling thread.
inline void run_kernel(const CompiledKernel& kernel, const std::vector<void*>& bindings, uint32_t interrupt = 0) {
  const std::atomic<uint32_t> word(interrupt);
  const auto launch = [](const KernelContext*, ThreadPool::Task task, const void* arguments, int64_t blocks) {
    while (blocks > 0) task(arguments, --blocks);
  };
  const KernelContext context{.launch = launch, .interrupt = &word};
  kernel.entry(bindings.data(), nullptr, &context);
}

inline kernel::Module parse_and_split(std::string_view text) {
  kernel::Module module = kernel::parse(text);
  kernel::split_host_device(module);
  return module;
}

/// A test at one level of the instruction set. Above the host's level, kernels are compiled and not run.
class IsaTest : public testing::TestWithParam<Isa> {
 protected:
  static bool can_run() { return GetParam() <= host_isa(); }

  /// Returns whether the kernel ran.
  static bool run(const kernel::Module& module, const std::vector<void*>& bindings, uint32_t interrupt = 0) {
    const CompiledKernel kernel = compile(module, GetParam());
    EXPECT_NE(kernel.entry, nullptr);
    if (can_run()) run_kernel(kernel, bindings, interrupt);
    return can_run();
  }
};

inline auto every_isa() { return testing::Values(Isa::Baseline, Isa::Avx2, Isa::Avx512); }

inline std::string isa_name(const testing::TestParamInfo<Isa>& info) {
  return info.param == Isa::Baseline ? "Baseline" : info.param == Isa::Avx2 ? "Avx2" : "Avx512";
}

}  // namespace hotstart::codegen
