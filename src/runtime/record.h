#pragma once

#include <cstdint>
#include <memory>

#include "base/source.h"
#include "hal/device.h"
#include "runtime/code.h"
#include "runtime/thunk.h"

namespace hotstart::runtime {

/// The binding table of an execution: the arguments, then the outputs, then the arena.
struct SlotLayout {
  uint32_t parameters = 0;
  /// The Donated and Result buffers, ascending.
  BufferIds outputs;

  SlotLayout(const Schedule& schedule, size_t parameter_count);

  uint32_t slot_of_output(BufferId output) const;
  uint32_t arena_slot() const { return parameters + static_cast<uint32_t>(outputs.size()); }
};

/// Records the whole schedule, and puts its constants on the device. The commands start by copying each Donated
/// buffer's argument to its output slot, which costs nothing when the caller binds the same memory to both. `source`
/// may be null.
std::shared_ptr<const hal::CommandBuffer> record(const Schedule& schedule, const SlotLayout& layout, Code code,
                                                 hal::Device& device, std::shared_ptr<const Source> source);

}  // namespace hotstart::runtime
