#include "ffi/registry.h"

#include <map>

#include "base/fork.h"
#include "ffi/host.h"
#include "ffi/libraries.h"
#include "ffi/target_table.h"

namespace hotstart::ffi {
namespace {

/// XLA counts from 1, and the two share the one place in which a library keeps a type's id.
constexpr int64_t kFirstOwnTypeId = int64_t{1} << 40;

struct Registry {
  TargetTable<Handler> handlers{"FFI handler"};
  Mutex mutex;
  std::map<int64_t, Type> types;
};

/// Never destroyed: a thread may compile, or drop a state, during the exit.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

Handler with_metadata(Handler handler, std::string_view target) {
  c::Metadata metadata;
  c::MetadataExtension query{.metadata = &metadata};
  c::CallFrame frame{.api = &api()};
  frame.header.extension = &query.base;
  if (const auto error = invoke(handler.stages.back(), frame)) {
    const Status& status = error->status;
    throw Error(status.code(), fmt::format("the FFI handler '{}' gave no metadata: {}", target, status.message()));
  }
  const auto [header, major, minor] = metadata.version;
  if (major != 0 || minor < c::kOldestMinor || minor > c::kNewestMinor) {
    throw Error(
        StatusCode::Unimplemented,
        fmt::format("the FFI handler '{}' was built for version {}.{} of the XLA FFI, but only 0.{} to 0.{} are "
                    "supported",
                    target, major, minor, c::kOldestMinor, c::kNewestMinor));
  }
  handler.traits |= metadata.traits;
  handler.minor_version = minor;
  return handler;
}

}  // namespace

void register_handler(std::string_view platform, std::string_view target, const Stages& stages, uint32_t traits) {
  if (stages.back() == nullptr) invalid({}, "the FFI handler '{}' has no execute stage", target);
  const Handler handler{.stages = stages, .traits = traits, .is_for_host = is_host(platform)};
  if (const auto earlier = registry().handlers.add(platform, target, handler); earlier && earlier->stages != stages) {
    throw Error(StatusCode::AlreadyExists,
                fmt::format("another FFI handler named '{}' is registered for {}", target, platform));
  }
  with_metadata(handler, target);
}

bool has_handler(std::string_view platform, std::string_view target) {
  return registry().handlers.peek(platform, target).has_value();
}

Handler find_handler(std::string_view platform, std::string_view target) {
  if (void* function = has_handler(platform, target) ? nullptr : exported_function(target)) {
    return with_metadata({.stages = {nullptr, nullptr, nullptr, reinterpret_cast<c::Handler*>(function)}}, target);
  }
  return with_metadata(registry().handlers.find(platform, target), target);
}

void register_type(std::string_view name, int64_t& id, Deleter deleter) {
  const std::scoped_lock lock(registry().mutex);
  auto& types = registry().types;
  // Namesakes get ids of their own: unrelated libraries may choose one name, and each needs its own deleter.
  if (id == 0) id = kFirstOwnTypeId + std::ssize(types);
  Type& type = types.try_emplace(id, Type{std::string(name)}).first->second;
  if (type.deleter == nullptr) type.deleter = deleter;
}

std::vector<int64_t> ids_of_type(std::string_view name) {
  const std::scoped_lock lock(registry().mutex);
  std::vector<int64_t> ids;
  for (const auto& [id, type] : registry().types) {
    if (type.name == name) ids.push_back(id);
  }
  if (ids.empty()) throw Error(StatusCode::NotFound, fmt::format("no FFI type named '{}' is registered", name));
  return ids;
}

Type type_of(int64_t id) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().types.find(id);
  return found != registry().types.end() ? found->second : Type{fmt::format("#{}", id)};
}

}  // namespace hotstart::ffi
