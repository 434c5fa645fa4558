#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "hal/executable.h"
#include "hal/gpu/work.h"

namespace hotstart::collective {
class Seat;
}

namespace hotstart::hal::gpu {

constexpr std::string_view kFormat = "gpu-launchers";

/// What an entry point works with, for the length of its call. Its work runs later, in the order of the calls here.
class Context {
 public:
  /// One device address for each binding.
  std::span<void* const> bindings;
  const void* constants = nullptr;
  Subnormals subnormals = Subnormals::Keep;
  /// The device address of the 32-bit word that asks open-ended loops to leave.
  const void* interrupt = nullptr;
  /// As in the submission.
  collective::Seat* seat = nullptr;

  virtual void add(Step step) = 0;
  /// Uninitialised device memory for the work of this call. Later commands get the same bytes.
  virtual void* scratch(int64_t size) = 0;

  // These wait for all earlier work.
  virtual void read(std::span<std::byte> to, const void* from) = 0;
  virtual void write(void* to, std::span<const std::byte> from) = 0;
  virtual void synchronise() = 0;

  /// For a loop on the host.
  virtual bool is_interrupted() const = 0;

 protected:
  ~Context() = default;
};

/// Host code that launches kernels. Several threads may call it at once. An exception fails the submission.
struct Entry {
  std::string name;
  std::function<void(Context&)> run;
  /// Whether `run` from now on gives the same work for the same addresses, never waits and need not be called each
  /// time, so that the device can repeat that work by itself. If this is empty, it never is.
  std::function<bool()> is_settled;
};

/// Runs `entry` as a part of another entry point, on other bindings than that one's.
inline void run_with(const Entry& entry, Context& context, std::span<void* const> bindings) {
  const std::span<void* const> own = std::exchange(context.bindings, bindings);
  entry.run(context);
  context.bindings = own;
}

inline ExecutableImage image_of(std::vector<Entry> entries) { return {std::string(kFormat), std::move(entries)}; }

}  // namespace hotstart::hal::gpu
