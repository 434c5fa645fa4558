// Makes each allocation of a job fail in turn, on whichever thread it happens. The job must then end, with its right
// result or with ResourceExhausted, and leave the library fit for the next one.

#include <gtest/gtest.h>
#include <malloc.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <functional>
#include <new>
#include <utility>

#include "hardening/programs.h"
#include "hotstart/communicator.h"

namespace {

constexpr int64_t kNever = INT64_MAX / 2;
std::atomic<int64_t> allocations_left = kNever;
std::atomic<bool> stays_exhausted = false;
std::atomic<int64_t> bytes_left = kNever;
thread_local bool is_exempt = false;

/// It runs LLVM, which the last test covers.
bool is_background_compiler() {
  std::array<char, 16> name{};
  pthread_getname_np(pthread_self(), name.data(), name.size());
  return std::string_view(name.data()) == "hotstart-jit";
}

void* allocate(size_t size, size_t alignment = alignof(std::max_align_t)) noexcept {
  if (!is_exempt) {
    const int64_t left = allocations_left--;
    if ((left == 0 || (left < 0 && stays_exhausted)) && !is_background_compiler()) return nullptr;
  }
  void* memory = nullptr;
  if (std::cmp_greater(size, bytes_left.load()) && !is_background_compiler()) return nullptr;
  if (posix_memalign(&memory, std::max(alignment, sizeof memory), size) != 0) return nullptr;
  bytes_left -= static_cast<int64_t>(malloc_usable_size(memory));
  return memory;
}

void give_back(void* memory) noexcept {
  bytes_left += static_cast<int64_t>(malloc_usable_size(memory));
  std::free(memory);
}

void* or_throw(void* memory) {
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

}  // namespace

// NOLINTBEGIN(misc-new-delete-overloads, readability-inconsistent-declaration-parameter-name)
void* operator new(size_t size) { return or_throw(allocate(size)); }
void* operator new(size_t size, std::align_val_t to) { return or_throw(allocate(size, static_cast<size_t>(to))); }
void* operator new(size_t size, const std::nothrow_t&) noexcept { return allocate(size); }
void* operator new(size_t size, std::align_val_t to, const std::nothrow_t&) noexcept {
  return allocate(size, static_cast<size_t>(to));
}
void operator delete(void* memory) noexcept { give_back(memory); }
void operator delete(void* memory, size_t) noexcept { give_back(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { give_back(memory); }
void operator delete(void* memory, size_t, std::align_val_t) noexcept { give_back(memory); }
// NOLINTEND(misc-new-delete-overloads, readability-inconsistent-declaration-parameter-name)

namespace hotstart {
namespace {

/// For what the test itself allocates.
template <class F>
auto exempt(const F& f) {
  is_exempt = true;
  auto made = f();
  is_exempt = false;
  return made;
}

std::vector<Array> list_of(Array array) {
  return exempt([&] { return std::vector{std::move(array)}; });
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TRY(name, result) \
  auto name = result;     \
  if (!name.ok()) return name.status().code()
// NOLINTEND(bugprone-macro-parentheses)

StatusCode judge(const Array& output) {
  TRY(values, output.to_values<float>());
  return is_right(values.value()) ? StatusCode::Ok : StatusCode::DataLoss;
}

/// The parameter says whether all later allocations fail too.
class Exhaustion : public ::testing::TestWithParam<bool> {
 protected:
  static void fail_each(const std::function<StatusCode()>& job, StatusCode usual = StatusCode::Ok) {
    ASSERT_EQ(job(), usual);
    stays_exhausted = GetParam();
    int failures = 0;
    for (int64_t spared = 0, left = -1; left < 0; ++spared) {
      allocations_left = spared;
      const StatusCode code = job();
      left = allocations_left.exchange(kNever);
      ASSERT_TRUE(code == usual || (left < 0 && code == StatusCode::ResourceExhausted))
          << name_of(code) << " after " << spared << " allocations";
      failures += code != usual ? 1 : 0;
    }
    EXPECT_GT(failures, 0);
    EXPECT_EQ(job(), usual);
  }

  StatusCode compile_and_run(const Program& from, DispatchMode mode) const {
    TRY(executable, Executable::compile(device, from, {.dispatch = mode}));
    TRY(outputs, executable->call(list_of(input)));
    return judge(outputs.value()[0]);
  }

  Device device = Device::open("cpu", {.threads = 2}).value();
  Program program = Program::parse(kMixed).value();
  Array input = ones(device).value();
};

TEST_P(Exhaustion, OpeningADevice) {
  fail_each([] { return Device::open("cpu", {.threads = 2}).status().code(); });
}

TEST_P(Exhaustion, Reading) {
  const std::filesystem::path binaries = HOTSTART_TESTS_DIR "/api/binary";
  fail_each([] { return Program::parse(kMixed).status().code(); });
  fail_each([] { return Program::parse("func.func @main( {").status().code(); }, StatusCode::InvalidArgument);
  for (const auto& file : std::filesystem::directory_iterator(binaries)) {
    if (Program::load(file).ok()) fail_each([&] { return Program::load(file).status().code(); });
  }
}

TEST_P(Exhaustion, CompilingAndRunningPlans) {
  fail_each([&] { return compile_and_run(program, DispatchMode::Dynamic); });
}

TEST_P(Exhaustion, AChainOfRunsThatIsCancelled) {
  const Executable mixed = Executable::compile(device, program, {.dispatch = DispatchMode::Dynamic}).value();
  const Executable endless =
      Executable::compile(device, Program::parse(kEndless).value(), {.dispatch = DispatchMode::Dynamic}).value();
  fail_each([&] {
    TRY(fresh, ones(device));
    TRY(first, mixed.run(list_of(std::move(fresh).value())));
    TRY(copy, first->outputs()[0].copy_to(device));
    TRY(stuck, endless.run(list_of(copy.value())));
    const Result<Execution> after = mixed.run(list_of(stuck->outputs()[0]));
    const StatusCode code = judge(copy.value());
    stuck->cancel();
    if (!after.ok()) return after.status().code();
    const StatusCode last = after->wait().code();
    return last == StatusCode::Cancelled ? code : last;
  });
}

TEST_P(Exhaustion, CollectivesNeverMeetTheWrongCall) {
  const std::vector<Device> devices = Device::open_many("cpu", 2, {.threads = 2}).value();
  const std::array inputs{ones(devices[0]).value(), ones(devices[1]).value()};
  std::vector<Communicator> ranks;
  const auto sum = [&] {
    const std::array sums{ranks[0].all_reduce(inputs[0]), ranks[1].all_reduce(inputs[1])};
    StatusCode code = StatusCode::Ok;
    for (const Result<Array>& each : sums) {
      const StatusCode own = each.ok() ? each->wait().code() : each.status().code();
      if (own != StatusCode::Ok) code = own;
    }
    return code;
  };
  fail_each([&] {
    const int64_t left = allocations_left.exchange(kNever);
    // The former ranks are still in step, or say that they are not.
    if (ranks.empty() || sum() == StatusCode::ResourceExhausted)
      ranks = Communicator::create(devices, {}, {std::chrono::seconds(10)}).value();
    if (sum() != StatusCode::Ok) return StatusCode::DataLoss;
    allocations_left = left;
    return sum();
  });
}

TEST_P(Exhaustion, Files) {
  const std::filesystem::path folder = ::testing::TempDir() + "hotstart_memory_" + std::to_string(getpid());
  const std::filesystem::path file = folder / "x.npy";
  const std::vector<NamedArray> named{{"x", input}};
  fail_each([&] { return Array::save(folder, named).code(); });
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 1);
  fail_each([&] { return Array::load(device, file).status().code(); });
  std::filesystem::remove_all(folder);
}

INSTANTIATE_TEST_SUITE_P(OnceAndForGood, Exhaustion, ::testing::Bool());

// LLVM must never meet a failure, so here memory runs out by its amount, as it really does.
TEST(MemoryCap, CompilingKernels) {
  const Device device = Device::open("cpu", {.threads = 1}).value();
  const Program program = Program::parse(kMixed).value();
  int failures = 0;
  for (int64_t cap = 16;; cap += cap / 16, ++failures) {
    bytes_left = cap;
    const Result<Executable> executable = Executable::compile(device, program, {.dispatch = DispatchMode::Standalone});
    bytes_left = kNever;
    if (executable.ok()) {
      EXPECT_EQ(judge(executable->call({ones(device).value()}).value()[0]), StatusCode::Ok);
      break;
    }
    ASSERT_EQ(executable.status().code(), StatusCode::ResourceExhausted) << "with " << cap << " bytes";
  }
  EXPECT_GT(failures, 100);
}

}  // namespace
}  // namespace hotstart
