#include "hal/cuda/capture.h"

namespace hotstart::hal::cuda {

void* Capture::begin() {
  if (stream_ == nullptr) stream_ = context_->make_stream();
  context_->lend();
  context_->begin_capture();
  const Call<int(void*, int)>& begin_capture = context_->api().begin_capture;
  const int result = begin_capture.unchecked(stream_.get(), mode_);
  if (result != 0) context_->end_capture();
  begin_capture.check(result);
  return stream_.get();
}

std::shared_ptr<void> Capture::end() {
  const Api& api = context_->api();
  const Context::Scope scope(*context_, std::nothrow);
  void* graph = nullptr;
  const int result = api.end_capture.unchecked(stream_.get(), &graph);
  context_->end_capture();
  Handle owner = graph != nullptr ? context_->own(graph, api.destroy_graph) : nullptr;
  try {
    api.end_capture.check(result);
  } catch (const CallError& error) {
    stream_ = nullptr;  // HIP leaves it unable to capture again.
    throw Error(StatusCode::FailedPrecondition,
                fmt::format("the call could not be captured; it may only queue work on its stream, and must not wait "
                            "for the device or allocate: {}",
                            error.what()));
  }
  size_t nodes = 0;
  api.get_nodes(graph, nullptr, &nodes);
  return std::make_shared<CapturedGraph>(CapturedGraph{nodes > 0 ? std::move(owner) : nullptr});
}

}  // namespace hotstart::hal::cuda
