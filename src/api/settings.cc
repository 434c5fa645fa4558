#include "api/settings.h"

#include <charconv>
#include <cstdlib>

#include "base/error.h"
#include "base/thread_pool.h"
#include "graph/collective.h"
#include "hal/driver.h"

namespace hotstart::api {
namespace {

constexpr int kMaxThreads = 1024;
constexpr std::chrono::seconds kDefaultTimeout{300};
/// A longer one is as good as none, and a deadline could overflow.
constexpr std::chrono::hours kMaxTimeout{24 * 365};

/// An empty variable counts as one that is not set.
template <class T>
std::optional<T> from_environment(const char* variable, T (*parse)(std::string_view, std::string_view)) {
  const char* text = std::getenv(variable);
  if (text == nullptr || *text == '\0') return std::nullopt;
  return parse(variable, text);
}

/// Empty for the CPU.
std::optional<GpuLanguage> language_of_device(std::string_view device) {
  std::string known;
  for (const hal::Driver* driver : hal::drivers()) {
    if (driver->name() == device.substr(0, device.find(':'))) return driver->language();
    if (!known.empty()) known += driver == hal::drivers().back() ? " or " : ", ";
    known += driver->name();
  }
  invalid({}, "the device must be {}, not '{}'", known, device);
}

int parse_count(std::string_view setting, std::string_view text, int most) {
  int count = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.begin(), end, count).ptr != end || count < 1 || count > most)
    invalid({}, "{} must be a whole number from 1 to {}, not '{}'", setting, most, text);
  return count;
}

}  // namespace

int parse_threads(std::string_view setting, std::string_view text) { return parse_count(setting, text, kMaxThreads); }

int parse_devices(std::string_view setting, std::string_view text) {
  return parse_count(setting, text, graph::kMaxRanks);
}

std::chrono::nanoseconds parse_seconds(std::string_view setting, std::string_view text) {
  double seconds = 0;
  if (std::from_chars(text.begin(), text.end(), seconds).ptr != text.end() || !(seconds > 0))
    invalid({}, "{} must be a number of seconds above 0, not '{}'", setting, text);
  return std::chrono::ceil<std::chrono::nanoseconds>(
      std::min<std::chrono::duration<double>>(std::chrono::duration<double>(seconds), kMaxTimeout));
}

Isa parse_isa(std::string_view setting, std::string_view text) {
  if (text == "baseline") return Isa::Baseline;
  if (text == "avx2") return Isa::Avx2;
  if (text == "avx512") return Isa::Avx512;
  invalid({}, "{} must be baseline, avx2 or avx512, not '{}'", setting, text);
}

Subnormals parse_subnormals(std::string_view setting, std::string_view text) {
  if (text == "flush") return Subnormals::Flush;
  if (text == "keep") return Subnormals::Keep;
  invalid({}, "{} must be flush or keep, not '{}'", setting, text);
}

DispatchMode parse_dispatch(std::string_view setting, std::string_view text) {
  if (text == "auto") return DispatchMode::Auto;
  if (text == "standalone") return DispatchMode::Standalone;
  if (text == "dynamic") return DispatchMode::Dynamic;
  invalid({}, "{} must be auto, standalone or dynamic, not '{}'", setting, text);
}

Calls parse_calls(std::string_view setting, std::string_view text) {
  if (text == "indirect") return Calls::Indirect;
  if (text == "direct") return Calls::Direct;
  invalid({}, "{} must be indirect or direct, not '{}'", setting, text);
}

std::chrono::nanoseconds parse_microseconds(std::string_view setting, std::string_view text) {
  uint32_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (end != text.end() || error != std::errc())
    invalid({}, "{} must be a whole number of microseconds, not '{}'", setting, text);
  return std::chrono::microseconds(count);
}

bool set_by_name(CompileOptions& options, std::string_view setting, std::string_view text, std::string_view prefix) {
  if (!setting.starts_with(prefix)) return false;
  const std::string_view name = setting.substr(prefix.size());
  if (name == "dispatch") {
    options.dispatch = parse_dispatch(setting, text);
  } else if (name == "calls") {
    options.calls = parse_calls(setting, text);
  } else if (name == "subnormals") {
    options.subnormals = parse_subnormals(setting, text);
  } else if (name == "isa") {
    options.isa = parse_isa(setting, text);
  } else {
    return false;
  }
  return true;
}

int resolve_threads(const DeviceOptions& options) {
  if (options.threads) return parse_threads("DeviceOptions::threads", std::to_string(*options.threads));
  return from_environment("HOTSTART_THREADS", parse_threads).value_or(available_cores());
}

int resolve_devices(int64_t otherwise) {
  const std::optional<int> chosen = from_environment("HOTSTART_DEVICES", parse_devices);
  return chosen ? *chosen : parse_devices("the number of CPU devices", std::to_string(otherwise));
}

std::chrono::nanoseconds resolve_timeout(std::optional<std::chrono::nanoseconds> timeout) {
  if (!timeout) return from_environment("HOTSTART_TIMEOUT", parse_seconds).value_or(kDefaultTimeout);
  if (timeout->count() <= 0) invalid({}, "a timeout must be above 0");
  return std::min<std::chrono::nanoseconds>(*timeout, kMaxTimeout);
}

CompileOptions with_environment(CompileOptions options) {
  if (!options.isa) options.isa = from_environment("HOTSTART_ISA", parse_isa);
  if (!options.subnormals) options.subnormals = from_environment("HOTSTART_SUBNORMALS", parse_subnormals);
  if (!options.dispatch) options.dispatch = from_environment("HOTSTART_DISPATCH", parse_dispatch);
  if (!options.calls) options.calls = from_environment("HOTSTART_CALLS", parse_calls);
  return options;
}

runtime::CompileOptions resolve(const CompileOptions& options, bool for_gpu) {
  runtime::CompileOptions resolved;
  if (for_gpu) {
    // Subnormals cost a GPU nothing, and a switch takes fewer of its registers than a table of pointers.
    resolved.subnormals = Subnormals::Keep;
    resolved.calls = Calls::Direct;
  }
  const CompileOptions chosen = with_environment(options);
  resolved.isa = chosen.isa.value_or(resolved.isa);
  resolved.subnormals = chosen.subnormals.value_or(resolved.subnormals);
  resolved.fold_constants = chosen.fold_constants;
  resolved.dispatch = chosen.dispatch.value_or(resolved.dispatch);
  resolved.calls = chosen.calls.value_or(resolved.calls);
  if (options.swap_after) resolved.tiering = {.hot_after = *options.swap_after, .in_background = false};
  return resolved;
}

runtime::CompileOptions resolve(const CompileOptions& options, Stage stage, std::string_view device) {
  const std::optional<GpuLanguage> shown = runtime::language_of(stage);
  const std::optional<GpuLanguage> gpu = device.empty() ? shown : language_of_device(device);
  if (stage >= Stage::Llvm && gpu != shown) invalid({}, "this stage shows another device's code than {}'s", device);
  runtime::CompileOptions resolved = resolve(options, gpu.has_value());
  resolved.gpu = gpu;
  return resolved;
}

}  // namespace hotstart::api
