#include <algorithm>

#include "pjrt/boundary.h"
#include "pjrt/client.h"
#include "pjrt/compiled.h"

namespace hotstart::pjrt {
namespace {

Program read_again(const Compilation& compilation) {
  return require(Program::parse(compilation.source->text, compilation.source->name));
}

std::string mlir_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    const bool is_plain = c >= ' ' && c <= '~' && c != '"' && c != '\\';
    quoted += is_plain ? std::string(1, c) : fmt::format("\\{:02X}", static_cast<uint8_t>(c));
  }
  return quoted + '"';
}

/// jaxlib shows only what it can turn into HLO. So our fused graph is the configuration of one custom call, in braces,
/// which make HLO's printer leave its lines as they are.
std::string listing_of(const Compilation& compilation) {
  const std::string graph =
      require(read_again(compilation)
                  .emit(Stage::Fused, read_options(compilation.options).compile, compilation.device->hardware));
  const auto append = [](std::string& list, const std::string& item) { list += (list.empty() ? "" : ", ") + item; };
  std::string parameters, operands, operand_types, results, result_types;
  const Signature& signature = compilation.executable.signature();
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    append(parameters, fmt::format("%in{}: {}", i, to_string(signature.inputs[i].type)));
    append(operands, fmt::format("%in{}", i));
    append(operand_types, to_string(signature.inputs[i].type));
  }
  for (size_t i = 0; i < signature.outputs.size(); ++i) {
    append(results, fmt::format("%out{}", i));
    append(result_types, to_string(signature.outputs[i].type));
  }
  return fmt::format(R"(module @{0} {{
  func.func @main({1}) -> ({5}) {{
    {4}{7}"stablehlo.custom_call"({2}) {{call_target_name = "hotstart", has_side_effect = true, backend_config = {6}}}
        : ({3}) -> ({5})
    "func.return"({4}) : ({5}) -> ()
  }}
}})",
                     mlir_string(compilation.name), parameters, operands, operand_types, results, result_types,
                     mlir_string("{\n" + graph + "}"), results.empty() ? "" : " = ");
}

/// Called twice: for the size, and then with room for the text.
void show_program(Query<Compiled, Code*>& args) {
  Compilation& compilation = *args.object->compilation;
  const std::scoped_lock lock(compilation.mutex);
  if (compilation.listing.empty()) compilation.listing = listing_of(compilation);
  Code& code = *args.answer;
  code.format = std::string_view("mlir");
  if (code.bytes != nullptr) {
    if (code.size < compilation.listing.size()) invalid({}, "{} bytes cannot hold the program", code.size);
    std::ranges::copy(compilation.listing, code.bytes);
  }
  code.size = compilation.listing.size();
}

Counted<NamedValue> cost_of(Compiled& compiled) {
  const std::scoped_lock lock(compiled->mutex);
  if (compiled->cost.empty()) {
    const Cost cost =
        require(estimate_cost(read_again(*compiled.compilation), read_options(compiled->options).compile));
    const auto figure = [](std::string_view name, double value) {
      NamedValue named{.name = name, .type = NamedValue::Type::Float};
      named.number = static_cast<float>(value);
      return named;
    };
    compiled->cost = {figure("flops", cost.flops), figure("transcendentals", cost.transcendentals),
                      figure("bytes accessed", cost.bytes_accessed)};
  }
  return {compiled->cost.size(), compiled->cost.data()};
}

/// Code counts as nothing: it is prebuilt, or made later and shared between programs.
MemoryStats memory_of(Compiled& compiled) {
  MemoryStats stats{};
  const auto side = [&](const Memory* memory) -> auto& { return memory->kind == 0 ? stats.device : stats.host; };
  const Signature& signature = compiled->executable.signature();
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    side(compiled->input_memories[i]).arguments += signature.inputs[i].type.bytes();
  }
  for (size_t i = 0; i < signature.outputs.size(); ++i) {
    side(compiled->output_memories[i]).outputs += signature.outputs[i].type.bytes();
  }
  const int64_t aliased = compiled->executable.aliased_bytes();
  stats.device.aliased = std::min({aliased, stats.device.arguments, stats.device.outputs});
  stats.host.aliased = aliased - stats.device.aliased;
  stats.device.temporary = compiled->executable.temporary_bytes();
  stats.peak = stats.device.arguments + stats.device.outputs - stats.device.aliased + stats.device.temporary;
  stats.total = stats.peak;
  return stats;
}

}  // namespace

void add_inspection_functions(Api& api) {
  api[Slot::ExecutableName] = answer<[](Compiled& compiled) -> Text { return compiled->name; }>;
  api[Slot::ExecutableFingerprint] = answer<[](Compiled& compiled) -> Text { return compiled->fingerprint; }>;
  api[Slot::LoadedFingerprint] = api[Slot::ExecutableFingerprint];
  api[Slot::ExecutableGetCompileOptions] = answer<[](Compiled& compiled) { return lend(compiled->options); }>;

  api[Slot::ExecutableNumReplicas] = answer<[](Compiled& compiled) { return compiled->replicas; }>;
  api[Slot::ExecutableNumPartitions] = answer<[](Compiled& compiled) { return compiled->partitions; }>;
  api[Slot::LoadedAddressableDevices] =
      answer<[](Compiled& compiled) -> List<DeviceEntry*> { return compiled->devices; }>;
  api[Slot::LoadedGetDeviceAssignment] =
      answer<[](Compiled& compiled) { return lend(read_options(compiled->options).device_assignment); }>;

  api[Slot::ExecutableNumOutputs] = answer<[](Compiled& compiled) { return compiled->output_ranks.size(); }>;
  api[Slot::ExecutableOutputElementTypes] =
      answer<[](Compiled& compiled) -> List<BufferType> { return compiled->output_elements; }>;
  api[Slot::ExecutableOutputDimensions] = answer<[](Compiled& compiled) -> Ragged<int64_t> {
    return {compiled->output_ranks.size(), compiled->output_extents.data(), compiled->output_ranks.data()};
  }>;
  api[Slot::ExecutableOutputMemoryKinds] = answer<[](Compiled& compiled) -> Ragged<const char*> {
    return {compiled->output_kinds.size(), compiled->output_kinds.data(), compiled->output_kind_sizes.data()};
  }>;

  api[Slot::ExecutableOptimizedProgram] = serve<show_program>;
  api[Slot::ExecutableGetCostAnalysis] = answer<cost_of>;
  api[Slot::ExecutableGetCompiledMemoryStats] = answer<memory_of>;
  api[Slot::ExecutableSizeOfGeneratedCode] = answer<[](Compiled&) -> int64_t { return 0; }>;
}

}  // namespace hotstart::pjrt
