#pragma once

// Runs a routine on a GPU device and on the CPU, with the same operands.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "base/cpu.h"
#include "hal/driver.h"
#include "runtime/gpu/routines.h"

namespace hotstart::runtime::gpu {

struct Array {
  ElementType element;
  std::vector<std::byte> bytes;

  int64_t size() const { return std::ssize(bytes) / size_of(element); }
  Scalar at(int64_t i) const { return Scalar::load(element, bytes.data(), i); }
  void set(int64_t i, Scalar value) { std::memcpy(&bytes[i * size_of(element)], &value.bits, size_of(element)); }
};
using Arrays = std::vector<Array>;

class Rig {
 public:
  explicit Rig(std::string_view device) : device_(hal::open_device(device)) {}

  int64_t between(int64_t least, int64_t most) { return least + static_cast<int64_t>(random_() % (most - least + 1)); }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }

  /// Floats are in [low, 1), and integers have any bits.
  Arrays operands_for(const library::Routine& routine, double low = 0.5) {
    Arrays arrays = arrays_for(buffers_of(routine).operands);
    std::uniform_real_distribution<double> floats(low, 1);
    for (Array& array : arrays) {
      for (int64_t i = 0; i < array.size(); ++i) {
        const uint64_t bits = array.element == ElementType::Bool ? random_() % 2 : random_();
        array.set(i, is_float(array.element) ? Scalar::from_float(array.element, floats(random_))
                                             : Scalar{array.element, bits});
      }
    }
    return arrays;
  }

  static Arrays on_cpu(const library::Routine& routine, Arrays operands) {
    static ThreadPool pool(1);
    Arrays results = arrays_for(buffers_of(routine).results);
    std::vector<void*> buffers;
    for (Arrays* arrays : {&operands, &results}) {
      for (Array& array : *arrays) buffers.push_back(array.bytes.data());
    }
    run(routine, {buffers.data(), pool, host_isa()});
    return results;
  }

  hal::gpu::Toolchain& toolchain() const { return *device_->toolchain(); }

  Arrays on_device(const library::Routine& routine, const Arrays& operands) {
    return on_device(routine_entry(routine, toolchain(), Subnormals::Keep).value(), operands,
                     buffers_of(routine).results);
  }

  /// Also expects that the operands, and the bytes around every buffer, stay as they were.
  Arrays on_device(const hal::gpu::Entry& entry, const Arrays& operands,
                   const std::vector<library::Buffers::Array>& results) {
    names += entry.name + '\n';
    Arrays arrays = operands;
    for (Array& result : arrays_for(results)) arrays.push_back(std::move(result));

    std::vector<std::byte> before(kGuard, kPoison);
    std::vector<int64_t> offsets;
    for (const Array& array : arrays) {
      offsets.push_back(std::ssize(before));
      before.insert(before.end(), array.bytes.begin(), array.bytes.end());
      before.resize(round_up(std::ssize(before), kGuard) + kGuard, kPoison);
    }
    std::vector<std::byte> after = before;
    const hal::BufferRef host = hal::whole(device_->import_host(after, {}));
    const hal::Buffer memory = device_->allocate(std::ssize(after), hal::Placement::Device);
    hal::Dispatch dispatch{device_->load(hal::gpu::image_of({entry}))};
    for (size_t i = 0; i < arrays.size(); ++i) {
      dispatch.bindings.push_back({memory, offsets[i], std::ssize(arrays[i].bytes)});
    }
    const auto done = std::make_shared<hal::Semaphore>();
    device_->queue(0).submit({.signals = {{done}},
                              .commands = device_->record({hal::Copy{host, hal::whole(memory)}, dispatch,
                                                           hal::Copy{hal::whole(memory), host}})});
    const Status status = done->wait(1);
    EXPECT_TRUE(status.ok()) << status.message();

    for (size_t i = operands.size(); i < arrays.size(); ++i) {
      std::copy_n(after.begin() + offsets[i], arrays[i].bytes.size(), arrays[i].bytes.begin());
      std::ranges::copy(arrays[i].bytes, before.begin() + offsets[i]);
    }
    EXPECT_TRUE(before == after) << "it wrote outside its results";
    return {arrays.begin() + std::ssize(operands), arrays.end()};
  }

  /// Compares the first `count` results as `expect_close` does.
  void compare(const library::Routine& routine, const Arrays& operands, size_t count, double epsilons) {
    SCOPED_TRACE(describe(routine));
    const Arrays got = on_device(routine, operands);
    const Arrays want = on_cpu(routine, operands);
    for (size_t i = 0; i < count; ++i) expect_close(got[i], want[i], epsilons);
  }

  /// Integers are equal, and so are floats if no `epsilons` are allowed. Those are of the largest that is wanted.
  static void expect_close(const Array& got, const Array& want, double epsilons) {
    double largest = 0;
    for (int64_t i = 0; i < want.size() && epsilons > 0 && is_float(want.element); ++i) {
      largest = std::fmax(largest, std::abs(want.at(i).to_double()));
    }
    const double epsilon = got.element == ElementType::F32 ? std::numeric_limits<float>::epsilon()
                                                           : std::numeric_limits<double>::epsilon();
    for (int64_t i = 0; i < want.size(); ++i) {
      if (got.at(i) == want.at(i)) continue;
      if (is_float(want.element)) {
        const double x = got.at(i).to_double();
        const double y = want.at(i).to_double();
        if (std::isnan(x) && std::isnan(y)) continue;
        if (epsilons > 0 && std::abs(x - y) <= epsilons * epsilon * largest) continue;
      }
      FAIL() << "element " << i << " is " << to_string(got.at(i)) << ", not " << to_string(want.at(i));
    }
  }

  std::string names;  // Of the entries that have run.

 private:
  static constexpr int64_t kGuard = 256;
  static constexpr std::byte kPoison{0x7e};  // As a float, it spoils any sum.

  static Arrays arrays_for(const std::vector<library::Buffers::Array>& shapes) {
    Arrays arrays;
    for (const auto& [element, count] : shapes) {
      arrays.push_back({element, std::vector(static_cast<size_t>(count * size_of(element)), kPoison)});
    }
    return arrays;
  }

  std::unique_ptr<hal::Device> device_;
  std::mt19937_64 random_{1};
};

}  // namespace hotstart::runtime::gpu
