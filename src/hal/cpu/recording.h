#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "hal/command_buffer.h"
#include "hal/cpu/image.h"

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
class Recording final : public CommandBuffer {
 public:
  explicit Recording(const Commands& commands);

  /// On the calling thread, with `bindings` checked. Returns a host call's error, or Ok at the end or an interrupt.
  Status replay(std::span<const Buffer> bindings, ThreadPool& pool, const std::atomic<uint32_t>& interrupt) const;

 private:
  struct Step {
    enum class Kind : uint8_t {
      Fill,         // `operand` is the pattern, repeated to 8 bytes.
      Update,       // `operand` indexes `data_`.
      Copy,         // From the first address to the second.
      Dispatch,     // `operand` indexes `data_`.
      HostCall,     // `operand` indexes `host_functions_`; `length` counts the bindings.
      Jump,         // To the step `operand`.
      JumpIfZero,   // Likewise.
      JumpIfAsked,  // Likewise, if the function `length` of `questions_` says so.
      Switch,       // To one of the `length` jumps that follow.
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

  struct alignas(16) DataUnit {
    std::array<std::byte, 16> bytes;
  };

  class Builder;

  std::vector<Step> steps_;
  std::vector<Use> uses_;
  std::vector<DataUnit> data_;
  std::vector<Buffer> fixed_;
  std::vector<std::shared_ptr<const Executable>> executables_;
  std::vector<decltype(HostCall::function)> host_functions_;
  std::vector<decltype(While::hands_over)> questions_;
  size_t max_host_bindings_ = 0;
};

}  // namespace hotstart::hal::cpu
