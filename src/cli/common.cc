#include "cli/common.h"

#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>

#include "base/types.h"

namespace hotstart::cli {
namespace {

/// Each unit is 1000 times the one before.
std::string format_scaled(double value, std::initializer_list<std::string_view> units) {
  const auto* unit = units.begin();
  for (; value >= 999.5 && unit + 1 != units.end(); ++unit) value /= 1000;
  const int decimals = unit == units.begin() || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return fmt::format("{:.{}f} {}", value, decimals, *unit);
}

/// Floats lie in [0, 1) and integers in [0, 8), which most logarithms, roots, indices and trip counts can take.
Array random_array(const Device& device, const TensorType& type, std::mt19937& generator) {
  return with_type(type.element, [&]<class T>(T) {
    const auto count = static_cast<size_t>(type.elements());
    const auto values = std::make_unique_for_overwrite<T[]>(count);
    for (T& value : std::span(values.get(), count)) {
      if constexpr (std::is_floating_point_v<T>) {
        value = static_cast<T>(generator() >> 8) / (1 << 24);
      } else {
        value = static_cast<T>(generator() % (std::is_same_v<T, bool> ? 2 : 8));
      }
    }
    return require(Array::from_values<T>(device, type.shape, {values.get(), count}));
  });
}

}  // namespace

void require(const Status& status) {
  if (!status.ok()) throw Error(status.code(), status.message());
}

void print(std::string_view text) {
  if (text.empty()) return;
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return;
  throw Error(StatusCode::DataLoss, "cannot write to the standard output: " + std::generic_category().message(errno));
}

std::string format_seconds(double seconds) { return format_scaled(seconds * 1e9, {"ns", "us", "ms", "s"}); }

std::string format_bytes(int64_t bytes) { return format_scaled(static_cast<double>(bytes), {"B", "kB", "MB", "GB"}); }

std::string describe(const Device& device) {
  return fmt::format("{}, {} thread{}", device.info().name, device.threads(), device.threads() == 1 ? "" : "s");
}

Prepared prepare(const Settings& settings, const Job& job, MissingInputs missing) {
  const Device device = require(Device::open(settings.device, settings.device_options));
  const Stopwatch reading;
  const Program program = require(Program::load(job.program));
  const double read_seconds = reading.seconds();

  std::vector<Array> inputs;
  for (const std::string& file : job.inputs)
    for (NamedArray& loaded : require(Array::load(device, file))) inputs.push_back(std::move(loaded.array));
  if (job.inputs.empty() && missing == MissingInputs::MakeUp) {
    std::mt19937 generator;
    for (const auto& input : program.signature().inputs) inputs.push_back(random_array(device, input.type, generator));
  }
  require(program.check_inputs(inputs));

  const Stopwatch compiling;
  Executable executable = require(Executable::compile(device, program, settings.compile_options));
  return {device, std::move(executable), std::move(inputs), read_seconds + compiling.seconds()};
}

}  // namespace hotstart::cli
