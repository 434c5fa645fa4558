// Times reading and compiling programs of 10,000 and 100,000 ops, up to where they can run in plans.

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <random>
#include <string>
#include <vector>

#include "hotstart/hotstart.h"

namespace {

using namespace hotstart;

constexpr std::string_view kMatrix = "tensor<64x256xf32>";
constexpr std::string_view kRow = "tensor<64xf32>";

class Writer {
 public:
  int ops() const { return ops_; }

  /// Returns the name of the result.
  std::string op(const std::string& text) {
    body_ += fmt::format("  %{} = stablehlo.{}\n", ops_, text);
    return fmt::format("%{}", ops_++);
  }
  std::string elementwise(std::string_view name, const std::string& operands) {
    return op(fmt::format("{} {} : {}", name, operands, kMatrix));
  }
  std::string constant(int value) {
    const std::string scalar = op(fmt::format("constant dense<{}.5> : tensor<f32>", value));
    return op(fmt::format("broadcast_in_dim {}, dims = [] : (tensor<f32>) -> {}", scalar, kMatrix));
  }

  std::string finish(const std::string& result) const {
    return fmt::format(
        "func.func @main(%x: {0}, %w: tensor<256x256xf32>, %zero: tensor<f32>) -> {0} {{\n{1}  return {2} : {0}\n}}\n",
        kMatrix, body_, result);
  }

 private:
  std::string body_;
  int ops_ = 0;
};

/// One long chain of elementwise ops, each of which also reads a random recent value.
std::string tangle(int ops) {
  Writer writer;
  std::mt19937 random;
  std::vector<std::string> values{"%x"};
  while (writer.ops() < ops) {
    const std::string other = values[values.size() - 1 - random() % std::min<size_t>(values.size(), 8)];
    const auto name = std::array{"add", "multiply", "subtract", "maximum"}[random() % 4];
    values.push_back(writer.elementwise(name, values.back() + ", " + other));
  }
  return writer.finish(values.back());
}

/// Residual layers of a product, a normalisation and an activation. Their constants differ, so no two share a plan.
std::string layers(int ops) {
  Writer writer;
  std::string x = "%x";
  while (writer.ops() < ops) {
    const std::string y = writer.op(fmt::format(
        "dot_general {0}, %w, contracting_dims = [1] x [0] : ({1}, tensor<256x256xf32>) -> {1}", x, kMatrix));
    const std::string sum = writer.op(
        fmt::format("reduce({} init: %zero) applies stablehlo.add across dimensions = [1] : ({}, tensor<f32>) -> {}", y,
                    kMatrix, kRow));
    const std::string mean = writer.op(fmt::format("broadcast_in_dim {}, dims = [0] : ({}) -> {}", sum, kRow, kMatrix));
    const std::string centred = writer.elementwise("subtract", fmt::format("{}, {}", y, mean));
    const std::string scaled = writer.elementwise("multiply", centred + ", " + writer.constant(writer.ops()));
    x = writer.elementwise("add", fmt::format("{}, {}", x, writer.elementwise("tanh", scaled)));
  }
  return writer.finish(x);
}

/// In a process of its own, as a user meets it: a later compilation would find the heap as an earlier one left it.
double seconds_to_compile(const std::string& text) {
  void* shared = mmap(nullptr, sizeof(double), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw std::bad_alloc();
  const pid_t child = fork();
  if (child == 0) {
    const Device device = Device::open().value();
    const auto begin = std::chrono::steady_clock::now();
    const Program program = Program::parse(text).value();
    const Executable executable = Executable::compile(device, program, {.dispatch = DispatchMode::Auto}).value();
    *static_cast<double*>(shared) = std::chrono::duration<double>(std::chrono::steady_clock::now() - begin).count();
    std::_Exit(0);
  }
  int status = 1;
  if (child < 0 || waitpid(child, &status, 0) != child || status != 0)
    throw std::runtime_error("a compilation failed\n");
  const double seconds = *static_cast<double*>(shared);
  munmap(shared, sizeof(double));
  return seconds;
}

double best_seconds(const std::string& text) {
  double best = seconds_to_compile(text);
  for (int round = 1; round < 5; ++round) best = std::min(best, seconds_to_compile(text));
  return best;
}

}  // namespace

int main() try {
  fmt::print("| Program | 10,000 ops (ms) | 100,000 ops (ms) | Ratio |\n|---|--:|--:|--:|\n");
  for (const auto& [name, make] : {std::pair{"tangle", &tangle}, {"layers", &layers}}) {
    const double small = best_seconds(make(10'000));
    const double large = best_seconds(make(100'000));
    fmt::print("| `{}` | {:.0f} | {:.0f} | {:.1f}x |\n", name, small * 1e3, large * 1e3, large / small);
  }
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
