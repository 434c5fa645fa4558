// Measures the largest error of each inexact op, in compiled kernels, and prints the table of docs/numerics.md.

#include <CLI/CLI.hpp>

#include "base/cpu.h"
#include "base/utility.h"
#include "codegen/jit.h"
#include "codegen/map_kernel.h"
#include "graph/scalar_accuracy.h"

namespace hotstart::graph::accuracy {
namespace {

constexpr int64_t kBatch = 4096;
constexpr int kLanes = 16;

struct Options {
  int64_t stride = 4093;
  int64_t samples = 1 << 20;
  bool where = false;
  std::vector<std::string> ops;
};

struct Worst {
  double error = 0;
  Arguments<double> arguments{};
};

/// The worst of `count` or a few more arguments, which `next` makes.
template <class T, class Next>
Worst measure(const Function& function, int64_t count, const Next& next) {
  const codegen::Map map{function.op, element_type_of<T>(), element_type_of<T>(), kBatch};
  const codegen::CompiledKernel kernel = codegen::compile(codegen::map_kernel({&map, 1}, kLanes), host_isa());
  std::vector<T> xs(kBatch);
  std::vector<T> ys(kBatch);
  std::vector<T> results(kBatch);
  const std::array<void*, 3> bindings{xs.data(), info(function.op).operands == 2 ? ys.data() : results.data(),
                                      results.data()};
  const std::atomic<uint32_t> never(0);
  const KernelContext context{.interrupt = &never};
  Worst worst;
  for (int64_t done = 0; done < count; done += kBatch) {
    for (int64_t i = 0; i < kBatch; ++i) std::tie(xs[i], ys[i]) = std::tuple_cat(next());
    kernel.entry(bindings.data(), nullptr, &context);
    for (int64_t i = 0; i < kBatch; ++i) {
      const double error = error_of<T>(function, {xs[i], ys[i]}, results[i]);
      if (error > worst.error) worst = {error, {xs[i], ys[i]}};
    }
  }
  return worst;
}

template <class T>
std::string cell(const Function& function, const Options& options) {
  // The references of these two sum dozens of powers.
  const bool slow = function.op == ScalarOp::Zeta || function.op == ScalarOp::Polygamma;
  std::mt19937_64 random(1);
  Worst worst =
      measure<T>(function, options.samples / (slow ? 32 : 1), [&] { return random_arguments<T>(function.op, random); });
  if (sizeof(T) == 4 && info(function.op).operands == 1) {
    uint32_t bits = 0;
    const Worst swept = measure<float>(function, (int64_t{1} << 32) / options.stride, [&] {
      return Arguments<float>{std::bit_cast<float>(bits += options.stride), 0};
    });
    if (swept.error > worst.error) worst = swept;
  }
  const std::string place = options.where ? fmt::format(" at {}, {}", worst.arguments[0], worst.arguments[1]) : "";
  return fmt::format("{:.2f}{}", worst.error, place);
}

}  // namespace
}  // namespace hotstart::graph::accuracy

int main(int argc, char** argv) {
  using namespace hotstart;
  using namespace hotstart::graph::accuracy;
  Options options;
  CLI::App app("Prints the largest error of each inexact op, in ULP.");
  app.add_option("--stride", options.stride, "Try every Nth f32; 1 is exhaustive")->check(CLI::Range(1, 1 << 30));
  app.add_option("--samples", options.samples, "Random arguments for each op and type")->check(CLI::Range(32, 1 << 30));
  app.add_flag("--where", options.where, "Show the worst arguments");
  std::vector<std::string> names;
  names.reserve(kFunctions.size());
  for (const Function& function : kFunctions) names.emplace_back(info(function.op).name);
  app.add_option("ops", options.ops, "The ops to measure; by default all")->check(CLI::IsMember(names));
  CLI11_PARSE(app, argc, argv);

  const ScopedSubnormals mode(Subnormals::Keep);
  fmt::print("| op | f32 | f64 |\n|---|---|---|\n");
  for (const Function& function : kFunctions) {
    const std::string_view name = info(function.op).name;
    if (!options.ops.empty() && !contains(options.ops, name)) continue;
    fmt::print("| `{}` | {} | {} |\n", name, cell<float>(function, options), cell<double>(function, options));
  }
}
