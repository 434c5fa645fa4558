#include "hotstart/custom_calls.h"

#include "base/error.h"
#include "ffi/host.h"
#include "ffi/libraries.h"
#include "ffi/registry.h"
#include "ffi/target_table.h"

namespace hotstart {

Status register_ffi_target(std::string_view name, const FfiHandler& handler, std::string_view platform) try {
  const auto stage = [](void* function) { return reinterpret_cast<ffi::c::Handler*>(function); };
  ffi::register_handler(
      platform, name,
      {stage(handler.instantiate), stage(handler.prepare), stage(handler.initialize), stage(handler.execute)},
      handler.traits);
  return {};
} catch (...) {
  return current_exception_status();
}

Status register_ffi_type(std::string_view name, int64_t& id, void (*deleter)(void*)) try {
  ffi::register_type(name, id, deleter);
  return {};
} catch (...) {
  return current_exception_status();
}

Status load_library(const std::filesystem::path& path) try {
  ffi::load_library(path);
  return {};
} catch (...) {
  return current_exception_status();
}

Result<void*> find_function(std::string_view symbol) try {
  if (void* function = ffi::exported_function(symbol)) return function;
  return Status(StatusCode::NotFound, fmt::format("no loaded library exports a function named '{}'{}", symbol,
                                                  ffi::near_misses(symbol, ffi::exported_function_names())));
} catch (...) {
  return current_exception_status();
}

}  // namespace hotstart

/// XLA's headers declare it, and leave it to the runtime. It is weak so that a program can link XLA too.
extern "C" [[gnu::weak, gnu::visibility("default")]] const hotstart::ffi::c::Api* XLA_FFI_GetApi() {
  return &hotstart::ffi::api();
}
