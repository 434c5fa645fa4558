// The command line, and how the process ends.

#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <sstream>

#include "api/settings.h"
#include "cli/common.h"
#include "cli/sweep/sweep.h"

namespace hotstart::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kBadUsage = 2;

/// Adds a flag whose value `parse` reads, as it reads the flag's environment variable.
template <class T>
void add_setting(CLI::App& command, const std::string& flag, const std::string& values, std::optional<T>& setting,
                 T (*parse)(std::string_view, std::string_view), const std::string& help) {
  const auto store = [flag, &setting, parse](const std::string& text) { setting = parse(flag, text); };
  command.add_option_function<std::string>(flag, store, help)->type_name(values);
}

void add_dispatch_flag(CLI::App& command, Settings& settings) {
  add_setting(command, "--dispatch", "auto|standalone|dynamic", settings.compile_options.dispatch, api::parse_dispatch,
              "Default: $HOTSTART_DISPATCH, or auto");
}

void add_compile_flags(CLI::App& command, Settings& settings,
                       const std::string& default_subnormals = "flush on the CPU and keep on a GPU") {
  add_setting(command, "--subnormals", "flush|keep", settings.compile_options.subnormals, api::parse_subnormals,
              "Default: $HOTSTART_SUBNORMALS, or " + default_subnormals);
  add_setting(command, "--isa", "baseline|avx2|avx512", settings.compile_options.isa, api::parse_isa,
              "A cap on the instruction set. Default: $HOTSTART_ISA, or none");
  add_dispatch_flag(command, settings);
}

std::string driver_names() { return fmt::format("{}", fmt::join(Device::drivers(), "|")); }

void add_device_flags(CLI::App& command, Settings& settings) {
  command.add_option("--device", settings.device, "One that `hotstart devices` lists. Default: cpu")
      ->type_name(driver_names() + "[:N]");
  add_setting(command, "--threads", "N", settings.device_options.threads, api::parse_threads,
              "Default: $HOTSTART_THREADS, or the cores that the process may use");
  add_setting(command, "--calls", "indirect|direct", settings.compile_options.calls, api::parse_calls,
              "How plans call their functions. Default: $HOTSTART_CALLS, or indirect on the CPU and direct on a GPU");
  add_setting(command, "--swap-after", "MICROSECONDS", settings.compile_options.swap_after, api::parse_microseconds,
              "For testing: after so long in a plan, wait for its kernel and go on in that");
  add_setting(command, "--timeout", "SECONDS", settings.timeout, api::parse_seconds,
              "The longest wait for another rank. Default: $HOTSTART_TIMEOUT, or 300");
  command.add_option("--trace", settings.trace, "Write a trace that Perfetto opens")
      ->envname("HOTSTART_TRACE")
      ->type_name("FILE");
}

void add_target_flags(CLI::App& command, Settings& settings) {
  const auto add = [&](const char* flag, std::vector<std::string>& values, const char* form, const char* help) {
    command.add_option(flag, values, help)->allow_extra_args(false)->type_name(form);
  };
  add("--library", settings.libraries, "FILE", "Load a shared library that has the targets of custom calls");
  add("--target", settings.targets, "NAME=SYMBOL", "Name an FFI handler of a library otherwise than by its symbol");
  add("--legacy-target", settings.legacy_targets, "NAME[=SYMBOL]", "Register a function in a deprecated convention");
  add("--gpu-target", settings.gpu_targets, "NAME[=SYMBOL]", "Register an FFI handler that works on a GPU's memory");
  add("--gpu-legacy-target", settings.gpu_legacy_targets, "NAME[=SYMBOL]", "Likewise, in a deprecated convention");
  add("--capturable-legacy-target", settings.capturable_legacy_targets, "NAME[=SYMBOL]",
      "Likewise, if it is safe to capture");
}

void add_job(CLI::App& command, Job& job) {
  command
      .add_option("PROGRAM", job.program,
                  "StableHLO text, a portable artifact, a jax.export file, a compiled file or kernel IR")
      ->required()
      ->type_name("");
  command
      .add_option("INPUT", job.inputs,
                  "The arguments in order: .npy and .npz files, FILE.safetensors[:NAME] and "
                  "FILE.vortex:COLUMN[:BEGIN..END][:valid]")
      ->type_name("");
}

void add_seconds(CLI::App& command, const std::string& flag, double& seconds, const std::string& help) {
  const auto store = [flag, &seconds](double value) {
    if (!std::isfinite(value) || value < 0) invalid({}, "{} must be a number of seconds, not {}", flag, value);
    seconds = value;
  };
  command.add_option_function<double>(flag, store, fmt::format("{}. Default: {}", help, seconds))->type_name("SECONDS");
}

