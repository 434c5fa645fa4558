#include "hal/device.h"

namespace hotstart::hal {
namespace {

class ImportedAllocation final : public Allocation {
 public:
  ImportedAllocation(std::byte* address, std::function<void()> release) : release_(std::move(release)) {
    host_address_ = address;
  }
  ~ImportedAllocation() override {
    if (release_) release_();
  }

 private:
  std::function<void()> release_;
};

}  // namespace

Buffer Device::import_host(std::span<std::byte> memory, std::function<void()> release) {
  return {std::make_shared<ImportedAllocation>(memory.data(), std::move(release)), std::ssize(memory)};
}

}  // namespace hotstart::hal
