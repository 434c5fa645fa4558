#include <gmock/gmock.h>

#include <fstream>
#include <thread>

#include "codegen/run_kernel.h"

namespace hotstart::codegen {
namespace {

CompiledKernel compile_writer(int64_t value) {
  constexpr std::string_view kText = R"(
    entry host @main(%output: i64*) {{
      %zero: i64 = constant [0]
      %value: i64 = constant [{}]
      store %output, %zero, %value [1]
    }})";
  return compile(parse_and_split(fmt::format(kText, value)), host_isa());
}

int64_t written_by(const CompiledKernel& kernel) {
  int64_t output = -1;
  run_kernel(kernel, {&output});
  return output;
}

/// The mappings that hold generated code: executable, and of no file.
int code_mappings() {
  std::ifstream maps("/proc/self/maps");
  int count = 0;
  for (std::string line; std::getline(maps, line);) {
    if (line.find(" r-xp ") != std::string::npos && line.find_first_of("/[") == std::string::npos) ++count;
  }
  return count;
}

TEST(Jit, ThreadsCompileAtOnceAndCodeLivesWithItsLastReference) {
  constexpr size_t kThreads = 4;
  const int before = code_mappings();
  std::vector<CompiledKernel> kernels(100);
  {
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (size_t first = 0; first < kThreads; ++first) {
      threads.emplace_back([&, first] {
        for (size_t i = first; i < kernels.size(); i += kThreads) kernels[i] = compile_writer(static_cast<int64_t>(i));
      });
    }
  }
  for (int64_t i = 0; const CompiledKernel& kernel : kernels) EXPECT_EQ(written_by(kernel), i++);
  EXPECT_LE(code_mappings(), before + std::ssize(kernels));

  CompiledKernel survivor = kernels[42];
  kernels.clear();
  EXPECT_EQ(written_by(survivor), 42);
  survivor = {};
  EXPECT_EQ(code_mappings(), before);
}

TEST(Jit, CodeMayBeFreedAfterMain) {
  static const CompiledKernel kKernel = compile_writer(7);
  EXPECT_EQ(written_by(kKernel), 7);
}

TEST(Jit, ABrokenModuleIsAnError) {
  kernel::Module module{.functions = {{.name = "main"}}};
  module.functions[0].body.instructions.push_back({.opcode = kernel::Opcode::Add});
  EXPECT_THROW(compile(module, host_isa()), Error);
}

TEST(Jit, WideVectorsAreSplitIntoRegisters) {
  const kernel::Module module = parse_and_split(R"(
    entry host @main(%data: f32*) {
      %zero: i64 = constant [0]
      %x: f32x64 = load %data, %zero [1]
      %y: f32x64 = mul %x, %x
      store %data, %zero, %y [1]
    })");
  EXPECT_THAT(to_llvm_text(module, Isa::Baseline), testing::HasSubstr("fmul <4 x float>"));
  EXPECT_THAT(to_llvm_text(module, Isa::Avx2), testing::HasSubstr("fmul <8 x float>"));
  EXPECT_THAT(to_llvm_text(module, Isa::Avx512), testing::HasSubstr("fmul <16 x float>"));
}

}  // namespace
}  // namespace hotstart::codegen
