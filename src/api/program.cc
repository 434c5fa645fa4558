#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "api/program_state.h"
#include "api/settings.h"
#include "api/state.h"
#include "base/check_shape.h"
#include "base/fork.h"
#include "base/trace.h"
#include "import/entry.h"
#include "import/read.h"
#include "import/translate/translate.h"
#include "kernel/program.h"
#include "kernel/text.h"
#include "passes/partition/partition.h"
#include "runtime/stages.h"

namespace hotstart {
namespace {

namespace syntax = import::syntax;

/// Reads to the end, since a pipe has no size.
std::shared_ptr<Source> read_source(const std::filesystem::path& path) {
  auto source = std::make_shared<Source>(Source{.name = path.string()});
  const std::string unreadable = "cannot read " + source->name;
  const auto check_size = [&](size_t size) {
    if (size > detail::kMaxProgramBytes) invalid({}, "{} is larger than a program's limit of 2 GiB", source->name);
  };

  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) fail_with_errno(unreadable, errno);
  std::error_code unsized;
  if (const size_t size = std::filesystem::file_size(path, unsized); !unsized) {
    check_size(size);
    source->text.reserve(size);
  }
  char block[1 << 14];
  while (const size_t count = std::fread(block, 1, sizeof block, file.get())) {
    check_size(source->text.size() + count);
    source->text.append(block, count);
  }
  if (std::ferror(file.get())) fail_with_errno(unreadable, errno);
  return source;
}

std::string memory_kind_in(const syntax::Dictionary& attributes) {
  const syntax::Attribute* attribute = syntax::find(attributes, "mhlo.memory_kind");
  const auto* kind = attribute ? std::get_if<std::string_view>(&attribute->value) : nullptr;
  return std::string(kind ? kind->substr(0, syntax::kMaxNameBytes) : "");
}

Signature declared_signature(const syntax::Function& entry) {
  Signature signature;
  for (size_t i = 0; i < entry.parameters.size(); ++i) {
    const syntax::Parameter& parameter = entry.parameters[i];
    const syntax::Type* declared = entry.types[entry.body.parameters[i].index];
    for (TensorType& type : import::flatten({&declared, 1}, entry.location)) {
      signature.inputs.push_back({.name = std::string(parameter.name),
                                  .type = std::move(type),
                                  .memory_kind = memory_kind_in(parameter.attributes),
                                  .is_token = declared->kind == syntax::Type::Kind::Token});
    }
  }
  for (size_t i = 0; i < entry.result_types.size(); ++i) {
    const std::string kind = entry.result_attributes.empty() ? "" : memory_kind_in(entry.result_attributes[i]);
    for (TensorType& type : import::flatten({&entry.result_types[i], 1}, entry.location)) {
      signature.outputs.push_back({std::move(type), kind, entry.result_types[i]->kind == syntax::Type::Kind::Token});
    }
  }
  return signature;
}

bool is_dynamic(const Signature::Input& input) { return contains(input.type.shape, kDynamicExtent); }

/// Gives `state` its graph, and its signature what only the graph knows.
void translate(detail::ProgramState& state, const syntax::Module& module, std::span<const TensorType> inputs,
               std::span<const int64_t> leading_scalars = {}) {
  const trace::Span span("pass", "translate");
  graph::Module& graph =
      state.module.emplace(import::translate(module, import::require_entry(module), inputs, leading_scalars));
  passes::Boundary boundary = graph.ranks > 1 ? passes::partition(graph) : passes::Boundary();
  const graph::Function& entry = graph.functions[graph.entry];
  Signature& signature = state.signature;
  INVARIANT(entry.parameters.size() == signature.inputs.size() &&
            entry.body.results.size() == signature.outputs.size());
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    signature.inputs[i].type = entry.type(entry.body.parameters[i]);
    signature.inputs[i].donated = entry.parameters[i].donated;
    signature.inputs[i].aliased_output = entry.parameters[i].aliased_result;
  }
  for (size_t i = 0; i < signature.outputs.size(); ++i) signature.outputs[i].type = entry.type(entry.body.results[i]);
  for (size_t i = 0; i < boundary.parameters.size(); ++i)
    signature.inputs[i].distribution = std::move(boundary.parameters[i]);
  for (size_t i = 0; i < boundary.results.size(); ++i)
    signature.outputs[i].distribution = std::move(boundary.results[i]);
}

syntax::Module read_module(import::TextPart part, Source& source) {
  const trace::Span span("pass", "read");
  return import::read(part, source);
}

using StatePointer = std::shared_ptr<detail::ProgramState>;

StatePointer new_state(const std::shared_ptr<Source>& source, import::TextPart part) {
  return std::make_shared<detail::ProgramState>(
      detail::ProgramState{.source = source, .text = part.text, .first_line = part.first_line, .place = source->name});
}

