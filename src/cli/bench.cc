#include <algorithm>

#include "cli/common.h"

namespace hotstart::cli {
namespace {

constexpr size_t kWarmupCalls = 3;
constexpr size_t kSampleCalls = 5;
/// Bounds the memory of a long measurement of a tiny program.
constexpr size_t kMaxSamples = size_t{1} << 24;

/// For each input, the output that takes its place in the next call: the one that the program names, or else, as in
/// JAX, the first free one of its type.
std::vector<std::optional<size_t>> successors(const Signature& signature) {
  std::vector<std::optional<size_t>> next;
  std::vector<bool> taken(signature.outputs.size());
  for (const Signature::Input& input : signature.inputs) {
    const auto output = input.aliased_output;
    const bool fits = output && !taken[*output] && signature.outputs[*output].type == input.type;
    if (fits) taken[*output] = true;
    next.push_back(fits ? output : std::nullopt);
  }
  for (size_t i = 0; i < next.size(); ++i) {
    for (size_t output = 0; signature.inputs[i].donated && !next[i] && output < taken.size(); ++output) {
      if (taken[output] || signature.outputs[output].type != signature.inputs[i].type) continue;
      taken[output] = true;
      next[i] = output;
    }
  }
  return next;
}

/// Calls a program again and again, as a training loop would.
class Caller {
 public:
  Caller(Executable executable, std::vector<Array> inputs)
      : executable_(std::move(executable)),
        inputs_(std::move(inputs)),
        successors_(successors(executable_.signature())) {}

  /// Returns the seconds that one call took.
  double call() {
    const Stopwatch calling;
    std::vector<Array> arguments;
    arguments.reserve(inputs_.size());
    for (size_t i = 0; i < inputs_.size(); ++i)
      arguments.push_back(successors_[i] ? std::move(inputs_[i]) : inputs_[i]);
    std::vector<Array> outputs = require(executable_.call(std::move(arguments)));
    for (size_t i = 0; i < inputs_.size(); ++i)
      if (successors_[i]) inputs_[i] = std::move(outputs[*successors_[i]]);
    outputs.clear();
    return calling.seconds();
  }

  /// Returns the times of at least `calls` calls, which fill at least `seconds`.
  std::vector<double> repeat(double seconds, size_t calls) {
    std::vector<double> samples;
    for (const Stopwatch all; samples.size() < calls || all.seconds() < seconds;) {
      const double sample = call();
      if (samples.size() < kMaxSamples) samples.push_back(sample);
    }
    return samples;
  }

 private:
  Executable executable_;
  std::vector<Array> inputs_;
  std::vector<std::optional<size_t>> successors_;
};

/// The inputs, with the donated ones replaced by copies that a call may overwrite.
std::vector<Array> disposable_inputs(const Prepared& prepared) {
  std::vector<Array> inputs = prepared.inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!prepared.executable.signature().inputs[i].donated) continue;
    std::vector<std::byte> bytes(inputs[i].type().bytes());
    require(inputs[i].to_bytes(bytes));
    inputs[i] = require(Array::from_bytes(prepared.device, inputs[i].type(), bytes));
  }
  return inputs;
}

}  // namespace

void bench(const Settings& settings, const Job& job, const BenchOptions& options) {
  const Prepared prepared = prepare(settings, job, MissingInputs::MakeUp);
  // Each phase starts from the given values, however far the one before has moved the donated ones.
  const auto fresh_caller = [&] { return Caller(prepared.executable, disposable_inputs(prepared)); };

  const double first = prepared.compile_seconds + fresh_caller().call();
  fresh_caller().repeat(options.warmup_seconds, kWarmupCalls);
  std::vector<double> samples = fresh_caller().repeat(options.sample_seconds, kSampleCalls);
  std::ranges::sort(samples);
  const double steady = (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
  const int64_t temporary_bytes = prepared.executable.temporary_bytes();
  const bool random_inputs = job.inputs.empty() && !prepared.inputs.empty();

  if (options.json) {
    print(fmt::format(R"({{"compile_seconds": {}, "first_seconds": {}, "steady_seconds": {}, "fastest_seconds": {}, )"
                      R"("calls": {}, "temporary_bytes": {}, "device": "{}", "threads": {}, "random_inputs": {}}})"
                      "\n",
                      prepared.compile_seconds, first, steady, samples.front(), samples.size(), temporary_bytes,
                      prepared.device.info().name, prepared.device.threads(), random_inputs));
    return;
  }
  const auto row = [](std::string_view name, const std::string& value, std::string_view note) {
    print(fmt::format("{:<12}{:>8}   {}\n", name, value, note));
  };
  print(fmt::format("{} on {}{}\n", job.program, describe(prepared.device), random_inputs ? ", random inputs" : ""));
  row("compile", format_seconds(prepared.compile_seconds), "reading the program included");
  row("first", format_seconds(first), "compile, and the first call");
  row("steady", format_seconds(steady),
      fmt::format("median of {} calls; the fastest took {}", samples.size(), format_seconds(samples.front())));
  row("temporaries", format_bytes(temporary_bytes), "beside the inputs and outputs");
}

}  // namespace hotstart::cli
