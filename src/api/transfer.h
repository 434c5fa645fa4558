#pragma once

// Moves the bytes of arrays between the host and a device, and between devices. These functions throw an Error.

#include <cstddef>
#include <span>

#include "api/state.h"

namespace hotstart::api {

/// Returns the device's own memory with the bytes in it.
hal::Buffer upload(const detail::DeviceState& device, std::span<const std::byte> bytes);
/// The same for a buffer that the device allocated in Placement::Host. On the CPU that is the result.
hal::Buffer upload(const detail::DeviceState& device, hal::Buffer staged);

/// Starts a copy to `bytes`, which have the array's size and last until the timepoint is reached or has failed. If the
/// array is ready, the calling thread makes the copy.
hal::Timepoint start_download(const detail::ArrayState& array, std::span<std::byte> bytes);

/// An aligned copy on the host of an array that is ready. It is made once, and lasts as long as `array`.
hal::Buffer mirror_of(const detail::ArrayState& array);
/// The bytes of an array that is ready: its own, or on a GPU its mirror's.
std::span<const std::byte> host_view(const detail::ArrayState& array);

/// Gives `copy`, which has its device and its type, a buffer that gets the value or the failure of `array`.
void start_copy(const detail::ArrayState& array, detail::ArrayState& copy);

}  // namespace hotstart::api
