#include <algorithm>
#include <filesystem>

#include "api/settings.h"
#include "cli/common.h"

namespace hotstart::cli {
namespace {

namespace fs = std::filesystem;

struct Tally {
  int passed = 0;
  int failed = 0;
  int unsupported = 0;
  int without_assertions = 0;
};

/// A file stands for itself, and a folder for the .mlir files under it.
std::vector<fs::path> files_of(const std::vector<std::string>& paths) try {
  std::vector<fs::path> files;
  for (const std::string& path : paths) {
    if (!fs::exists(path)) throw Error(StatusCode::NotFound, fmt::format("{} does not exist", path));
    if (!fs::is_directory(path)) {
      files.emplace_back(path);
      continue;
    }
    const auto first = std::ssize(files);
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(path))
      if (entry.path().extension() == ".mlir" && !entry.is_directory()) files.push_back(entry.path());
    std::sort(files.begin() + first, files.end());
  }
  return files;
} catch (const fs::filesystem_error& error) {
  invalid({}, "cannot list {}: {}", error.path1().string(), error.code().message());
}

Status compile_and_run(const Device& device, const Program& program, const CompileOptions& options) {
  const Result<Executable> executable = Executable::compile(device, program, options);
  return executable.ok() ? executable->call({}).status() : executable.status();
}

/// `place` goes before a message that does not start with its own.
void report(const Status& status, const fs::path& file, const std::string& place, Tally& tally) {
  std::string message = status.message();
  if (!message.starts_with(file.string() + ":")) message = fmt::format("{}: {}", place, message);
  if (status.ok()) {
    ++tally.passed;
  } else if (status.code() == StatusCode::Unimplemented) {
    ++tally.unsupported;
    print(fmt::format("UNSUPPORTED {}\n", message.substr(0, message.find('\n'))));
  } else {
    ++tally.failed;
    print(fmt::format("FAILED {}\n", message));
  }
}

void check_file(const Device& device, const CompileOptions& options, const fs::path& file, Tally& tally) {
  const auto programs = Program::load_all(file);
  if (!programs.ok()) {
    report(programs.status(), file, file.string(), tally);
    return;
  }
  for (const Result<Program>& program : programs.value()) {
    if (!program.ok()) {
      report(program.status(), file, file.string(), tally);
    } else if (!program->has_assertions()) {
      ++tally.without_assertions;
      print(fmt::format("NO ASSERTION {}\n", program->place()));
    } else {
      report(compile_and_run(device, program.value(), options), file, program->place(), tally);
    }
  }
}

}  // namespace

bool check(Settings settings, const std::vector<std::string>& paths) {
  CompileOptions& options = settings.compile_options;
  options.fold_constants = false;  // A test's inputs are constants: folded, they would reach no kernel.
  options.subnormals = api::resolve_subnormals(options, Subnormals::Keep);
  options.isa = api::resolve(options).isa;  // A bad setting is one error, and not one for each module.
  const Device device = require(Device::open(settings.device, settings.device_options));

  Tally tally;
  for (const fs::path& file : files_of(paths)) check_file(device, options, file, tally);
  print(fmt::format("{} passed, {} failed, {} unsupported, {} without assertions\n", tally.passed, tally.failed,
                    tally.unsupported, tally.without_assertions));
  return tally.failed == 0 && tally.passed > 0;
}

}  // namespace hotstart::cli
