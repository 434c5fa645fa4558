#include "api/compiled.h"

#include <fstream>

#include "api/program_state.h"
#include "api/settings.h"
#include "api/state.h"
#include "base/draft_file.h"
#include "codegen/identity.h"
#include "runtime/executable.h"
#include "runtime/kernel_archive.h"
#include "runtime/lowering.h"

namespace hotstart {
namespace {

/// The inputs are part of it, since a program that reads columns in place of arrays needs other kernels.
std::string purpose_of(const Signature& signature, const runtime::CompileOptions& options) {
  std::string purpose = codegen::compiler_identity(isa_of(options));
  for (const Signature::Input& input : signature.inputs) purpose += ' ' + to_string(input.type);
  return purpose;
}

}  // namespace

bool api::is_compiled_file(const std::filesystem::path& path) {
  if (std::error_code ignored; !is_regular_file(path, ignored)) return false;
  std::string start(io::kCompiledHeaderBytes, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return io::is_compiled_file(start);
}

api::Compiled api::compiled_part(const io::CompiledFile& file, bool takes_kernels) {
  Compiled compiled{file.isa, file.subnormals, std::string(file.compiler)};
  if (takes_kernels) {
    runtime::KernelArchive::Objects objects;
    for (const auto& [digest, object] : file.kernels) objects.emplace(digest, object);
    compiled.kernels = std::make_shared<runtime::KernelArchive>(std::move(objects));
  }
  return compiled;
}

CompileOptions api::with_settings(const Compiled& compiled, CompileOptions options) {
  options = with_environment(options);
  if (!options.isa) options.isa = compiled.isa;
  if (!options.subnormals) options.subnormals = compiled.subnormals;
  return options;
}

void api::use_kernels(const Compiled& compiled, const Signature& signature, runtime::CompileOptions& options) {
  if (!compiled.kernels || options.dispatch == DispatchMode::Dynamic) return;
  if (compiled.compiler != purpose_of(signature, options)) return;
  options.archive = compiled.kernels;
  options.dispatch = DispatchMode::Standalone;
}

Status Program::save_compiled(const Device& device, const std::filesystem::path& path,
                              const CompileOptions& options) const try {
  const detail::DeviceState& target = *detail::Access::state(device);
  if (target.is_gpu) {
    throw Error(StatusCode::Unimplemented,
                "a compiled file holds kernels for the CPU only; a GPU runs such a file too, and compiles its own");
  }
  {
    const DraftFile trial(path);  // A bad path shows before the wait for the compiler.
  }
  const CompileOptions chosen = api::with_settings(state_->compiled, options);
  runtime::CompileOptions resolved = api::resolve(chosen);
  resolved.dispatch = DispatchMode::Standalone;
  resolved.archive = std::make_shared<runtime::KernelArchive>();
  if (state_->kernels) {
    runtime::Executable::compile(*state_->kernels, *target.hal, resolved);
  } else {
    runtime::compile_kernels(state_->compilable(), *target.hal, *target.pool, resolved);
  }

  const std::string name = std::filesystem::path(state_->source->name).filename();
  const std::string compiler = purpose_of(state_->signature, resolved);
  io::CompiledFile file{
      name, state_->text, state_->first_line, state_->specialisation, chosen.isa, chosen.subnormals, compiler};
  for (const auto& [digest, object] : resolved.archive->objects()) file.kernels.emplace(digest, object);
  const std::string contents = serialize(file);
  if (contents.size() > detail::kMaxProgramBytes)
    invalid({}, "{} would be larger than a program's limit of 2 GiB", path.native());
  DraftFile draft(path);
  draft.write(contents);
  draft.sync();
  draft.commit();
  return {};
} catch (...) {
  return current_exception_status(*state_->source);
}

}  // namespace hotstart
