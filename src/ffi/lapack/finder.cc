#include "ffi/lapack/finder.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/error.h"
#include "base/fork.h"
#include "ffi/host.h"
#include "ffi/lapack/names.h"
#include "ffi/lapack/routines.h"
#include "ffi/registry.h"
#include "ffi/target_table.h"

namespace hotstart::ffi::lapack {
namespace {

/// After Python's finder, since jaxlib's handlers give XLA's bits.
constexpr int kRank = 1;

/// All have 32-bit integers. The first is the one that the system has chosen.
constexpr std::array kLibraries{"liblapack.so.3", "libopenblas.so.0", "libflexiblas.so.3", "libmkl_rt.so.2"};

/// A handler is told neither its name nor anything of ours, so each routine and type has a function and a slot.
struct Slot {
  const Routine* routine;
  ElementType element;
  void* address;
};

constexpr size_t kTypes = 4;
std::array<Slot, kRoutineCount * kTypes> slots;  // Each is set once, before its handler is registered.

c::Error* handle(const Slot& slot, c::CallFrame& frame) try {
  if (answer_metadata(frame)) return nullptr;
  Call call(frame, slot.element, slot.address);
  slot.routine->run(call);
  return nullptr;
} catch (...) {
  return new c::Error{current_exception_status()};
}

template <size_t... kSlots>
constexpr std::array<c::Handler*, sizeof...(kSlots)> handlers_of(std::index_sequence<kSlots...> /*slots*/) {
  return {[](c::CallFrame* frame) { return handle(slots[kSlots], *frame); }...};
}

constexpr auto kHandlers = handlers_of(std::make_index_sequence<slots.size()>());

/// It stays loaded.
void* open_library(std::string_view target) {
  const char* chosen = std::getenv("HOTSTART_LAPACK");  // NOLINT(concurrency-mt-unsafe)
  const bool is_chosen = chosen != nullptr && *chosen != 0;
  std::string reason;
  for (const char* name : is_chosen ? std::span(&chosen, 1) : std::span<const char* const>(kLibraries)) {
    if (void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return library;
    if (reason.empty()) reason = dlerror();  // NOLINT(concurrency-mt-unsafe)
  }
  throw Error(
      StatusCode::NotFound,
      fmt::format("the custom call '{}' needs LAPACK, which could not be loaded ({}). Install OpenBLAS, as with "
                  "'apt install libopenblas0', or set HOTSTART_LAPACK to the path of a LAPACK library",
                  target, reason));
}

void find(std::string_view name) {
  const std::optional<Target> target = parse_target(name);
  if (!target) return;
  const bool complex = is_complex(target->element);
  const auto routine =
      std::ranges::find(routines(), target->routine, complex ? &Routine::complex_name : &Routine::real_name);
  if (routine == routines().end()) return;

  static Mutex mutex;
  const std::scoped_lock lock(mutex);
  if (has_handler("cpu", name)) return;
  const std::string symbol = symbol_name(*target);
  void* const address = dlsym(open_library(name), symbol.c_str());
  if (address == nullptr) {
    throw Error(StatusCode::NotFound, fmt::format("the LAPACK library lacks {}, which '{}' needs", symbol, name));
  }
  const size_t type = (complex ? 2 : 0) + (part_type(target->element) == ElementType::F64 ? 1 : 0);
  const size_t slot = (routine - routines().begin()) * kTypes + type;
  slots[slot] = {&*routine, target->element, address};
  register_handler("cpu", name, {nullptr, nullptr, nullptr, kHandlers[slot]});
}

}  // namespace

void offer_handlers() {
  static std::once_flag once;
  std::call_once(once, [] { add_finder(find, kRank); });
}

}  // namespace hotstart::ffi::lapack
