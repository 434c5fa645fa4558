#pragma once

#include <memory>
#include <mutex>
#include <stop_token>
#include <vector>

#include "hal/device.h"
#include "hal/gpu/image.h"
#include "hal/gpu/resources.h"

namespace hotstart::hal::gpu {

class LoadedEntries final : public Executable {
 public:
  LoadedEntries(std::vector<Entry> entries, const Backend& backend);

  const Entry& entry(int index) const { return entries_[index]; }
  bool is_for(const Backend& backend) const { return backend_ == &backend; }

 private:
  std::vector<Entry> entries_;
  const Backend* backend_;
};

/// What a device tells the handlers that it calls.
struct Host {
  int ordinal = 0;
  int threads = 1;
};

/// The commands as they were given. It owns no stream: a replay borrows one, with a player that holds the graphs.
class Recording final : public CommandBuffer {
 public:
  Recording(const Commands& commands, std::shared_ptr<Resources> resources);
  ~Recording() override;

  bool is_for(const Backend& backend) const { return resources_->backend.get() == &backend; }

  /// On the calling thread, with the bindings checked. Whether it returns or throws, the device has done with them.
  void replay(const Submission& submission, const Host& host, const std::stop_token& stop) const;

 private:
  class Player;

  void adopt(const Commands& commands);

  std::shared_ptr<Resources> resources_;
  Commands commands_;
  std::vector<const FfiCall*> ffi_calls_;

  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Player>> idle_players_;
};

}  // namespace hotstart::hal::gpu
