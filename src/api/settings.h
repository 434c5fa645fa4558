#pragma once

// The settings that have a flag and an environment variable. A parser throws an Error that names `setting`, the flag
// or variable that `text` came from.

#include <optional>
#include <string_view>

#include "hotstart/hotstart.h"
#include "runtime/options.h"
#include "runtime/stages.h"

namespace hotstart::api {

int parse_threads(std::string_view setting, std::string_view text);
int parse_devices(std::string_view setting, std::string_view text);
std::chrono::nanoseconds parse_seconds(std::string_view setting, std::string_view text);
Isa parse_isa(std::string_view setting, std::string_view text);
Subnormals parse_subnormals(std::string_view setting, std::string_view text);
DispatchMode parse_dispatch(std::string_view setting, std::string_view text);
Calls parse_calls(std::string_view setting, std::string_view text);
std::chrono::nanoseconds parse_microseconds(std::string_view setting, std::string_view text);

/// Sets "dispatch", "calls", "subnormals" or "isa", whose name follows `prefix` in `setting`. Returns false, and
/// changes nothing, for any other.
bool set_by_name(CompileOptions& options, std::string_view setting, std::string_view text,
                 std::string_view prefix = "");

/// These fill in what the caller left open: from the environment, or else with the default.
int resolve_threads(const DeviceOptions& options);
/// HOTSTART_DEVICES, or else `otherwise`.
int resolve_devices(int64_t otherwise);
std::chrono::nanoseconds resolve_timeout(std::optional<std::chrono::nanoseconds> timeout);
/// With its empty fields taken from the variables that are set.
CompileOptions with_environment(CompileOptions options);
runtime::CompileOptions resolve(const CompileOptions& options, bool for_gpu = false);
/// For printing `stage` as it is on `device`, which may be empty; see Program::emit.
runtime::CompileOptions resolve(const CompileOptions& options, Stage stage, std::string_view device);

}  // namespace hotstart::api
