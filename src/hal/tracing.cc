#include "hal/tracing.h"

#include <algorithm>

#include "base/error.h"

namespace hotstart::hal {

std::shared_ptr<void> Traces::find_or_trace(std::span<void* const> addresses, Tracer& tracer,
                                            const std::function<Status(void* stream)>& call) {
  const auto found = std::ranges::find_if(
      entries_, [&](const Entry& entry) { return std::ranges::equal(entry.addresses, addresses); });
  if (found != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, found);
    return found->recording;
  }

  void* const stream = tracer.begin();
  Status status;
  std::shared_ptr<void> recording;
  try {
    status = call(stream);
  } catch (...) {
    status = current_exception_status();
  }
  try {
    recording = tracer.end();
  } catch (...) {
    if (status.ok()) throw;
  }
  require(status);

  if (entries_.size() == kCapacity) entries_.pop_back();
  entries_.push_front({{addresses.begin(), addresses.end()}, recording});
  return recording;
}

}  // namespace hotstart::hal
