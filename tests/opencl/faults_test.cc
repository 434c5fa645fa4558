// A fault at each call of OpenCL's in turn, through a whole life of a HAL device.

#include "opencl/loader/faults.h"

#include <set>

#include "hal/conformance.h"
#include "hal/gpu/capture.h"
#include "hal/gpu/device.h"
#include "hal/gpu/image.h"
#include "hal/opencl/api.h"
#include "hal/opencl/backend.h"

namespace hotstart::hal {
namespace {

using faulty_opencl::Faults;

Faults& faults() {
  decltype(&opencl_faults) function = nullptr;
  gpu::VendorLibrary({"libOpenCL.so.1"}).bind(function, "opencl_faults");
  return *function();
}

template <class T>
T get(T Faults::* member) {
  const std::scoped_lock lock(faults().mutex);
  return faults().*member;
}

void arm(int64_t nth) {
  const std::scoped_lock lock(faults().mutex);
  faults().calls_to_fault = nth;
  faults().struck.clear();
}

cl_device_id first_device() {
  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  opencl::check(opencl::cl().GetPlatformIDs(1, &platform, nullptr), "clGetPlatformIDs");
  opencl::check(opencl::cl().GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr), "clGetDeviceIDs");
  return device;
}

/// The driver keeps its backends for ever, so this has one of its own.
std::unique_ptr<Device> open(cl_device_id id) { return gpu::make_device({"opencl:0"}, opencl::make_backend(id), {}); }

/// The ints of the scenario's state.
enum Field : uint8_t { kIndex, kFlag, kSum, kConstant, kFill, kFields = 6 };

BufferRef field(Field first, int64_t count = 1) { return {Slot{0}, first * 4, count * 4}; }

/// After a failure, `play` takes up at the step that failed.
class Scenario {
 public:
  explicit Scenario(cl_device_id id) : id_(id) {}

  /// Throws if a step fails, and fails the test if a result is wrong.
  void play() {
    if (device_ == nullptr) device_ = open(id_);
    static constexpr std::array<int32_t, 1> kConstants = {42};
    if (constant_ == nullptr) constant_ = device_->toolchain()->upload(std::as_bytes(std::span(kConstants)));
    if (commands_ == nullptr) commands_ = device_->record(commands());
    replay();
  }

 private:
  Commands commands() const {
    const auto kernels = device_->load(gpu_test_kernels(device_->toolchain()));
    const auto dispatch = [&](Kernel kernel, Field from, Field to, int32_t n) {
      const auto bytes = std::as_bytes(std::span(&n, 1));
      return Dispatch{kernels, static_cast<int>(kernel), {field(from), field(to)}, {bytes.begin(), bytes.end()}};
    };
    const auto fetch = [from = constant_.get()](gpu::Context& c) { c.add(gpu::Transfer{c.bindings[0], from, 4}); };
    const BufferRef host = {Slot{1}, 0, kFields * 4};
    const Case choice = {field(kIndex), {{dispatch(Kernel::AddConstant, kSum, kSum, 10)}, {}}};
    return {Copy{host, field(kIndex, kFields)}, Fill{field(kFill, 2), uint64_t{2} << 32 | 1, 8},
            Dispatch{device_->load(gpu::image_of({{"fetch", fetch}})), 0, {field(kConstant)}},
            While{{dispatch(Kernel::Less, kIndex, kFlag, 1)},
                  {Slot{0}, kFlag * 4, 1},
                  {choice, dispatch(Kernel::AddConstant, kIndex, kIndex, 1)}},
            Copy{field(kIndex, kFields), host}};
  }

  void replay() {
    Ints values(kFields);
    const Buffer host = device_->import_host(std::as_writable_bytes(std::span(values)), nullptr);
    const Buffer state = device_->allocate(kFields * 4, Placement::Device);
    const Timepoint done = new_timepoint();
    device_->queue(0).submit({.signals = {done}, .commands = commands_, .bindings = {state, host}});
    const Status status = outcome(done);
    ASSERT_NE(status.code(), StatusCode::DeadlineExceeded);
    require(status);
    EXPECT_EQ(values, (Ints{1, 0, 10, 42, 1, 2}));
  }

  cl_device_id id_;
  std::unique_ptr<Device> device_;
  std::shared_ptr<const void> constant_;
  std::shared_ptr<const CommandBuffer> commands_;
};

TEST(OpenCl, AFaultAtAnyCallGivesAnErrorOrTheResultAndLeavesTheDeviceUsable) {
  cl_device_id id = first_device();
  std::set<std::string> struck;
  for (int64_t nth = 1; !HasFailure() && !struck.contains(""); ++nth) {
    arm(nth);
    {
      Scenario scenario(id);
      if (const Status first = refusal([&] { scenario.play(); }); !first.ok()) {
        EXPECT_NE(get(&Faults::struck), "") << first.message();
        EXPECT_EQ(refusal([&] { scenario.play(); }), Status()) << "after " << first.message();
      }
    }
    EXPECT_THAT(get(&Faults::live), ::testing::IsEmpty()) << "after call " << nth << ", " << get(&Faults::struck);
    struck.insert(get(&Faults::struck));
    RecordProperty("calls", int(nth - 1));
  }
  arm(0);
  EXPECT_THAT(struck,
              ::testing::IsSupersetOf({"clCreateContext", "clSVMAlloc", "clBuildProgram", "clCreateKernel",
                                       "clEnqueueNDRangeKernel", "clEnqueueSVMMemFill", "event", "clReleaseContext"}));
}

TEST(OpenCl, AnUploadThatIsShortOfMemoryGetsWhatThePoolKeeps) {
  const std::unique_ptr<Device> device = open(first_device());
  for (const int64_t size : {1 << 10, 1 << 20}) device->allocate(size, Placement::Device);
  EXPECT_EQ(get(&Faults::live)["SVM block"], 2);
  arm(1);
  const auto constant = device->toolchain()->upload(std::as_bytes(std::span("constant")));
  EXPECT_EQ(get(&Faults::struck), "clSVMAlloc");
  EXPECT_EQ(get(&Faults::live)["SVM block"], 1);
}

}  // namespace
}  // namespace hotstart::hal
