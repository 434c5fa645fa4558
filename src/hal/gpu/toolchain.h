#pragma once

// How code and its constant data get onto a GPU.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "base/gpu_abi.h"
#include "hotstart/types.h"

namespace hotstart::hal::gpu {

/// A loaded kernel. It keeps its module alive, and may outlive its toolchain.
class Kernel {
 public:
  explicit Kernel(GpuKernelInfo info) : info_(std::move(info)) {}
  virtual ~Kernel() = default;
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;

  const GpuKernelInfo& info() const { return info_; }

 private:
  GpuKernelInfo info_;
};

/// Those of one module, in the order of its GpuSource.
using Kernels = std::vector<std::shared_ptr<const Kernel>>;

struct Traits {
  GpuLanguage language = GpuLanguage::Cuda;
  /// Whether its streams take a Gemm. Asking may load the vendor's library, which is slow.
  std::function<bool()> has_blas = [] { return false; };
  /// Roughly how many threads take a step at once.
  int lanes = 8192;
};

struct BuildOptions {
  Subnormals subnormals = Subnormals::Keep;
  /// For code that every process needs: the binary is kept in the user's cache folder.
  bool is_cached = false;
};

/// One for each physical device, shared by all who have opened it. Any thread may call it, and several at once. Its
/// functions throw an Error.
class Toolchain {
 public:
  Toolchain() = default;
  virtual ~Toolchain() = default;
  Toolchain(const Toolchain&) = delete;
  Toolchain& operator=(const Toolchain&) = delete;

  virtual const Traits& traits() const = 0;

  virtual Kernels build(const GpuSource& source, const BuildOptions& options) = 0;
  /// Loads what the vendor's compiler made of `source` ahead of time, and ignores its text. Gives no kernels if the
  /// device cannot run the binary. A driver for which the build makes none need not define it.
  virtual Kernels load(std::span<const std::byte> /*binary*/, const GpuSource& /*source*/) { return {}; }
  /// Returns the device address of a copy, which is there when this returns.
  virtual std::shared_ptr<const void> upload(std::span<const std::byte> bytes) = 0;

  /// What `make` gave for the first call with this name. A failure is not kept.
  Kernels shared(const std::string& name, const std::function<Kernels()>& make);

 private:
  struct Shared {
    std::mutex mutex;
    Kernels kernels;
  };

  std::mutex mutex_;
  std::map<std::string, Shared> shared_;
};

}  // namespace hotstart::hal::gpu
