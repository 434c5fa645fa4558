#pragma once

// All that differs between the vendors' interfaces. hal/gpu/device.h makes a whole HAL device of it.
//
// Device memory has flat addresses. Every function throws an Error that names the vendor's call and its code, except
// for destructors and deleters, which ignore a failure. Whatever a backend makes may outlive it.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "hal/gpu/toolchain.h"
#include "hal/gpu/work.h"
#include "hal/tracing.h"

namespace hotstart::hal::gpu {

class Spares;

/// What a stream made of some work, to run the like again at less cost.
class Graph {
 public:
  virtual ~Graph() = default;
};

/// An in-order queue of the vendor's. One thread uses it at a time, though not always the same one. Its user keeps
/// alive all that the queued work names, and drains the stream before destroying it.
class Stream {
 public:
  virtual ~Stream() = default;

  /// Queues `work`, which is not empty. A stream with graphs makes `graph`, or brings it up to date, and launches it.
  /// `graph` is null or was made by some stream of this backend; no other stream still runs it. Returns false, with
  /// nothing queued, if the work has a Loop or a Switch and the vendor refuses it.
  virtual bool run(const Work& work, std::unique_ptr<Graph>& graph) = 0;
  /// Queue a copy that is not empty. The host's bytes are any memory, but pinned ones spare the vendor a copy.
  virtual void upload(void* to, std::span<const std::byte> from) = 0;
  virtual void download(std::span<std::byte> to, const void* from) = 0;

  /// Records the stream's event behind all that is queued.
  virtual void mark() = 0;
  /// Whether that event has happened. It never blocks, and throws if the work has failed.
  virtual bool is_reached() = 0;
  /// Blocks until nothing that was queued can touch memory any more. For the way out of a failure.
  virtual void drain() noexcept = 0;

  /// Whether `run` takes a Loop and a Switch. The first to ask may wait for the vendor to load code.
  virtual bool has_conditionals() const { return false; }
  /// For a custom call, which this thread makes next: a CUstream, a hipStream_t or a cl_command_queue.
  virtual void* native() = 0;
  /// Null if the vendor cannot capture.
  virtual Tracer* tracer() { return nullptr; }
};

/// Of all that a backend allocates, in bytes.
constexpr int64_t kMemoryAlignment = 256;

/// Memory with its addresses, each null if that side cannot reach it. The last copy of `owner` frees it.
struct Memory {
  std::byte* host = nullptr;
  std::byte* device = nullptr;
  std::shared_ptr<void> owner;
};

/// One for each physical device. Any thread may call it, even one whose Tracer records.
class Backend : public Toolchain {
 public:
  virtual int64_t memory_bytes() const = 0;
  /// Both take a positive size, and throw ResourceExhausted if it does not fit. Pinned memory has a host address, and
  /// wherever the vendor allows it a device address, through which a running kernel sees the host's writes.
  virtual Memory allocate_device(int64_t size) = 0;
  virtual Memory allocate_pinned(int64_t size) = 0;
  /// It frees these before it gives up for want of memory of its own: for code, constants or a library.
  virtual Spares& spares() = 0;

  /// As Device::reach, for another physical device.
  virtual bool reach(Backend& /*peer*/) { return false; }

  virtual std::unique_ptr<Stream> make_stream() = 0;
};

}  // namespace hotstart::hal::gpu
