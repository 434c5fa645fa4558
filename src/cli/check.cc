#include <algorithm>
#include <filesystem>

#include "api/settings.h"
#include "cli/common.h"
#include "cli/progress.h"

namespace hotstart::cli {
namespace {

namespace fs = std::filesystem;

bool is_program(const fs::directory_entry& entry) {
  const fs::path extension = entry.path().extension();
  return (extension == ".mlir" || extension == ".mlirbc" || extension == ".bc") && !entry.is_directory();
}

/// A file stands for itself, and a folder for the programs under it.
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
      if (is_program(entry)) files.push_back(entry.path());
    std::sort(files.begin() + first, files.end());
  }
  return files;
} catch (const fs::filesystem_error& error) {
  invalid({}, "cannot list {}: {}", error.path1().string(), error.code().message());
}

struct Tally {
  int passed = 0;
  int failed = 0;
  int unsupported = 0;
  int without_assertions = 0;
  int only_loaded = 0;
};

class Checker {
 public:
  Checker(const Settings& settings, Progress& progress)
      : settings_(settings), device_(open_device(settings)), progress_(progress) {}

  const Tally& tally() const { return tally_; }

  void check_file(const std::string& file) {
    progress_.start_step(file);
    Result<std::vector<Result<Program>>> programs = Program::load_all(file);
    if (!programs.ok()) return report_failure(programs.status(), file, file);
    for (Result<Program>& program : programs.value()) {
      program.ok() ? check_module(std::move(program).value(), file) : report_failure(program.status(), file, file);
    }
  }

 private:
  void check_module(Program program, const std::string& file) {
    const std::string place = program.place();
    const bool has_assertions = program.has_assertions();
    if (!has_assertions && (!program.has_entry() || !program.signature().inputs.empty())) {
      return report(tally_.only_loaded, "ONLY LOADED", place);
    }
    if (const Status status = run(std::move(program)); !status.ok()) return report_failure(status, file, place);
    if (!has_assertions) return report(tally_.without_assertions, "NO ASSERTION", place);
    ++tally_.passed;
  }

  Status run(Program program) const try {
    require(program.check_inputs({}));
    const Ensemble ensemble = program.ranks() == 1 ? Ensemble(device_) : Ensemble(settings_, program.ranks());
    ensemble.call(ensemble.compile(std::move(program), settings_.compile_options), ByRank(ensemble.devices().size()));
    return {};
  } catch (const Error&) {
    return current_exception_status();
  }

  /// `place` goes before a message that does not start with one in `file`.
  void report_failure(const Status& status, const std::string& file, const std::string& place) {
    std::string message = status.message();
    if (!message.starts_with(file + ":")) message = fmt::format("{}: {}", place, message);
    if (status.code() != StatusCode::Unimplemented) return report(tally_.failed, "FAILED", message);
    report(tally_.unsupported, "UNSUPPORTED", message.substr(0, message.find('\n')));
  }

  void report(int& count, std::string_view outcome, std::string_view details) {
    ++count;
    progress_.clear();
    print(fmt::format("{} {}\n", outcome, details));
  }

  const Settings& settings_;
  Device device_;
  Progress& progress_;
  Tally tally_;
};

}  // namespace

bool check(Settings settings, const std::vector<std::string>& paths) {
  CompileOptions& options = settings.compile_options;
  options.fold_constants = false;  // A test's inputs are constants: folded, they would reach no kernel.
  options.subnormals = api::with_environment(options).subnormals.value_or(Subnormals::Keep);
  options.isa = api::resolve(options).isa;  // A bad setting is one error, and not one for each module.

  const std::vector<fs::path> files = files_of(paths);
  Progress progress(files.size());
  Checker checker(settings, progress);
  for (const fs::path& file : files) checker.check_file(file);
  progress.clear();

  const Tally& tally = checker.tally();
  print(fmt::format("{} passed, {} failed, {} unsupported, {} without assertions, {} only loaded\n", tally.passed,
                    tally.failed, tally.unsupported, tally.without_assertions, tally.only_loaded));
  return tally.failed == 0 && tally.passed + tally.without_assertions > 0;
}

}  // namespace hotstart::cli
