#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/fork.h"
#include "base/thread_pool.h"
#include "hal/cpu/image.h"
#include "hal/device.h"

namespace hotstart::hal::cpu {

class LoadedCode final : public Executable {
 public:
  explicit LoadedCode(CpuCode code);

  KernelEntry function(int entry) const { return code_.entries[entry].function; }

 private:
  CpuCode code_;
};

/// Commands as a flat list of steps, with jumps for control flow. A replay turns every buffer reference into an address
/// once, before the first step, so a step only indexes that table however often a loop comes by.
///
/// Steps run in order on one thread. Only a handler that returns a future overlaps with later ones, up to the first
/// that must follow it.
class Recording final : public CommandBuffer {
 public:
  explicit Recording(const Commands& commands);
  ~Recording() override;

  /// On the calling thread, with the bindings checked. Returns a call's error, or Ok at the end or an interrupt. It may
  /// set `interrupt`, to leave a kernel after an error. It allocates only if more replays run at once than ever before.
  Status replay(const Submission& submission, ThreadPool& pool, std::atomic<uint32_t>& interrupt) const;

 private:
  struct Step {
    enum class Kind : uint8_t {
      Fill,         // `operand` is the pattern, repeated to 8 bytes.
      Update,       // `operand` indexes `data_`.
      Copy,         // From the first address to the second.
      Dispatch,     // `operand` indexes `data_`, and `length` indexes `subroutines_`.
      HostCall,     // `operand` indexes `host_functions_`; `length` counts the bindings.
      FfiCall,      // `operand` indexes `ffi_sites_`.
      Await,        // Likewise; the future of that call, if it gave one.
      LegacyCall,   // `operand` indexes `legacy_sites_`.
      Jump,         // To the step `operand`.
      JumpIfZero,   // Likewise.
      JumpIfAsked,  // Likewise, if the function `length` of `questions_` says so.
      Switch,       // To one of the `length` jumps that follow.
      Return,       // From a subroutine, or from the whole.
    };

    Kind kind = Kind::Jump;
    uint32_t first_use = 0;
    int64_t length = 0;
    uint64_t operand = 0;
    KernelEntry function = nullptr;
  };

  struct Use {
    bool is_fixed = false;
    uint32_t buffer = 0;  // A slot, or an index into `fixed_`.
    int64_t offset = 0;
    int64_t length = 0;
  };

  struct FfiSite {
    std::shared_ptr<const ffi::CallSite> site;
    uint32_t first_use = 0;
  };

  struct alignas(16) DataUnit {
    std::array<std::byte, 16> bytes;
  };

  class Builder;
  class Player;

  std::vector<Step> steps_;
  std::vector<Use> uses_;
  std::vector<DataUnit> data_;
  std::vector<Buffer> fixed_;
  std::vector<std::shared_ptr<const Executable>> executables_;
  std::vector<std::vector<size_t>> subroutines_{1};  // The first step of each. Most dispatches share the empty list.
  std::vector<decltype(HostCall::function)> host_functions_;
  std::vector<FfiSite> ffi_sites_;
  std::vector<std::shared_ptr<const ffi::legacy::CallSite>> legacy_sites_;
  std::vector<decltype(While::hands_over)> questions_;
  size_t max_host_bindings_ = 0;

  mutable Mutex mutex_;
  mutable std::unique_ptr<Player> idle_players_;  // A list.
};

}  // namespace hotstart::hal::cpu
