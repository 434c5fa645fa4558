#pragma once

#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"

namespace hotstart::import {

/// Collects a module's functions, which may be called before they are defined. It borrows their names.
class ModuleBuilder {
 public:
  /// The index that the function has, or will have, in the module.
  uint32_t index_of(std::string_view name, Location location);
  void define(std::string_view name, graph::Function function, bool is_public);
  graph::Function& function(uint32_t index) { return module_.functions[index]; }

  /// Chooses the entry and verifies the module. Errors about the whole of it are placed at `location`.
  graph::Module finish(Location location) &&;

 private:
  enum class State : uint8_t { Called, Private, Public };

  uint32_t entry(Location location) const;

  graph::Module module_;
  std::vector<State> states_;
  std::unordered_map<std::string_view, uint32_t> indices_;
};

}  // namespace hotstart::import