/// The short flags and their long names are nccl-tests'.
void add_sweep_flags(CLI::App& command, SweepOptions& options) {
  constexpr int64_t kMaxBytes = int64_t{1} << 40;
  const auto add = [&](const char* flags, auto& value, const char* help) {
    return command.add_option(flags, value, help)->capture_default_str();
  };
  const auto add_size = [&](const char* flags, int64_t& bytes, const char* help) {
    add(flags, bytes, help)
        ->transform(CLI::AsSizeValue(false).description(""))
        ->check(CLI::Range(int64_t{1}, kMaxBytes).description(""))
        ->type_name("BYTES");
  };
  const auto add_count = [&](const char* flags, auto& count, int least, int most, const char* help) {
    add(flags, count, help)->check(CLI::Range(least, most).description(""))->type_name("N");
  };
  add("COLLECTIVE", options.collectives,
      "all_reduce, reduce_scatter, reduce, all_gather, alltoall, alltoallv, broadcast, permute, sendrecv")
      ->type_name("");
  add_size("-b,--minbytes", options.min_bytes, "The smallest size, such as 8 or 64K");
  add_size("-e,--maxbytes", options.max_bytes, "The largest size");
  add_size("-i,--stepbytes", options.step_bytes, "Add this to each size, in place of a factor");
  add_count("-f,--stepfactor", options.step_factor, 2, 1 << 20, "Multiply each size by this");
  add("-d,--datatype", options.types, "Types, or all")->delimiter(',')->allow_extra_args(false)->type_name("TYPE,...");
  add("-o,--op", options.reductions, "sum, prod, min, max, avg, and, or, xor, or all")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("OP,...");
  add("-r,--root", options.root, "A rank, or all")->type_name("RANK");
  command
      .add_option_function<std::string>(
          "-g,--ngpus,--devices",
          [&options](const std::string& text) { options.devices = api::parse_devices("--devices", text); },
          "The ranks in this process. Default: $HOTSTART_DEVICES, or 2")
      ->envname("HOTSTART_DEVICES")
      ->type_name("N");
  add_count("-n,--iters", options.iterations, 1, 1 << 20, "The fewest iterations of the recorded loop");
  add_count("-w,--warmup_iters", options.warmups, 0, 1 << 20, "Iterations that are not timed");
  add_count("-m,--agg_iters", options.per_group, 1, 64,
            "Collectives in each iteration, which share a launch if they are small");
  add_count("-N,--run_cycles", options.cycles, 1, 1000, "Measurements of each row, of which the median counts");
  add_seconds(command, "--min-time", options.min_seconds, "Add iterations until a measurement lasts this long");
  add("-c,--check", options.checks, "Whether to check each result")->type_name("0|1");
  add("-J,--output_file", options.json, "Save the rows as JSON")->type_name("FILE");
  add("--versus", options.versus, "Also measure with calls=, dispatch= or isa=, and compare")
      ->type_name("SETTING=VALUE");
  add_count("--processes", options.processes, 1, 1 << 20, "How many take part");
  add_count("--process", options.process, 0, 1 << 20, "This one's number. The first prints the results");
  add("--rendezvous", options.rendezvous, "An empty folder that all processes can see")->type_name("DIR");
  add("--address", options.address, "This machine, as the others reach it")
      ->envname("HOTSTART_ADDRESS")
      ->type_name("HOST");
}

int bad_usage(const char* message) {
  std::fprintf(stderr, "hotstart: error: %s\nRun with --help for more information.\n", message);
  return kBadUsage;
}

/// The trace is written even if `work` fails.
void traced(const Settings& settings, const std::function<void()>& work) {
  if (settings.trace.empty()) return work();
  require(start_trace());
  try {
    work();
  } catch (...) {
    std::ignore = finish_trace(settings.trace);
    throw;
  }
  require(finish_trace(settings.trace));
}

