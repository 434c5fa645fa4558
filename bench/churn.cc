// Compiles, runs and drops 10,000 distinct programs, each of which gets a kernel, and prints the memory and the
// mappings of the process on the way.

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <vector>

#include "hotstart/hotstart.h"

namespace {

using namespace hotstart;

void report(int programs) {
  int64_t pages = 0;
  int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> pages >> resident;
  std::ifstream maps("/proc/self/maps");
  const auto mappings = std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
  fmt::print("| {} | {:.1f} | {} |\n", programs, static_cast<double>(resident * getpagesize()) / 1e6, mappings);
}

bool churn(const Device& device, int number) {
  const int64_t size = 1 + number % 500;
  const std::string text = fmt::format(R"(func.func @main(%x: tensor<{0}xi32>) -> tensor<{0}xi32> {{
    %c = stablehlo.constant dense<{1}> : tensor<{0}xi32>
    %0 = stablehlo.add %x, %c : tensor<{0}xi32>
    return %0 : tensor<{0}xi32>
  }})",
                                       size, number);
  // Half of them are compiled at once, and half between their two runs.
  const CompileOptions options{.dispatch = number % 2 == 0 ? DispatchMode::Standalone : DispatchMode::Auto,
                               .swap_after = std::chrono::nanoseconds(0)};
  const Executable executable = Executable::compile(device, Program::parse(text).value(), options).value();
  Array x = Array::from_values<int32_t>(device, {size}, std::vector<int32_t>(size)).value();
  for (int run = 0; run < 2; ++run) x = executable.call({x}).value()[0];
  return x.to_values<int32_t>().value().back() == 2 * number;
}

}  // namespace

int main() try {
  const Device device = Device::open().value();
  fmt::print("| Programs | Resident (MB) | Mappings |\n|--:|--:|--:|\n");
  for (int number = 1; number <= 10'000; ++number) {
    if (!churn(device, number)) throw std::runtime_error(fmt::format("program {} gave a wrong result\n", number));
    if (number == 1000 || number % 5000 == 0) report(number);
  }
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
