#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <vector>

#include "hal/gpu/backend.h"
#include "hal/gpu/memory.h"

namespace hotstart::hal::gpu {

class Lane;

/// What all devices of one backend share. Any thread may use it.
class Resources {
 public:
  /// The same for as long as a device or a recording holds it.
  static std::shared_ptr<Resources> of(std::shared_ptr<Backend> backend);
  explicit Resources(std::shared_ptr<Backend> owner);
  ~Resources();

  const std::shared_ptr<MemoryPool>& pool(Side side) const { return pools_[static_cast<size_t>(side)]; }

  std::unique_ptr<Lane> take_lane();
  /// For a lane that has ended without a failure.
  void give_back(std::unique_ptr<Lane> lane);

  const std::shared_ptr<Backend> backend;

 private:
  const std::array<std::shared_ptr<MemoryPool>, 2> pools_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Lane>> idle_lanes_;
};

}  // namespace hotstart::hal::gpu
