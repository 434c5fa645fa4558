#pragma once

#include <array>
#include <chrono>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/ensemble.h"

namespace hotstart::cli {

/// Writes to the standard output at once, and throws an Error if that fails.
void print(std::string_view text);

/// With three digits and a unit: "1.25 ms", "48.0 kB".
std::string format_seconds(double seconds);
std::string format_bytes(int64_t bytes);

Device open_device(const Settings& settings);

/// "cpu:0, 4 threads", or "cuda:0".
std::string describe(const Device& device);
/// With the number of ranks, if there are several.
std::string describe(const Ensemble& ensemble);

/// For NAME or NAME=SYMBOL: the name, and the function in a loaded library. Throws an Error.
std::pair<std::string_view, void*> find_target(std::string_view flag_value);
/// The flags for a GPU's targets register them for all of these.
constexpr std::array kGpuPlatforms{"cuda", "rocm", "opencl"};

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// The job's program, specialised to its inputs if it names any.
Program program_for(const Job& job);

/// A job that is ready to run.
struct Prepared {
  Ensemble ensemble;
  std::vector<Executable> executables;
  ByRank inputs;
  double compile_seconds = 0;  // Reading the program included.
};

/// What to do when the job names no input file. Those of a polymorphic program cannot be made up.
enum class MissingInputs : uint8_t { Refuse, MakeUp };

Prepared prepare(const Settings& settings, const Job& job, MissingInputs missing);

}  // namespace hotstart::cli
