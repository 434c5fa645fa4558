#include <new>
#include <thread>

#include "base/cpu.h"
#include "hal/conformance.h"
#include "hal/cpu/image.h"
#include "hal/cpu/memory.h"

namespace hotstart::hal {
namespace {

constexpr int64_t kMiB = 1 << 20;

Status run_on(Device& device, Submission submission) {
  const Timepoint done = new_timepoint();
  submission.signals = {done};
  device.queue(0).submit(std::move(submission));
  return outcome(done);
}

TEST(CpuDriver, RunsInlineOnlyIfAllowedAndRestoresTheCallersMode) {
  const auto device = open_device("cpu");
  std::thread::id ran_on;
  const auto commands = device->record({HostCall{[&](auto) {
    ran_on = std::this_thread::get_id();
    return Status();
  }}});
  for (const bool allowed : {false, true}) {
    const Timepoint reached{std::make_shared<Semaphore>(1), 1};
    ASSERT_EQ(
        run_on(*device,
               {.waits = {reached}, .commands = commands, .subnormals = Subnormals::Flush, .allow_inline = allowed}),
        Status());
    EXPECT_EQ(ran_on == std::this_thread::get_id(), allowed);
    EXPECT_EQ(current_subnormals(), Subnormals::Keep);
  }
}

TEST(CpuDriver, AnExceptionFromAnEntryFailsTheSubmission) {
  const auto device = open_device("cpu");
  const KernelEntry greedy = [](void* const*, const void*, const KernelContext*) { throw std::bad_alloc(); };
  const auto commands = device->record({Dispatch{device->load(cpu_image({{"greedy", greedy}}))}});
  for (const bool allowed : {false, true}) {
    EXPECT_EQ(run_on(*device, {.commands = commands, .allow_inline = allowed}).code(), StatusCode::ResourceExhausted);
  }
}

TEST(CpuDriver, CodeLivesAsLongAsARecordingOfIt) {
  const auto device = open_device("cpu");
  const KernelEntry nothing = [](void* const*, const void*, const KernelContext*) {};
  auto owner = std::make_shared<int>();
  const std::weak_ptr<int> code = owner;
  auto commands = device->record({Dispatch{device->load(cpu_image({{"nothing", nothing}}, std::move(owner)))}});
  EXPECT_FALSE(code.expired());
  ASSERT_EQ(run_on(*device, {.commands = std::move(commands)}), Status());
  EXPECT_TRUE(code.expired());
}

TEST(MemoryPool, ReusesABlockOfASimilarSize) {
  cpu::MemoryPool pool(64 * kMiB, 8 * kMiB);
  std::byte* block = pool.take(3 * kMiB);
  block[0] = std::byte{42};
  pool.give_back(block, 3 * kMiB);
  EXPECT_EQ(pool.kept_bytes(), 3 * kMiB);
  ASSERT_EQ(pool.take(3 * kMiB - 100), block);
  EXPECT_EQ(block[0], std::byte{42});
  EXPECT_EQ(pool.kept_bytes(), 0);
  pool.give_back(block, 3 * kMiB - 100);
}

TEST(MemoryPool, KeepsTheLatestBlocksWithinItsBound) {
  cpu::MemoryPool pool(64 * kMiB, 8 * kMiB);
  for (const int64_t size : {2 * kMiB, 3 * kMiB, 4 * kMiB, 16 * kMiB}) pool.give_back(pool.take(size), size);
  EXPECT_EQ(pool.kept_bytes(), 7 * kMiB);
}

TEST(MemoryPool, DropsBlocksThatNobodyHasWanted) {
  cpu::MemoryPool pool(64 * kMiB, 64 * kMiB, std::chrono::nanoseconds(0));
  for (const int64_t size : {2 * kMiB, 4 * kMiB, 3 * kMiB}) pool.give_back(pool.take(size), size);
  EXPECT_EQ(pool.kept_bytes(), 3 * kMiB);
}

TEST(MemoryPool, CountsBlocksInUseAgainstItsLimitAndDropsKeptOnesFirst) {
  cpu::MemoryPool pool(8 * kMiB, 8 * kMiB);
  std::byte* block = pool.take(5 * kMiB);
  EXPECT_THAT(refusal([&] { pool.take(4 * kMiB); }), Fails(StatusCode::ResourceExhausted, "4194304 bytes"));
  pool.give_back(block, 5 * kMiB);
  block = pool.take(4 * kMiB);
  EXPECT_EQ(pool.kept_bytes(), 0);
  pool.give_back(block, 4 * kMiB);
}

}  // namespace
}  // namespace hotstart::hal
