#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "ffi/user_data.h"
#include "hal/buffer.h"
#include "hal/command_buffer.h"
#include "hal/executable.h"
#include "hal/semaphore.h"
#include "hotstart/types.h"

namespace hotstart::collective {
class Seat;
}

namespace hotstart::hal {

namespace gpu {
class Toolchain;
}

/// The one queue operation. Once every wait is reached it commits, runs its commands, releases, lets go of all that it
/// holds, and signals. If a wait or one of those steps fails, it skips the rest and fails its signals with that status.
struct Submission {
  std::vector<Timepoint> waits;
  std::vector<Timepoint> signals;
  /// May be null.
  std::shared_ptr<const CommandBuffer> commands;
  /// By slot.
  std::vector<Buffer> bindings;
  /// Buffers from `Device::reserve` that get their memory, and that give it back. Work that waits its turn thus holds
  /// no temporaries.
  std::vector<Buffer> commit;
  std::vector<Buffer> release;
  Subnormals subnormals = Subnormals::Keep;
  /// If all waits are reached already, the work may run on the calling thread, before `submit` returns.
  bool allow_inline = false;
  /// A stop request fails the submission with Cancelled: at once if it waits, at its next command or loop iteration if
  /// it runs.
  std::stop_token stop;
  /// For its handlers. May be null.
  std::shared_ptr<const ffi::UserData> user_data;
  /// Not null if the work waits for that of other devices, and so never runs inline unless `allow_inline` says so.
  /// Entry points get it as it is.
  std::shared_ptr<collective::Seat> seat;
  /// Leaves the host's other threads to the devices that work beside this one.
  bool is_serial = false;
  /// If not null, it gets the time that the work took, before the signals.
  std::shared_ptr<std::atomic<int64_t>> nanoseconds;
};

/// Only semaphores order submissions, so a consumer may be submitted before its producer. Any thread may submit.
class Queue {
 public:
  virtual ~Queue() = default;

  /// Throws, and touches no semaphore, if the submission is malformed. Later failures go to its signals.
  virtual void submit(Submission submission) = 0;
};

struct DeviceInfo {
  /// The driver's name and the ordinal: "cpu:0".
  std::string name;
  std::string description;
};

enum class Placement : uint8_t {
  Device,  // The device's fastest memory, which the host may be unable to map.
  Host,    // Memory that both can reach.
};

/// Any thread may call a device. Its destruction cancels the work that waits or runs, and waits for no host call.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;
  /// Null for the CPU.
  virtual std::shared_ptr<gpu::Toolchain> toolchain() const { return nullptr; }
  /// For what a GPU leaves to the host. Null for the CPU, whose entry points are given theirs.
  virtual std::shared_ptr<ThreadPool> pool() const { return nullptr; }

  /// Lets this GPU's kernels and copies use the memory of `peer`, and returns whether they then can.
  virtual bool reach(Device& /*peer*/) { return false; }

  virtual int queue_count() const = 0;
  virtual Queue& queue(int index) = 0;

  /// Uninitialised bytes. Throws ResourceExhausted, naming the size, if they do not fit.
  virtual Buffer allocate(int64_t size, Placement placement) = 0;
  /// A buffer that has no memory until a submission commits it. It can be sliced, recorded and bound before then.
  virtual Buffer reserve(int64_t size) = 0;
  /// Uses the caller's memory in place. `release` may be empty; it is called once, by the last thread to hold the
  /// buffer.
  Buffer import_host(std::span<std::byte> memory, std::function<void()> release);

  /// Throws Unimplemented for a format that the device does not know.
  virtual std::shared_ptr<const Executable> load(const ExecutableImage& image) = 0;

  /// Throws if a command is malformed.
  virtual std::shared_ptr<const CommandBuffer> record(const Commands& commands) = 0;
};

}  // namespace hotstart::hal
