#include <algorithm>
#include <cmath>
#include <csignal>

#include "base/types.h"
#include "cli/common.h"

namespace hotstart::cli {
namespace {

template <class T>
std::string format_value(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    return fmt::format("{:.6g}", value);
  } else {
    return fmt::format("{}", value);
  }
}

/// All of a few values, or the ends of many.
template <class T>
std::string some_values(const std::vector<T>& values) {
  constexpr size_t kEnd = 4;
  std::string text;
  for (size_t i = 0; i < values.size(); ++i) {
    if (i == kEnd && values.size() > 2 * kEnd) {
      text += " ...";
      i = values.size() - kEnd;
    }
    text += " " + format_value<T>(values[i]);
  }
  return text;
}

/// NaNs are counted, and left out of the rest.
template <class T>
std::string statistics(const std::vector<T>& values) {
  T low{};
  T high{};
  long double sum = 0;
  size_t numbers = 0;
  for (const T value : values) {
    if (std::isnan(static_cast<double>(value))) continue;
    low = numbers == 0 ? value : std::min(low, value);
    high = numbers == 0 ? value : std::max(high, value);
    sum += value;
    ++numbers;
  }
  if (numbers == 0) return "all NaN";
  std::string text = fmt::format("min {}, max {}, mean {}", format_value(low), format_value(high),
                                 format_value(static_cast<double>(sum / numbers)));
  if (numbers < values.size()) text += fmt::format(", {} NaN", values.size() - numbers);
  return text;
}

std::string summary(const Array& array) {
  return with_type(array.type().element, [&]<class T>(T) {
    const std::vector<T> values = require(array.to_values<T>());
    std::string text = to_string(array.type()) + "\n";
    if (!values.empty()) text += fmt::format(" {}\n", some_values(values));
    if (values.size() > 1) text += fmt::format("  {}\n", statistics(values));
    return text;
  });
}

volatile std::sig_atomic_t deferred_signal = 0;

/// Holds back a signal that would end the process, so that no half-written temporary file stays behind.
class DeferredSignal {
 public:
  explicit DeferredSignal(int signal)
      : signal_(signal), former_(std::signal(signal, [](int caught) { deferred_signal = caught; })) {}
  ~DeferredSignal() {
    std::signal(signal_, former_);
    if (deferred_signal == signal_) std::raise(signal_);
  }
  DeferredSignal(const DeferredSignal&) = delete;
  DeferredSignal& operator=(const DeferredSignal&) = delete;

 private:
  int signal_;
  void (*former_)(int);
};

void save(const std::vector<Array>& outputs, const std::string& folder) {
  std::vector<NamedArray> named;
  named.reserve(outputs.size());
  for (const Array& output : outputs) named.push_back({fmt::format("output_{}", named.size()), output});
  const DeferredSignal interrupt(SIGINT);
  const DeferredSignal terminate(SIGTERM);
  require(Array::save(folder, named));
}

}  // namespace

void run(const Settings& settings, const Job& job, const std::optional<std::string>& output_folder) {
  Prepared prepared = prepare(settings, job, MissingInputs::Refuse);
  const Stopwatch running;
  const std::vector<Array> outputs = require(prepared.executable.call(std::move(prepared.inputs)));
  const double run_seconds = running.seconds();
  if (output_folder) {
    save(outputs, *output_folder);
    return;
  }
  for (size_t i = 0; i < outputs.size(); ++i) print(fmt::format("output {}: {}", i, summary(outputs[i])));
  print(fmt::format("compiled in {}, ran in {} on {}\n", format_seconds(prepared.compile_seconds),
                    format_seconds(run_seconds), describe(prepared.device)));
}

}  // namespace hotstart::cli