StatePointer read_kernels(const std::shared_ptr<Source>& source, import::TextPart part) {
  const trace::Span span("pass", "read");
  StatePointer state = new_state(source, part);
  state->kernels = std::make_shared<const kernel::Module>(kernel::parse_program(part.text, part.first_line));
  for (size_t i = 0; i < state->kernels->bindings.size(); ++i) {
    TensorType type = type_of_binding(*state->kernels, i);
    if (state->kernels->bindings[i].is_output) {
      state->signature.outputs.push_back({.type = std::move(type)});
    } else {
      state->signature.inputs.push_back({.type = std::move(type)});
    }
  }
  return state;
}

/// Throws an Error whose message already shows the place.
StatePointer read_program(const std::shared_ptr<Source>& source, import::TextPart part) try {
  const NoFork no_fork;
  if (part.text.size() > detail::kMaxProgramBytes) invalid({}, "it is larger than a program's limit of 2 GiB");
  if (source->name.ends_with(".kir") || kernel::looks_like_module(part.text)) return read_kernels(source, part);
  syntax::Module module = read_module(part, *source);
  const syntax::Function* entry =
      module.functions.empty() ? &import::require_entry(module) : import::find_entry(module);
  StatePointer state = new_state(source, part);
  state->name = module.name;
  if (!source->origin_of) state->place += fmt::format(":{}", (entry ? entry->location : module.location).line);
  state->has_assertions = import::has_assertions(module, entry);
  if (entry) state->signature = declared_signature(*entry);
  if (entry && std::ranges::none_of(state->signature.inputs, is_dynamic)) {
    translate(*state, module, import::input_types(*entry));
  } else {
    state->syntax = std::make_shared<const syntax::Module>(std::move(module));
  }
  return state;
} catch (const Error& error) {
  throw Error(error.code(), describe(*source, error.location(), error.what()));
}

std::string describe_argument(const Signature& signature, size_t index) {
  const std::string& name = signature.inputs[index].name;
  return name.empty() ? fmt::format("argument {}", index) : fmt::format("argument {} ({})", index, name);
}

/// `given` is the type of the input that `origin` names, if anything does.
void check_fit(const Signature& signature, size_t index, const TensorType& given, std::string_view origin) {
  const TensorType& wanted = signature.inputs[index].type;
  const auto fits = [](int64_t extent, int64_t declared) {
    return extent >= 0 && (extent == declared || declared == kDynamicExtent);
  };
  if (given.element == wanted.element && std::ranges::equal(given.shape, wanted.shape, fits)) return;
  invalid({}, "{} must be {}, but {} is {}", describe_argument(signature, index), to_string(wanted),
          origin.empty() ? "the input" : origin, to_string(given));
}

void check_size(const Signature& signature, size_t index, const TensorType& given) {
  if (!has_too_many_elements(given.shape)) return;
  invalid({}, "{} has more elements than the limit of {}", describe_argument(signature, index), kMaxElements);
}

std::shared_ptr<const detail::ProgramState> specialised(const std::shared_ptr<const detail::ProgramState>& general,
                                                        std::span<const TensorType> inputs,
                                                        std::span<const int64_t> leading_scalars) {
  if (general->syntax) import::require_entry(*general->syntax);
  detail::check_input_count(general->signature, inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    check_fit(general->signature, i, inputs[i], "");
    check_size(general->signature, i, inputs[i]);
  }
  if (!general->syntax) return general;
  auto state = std::make_shared<detail::ProgramState>(*general);
  state->syntax = nullptr;
  state->specialisation = {{inputs.begin(), inputs.end()}, {leading_scalars.begin(), leading_scalars.end()}};
  translate(*state, *general->syntax, inputs, leading_scalars);
  return state;
}

/// Any file that holds one program.
std::shared_ptr<const detail::ProgramState> read_whole(const std::shared_ptr<Source>& source, bool takes_kernels) {
  if (!io::is_compiled_file(source->text)) return read_program(source, {source->text});
  const io::CompiledFile file = within(source->name, [&] { return io::parse_compiled_file(source->text); });
  const auto inner = std::make_shared<Source>(Source{std::string(file.name), std::string(file.program)});
  const StatePointer state = read_program(inner, {inner->text, file.first_line});
  state->place = source->name;
  state->compiled = api::compiled_part(file, takes_kernels);
  if (!file.specialisation) return state;
  try {
    return specialised(state, file.specialisation->inputs, file.specialisation->leading_scalars);
  } catch (const Error& error) {
    throw Error(error.code(), describe(*inner, error.location(), error.what()));
  }
}

}  // namespace

