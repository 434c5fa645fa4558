#include "hal/gpu/ffi_caller.h"

#include <algorithm>

#include "base/error.h"

namespace hotstart::hal::gpu {

using ffi::c::Stage;

bool FfiCaller::is_captured(const ffi::CallSite& site, const Lane& lane) {
  return !site.is_for_host() && site.has_trait(ffi::kCapturable) && lane.tracer() != nullptr;
}

void FfiCaller::prepare(Stage stage, Lane& lane, std::span<const Range> bindings, const ffi::Run& run) {
  lane_ = &lane;
  run_ = run;
  if (!site_.has_stage(stage)) return;
  const Side side = site_.is_for_host() ? Side::Host : Side::Device;
  std::vector<void*> addresses(bindings.size());
  std::ranges::transform(bindings, addresses.begin(), [&](const Range& range) { return range.start.on(side); });
  require(call(stage, addresses, side == Side::Device ? lane.stream().native() : nullptr));
}

void FfiCaller::execute(Lane& lane, std::span<const Range> bindings) {
  const Staging staging(lane, site_.is_for_host() ? Side::Host : Side::Device, bindings, site_.operand_count());
  if (is_captured(site_, lane)) {
    Capture::replay(lane, traces_, staging.addresses(), site_.blame(), [&](void* stream, Capture& capture) {
      capture_ = &capture;
      Status status = call(Stage::Execute, staging.addresses(), stream);
      capture_ = nullptr;
      return status;
    });
  } else {
    require(call(Stage::Execute, staging.addresses(), site_.is_for_host() ? nullptr : lane.stream().native()));
  }
  staging.write_back();
}

void FfiCaller::finish() {
  frame_.finish();
  memory_of_run_.clear();
}

Status FfiCaller::call(Stage stage, std::span<void* const> addresses, void* stream) {
  run_.stream = stream;
  is_executing_ = stage == Stage::Execute;
  const Status status = frame_.call(stage, addresses.data(), run_);
  return frame_.is_pending() ? frame_.wait() : status;
}

void* FfiCaller::allocate(size_t size, size_t alignment) {
  constexpr size_t kMaxBytes = size_t{1} << 60;
  if (size > kMaxBytes || alignment > kMaxBytes) {
    throw Error(StatusCode::ResourceExhausted, fmt::format("cannot allocate {} bytes of scratch memory", size));
  }
  const auto bytes =
      static_cast<int64_t>(std::max<size_t>(size, 1) + (alignment > size_t{kMemoryAlignment} ? alignment : 0));
  const std::scoped_lock lock(mutex_);
  std::byte* start = nullptr;
  if (capture_ != nullptr) {
    start = capture_->allocate(bytes);
  } else if (is_executing_) {
    start = lane_->scratch(bytes);
  } else {
    const Memory memory = lane_->resources().pool(Side::Device)->take(bytes);
    memory_of_run_.push_back(memory.owner);
    start = memory.device;
  }
  return start + -word_of(start) % alignment;
}

}  // namespace hotstart::hal::gpu
