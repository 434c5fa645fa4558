#include "import/module_builder.h"

#include <algorithm>

#include "graph/verify.h"
#include "import/scanner.h"

namespace hotstart::import {

uint32_t ModuleBuilder::index_of(std::string_view name, Location location) {
  const auto [found, is_new] = indices_.try_emplace(name, states_.size());
  if (is_new) {
    states_.push_back(State::Called);
    module_.functions.push_back({.name = abbreviate(name), .location = location});
  }
  return found->second;
}

void ModuleBuilder::define(std::string_view name, graph::Function function, bool is_public) {
  const uint32_t index = index_of(name, function.location);
  graph::Function& slot = module_.functions[index];
  if (states_[index] != State::Called) {
    invalid(function.location, "the function @{} is already defined on line {}", slot.name, slot.location.line);
  }
  states_[index] = is_public ? State::Public : State::Private;
  function.name = std::move(slot.name);
  slot = std::move(function);
}

uint32_t ModuleBuilder::entry(Location location) const {
  if (const auto main = indices_.find("main"); main != indices_.end()) return main->second;
  if (states_.empty()) invalid(location, "expected a function, found a program without any");
  if (states_.size() == 1) return 0;
  const auto candidates = std::ranges::count(states_, State::Public);
  if (candidates != 1) {
    invalid(location, "expected a function @main or a single public function, found {} public functions", candidates);
  }
  return std::ranges::find(states_, State::Public) - states_.begin();
}

graph::Module ModuleBuilder::finish(Location location) && {
  if (const auto missing = std::ranges::find(states_, State::Called); missing != states_.end()) {
    const graph::Function& function = module_.functions[missing - states_.begin()];
    invalid(function.location, "the function @{} is not defined", function.name);
  }
  module_.entry = entry(location);
  graph::verify(module_);
  return std::move(module_);
}

}  // namespace hotstart::import
