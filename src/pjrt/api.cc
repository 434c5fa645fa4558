// The plugin's one entry point, and its table of functions.

#include <algorithm>
#include <array>

#include "pjrt/boundary.h"
#include "pjrt/buffer.h"
#include "pjrt/client.h"
#include "pjrt/compiled.h"
#include "pjrt/event.h"
#include "pjrt/process.h"
#include "pjrt/types.h"

namespace hotstart::pjrt {
namespace {

/// jaxlib writes programs in this version of StableHLO, or in its own if that is older.
constexpr std::array<int64_t, 3> kStablehloVersion = {1, 25, 0};

void list_attributes(PluginAttributesArgs& args) {
  static const NamedValue version = [] {
    NamedValue value{.name = std::string_view("stablehlo_current_version"), .type = NamedValue::Type::Int64List};
    value.int64_list = kStablehloVersion.data();
    value.size = kStablehloVersion.size();
    return value;
  }();
  args.attributes = std::span(&version, 1);
}

Failure* not_supported(void* /*args*/) noexcept {
  try {
    return to_failure(Status(StatusCode::Unimplemented, "Hotstart does not support this PJRT function"));
  } catch (...) {
    return current_failure();
  }
}

constexpr ShardingsExtension kShardings{
    .base = {sizeof kShardings, Extension::Type::Shardings, nullptr},
    .of_parameters = answer<[](Compiled& compiled) { return compiled->input_shardings.answer(); }>,
    .of_outputs = answer<[](Compiled& compiled) { return compiled->output_shardings.answer(); }>,
};

Counted<const Layout*> counted(const std::vector<const Layout*>& layouts) { return {layouts.size(), layouts.data()}; }

void default_layout(DefaultLayoutArgs& args) { args.layout = row_major_layout(args.shape.size); }

constexpr LayoutsExtension kLayouts{
    .base = {sizeof kLayouts, Extension::Type::Layouts, &kShardings.base},
    .destroy = do_nothing,
    .serialize = answer<[](Layout& layout) { return lend(layout.text); }>,
    .of_client = serve<default_layout>,
    .of_buffer = answer<[](Buffer& buffer) { return row_major_layout(buffer.type.rank()); }>,
    .of_topology = serve<default_layout>,
    .of_outputs = answer<[](Compiled& compiled) { return counted(compiled->output_layouts); }>,
    .of_parameters = answer<[](Compiled& compiled) { return counted(compiled->input_layouts); }>,
};

Api make_api() {
  Api api{.header = {offsetof(Api, slots) + kSlotCount * sizeof(Function), &kLayouts.base},
          .version_header = {sizeof(Header) + 2 * sizeof(int), nullptr},
          .major_version = 0,
          .minor_version = kMinorVersion};
  std::fill_n(api.slots, kSlotCount, not_supported);
  // jaxlib does without these if they are null, and aborts if they fail.
  api[Slot::EventCreate] = nullptr;
  api[Slot::EventSet] = nullptr;

  api[Slot::PluginInitialize] = serve<[](Header&) { guard_exit(); }>;
  api[Slot::PluginAttributes] = serve<list_attributes>;
  add_error_functions(api);
  add_event_functions(api);
  add_client_functions(api);
  add_buffer_functions(api);
  add_executable_functions(api);
  add_execute_function(api);
  add_inspection_functions(api);
  return api;
}

}  // namespace
}  // namespace hotstart::pjrt

extern "C" const void* GetPjrtApi() {
  static const hotstart::pjrt::Api api = hotstart::pjrt::make_api();
  return &api;
}
