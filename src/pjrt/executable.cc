#include <algorithm>

#include "api/program_state.h"
#include "api/state.h"
#include "pjrt/boundary.h"
#include "pjrt/client.h"
#include "pjrt/compiled.h"
#include "pjrt/releases.h"
#include "pjrt/types.h"

namespace hotstart::pjrt {
namespace {

void describe_signature(Compilation& compilation) {
  const Signature& signature = compilation.executable.signature();
  for (const Signature::Input& input : signature.inputs) {
    compilation.input_memories.push_back(&compilation.device->memory_of_kind(input.memory_kind));
    compilation.input_layouts.push_back(row_major_layout(input.type.rank()));
  }
  for (const Signature::Output& output : signature.outputs) {
    Memory& memory = compilation.device->memory_of_kind(output.memory_kind);
    const Dims& shape = output.type.shape;
    compilation.output_memories.push_back(&memory);
    compilation.output_kinds.push_back(kMemoryKinds[memory.kind].data());
    compilation.output_kind_sizes.push_back(kMemoryKinds[memory.kind].size());
    compilation.output_layouts.push_back(row_major_layout(shape.size()));
    compilation.output_elements.push_back(buffer_type(output.type.element));
    compilation.output_extents.insert(compilation.output_extents.end(), shape.begin(), shape.end());
    compilation.output_ranks.push_back(shape.size());
  }
}

template <class Tensors>
std::vector<const Distribution*> distributions_of(const Tensors& tensors) {
  std::vector<const Distribution*> all(tensors.size());
  std::ranges::transform(tensors, all.begin(), [](const auto& tensor) { return &tensor.distribution; });
  return all;
}

void add_parts(Compilation& compilation, Client& client, const std::vector<Executable>& executables, const Dims& ids) {
  const std::vector<int> ranks(ids.begin(), ids.end());
  for (size_t i = 0; i < compilation.devices.size(); ++i) {
    const DeviceEntry& device = *compilation.devices[i];
    Compilation::Part& part = compilation.parts.emplace_back(Compilation::Part{executables[i]});
    for (const Memory* memory : compilation.output_memories)
      part.output_memories.push_back(device.memories[memory->kind]);
    if (!detail::has_collectives(part.executable)) continue;
    part.communicator = require(client.communicators()[device.local_id].subgroup(ranks));
  }
}

Compiled* compile(Client& client, const Request& request) {
  const RequestOptions options = read_options(request.options);
  std::vector<DeviceEntry*> entries;
  std::vector<Device> devices;
  for (const int64_t id : options.devices) {
    if (client.device(id).is_local()) devices.push_back(entries.emplace_back(&client.device(id))->open());
  }
  if (entries.empty()) devices.push_back(client.local_devices[0]->open());
  Program program = require(Program::parse(request.program, "<jax>"));
  if (program.ranks() != std::ssize(options.devices)) {
    invalid({}, "the program is for {} devices, but is given {}", program.ranks(), options.devices.size());
  }
  std::shared_ptr<const Source> source = detail::Access::state(program)->source;
  std::string name = detail::Access::state(program)->name;

  const std::vector<Executable> executables =
      require(Executable::compile(devices, std::move(program), options.compile));
  const auto compilation = std::make_shared<Compilation>(executables[0]);
  compilation->device = entries.empty() ? client.local_devices[0] : entries[0];
  compilation->devices = std::move(entries);
  compilation->replicas = options.replicas;
  compilation->partitions = options.partitions;
  if (const Signature& signature = executables[0].signature(); options.partitions > 1) {
    compilation->input_shardings.assign(distributions_of(signature.inputs), options.partitions);
    compilation->output_shardings.assign(distributions_of(signature.outputs), options.partitions);
  }
  compilation->source = std::move(source);
  compilation->options = request.options;
  compilation->name = name.empty() ? "main" : std::move(name);
  compilation->fingerprint = fmt::format("{:016x}", fingerprint_of(request));
  describe_signature(*compilation);
  add_parts(*compilation, client, executables, options.devices);
  return new Compiled{compilation};
}

void compile_code(CompileArgs& args) {
  if (const std::string_view format = view_of(args.code->format); format != "mlir") {
    throw Error(StatusCode::Unimplemented, fmt::format("Hotstart compiles StableHLO, not the format '{}'", format));
  }
  args.executable = compile(*args.client, {{args.code->bytes, args.code->size}, view_of(args.options)});
}

void load_serialized(DeserializeArgs& args) {
  Request request = deserialize(view_of(args.serialized));
  if (args.options.size != 0) request.options = view_of(args.options);
  args.executable = compile(*args.client, request);
}

}  // namespace

void add_executable_functions(Api& api) {
  api[Slot::ClientCompile] = serve<compile_code>;
  api[Slot::ExecutableDeserializeAndLoad] = serve<load_serialized>;
  api[Slot::ExecutableSerialize] = answer<[](Compiled& compiled) { return hand_over(serialize(compiled->request())); }>;

  api[Slot::LoadedGetExecutable] = answer<[](Compiled& compiled) { return new Compiled{compiled.compilation}; }>;
  api[Slot::ExecutableDestroy] = api[Slot::LoadedDestroy] = serve<[](Subject<Compiled>& args) {
    delete args.object;
    run_releases();  // Of its callbacks.
  }>;
  api[Slot::LoadedDelete] = serve<[](Subject<Compiled>& args) { args.object->is_deleted = true; }>;
  api[Slot::LoadedIsDeleted] = answer<[](Compiled& compiled) { return compiled.is_deleted.load(); }>;
}

}  // namespace hotstart::pjrt
