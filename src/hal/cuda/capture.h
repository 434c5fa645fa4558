#pragma once

#include <memory>
#include <utility>

#include "hal/cuda/context.h"
#include "hal/tracing.h"

namespace hotstart::hal::cuda {

/// What a Capture returns.
struct CapturedGraph {
  Handle graph;  // Null if nothing was queued.
};

/// Traces by stream capture, on a stream of its own, so that a spoiled capture harms no work. One thread uses it at a
/// time.
class Capture final : public Tracer {
 public:
  /// `mode` is the driver's: whether a call of this thread's that no graph can repeat spoils the capture.
  Capture(std::shared_ptr<Context> context, int mode) : context_(std::move(context)), mode_(mode) {}

  void* begin() override;
  std::shared_ptr<void> end() override;

 private:
  std::shared_ptr<Context> context_;
  int mode_;
  Handle stream_;
};

}  // namespace hotstart::hal::cuda
