#pragma once

// Return, Repeat and Point.

#include "dispatch/functions/target.h"

HWY_BEFORE_NAMESPACE();
namespace hotstart::dispatch::HWY_NAMESPACE {
namespace {

/// `words` are an offset, a number of Terms and those. The sum wraps.
HWY_INLINE uint64_t sum_of_terms(const int64_t* words, std::byte** bases) {
  constexpr int kTermWords = sizeof(Term) / sizeof(int64_t);
  auto sum = static_cast<uint64_t>(words[0]);
  HOTSTART_ROLLED
  for (int64_t i = 0; i < words[1]; ++i) {
    const auto term = read<Term>(words + 2 + i * kTermWords);
    const std::byte* at = address(term.value, bases);
    const int64_t value = term.bytes == 4 ? read<int32_t>(at) : read<int64_t>(at);
    sum += static_cast<uint64_t>(value) * static_cast<uint64_t>(term.stride);
  }
  return sum;
}

/// An address as a number, which may lie outside any buffer.
HWY_INLINE uintptr_t position_of(Operand operand, std::byte** bases) {
  return reinterpret_cast<uintptr_t>(bases[operand.base]) + operand.offset;
}

template <FunctionKey Key>
  requires(Key.family == Family::Return)
const Step* run(const Step*, std::byte**) {
  return nullptr;
}

template <FunctionKey Key>
  requires(Key.family == Family::Repeat)
const Step* run(const Step* step, std::byte** bases) {
  const int64_t* words = words_of(step, bases);
  std::byte* counter = address(step->out, bases);
  const int64_t next = read<int64_t>(counter) + words[0];
  // The hint keeps this a branch. A conditional move would make every later step wait for the counter.
  if (next < words[1]) [[likely]] {
    write(counter, next);
    return step - step->count;
  }
  write(counter, int64_t{0});
  return step + 1;
}

template <FunctionKey Key>
  requires(Key.family == Family::Point)
const Step* run(const Step* step, std::byte** bases) {
  const uintptr_t position = position_of(step->in[0], bases) + sum_of_terms(words_of(step, bases), bases);
  bases[step->out.base] = reinterpret_cast<std::byte*>(position);
  return step + 1;
}

}  // namespace
}  // namespace hotstart::dispatch::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
