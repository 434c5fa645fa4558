#include "hal/cpu/driver.h"

#include <algorithm>
#include <array>
#include <string>

#include "base/cpu.h"
#include "base/error.h"
#include "base/fork.h"
#include "base/mapping.h"
#include "hal/cpu/image.h"
#include "hal/cpu/memory.h"
#include "hal/cpu/recording.h"
#include "hal/scheduler.h"

namespace hotstart::hal::cpu {
namespace {

/// One for the process, as its devices share one memory. Never destroyed: a buffer may die at any point of the exit.
MemoryPool& memory_pool() {
  static MemoryPool* const pool = [] {
    const int64_t limit = machine_memory();
    return new MemoryPool(limit, std::min(limit / 4, int64_t{4} << 30));
  }();
  return *pool;
}

class PooledAllocation : public Allocation {
 public:
  explicit PooledAllocation(int64_t size) : size_(size) {
    if (size < 0) invalid({}, "a buffer cannot have {} bytes", size);
  }
  ~PooledAllocation() override { release(); }

  void commit() {
    if (host_address_ == nullptr) host_address_ = memory_pool().take(size_);
  }

  void release() {
    if (host_address_ != nullptr) memory_pool().give_back(std::exchange(host_address_, nullptr), size_);
  }

 private:
  int64_t size_;
};

/// The one kind that submissions may commit and release.
class ReservedAllocation final : public PooledAllocation {
 public:
  using PooledAllocation::PooledAllocation;
};

ReservedAllocation& reservation_of(const Buffer& buffer) {
  auto* reserved = dynamic_cast<ReservedAllocation*>(buffer.allocation().get());
  if (reserved == nullptr) invalid({}, "only a buffer that the CPU has reserved can be committed or released");
  return *reserved;
}

Status execute(const Submission& submission, ThreadPool& pool, std::atomic<uint32_t>& interrupt) {
  for (const Buffer& buffer : submission.commit) reservation_of(buffer).commit();
  if (submission.commands) {
    const ScopedSubnormals mode(submission.subnormals);
    static auto* const alone = new ThreadPool(1);  // Never destroyed: work may run at any point of the exit.
    Status status = static_cast<const Recording&>(*submission.commands)
                        .replay(submission, submission.is_serial ? *alone : pool, interrupt);
    if (!status.ok()) return status;
  }
  for (const Buffer& buffer : submission.release) reservation_of(buffer).release();
  return {};
}

class CpuQueue final : public Queue {
 public:
  explicit CpuQueue(std::shared_ptr<ThreadPool> pool)
      : scheduler_([pool = std::move(pool)](const Submission& submission, std::atomic<uint32_t>& interrupt,
                                            const std::stop_token&) { return execute(submission, *pool, interrupt); }) {
  }

  void submit(Submission submission) override {
    if (submission.commands && dynamic_cast<const Recording*>(submission.commands.get()) == nullptr) {
      invalid({}, "the CPU cannot run a command buffer of another driver");
    }
    for (const Buffer& buffer : submission.commit) reservation_of(buffer);
    for (const Buffer& buffer : submission.release) reservation_of(buffer);
    scheduler_.submit(std::move(submission));
  }

 private:
  Scheduler scheduler_;
};

class CpuDevice final : public Device {
 public:
  CpuDevice(DeviceInfo info, std::shared_ptr<ThreadPool> pool) : info_(std::move(info)), queue_(std::move(pool)) {}

  const DeviceInfo& info() const override { return info_; }

  /// One is enough, since no submission holds up another.
  int queue_count() const override { return 1; }

  Queue& queue(int index) override {
    if (index != 0) invalid({}, "{} has no queue {}", info_.name, index);
    return queue_;
  }

  Buffer allocate(int64_t size, Placement /*placement*/) override {
    auto allocation = std::make_shared<PooledAllocation>(size);
    allocation->commit();
    return {std::move(allocation), size};
  }

  Buffer reserve(int64_t size) override { return {std::make_shared<ReservedAllocation>(size), size}; }

  std::shared_ptr<const Executable> load(const ExecutableImage& image) override {
    if (image.format != kCpuFormat) {
      throw Error(StatusCode::Unimplemented,
                  fmt::format("the CPU cannot load the format '{}', only '{}'", image.format, kCpuFormat));
    }
    const auto* code = std::any_cast<CpuCode>(&image.code);
    if (code == nullptr) invalid({}, "an image in the format '{}' holds no functions", kCpuFormat);
    return std::make_shared<LoadedCode>(*code);
  }

  std::shared_ptr<const CommandBuffer> record(const Commands& commands) override {
    return std::make_shared<Recording>(commands);
  }

 private:
  DeviceInfo info_;
  CpuQueue queue_;
};

class CpuDriver final : public Driver {
 public:
  std::string_view name() const override { return "cpu"; }

  std::vector<DeviceInfo> devices() const override {
    static constexpr std::array kLevels = {"baseline SIMD", "AVX2", "AVX-512"};
    const int cores = available_cores();
    return {{"cpu:0", fmt::format("{} core{}, {}, {:.1f} GiB", cores, cores == 1 ? "" : "s",
                                  kLevels.at(static_cast<size_t>(host_isa())),
                                  static_cast<double>(machine_memory()) / (1 << 30))}};
  }

  std::unique_ptr<Device> open(int ordinal, const DeviceOptions& options) const override {
    if (ordinal != 0) throw Error(StatusCode::NotFound, fmt::format("there is no device 'cpu:{}'", ordinal));
    const NoFork no_fork;
    memory_pool();
    return std::make_unique<CpuDevice>(devices().front(),
                                       options.pool ? options.pool : std::make_shared<ThreadPool>(available_cores()));
  }
};

}  // namespace

const Driver& driver() {
  static const CpuDriver instance;
  return instance;
}

}  // namespace hotstart::hal::cpu
