#pragma once

// The subcommands. Each prints to the standard output, and throws an Error to fail with a message.

#include <string>
#include <vector>

#include "hotstart/hotstart.h"

namespace hotstart::cli {

struct Settings {
  std::optional<std::string> device;
  DeviceOptions device_options;
  CompileOptions compile_options;
  std::optional<std::chrono::nanoseconds> timeout;
  std::string trace;  // The file to write one to, if any.
  std::vector<std::string> libraries;
  // Each is NAME or NAME=SYMBOL.
  std::vector<std::string> targets, gpu_targets;
  std::vector<std::string> legacy_targets, gpu_legacy_targets, capturable_legacy_targets;
};

/// A program, and the files or columns of its inputs.
struct Job {
  std::string program;
  std::vector<std::string> inputs;
};

struct BenchOptions {
  double warmup_seconds = 1;
  double sample_seconds = 0.4;
  bool json = false;
};

/// Loads the libraries, and registers the targets of custom calls that the settings name. The legacy ones come second.
void register_targets(const Settings& settings);
void register_legacy_targets(const Settings& settings);

/// Without a folder it prints a summary.
void run(const Settings& settings, const Job& job, const std::optional<std::string>& output_folder);

/// By default the file is named as the program is, with the extension .hotstart. Only a polymorphic program, or one
/// that will read columns, needs its inputs.
void compile(const Settings& settings, const Job& job, const std::optional<std::string>& output_file);

/// Returns whether some module ran and none failed.
bool check(Settings settings, const std::vector<std::string>& paths);

void bench(const Settings& settings, const Job& job, const BenchOptions& options);

/// Only a polymorphic program needs its inputs.
void emit(const Settings& settings, const Job& job, Stage stage);

/// Describes a Vortex file's `columns`, or else all of them.
void inspect_file(const Settings& settings, const std::string& path, const std::vector<std::string>& names);

void list_devices();

}  // namespace hotstart::cli
