// Random programs must give the reference's bits however they are compiled and run. HOTSTART_FUZZ=FIRST:COUNT picks
// other seeds than the few that run by default, and HOTSTART_FUZZ_DEVICE another GPU than OpenCL's first.

#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <sstream>

#include "base/cpu.h"
#include "fuzz/generator.h"
#include "fuzz/reference.h"
#include "graph/print.h"
#include "graph/verify.h"
#include "hal/driver.h"
#include "hal/gpu/toolchain.h"
#include "passes/passes.h"
#include "runtime/executable.h"
#include "runtime/lowering.h"

namespace hotstart::fuzz {
namespace {

struct Machine {
  std::shared_ptr<ThreadPool> pool;
  std::string name = "cpu";
  std::unique_ptr<hal::Device> device = hal::open_device(name, {pool});
};

struct Configuration {
  runtime::CompileOptions options;
  int threads = 1;
  bool on_gpu = false;
};

const Machine& gpu() {
  const char* name = std::getenv("HOTSTART_FUZZ_DEVICE");
  static const Machine machine{std::make_shared<ThreadPool>(2), name != nullptr ? name : "opencl"};
  return machine;
}

void wait_for(const hal::Timepoint& done) {
  if (const Status status = done.semaphore->wait(done.value); !status.ok()) throw std::runtime_error(status.message());
}

void copy(hal::Device& device, const hal::Buffer& from, const hal::Buffer& to) {
  const hal::Timepoint done{std::make_shared<hal::Semaphore>()};
  device.queue(0).submit(
      {.signals = {done}, .commands = device.record({hal::Copy{whole(from), whole(to)}}), .allow_inline = true});
  wait_for(done);
}

Tensor download(hal::Device& device, const TensorType& type, const hal::Buffer& buffer) {
  std::vector<std::byte> bytes(buffer.size());
  copy(device, buffer, device.import_host(bytes, nullptr));
  return tensor_of(type, bytes);
}

std::vector<Tensor> run(const Sample& sample, const Configuration& configuration) {
  static Machine one{std::make_shared<ThreadPool>(1)};
  static Machine several{std::make_shared<ThreadPool>(3)};
  const Machine& machine = configuration.on_gpu ? gpu() : configuration.threads == 1 ? one : several;
  const auto executable =
      runtime::Executable::compile({{sample.function}}, *machine.device, *machine.pool, configuration.options);
  std::vector<runtime::Argument> arguments;
  for (const Tensor& tensor : sample.arguments) {
    std::vector<std::byte> bytes = bytes_of(tensor);
    const bool donate = arguments.size() % 3 != 0;
    // As a safetensors file may have it.
    const int64_t odd =
        runtime::kKernelsReadUnaligned && !donate && configuration.threads > 1 && !configuration.on_gpu ? 1 : 0;
    const hal::Buffer buffer =
        machine.device->allocate(odd + std::ssize(bytes), hal::Placement::Device).slice(odd, std::ssize(bytes));
    copy(*machine.device, machine.device->import_host(bytes, nullptr), buffer);
    arguments.push_back({.buffer = buffer, .donate = donate});
  }
  const runtime::Execution execution = executable.launch(arguments, {.run_inline = true});
  wait_for(execution.done);
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].donate && sample.function.parameters[i].donated) continue;
    if (download(*machine.device, sample.arguments[i].type, arguments[i].buffer).elements !=
        sample.arguments[i].elements) {
      throw std::runtime_error(fmt::format("argument {} was overwritten", i));
    }
  }
  std::vector<Tensor> results;
  results.reserve(execution.results.size());
  for (size_t i = 0; i < execution.results.size(); ++i) {
    const TensorType& type = sample.function.type(sample.function.body.results[i]);
    INVARIANT(executable.result_types()[i].bytes() == type.bytes());
    results.push_back(download(*machine.device, type, execution.results[i]));
  }
  return results;
}

