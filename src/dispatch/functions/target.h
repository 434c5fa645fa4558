#pragma once

// What every device function starts from. A translation unit compiles them for one Highway target.
//
// The linker keeps one copy of each inline function, so all that is compiled for the target lies in a namespace of the
// target's name, and all that is shared with other code is included before the target's attributes begin.

#define HWY_COMPILE_ONLY_STATIC
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <numbers>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>

#include "dispatch/functions/catalog.h"

HWY_BEFORE_NAMESPACE();
#define scalar HWY_NAMESPACE::scalar
#include "graph/scalar/expand.h"
#undef scalar

/// Before a loop that the compiler is to leave as it is written.
#define HOTSTART_ROLLED _Pragma("clang loop vectorize(disable) interleave(disable) unroll(disable)")

namespace hotstart::dispatch::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
namespace scalar = graph::HWY_NAMESPACE::scalar;
using graph::ScalarOp;

/// Other targets compute one element at a time, and use vectors only to move memory.
constexpr bool kComputesInVectors = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;
constexpr int kRegisterBytes = kComputesInVectors ? HWY_MAX_BYTES : 16;

template <class T>
constexpr int kRegisterLanes = kRegisterBytes / sizeof(T);
template <class T>
constexpr int kComputeLanes = kComputesInVectors ? kRegisterLanes<T> : 1;

template <ElementType Type>
using TypeOf =
    std::tuple_element_t<static_cast<size_t>(Type), std::tuple<bool, int8_t, int16_t, int32_t, int64_t, uint8_t,
                                                               uint16_t, uint32_t, uint64_t, float, double>>;

/// Functions that share code see the same memory as different types, so all access goes through bytes.
template <class T>
HWY_INLINE T read(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
HWY_INLINE void write(void* to, T value) {
  __builtin_memcpy(to, &value, sizeof value);
}

template <class T = std::byte>
HWY_INLINE T* address(Operand operand, std::byte** bases) {
  return reinterpret_cast<T*>(bases[operand.base] + operand.offset);
}

HWY_INLINE const int64_t* words_of(const Step* step, std::byte** bases) {
  return address<const int64_t>(step->words, bases);
}

}  // namespace hotstart::dispatch::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
