#pragma once

// Gives programs the targets of their custom calls. Registrations belong to the process and last until it ends. A
// target must be registered before a program that names it is compiled. Any thread may call these functions.

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "hotstart/result.h"
#include "hotstart/status.h"

#pragma GCC visibility push(default)
namespace hotstart {

/// Each stage is an XLA_FFI_Handler, cast to `void*`: what XLA_FFI_DEFINE_HANDLER_SYMBOL defines.
struct FfiHandler {
  void* instantiate = nullptr;
  void* prepare = nullptr;
  void* initialize = nullptr;
  void* execute = nullptr;  // The only one that is required.
  /// XLA_FFI_Handler_Traits, beside those that the handler declares itself.
  uint32_t traits = 0;
};

/// `platform` is "cpu", "cuda", "rocm", "opencl", or another of XLA's names for those. A target for "hotstart" stands
/// before one for "cpu". A GPU that has no target of its own calls the CPU's, with copies of the buffers.
Status register_ffi_target(std::string_view name, const FfiHandler& handler, std::string_view platform = "cpu");

/// For states and user data. `id` is the `type_id` of the type's static TypeId, and is given a value if it is zero.
/// `deleter` destroys a state.
Status register_ffi_type(std::string_view name, int64_t& id, void (*deleter)(void*) = nullptr);

/// Loads a shared library for good. It may register its handlers and types through XLA_FFI_GetApi(), which every
/// executable that links Hotstart exports. An FFI target that is not registered is then taken to be the library's
/// `extern "C"` function of that name.
Status load_library(const std::filesystem::path& path);
/// An `extern "C"` function of a loaded library, to register under another name, as a stage, or as a legacy target.
Result<void*> find_function(std::string_view symbol);

/// Deprecated: a function in the convention that the call's `api_version`, 1, 2 or 3, names. `is_capturable` promises
/// that a GPU's function only queues work on its stream, and the same for the same addresses, so it may be captured
/// once.
Status register_legacy_target(std::string_view name, void* function, std::string_view platform = "cpu",
                              bool is_capturable = false);

}  // namespace hotstart
#pragma GCC visibility pop