void detail::check_input_count(const Signature& signature, size_t count) {
  const size_t wanted = signature.inputs.size();
  if (count == wanted) return;
  std::string message = fmt::format("the program takes {} input{}, but got {}", wanted, wanted == 1 ? "" : "s", count);
  for (size_t i = 0; i < wanted; ++i)
    message += fmt::format("\n  {}: {}", describe_argument(signature, i), to_string(signature.inputs[i].type));
  throw Error(StatusCode::InvalidArgument, message);
}

void detail::check_input_type(const Signature& signature, size_t index, const ArrayState& input) {
  check_fit(signature, index, input.type, input.origin);
}

const graph::Module& detail::ProgramState::compilable() const {
  if (module) return *module;
  if (kernels) invalid({}, "{} is written in the kernel IR, so it has no graph", source->name);
  const Location location = import::require_entry(*syntax).location;
  const size_t index = std::ranges::find_if(signature.inputs, is_dynamic) - signature.inputs.begin();
  invalid(location, "{} is {}, so the program must be specialised to the shapes of its inputs first",
          describe_argument(signature, index), to_string(signature.inputs[index].type));
}

Result<Program> Program::load(const std::filesystem::path& path) try {
  return Program(read_whole(read_source(path), /*takes_kernels=*/false));
} catch (...) {
  return current_exception_status();
}

Result<Program> Program::load_compiled(const std::filesystem::path& path) try {
  return Program(read_whole(read_source(path), /*takes_kernels=*/true));
} catch (...) {
  return current_exception_status();
}

Result<Program> Program::parse(std::string_view contents, std::string_view name) try {
  const auto source = std::make_shared<Source>(Source{std::string(name), std::string(contents)});
  return Program(read_whole(source, /*takes_kernels=*/false));
} catch (...) {
  return current_exception_status();
}

Result<std::vector<Result<Program>>> Program::load_all(const std::filesystem::path& path) try {
  const auto source = read_source(path);
  if (io::is_compiled_file(source->text)) return std::vector<Result<Program>>{Program(read_whole(source, false))};
  std::vector<Result<Program>> programs;
  for (const import::TextPart& part : import::split(source->text)) {
    try {
      programs.emplace_back(Program(read_program(source, part)));
    } catch (...) {
      programs.emplace_back(current_exception_status());
    }
  }
  return programs;
} catch (...) {
  return current_exception_status();
}

const std::string& Program::place() const { return state_->place; }

bool Program::has_entry() const { return !state_->syntax || import::find_entry(*state_->syntax) != nullptr; }

const Signature& Program::signature() const { return state_->signature; }

int Program::ranks() const { return state_->module ? static_cast<int>(state_->module->ranks) : 1; }

bool Program::is_polymorphic() const { return std::ranges::any_of(signature().inputs, is_dynamic); }

Result<Program> Program::specialise(std::span<const TensorType> inputs) const try {
  return Program(specialised(state_, inputs, {}));
} catch (...) {
  return current_exception_status(*state_->source);
}

Result<Program> Program::specialise(std::span<const Array> inputs) const try {
  std::vector<TensorType> types(inputs.size());
  std::ranges::transform(inputs, types.begin(), &Array::type);
  Dims leading_scalars;
  for (const Array& input : inputs) {
    if (!state_->syntax || input.type().rank() != 0 || !is_integer(input.type().element)) break;
    const Result<std::span<const std::byte>> bytes = input.view();
    if (!bytes.ok()) return bytes.status();
    leading_scalars.push_back(Scalar::load(input.type().element, bytes->data(), 0).to_int());
  }
  return Program(specialised(state_, types, leading_scalars));
} catch (...) {
  return current_exception_status(*state_->source);
}

bool Program::has_assertions() const { return state_->has_assertions; }

Status Program::check_inputs(std::span<const Array> inputs) const try {
  if (state_->syntax) import::require_entry(*state_->syntax);
  detail::check_input_count(signature(), inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) detail::check_input_type(signature(), i, *inputs[i].state_);
  return {};
} catch (...) {
  return current_exception_status(*state_->source);
}

Result<std::string> Program::emit(Stage stage, const CompileOptions& options, std::string_view device) const try {
  if (stage > Stage::OpenCl) invalid({}, "there is no stage {}", static_cast<int>(stage));
  runtime::CompileOptions resolved = api::resolve(api::with_settings(state_->compiled, options), stage, device);
  if (!resolved.gpu) api::use_kernels(state_->compiled, state_->signature, resolved);
  if (state_->kernels) return runtime::stage_text(*state_->kernels, stage, resolved);
  return runtime::stage_text(state_->compilable(), stage, resolved, state_->source.get());
} catch (...) {
  return current_exception_status(*state_->source);
}

}  // namespace hotstart
