#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>

#include "graph/fusion.h"

namespace hotstart::runtime {

/// Numbers fusions from zero in the order in which they are first seen. Equal fusions get the same number.
class FusionTable {
 public:
  uint32_t number(const std::shared_ptr<const graph::Fusion>& fusion) {
    return numbers_.try_emplace(fusion, static_cast<uint32_t>(numbers_.size())).first->second;
  }

 private:
  using Key = std::shared_ptr<const graph::Fusion>;
  struct Hash {
    size_t operator()(const Key& fusion) const { return graph::hash_of(*fusion); }
  };
  struct Equal {
    bool operator()(const Key& a, const Key& b) const { return a == b || *a == *b; }
  };

  std::unordered_map<Key, uint32_t, Hash, Equal> numbers_;
};

}  // namespace hotstart::runtime
