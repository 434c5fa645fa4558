#include "hal/gpu/device.h"

#include <charconv>

#include "base/error.h"
#include "hal/gpu/recording.h"
#include "hal/scheduler.h"

namespace hotstart::hal::gpu {
namespace {

PooledAllocation& reservation_of(const Buffer& buffer) {
  auto* pooled = dynamic_cast<PooledAllocation*>(buffer.allocation().get());
  if (pooled == nullptr || !pooled->is_reserved()) {
    invalid({}, "only a buffer that a GPU has reserved can be committed or released");
  }
  return *pooled;
}

Status execute(const Submission& submission, const Host& host, const std::stop_token& stop) {
  for (const Buffer& buffer : submission.commit) reservation_of(buffer).commit();
  if (submission.commands) static_cast<const Recording&>(*submission.commands).replay(submission, host, stop);
  for (const Buffer& buffer : submission.release) reservation_of(buffer).release();
  return {};
}

Host host_of(const DeviceInfo& info, const DeviceOptions& options) {
  Host host{.threads = options.pool ? options.pool->threads() : available_cores()};
  const std::string_view ordinal = std::string_view(info.name).substr(info.name.find(':') + 1);
  std::from_chars(ordinal.begin(), ordinal.end(), host.ordinal);
  return host;
}

/// It is its own queue. One is enough, since submissions that run at once each have a stream.
class GpuDevice final : public Device, private Queue {
 public:
  GpuDevice(DeviceInfo info, std::shared_ptr<Resources> resources, const DeviceOptions& options)
      : info_(std::move(info)),
        resources_(std::move(resources)),
        pool_(options.pool ? options.pool : std::make_shared<ThreadPool>(available_cores())),
        // The scheduler's threads may linger, so they hold nothing of the vendor's.
        scheduler_([host = host_of(info_, options)](const Submission& submission, std::atomic<uint32_t>&,
                                                    const std::stop_token& stop) {
          return execute(submission, host, stop);
        }) {}

  const DeviceInfo& info() const override { return info_; }
  std::shared_ptr<Toolchain> toolchain() const override { return resources_->backend; }
  std::shared_ptr<ThreadPool> pool() const override { return pool_; }

  bool reach(Device& peer) override {
    const auto* other = dynamic_cast<const GpuDevice*>(&peer);
    return other != nullptr &&
           (other->resources_ == resources_ || resources_->backend->reach(*other->resources_->backend));
  }

  int queue_count() const override { return 1; }

  Queue& queue(int index) override {
    if (index != 0) invalid({}, "{} has no queue {}", info_.name, index);
    return *this;
  }

  Buffer allocate(int64_t size, Placement placement) override {
    const Side side = placement == Placement::Host ? Side::Host : Side::Device;
    auto allocation = std::make_shared<PooledAllocation>(resources_->pool(side), size, false);
    allocation->commit();
    return {std::move(allocation), size};
  }

  Buffer reserve(int64_t size) override {
    return {std::make_shared<PooledAllocation>(resources_->pool(Side::Device), size, true), size};
  }

  std::shared_ptr<const Executable> load(const ExecutableImage& image) override {
    if (image.format != kFormat) {
      throw Error(StatusCode::Unimplemented,
                  fmt::format("{} cannot load the format '{}', only '{}'", info_.name, image.format, kFormat));
    }
    const auto* entries = std::any_cast<std::vector<Entry>>(&image.code);
    if (entries == nullptr) invalid({}, "an image in the format '{}' holds no entry points", kFormat);
    return std::make_shared<LoadedEntries>(*entries, *resources_->backend);
  }

  std::shared_ptr<const CommandBuffer> record(const Commands& commands) override {
    return std::make_shared<Recording>(commands, resources_);
  }

 private:
  void submit(Submission submission) override {
    const auto* recording = dynamic_cast<const Recording*>(submission.commands.get());
    if (submission.commands && (recording == nullptr || !recording->is_for(*resources_->backend))) {
      invalid({}, "{} cannot run a command buffer of another device", info_.name);
    }
    for (const Buffer& buffer : submission.commit) reservation_of(buffer);
    for (const Buffer& buffer : submission.release) reservation_of(buffer);
    scheduler_.submit(std::move(submission));
  }

  DeviceInfo info_;
  std::shared_ptr<Resources> resources_;
  std::shared_ptr<ThreadPool> pool_;
  Scheduler scheduler_;
};

}  // namespace

std::unique_ptr<Device> make_device(DeviceInfo info, std::shared_ptr<Backend> backend, const DeviceOptions& options) {
  return std::make_unique<GpuDevice>(std::move(info), Resources::of(std::move(backend)), options);
}

}  // namespace hotstart::hal::gpu
