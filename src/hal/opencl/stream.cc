#include "hal/opencl/stream.h"

#include "base/error.h"
#include "base/utility.h"
#include "hal/opencl/program.h"

namespace hotstart::hal::opencl {
namespace {

/// The host polls one event, and learns of a failure from that alone. No command waits for an event and nothing has a
/// callback, because after a failure some runtimes never run either.
class Stream final : public gpu::Stream {
 public:
  Stream(cl_context context, cl_device_id device)
      : queue_(create("clCreateCommandQueueWithProperties", cl().CreateCommandQueueWithProperties, context, device,
                      nullptr)) {}

  bool run(const gpu::Work& work, std::unique_ptr<gpu::Graph>& /*graph*/) override {
    const Overloaded enqueue{
        [&](const gpu::Launch& launch) { static_cast<const Kernel&>(*launch.kernel).enqueue(queue_.get(), launch); },
        [&](const gpu::Transfer& transfer) { copy(transfer.to, transfer.from, transfer.bytes); },
        [&](const gpu::Set& set) {
          check(cl().EnqueueSVMMemFill(queue_.get(), set.to, &set.pattern, set.pattern_bytes, set.bytes, 0, nullptr,
                                       nullptr),
                "clEnqueueSVMMemFill");
        },
        [](const auto&) { UNREACHABLE(); },
    };
    for (const gpu::Step& step : work) std::visit(enqueue, step);
    return true;
  }

  // These start at once, since the host goes on to the next chunk.
  void upload(void* to, std::span<const std::byte> from) override {
    copy(to, from.data(), from.size());
    flush();
  }
  void download(std::span<std::byte> to, const void* from) override {
    copy(to.data(), from, to.size());
    flush();
  }

  void mark() override {
    cl_event event = nullptr;
    check(cl().EnqueueMarkerWithWaitList(queue_.get(), 0, nullptr, &event), "clEnqueueMarkerWithWaitList");
    event_.reset(event);
    flush();
  }

  bool is_reached() override {
    cl_int status = CL_COMPLETE;
    check(cl().GetEventInfo(event_.get(), CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, nullptr),
          "clGetEventInfo");
    if (status < 0) check(status, "the work of an OpenCL queue");
    return status == CL_COMPLETE;
  }

  void drain() noexcept override { cl().Finish(queue_.get()); }

  void* native() override { return queue_.get(); }

 private:
  void flush() { check(cl().Flush(queue_.get()), "clFlush"); }

  void copy(void* to, const void* from, size_t bytes) {
    check(cl().EnqueueSVMMemcpy(queue_.get(), CL_FALSE, to, from, bytes, 0, nullptr, nullptr), "clEnqueueSVMMemcpy");
  }

  Owned<cl_command_queue> queue_;
  Owned<cl_event> event_;
};

}  // namespace

std::unique_ptr<gpu::Stream> make_stream(cl_context context, cl_device_id device) {
  return std::make_unique<Stream>(context, device);
}

}  // namespace hotstart::hal::opencl
