#include "runtime/gpu/routines.h"

#include <utility>

#include "runtime/gpu/routines/forms.h"

namespace hotstart::runtime::gpu {

std::optional<hal::gpu::Entry> routine_entry(const library::Routine& routine, hal::gpu::Toolchain& toolchain,
                                             Subnormals subnormals) {
  Recipe recipe(toolchain, subnormals);
  if (!std::visit([&](const auto& spec) { return add_steps(recipe, spec); }, routine.spec)) return std::nullopt;
  return std::move(recipe).finish(name_of(routine));
}

}  // namespace hotstart::runtime::gpu
