#pragma once

// Runs single steps on heap blocks of exact sizes, in every way that this CPU can.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <span>
#include <vector>

#include "base/cpu.h"
#include "dispatch/step.h"
#include "graph/scalar_samples.h"

namespace hotstart::dispatch {

using Elements = std::vector<Scalar>;
using Words = std::vector<int64_t>;

inline std::vector<FunctionKey> keys_of(Family family) {
  std::vector<FunctionKey> keys;
  for (size_t id = 0; id < function_count(); ++id) {
    const FunctionKey& key = key_of(static_cast<FunctionId>(id));
    if (key.family == family) keys.push_back(key);
  }
  return keys;
}

/// Any values, a few of them special.
inline Elements random_elements(ElementType type, int64_t count, std::mt19937_64& random) {
  return with_type(type, [&]<class T>(T) {
    static const std::vector<T> specials = graph::special_values<T>();
    Elements elements(count);
    for (Scalar& element : elements) {
      element =
          Scalar::of<T>(random() % 16 == 0 ? specials[random() % specials.size()] : graph::random_value<T>(random));
    }
    return elements;
  });
}

/// The memory of a step's operands.
class Memory {
 public:
  /// A block of its own, from element `first` on.
  Operand add(std::span<const Scalar> elements, int64_t first = 0) {
    const int size = elements.empty() ? 1 : size_of(elements[0].type);
    std::vector<std::byte> bytes(elements.size() * size);
    for (size_t i = 0; i < elements.size(); ++i) std::memcpy(&bytes[i * size], &elements[i].bits, size);
    blocks_.push_back(std::move(bytes));
    return {static_cast<uint32_t>(blocks_.size() - 1), static_cast<int32_t>(first * size)};
  }

  Operand add_integers(ElementType type, const Words& values) {
    Elements elements;
    for (const int64_t value : values) elements.push_back(Scalar::from_int(type, value));
    return add(elements);
  }

  Operand add_words(const Words& words) { return add_integers(ElementType::I64, words); }

  /// Runs `steps` with every walker, each time on a fresh copy. The block of `result` must then hold `expected`, and
  /// every other must be as it was, unless it is that of `scratch`.
  testing::AssertionResult gives(std::vector<Step> steps, Operand result, const Elements& expected,
                                 const Operand* scratch = nullptr) const {
    steps.push_back({.function = id_of({Family::Return})});
    for (const Isa isa : {Isa::Baseline, Isa::Avx2, Isa::Avx512}) {
      for (const Calls calls : {Calls::Indirect, Calls::Direct}) {
        if (isa > host_isa()) continue;
        const std::string fault = fault_of(walker_for(isa, calls), steps, result, expected, scratch);
        if (fault.empty()) continue;
        return testing::AssertionFailure()
               << fmt::format("{} with count {}, flags {}, isa {}, calls {}: {}", name_of(steps[0].function),
                              steps[0].count, steps[0].flags, static_cast<int>(isa), static_cast<int>(calls), fault);
      }
    }
    return testing::AssertionSuccess();
  }

 private:
  // AddressSanitizer watches the ends of a block, reads included; other builds find stray writes in a margin.
#if __has_feature(address_sanitizer)
  static constexpr int kMargin = 0;
#else
  static constexpr int kMargin = 72;
#endif
  static constexpr std::byte kCanary{0xa5};

  std::string fault_of(Walker walker, const std::vector<Step>& steps, Operand result, const Elements& expected,
                       const Operand* scratch) const {
    std::vector<std::vector<std::byte>> copies;
    std::vector<std::byte*> bases;
    for (const std::vector<std::byte>& block : blocks_) {
      bases.push_back(copies.emplace_back(block.size() + 2 * kMargin, kCanary).data() + kMargin);
      std::ranges::copy(block, bases.back());
    }
    walker(steps.data(), bases.data());

    for (size_t i = 0; i < blocks_.size(); ++i) {
      const std::byte* block = copies[i].data() + kMargin;
      const size_t size = blocks_[i].size();
      if (std::count(block - kMargin, block, kCanary) + std::count(block + size, block + size + kMargin, kCanary) !=
          2 * kMargin) {
        return fmt::format("wrote outside block {}", i);
      }
      const bool may_change = i == result.base || (scratch != nullptr && i == scratch->base);
      if (!may_change && !std::equal(block, block + size, blocks_[i].begin()))
        return fmt::format("changed block {}", i);
    }
    for (size_t i = 0; i < expected.size(); ++i) {
      Scalar found{expected[i].type};
      std::memcpy(&found.bits, &copies[result.base][kMargin + i * size_of(found.type)], size_of(found.type));
      if (!graph::same_result(found, expected[i])) {
        return fmt::format("element {} is {:#x}, not {:#x}", i, found.bits, expected[i].bits);
      }
    }
    return {};
  }

  std::vector<std::vector<std::byte>> blocks_;
};

}  // namespace hotstart::dispatch
