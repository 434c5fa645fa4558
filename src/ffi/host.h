#pragma once

// The table of functions through which a handler reaches the runtime, and what its opaque types are.

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>

#include "ffi/c_api.h"
#include "ffi/user_data.h"
#include "hotstart/status.h"

namespace hotstart::ffi {

/// What the handlers of one execution share.
struct Run {
  int64_t id = 0;
  int32_t device_ordinal = 0;
  int threads = 1;
  void* stream = nullptr;  // A GPU's native one.
  const UserData* user_data = nullptr;
};

/// One that no other execution in this process has.
int64_t next_run_id();

/// Where a GPU's handlers get scratch memory. Its owner takes it back, once the stream has done with it.
class DeviceMemory {
 public:
  /// `alignment` is a power of two. Throws an Error.
  virtual void* allocate(size_t size, size_t alignment) = 0;

 protected:
  ~DeviceMemory() = default;
};

/// What a handler left at one stage.
struct State {
  int64_t type = 0;
  std::shared_ptr<void> object;
};

struct c::Error {
  Status status;
};

/// It is freed when it has been both completed and awaited.
struct c::Future {
  std::atomic<bool> is_complete = false;
  std::atomic<int> owners = 2;
  Status status;
};

struct c::Context {
  int minor_version = 0;
  Stage stage = Stage::Instantiate;
  /// By Stage. Only that of `stage` may be written.
  std::array<State*, 3> states{};
  const Run* run = nullptr;  // Null while a call is instantiated.
  bool is_for_host = true;
  DeviceMemory* device_memory = nullptr;  // Null on the host, and while a call is instantiated.
};

const c::Api& api();

/// For our own handlers: whether the frame only asked for their metadata, which it then has.
inline bool answer_metadata(const c::CallFrame& frame) {
  const c::Extension* query = frame.header.extension;
  if (query == nullptr || query->type != c::Extension::kMetadata) return false;
  reinterpret_cast<const c::MetadataExtension*>(query)->metadata->version.minor = c::kNewestMinor;
  return true;
}

/// Gives the handler's error, or one for its exception, or else null.
std::unique_ptr<c::Error> invoke(c::Handler* handler, c::CallFrame& frame);

/// Blocks until the handler has completed `future`, which must not be used again.
Status await(c::Future* future);

}  // namespace hotstart::ffi