/// Empty if all bits agree, but for those of NaNs.
std::string difference(const std::vector<Tensor>& got, const std::vector<Tensor>& want) {
  for (size_t i = 0; i < want.size(); ++i) {
    for (size_t j = 0; j < want[i].elements.size(); ++j) {
      const Element a = got[i].elements[j];
      const Element b = want[i].elements[j];
      if (!is_same(a, b)) return fmt::format("element {} of result {} is {}, not {}", j, i, to_string(a), to_string(b));
    }
  }
  return "";
}

bool has_reference(uint64_t seed) { return seed % 2 != 0; }

/// The seed also picks the settings, so that many seeds cover all their combinations. Odd seeds round as written, and
/// are held against the reference; even ones round as the compiler likes, and are held against the plainest settings.
std::string fault_in(const Sample& sample, uint64_t seed) try {
  uint64_t state = seed;
  const auto below = [&](uint64_t count) { return ((state = hash_combine(state, count)) >> 20) % count; };
  // The least f8E8M0FNU is a subnormal F32, and as the type has no zero, what flushing makes of it is open.
  const auto has_no_zero = [](const TensorType& type) { return type.element == ElementType::F8E8M0FNU; };
  const bool flushes =
      below(2) == 0 && !(has_reference(seed) && std::ranges::any_of(sample.function.types, has_no_zero));
  const runtime::CompileOptions plain{.dispatch = DispatchMode::Dynamic,
                                      .subnormals = flushes ? Subnormals::Flush : Subnormals::Keep,
                                      .fold_constants = below(4) != 0,
                                      .change_rounding = !has_reference(seed),
                                      .verify = true};
  const auto varied = [&](DispatchMode mode) {
    Configuration configuration{plain, below(2) == 0 ? 1 : 3};
    configuration.options.dispatch = mode;
    configuration.options.isa = std::array{Isa::Baseline, Isa::Avx2, Isa::Avx512, Isa::Avx512}[below(4)];
    configuration.options.calls = below(2) == 0 ? Calls::Indirect : Calls::Direct;
    configuration.options.loop_kernels = below(4) != 0;
    // After a few launches or iterations.
    configuration.options.tiering = {std::chrono::nanoseconds(below(500)), /*in_background=*/false};
    configuration.options.verify = false;
    return configuration;
  };
  const std::vector<Tensor> expected = run(sample, {plain});
  if (!plain.change_rounding) {
    const ScopedSubnormals mode(plain.subnormals);
    const std::string fault = difference(expected, run_reference(sample.function, sample.arguments));
    if (!fault.empty()) return "against the reference, " + fault;
  }
  const auto has_loop = [](const graph::Op& op) { return op.is<graph::While>(); };
  const bool swaps = std::ranges::any_of(sample.function.body.ops, has_loop) && below(2) == 0;
  for (const DispatchMode mode : {DispatchMode::Dynamic, swaps ? DispatchMode::Auto : DispatchMode::Standalone}) {
    const std::string fault = difference(run(sample, varied(mode)), expected);
    if (!fault.empty()) return fmt::format("in mode {}, {}", static_cast<int>(mode), fault);
  }
  return "";
} catch (const std::exception& error) {
  return error.what();
}

bool has_library_call(const graph::Region& region) {
  return std::ranges::any_of(region.ops, [](const graph::Op& op) {
    return op.is<graph::LibraryCall>() || std::ranges::any_of(op.regions, has_library_call);
  });
}

