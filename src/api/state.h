#pragma once

// What the public handles point to. No submitted work holds any of it, so a device is never destroyed by its own
// threads.

#include <atomic>
#include <memory>
#include <stop_token>
#include <string>

#include "base/fork.h"
#include "base/thread_pool.h"
#include "base/types.h"
#include "hal/device.h"
#include "hotstart/hotstart.h"

namespace hotstart::detail {

class Turn;

struct DeviceState {
  std::shared_ptr<ThreadPool> pool;
  std::unique_ptr<hal::Device> hal;
  DeviceInfo info;
  /// If so, the host cannot map the buffers of its arrays; see api/transfer.h.
  bool is_gpu = false;
};

struct ArrayState {
  std::shared_ptr<const DeviceState> device;
  TensorType type;
  hal::Buffer buffer;
  hal::Timepoint ready;  // Without a semaphore, the bytes are there.
  std::string origin;    // The file that it was read from, if any, for messages.
  bool is_borrowed = false;
  bool is_unaligned = false;  // To its element's size. Only our own code may read it so.
  /// Whether it has been an input of a run, which may still be reading it.
  mutable std::atomic<bool> lent = false;
  /// On a GPU, or if it is unaligned, the copy that a view has made for the host.
  mutable hal::Buffer mirror;
  mutable Mutex mirror_mutex;
};

struct ExecutionState {
  std::shared_ptr<const DeviceState> device;
  hal::Timepoint done;
  std::stop_source stop;
};

/// For the library itself and for its other doors.
struct Access {
  template <class Handle>
  static const auto& state(const Handle& handle) {
    return handle.state_;
  }

  template <class Handle, class... Parts>
  static Handle make(Parts&&... parts) {
    return Handle(std::forward<Parts>(parts)...);
  }
};

Status wait_for(const hal::Timepoint& timepoint, std::optional<std::chrono::nanoseconds> timeout);
void when_reached(const hal::Timepoint& timepoint, ReadyCallback callback);

/// These two take bytes that are known to fit the type. The second is as Array::borrow, but for any alignment.
std::shared_ptr<ArrayState> copied_array(const std::shared_ptr<const DeviceState>& device, const TensorType& type,
                                         std::span<const std::byte> bytes);
std::shared_ptr<ArrayState> borrowed_array(const std::shared_ptr<const DeviceState>& device, const TensorType& type,
                                           std::span<const std::byte> bytes, std::function<void()> release);

/// Another device of the same hardware, which shares the threads of `device`.
Device open_beside(const Device& device);

struct Start {
  bool on_this_thread = false;
  std::shared_ptr<const ffi::UserData> user_data;
  /// A program that has collectives takes it, unless it is for one rank.
  Turn* turn = nullptr;
  /// The run also waits for this.
  hal::Timepoint after;
};

std::shared_ptr<const ffi::UserData> user_data_of(const RunOptions& options);

/// As Executable::run, but it throws. The caller drops `inputs` after a success, and may keep them after a failure.
Execution launch(const Executable& executable, std::span<const Array> inputs, const Start& start = {});

bool has_collectives(const Executable& executable);

/// Whether it prints or calls back, or may in some other way wait for anything.
bool may_block(const Executable& executable);

/// These two throw an Error that says what `signature` takes.
void check_input_count(const Signature& signature, size_t count);
void check_input_type(const Signature& signature, size_t index, const ArrayState& input);

}  // namespace hotstart::detail
