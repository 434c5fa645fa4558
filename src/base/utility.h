#pragma once

#include <algorithm>
#include <cstdint>

namespace hotstart {

/// Makes one visitor of several lambdas.
template <class... Fs>
struct Overloaded : Fs... {
  using Fs::operator()...;
};
template <class... Fs>
Overloaded(Fs...) -> Overloaded<Fs...>;

/// An index into one table, which cannot be mistaken for an index into another.
template <class Tag>
struct Id {
  static constexpr uint32_t kNone = UINT32_MAX;
  uint32_t index = kNone;

  constexpr Id() = default;
  constexpr explicit Id(size_t position) : index(static_cast<uint32_t>(position)) {}

  constexpr bool valid() const { return index != kNone; }
  constexpr auto operator<=>(const Id&) const = default;
};

/// For unordered containers keyed by an Id.
struct IdHash {
  template <class Tag>
  size_t operator()(Id<Tag> id) const {
    return id.index;
  }
};

constexpr uint64_t hash_combine(uint64_t seed, uint64_t value) {
  const uint64_t mixed = (seed ^ value) * 0x9e3779b97f4a7c15;
  return (mixed ^ (mixed >> 29)) + seed + 1;
}

template <class Range, class T>
bool contains(const Range& range, const T& value) {
  return std::find(range.begin(), range.end(), value) != range.end();
}

}  // namespace hotstart
