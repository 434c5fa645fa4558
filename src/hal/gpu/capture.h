#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "ffi/blame.h"
#include "hal/gpu/lane.h"

namespace hotstart::hal::gpu {

/// One run of a custom call against a stream that records.
class Capture final : private Tracer {
 public:
  using Call = std::function<Status(void* stream, Capture& capture)>;

  /// Adds to the lane, which has a tracer, what `traces` holds for these addresses or else what `call` now queues.
  static void replay(Lane& lane, Traces& traces, std::span<void* const> addresses, const ffi::Blame& blame,
                     const Call& call);

  /// Device memory that lasts as long as the recording.
  std::byte* allocate(int64_t size);

 private:
  struct Recorded {
    std::vector<std::shared_ptr<void>> memory;
    std::shared_ptr<void> recording;
  };

  Capture(Lane& lane, const ffi::Blame& blame) : lane_(lane), blame_(blame) {}

  void* begin() override;
  std::shared_ptr<void> end() override;

  Lane& lane_;
  const ffi::Blame& blame_;
  std::shared_ptr<Recorded> recorded_;
};

}  // namespace hotstart::hal::gpu
