#include "api/transfer.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace hotstart::api {
namespace {

/// A longer copy on one device, or to a GPU, is worth the hand-over to another thread.
constexpr int64_t kMaxInlineBytes = 4 << 20;

struct Transfer {
  hal::Buffer from, to;
  hal::Timepoint after;
  bool commits = false;  // Whether `to` is only reserved.
  bool allow_inline = true;
};

hal::Timepoint submit(hal::Device& device, const Transfer& transfer) {
  const int64_t bytes = transfer.from.size();
  hal::Timepoint done{std::make_shared<hal::Semaphore>()};
  hal::Submission submission{.signals = {done},
                             .commands = device.record({hal::Copy{{hal::Slot{0}, 0, bytes}, {hal::Slot{1}, 0, bytes}}}),
                             .bindings = {transfer.from, transfer.to},
                             .allow_inline = transfer.allow_inline};
  if (transfer.commits) submission.commit.push_back(transfer.to);
  if (!transfer.after.is_reached()) submission.waits.push_back(transfer.after);
  device.queue(0).submit(std::move(submission));
  return done;
}

void finish(const hal::Timepoint& timepoint) { require(timepoint.semaphore->wait(timepoint.value)); }

/// Another device's buffer, which the host can map, as one that `device` knows.
hal::Buffer shared_with(hal::Device& device, const hal::Buffer& buffer) {
  return device.import_host(buffer.map(), [buffer] {});
}

/// For work that reads the array: a donation must not overwrite it meanwhile.
const hal::Buffer& lend(const detail::ArrayState& array) {
  array.lent.store(true, std::memory_order_relaxed);
  return array.buffer;
}

}  // namespace

hal::Buffer upload(const detail::DeviceState& device, std::span<const std::byte> bytes) {
  if (device.is_gpu) {
    return upload(device, device.hal->import_host({const_cast<std::byte*>(bytes.data()), bytes.size()}, {}));
  }
  hal::Buffer buffer = device.hal->allocate(std::ssize(bytes), hal::Placement::Host);
  std::ranges::copy(bytes, buffer.map().begin());
  return buffer;
}

hal::Buffer upload(const detail::DeviceState& device, hal::Buffer staged) {
  if (!device.is_gpu) return staged;
  hal::Buffer buffer = device.hal->allocate(staged.size(), hal::Placement::Device);
  if (buffer.size() > 0) finish(submit(*device.hal, {.from = std::move(staged), .to = buffer}));
  return buffer;
}

hal::Timepoint start_download(const detail::ArrayState& array, std::span<std::byte> bytes) {
  hal::Device& device = *array.device->hal;
  return submit(device, {.from = lend(array), .to = device.import_host(bytes, {}), .after = array.ready});
}

hal::Buffer mirror_of(const detail::ArrayState& array) {
  const auto is_made = [&] { return array.mirror.size() == array.buffer.size(); };
  if (const std::scoped_lock lock(array.mirror_mutex); is_made()) return array.mirror;
  hal::Device& device = *array.device->hal;
  const hal::Buffer copy = device.allocate(array.buffer.size(), hal::Placement::Host);
  finish(submit(device, {.from = array.buffer, .to = copy}));
  const std::scoped_lock lock(array.mirror_mutex);
  if (!is_made()) array.mirror = copy;  // Another thread may have been quicker.
  return array.mirror;
}

std::span<const std::byte> host_view(const detail::ArrayState& array) {
  return array.device->is_gpu ? mirror_of(array).map() : array.buffer.map();
}

void start_copy(const detail::ArrayState& array, detail::ArrayState& copy) {
  hal::Device& source = *array.device->hal;
  hal::Device& target = *copy.device->hal;
  const int64_t bytes = array.buffer.size();
  Transfer last{.from = lend(array), .after = array.ready, .commits = true, .allow_inline = bytes <= kMaxInlineBytes};

  if (&source != &target && (array.device->is_gpu || copy.device->is_gpu)) {
    if (!array.device->is_gpu && array.ready.is_reached()) {
      last.from = shared_with(target, array.buffer);
    } else {
      // The bytes pass through the host. Those that are ready leave at once, since their device may be closed next.
      const hal::Buffer staged = target.allocate(bytes, hal::Placement::Host);
      last.after = submit(source, {.from = last.from, .to = shared_with(source, staged), .after = array.ready});
      last.from = staged;
    }
    if (!copy.device->is_gpu) {
      copy.buffer = last.from;
      copy.ready = last.after;
      return;
    }
  }
  copy.buffer = last.to = target.reserve(bytes);
  copy.ready = submit(target, last);
}

}  // namespace hotstart::api