/// A GPU's tiers give the same bits. They are the CPU's too, but for a library call's sums, which have their own order,
/// and for what flushing makes of f64, which some GPUs leave alone.
std::string gpu_fault_in(const Sample& sample, uint64_t seed) try {
  uint64_t state = seed;
  const auto below = [&](uint64_t count) { return ((state = hash_combine(state, count)) >> 20) % count; };
  Configuration configuration{.options = {.dispatch = DispatchMode::Dynamic,
                                          .calls = Calls::Direct,
                                          .subnormals = seed % 64 >= 56 ? Subnormals::Flush : Subnormals::Keep,
                                          .fold_constants = below(4) != 0,
                                          .change_rounding = !has_reference(seed)},
                              .on_gpu = true};
  runtime::CompileOptions& options = configuration.options;
  const std::vector<Tensor> expected = run(sample, configuration);
  if (options.subnormals == Subnormals::Keep &&
      (has_reference(seed) || !has_library_call(passes::optimise({{sample.function}}, pass_options(options)).body))) {
    const std::string fault = difference(expected, run(sample, {options}));
    if (!fault.empty()) return "against the CPU, " + fault;
  }
  if (gpu().device->toolchain()->traits().language != GpuLanguage::OpenCl) {
    options.calls = Calls::Indirect;
    const std::string fault = difference(run(sample, configuration), expected);
    if (!fault.empty()) return "with indirect calls, " + fault;
  }
  const auto has_loop = [](const graph::Op& op) { return op.is<graph::While>(); };
  const bool swaps = std::ranges::any_of(sample.function.body.ops, has_loop) && below(3) == 0;
  options.calls = Calls::Direct;
  options.dispatch = swaps ? DispatchMode::Auto : DispatchMode::Standalone;
  options.loop_kernels = below(4) != 0;
  options.tiering = {std::chrono::microseconds(below(20)), /*in_background=*/false};
  const std::string fault = difference(run(sample, configuration), expected);
  return fault.empty() ? "" : fmt::format("in mode {}, {}", static_cast<int>(options.dispatch), fault);
} catch (const std::exception& error) {
  return error.what();
}

using Judge = std::string (*)(const Sample&, uint64_t seed);

/// The smallest part of the program that still fails: that which one value depends on, or else the whole.
std::string reduced_report(Sample sample, uint64_t seed, Judge judge) {
  const std::vector<graph::Op> ops = sample.function.body.ops;
  for (const graph::Op& op : ops) {
    Sample part = sample;
    part.function.body.results = op.results;
    for (graph::Parameter& parameter : part.function.parameters) parameter.aliased_result.reset();
    passes::remove_dead_code(part.function);
    if (judge(part, seed).empty()) continue;
    sample = std::move(part);
    break;
  }
  passes::remove_dead_code(sample.function);
  return fmt::format("seed {}: {}\n{}", seed, judge(sample, seed), graph::to_string(sample.function));
}

/// While it lives, a crash names the seed, and so does a program that takes minutes.
class Watch {
 public:
  explicit Watch(uint64_t seed) {
    message = fmt::format("seed {} has crashed or hung\n", seed);
    for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGALRM}) std::signal(signal, report);
    alarm(200);
  }
  ~Watch() { alarm(0); }
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;

 private:
  static void report(int signal) {
    std::ignore = write(STDERR_FILENO, message.data(), message.size());
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }

  static inline std::string message;
};

void fuzz(Judge judge, uint64_t count) {
  uint64_t first = 0;
  if (const char* range = std::getenv("HOTSTART_FUZZ")) {
    char colon = 0;
    ASSERT_TRUE(std::istringstream(range) >> first >> colon >> count) << "HOTSTART_FUZZ should be FIRST:COUNT";
  }
  int faults = 0;
  for (uint64_t seed = first; seed < first + count && faults < 5; ++seed) {
    const Watch watch(seed);
    const Sample sample = generate(seed, has_reference(seed));
    ASSERT_NO_THROW(graph::verify(sample.function)) << "seed " << seed;
    if (judge(sample, seed).empty()) continue;
    ++faults;
    ADD_FAILURE() << reduced_report(sample, seed, judge);
  }
}

TEST(Differential, RandomProgramsGiveTheSameBitsEveryWay) { fuzz(fault_in, 150); }

TEST(Differential, RandomProgramsGiveTheSameBitsOnAGpu) { fuzz(gpu_fault_in, 30); }

}  // namespace
}  // namespace hotstart::fuzz