int run_command_line(int argc, char** argv) {
  CLI::App app("Compiles and runs StableHLO programs.", "hotstart");
  app.set_version_flag("--version", fmt::format("hotstart {}", version()));
  app.require_subcommand(0, 1);
  Settings settings;
  Job job;

  std::optional<std::string> output_folder;
  CLI::App& run_command = *app.add_subcommand("run", "Run a program, and summarise or save its outputs");
  add_job(run_command, job);
  run_command.add_option("-o,--output", output_folder, "Write DIR/output_N.npy")->type_name("DIR");
  add_device_flags(run_command, settings);
  add_compile_flags(run_command, settings);
  add_target_flags(run_command, settings);

  std::optional<std::string> output_file;
  CLI::App& compile_command =
      *app.add_subcommand("compile", "Store a program with its kernels, so that it starts at full speed");
  add_job(compile_command, job);
  compile_command.add_option("-o,--output", output_file, "Default: PROGRAM with the extension .hotstart")
      ->type_name("FILE");
  add_device_flags(compile_command, settings);
  add_compile_flags(compile_command, settings);
  add_target_flags(compile_command, settings);

  std::vector<std::string> paths;
  CLI::App& check_command = *app.add_subcommand("check", "Run programs that carry `check` assertions");
  check_command.add_option("PATH", paths, "Files, and folders of .mlir, .mlirbc and .bc files")
      ->required()
      ->type_name("");
  add_device_flags(check_command, settings);
  add_compile_flags(check_command, settings, "keep");
  add_target_flags(check_command, settings);

  const std::map<std::string, Stage> stages = {
      {"graph", Stage::Graph}, {"fused", Stage::Fused},  {"thunks", Stage::Thunks}, {"kernel", Stage::Kernel},
      {"plan", Stage::Plan},   {"split", Stage::Split},  {"llvm", Stage::Llvm},     {"cuda", Stage::Cuda},
      {"hip", Stage::Hip},     {"opencl", Stage::OpenCl}};
  std::string stage;
  CLI::App& emit_command = *app.add_subcommand("emit", "Print a program at one stage of its compilation");
  add_job(emit_command, job);
  emit_command.add_option("--stage", stage)->required()->check(CLI::IsMember(stages))->type_name("STAGE");
  emit_command.add_option("--device", settings.device, "It need not be present. Default: that of the stage, or cpu")
      ->type_name(driver_names());
  add_compile_flags(emit_command, settings);

  BenchOptions bench_options;
  CLI::App& bench_command = *app.add_subcommand("bench", "Time a program, on random inputs if none are given");
  add_job(bench_command, job);
  add_seconds(bench_command, "--warmup", bench_options.warmup_seconds, "How long to run before measuring");
  add_seconds(bench_command, "--duration", bench_options.sample_seconds, "How long to measure");
  bench_command.add_flag("--json", bench_options.json, "Print one JSON object");
  add_device_flags(bench_command, settings);
  add_compile_flags(bench_command, settings);
  add_target_flags(bench_command, settings);

  std::string inspected;
  std::vector<std::string> columns;
  CLI::App& inspect_command =
      *app.add_subcommand("inspect", "Show a Vortex file's schema, its encodings and how each would be decoded");
  inspect_command.add_option("FILE", inspected, "A Vortex file")->required()->type_name("");
  inspect_command.add_option("COLUMN", columns, "Default: all")->type_name("");
  inspect_command.add_option("--device", settings.device, "It need not be present. Default: cpu")
      ->type_name(driver_names());
  add_dispatch_flag(inspect_command, settings);

  SweepOptions sweep_options;
  std::vector<std::string> saved_sweeps;
  CLI::App& sweep_command = *app.add_subcommand("sweep", "Time and check collectives, over sizes, types and ops");
  add_sweep_flags(sweep_command, sweep_options);
  sweep_command.add_option("--compare", saved_sweeps, "Only compare two saved sweeps")
      ->expected(2)
      ->type_name("BEFORE AFTER");
  add_device_flags(sweep_command, settings);
  sweep_command
      .add_option_function<std::string>(
          "-T", [&](const std::string& text) { settings.timeout = api::parse_seconds("-T", text); },
          "The same as --timeout")
      ->type_name("SECONDS");
  add_compile_flags(sweep_command, settings);

  const CLI::App& devices_command = *app.add_subcommand("devices", "List the devices, and say why a driver has none");

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {  // For help or the version.
    std::ostringstream text;
    app.exit(request, text);
    print(text.str());
    return 0;
  } catch (const CLI::ParseError& error) {
    return bad_usage(error.what());
  } catch (const Error& error) {
    return bad_usage(error.what());
  }

  register_targets(settings);
  register_legacy_targets(settings);
  bool succeeded = true;
  if (run_command) {
    traced(settings, [&] { run(settings, job, output_folder); });
  } else if (compile_command) {
    traced(settings, [&] { compile(settings, job, output_file); });
  } else if (check_command) {
    traced(settings, [&] { succeeded = check(settings, paths); });
  } else if (emit_command) {
    emit(settings, job, stages.at(stage));
  } else if (bench_command) {
    traced(settings, [&] { bench(settings, job, bench_options); });
  } else if (inspect_command) {
    inspect_file(settings, inspected, columns);
  } else if (sweep_command && !saved_sweeps.empty()) {
    succeeded = compare_sweeps(saved_sweeps[0], saved_sweeps[1]);
  } else if (sweep_command) {
    traced(settings, [&] { succeeded = sweep(settings, sweep_options); });
  } else if (devices_command) {
    list_devices();
  } else {
    std::fputs(app.help().c_str(), stderr);
    return kBadUsage;
  }
  return succeeded ? 0 : kFailure;
}

int exit_status(int argc, char** argv) try { return run_command_line(argc, argv); } catch (...) {
  const Status status = current_exception_status();
  const bool has_place = status.message().find(": error: ") != std::string::npos;
  std::fprintf(stderr, "%s%s\n", has_place ? "" : "hotstart: error: ", status.message().c_str());
  return kFailure;
}

}  // namespace
}  // namespace hotstart::cli

int main(int argc, char** argv) {
  // A closed pipe and a limit on file size become failed writes, which are reported and cleaned up.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  const int status = hotstart::cli::exit_status(argc, argv);
  std::fflush(nullptr);  // What the targets of custom calls have printed.
  // `exit` would wait for a kernel that is being compiled in the background.
  std::quick_exit(status);
}
