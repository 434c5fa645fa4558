#pragma once

#include <cstdint>
#include <string_view>

#include "dispatch/registry.h"
#include "hotstart/types.h"

namespace hotstart::dispatch {

enum class Way : uint8_t {
  Standalone,  // In its kernel, which is made first if need be.
  Plan,
  PlanUntilHot,  // In its plan, and in its kernel once that has been compiled in the background.
};

struct Route {
  Way way = Way::Plan;
  std::string_view reason;
};

/// The one policy. `offered` is the standalone kernel that is known for the work, or null.
Route choose_route(DispatchMode mode, const Kernel* offered);

inline Route choose_route(DispatchMode mode, const KernelRegistry& registry, const KernelRegistry::Key& work) {
  return choose_route(mode, registry.find(work).get());
}

std::string_view name_of(Way way);

}  // namespace hotstart::dispatch
