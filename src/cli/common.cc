#include "cli/common.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <random>
#include <system_error>

#include "base/types.h"
#include "cli/inputs.h"

namespace hotstart::cli {
namespace {

/// Each unit is 1000 times the one before.
std::string format_scaled(double value, std::initializer_list<std::string_view> units) {
  const auto* unit = units.begin();
  for (; value >= 999.5 && unit + 1 != units.end(); ++unit) value /= 1000;
  const int decimals = unit == units.begin() || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return fmt::format("{:.{}f} {}", value, decimals, *unit);
}

/// Floats lie in [0, 1] and integers in [0, 8), which most logarithms, roots, indices and trip counts can take.
Scalar random_scalar(ElementType type, std::mt19937& generator) {
  if (is_float(type)) return Scalar::from_float(type, std::ldexp(generator() >> 8, -24));
  const int bits = std::min(3, bit_width(type) - (is_signed(type) ? 1 : 0));
  return Scalar::from_int(type, static_cast<int64_t>(generator() >> (32 - bits)));
}

Array random_array(const Device& device, const TensorType& type, std::mt19937& generator) {
  const ElementType part = part_type(type.element);
  std::vector<std::byte> bytes(type.bytes());
  for (size_t at = 0; at < bytes.size(); at += size_of(part)) {
    const Scalar value = random_scalar(part, generator);
    std::memcpy(&bytes[at], &value.bits, size_of(part));
  }
  return require(Array::from_bytes(device, type, bytes));
}

std::vector<ProgramInput> random_inputs(const Device& device, const Signature& signature) {
  std::mt19937 generator;
  std::vector<ProgramInput> inputs;
  inputs.reserve(signature.inputs.size());
  for (const Signature::Input& input : signature.inputs)
    inputs.emplace_back(random_array(device, input.type, generator));
  return inputs;
}

std::vector<Array> decoded(const std::vector<ProgramInput>& inputs) {
  std::vector<Array> arrays;
  for (const ProgramInput& input : inputs) {
    const auto* column = std::get_if<CompressedColumn>(&input);
    arrays.push_back(column != nullptr ? require(column->decode()) : std::get<Array>(input));
  }
  return arrays;
}

}  // namespace

void print(std::string_view text) {
  if (text.empty()) return;
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return;
  throw Error(StatusCode::DataLoss, "cannot write to the standard output: " + std::generic_category().message(errno));
}

std::string format_seconds(double seconds) { return format_scaled(seconds * 1e9, {"ns", "us", "ms", "s"}); }

std::string format_bytes(int64_t bytes) { return format_scaled(static_cast<double>(bytes), {"B", "kB", "MB", "GB"}); }

Device open_device(const Settings& settings) {
  return require(Device::open(settings.device.value_or("cpu"), settings.device_options));
}

std::string describe(const Device& device) {
  if (!device.info().name.starts_with("cpu")) return device.info().name;
  return fmt::format("{}, {} thread{}", device.info().name, device.threads(), device.threads() == 1 ? "" : "s");
}

std::string describe(const Ensemble& ensemble) {
  const std::vector<Device>& devices = ensemble.devices();
  return (devices.size() > 1 ? fmt::format("{} ranks of ", devices.size()) : "") + describe(devices[0]);
}

Program program_for(const Job& job) {
  Program program = require(Program::load_compiled(job.program));
  if (!program.is_polymorphic() && job.inputs.empty()) return program;
  const Device host = require(Device::open("cpu", {.threads = 1}));
  const std::vector<ProgramInput> inputs = load_inputs(host, program.signature(), job.inputs);
  return program.ranks() == 1 ? require(bind_columns(program, inputs)).program : program;
}

Prepared prepare(const Settings& settings, const Job& job, MissingInputs missing) {
  const Device device = open_device(settings);
  const Stopwatch reading;
  Program program = require(Program::load_compiled(job.program));
  const double read_seconds = reading.seconds();

  const bool make_up = job.inputs.empty() && missing == MissingInputs::MakeUp && !program.is_polymorphic();
  const std::vector<ProgramInput> inputs =
      make_up ? random_inputs(device, whole_signature(program)) : load_inputs(device, program.signature(), job.inputs);

  const Stopwatch compiling;
  BoundProgram bound =
      program.ranks() == 1 ? require(bind_columns(program, inputs)) : BoundProgram{program, decoded(inputs)};
  program = std::move(bound.program);  // Its last handle, which spares the compiler a copy.
  Ensemble ensemble = program.ranks() == 1 ? Ensemble(device) : Ensemble(settings, program.ranks());
  std::vector<Executable> executables = ensemble.compile(std::move(program), settings.compile_options);
  const double seconds = read_seconds + compiling.seconds();
  ByRank tiles = ensemble.share_out(executables[0].signature(), std::move(bound.inputs));
  return {std::move(ensemble), std::move(executables), std::move(tiles), seconds};
}

}  // namespace hotstart::cli
