#pragma once

#include <memory>
#include <optional>
#include <string>

#include "hotstart/hotstart.h"
#include "io/compiled_file.h"
#include "runtime/options.h"

namespace hotstart::api {

/// What a program has from a compiled file.
struct Compiled {
  std::optional<Isa> isa;
  std::optional<Subnormals> subnormals;
  std::string compiler;
  std::shared_ptr<runtime::KernelArchive> kernels;  // Null unless the user trusts the file.
};

bool is_compiled_file(const std::filesystem::path& path);

Compiled compiled_part(const io::CompiledFile& file, bool takes_kernels);

/// `options`, with the file's settings where neither they nor the environment have one.
CompileOptions with_settings(const Compiled& compiled, CompileOptions options);

/// Has `options` start in the file's kernels, if they are for this build, this CPU and these inputs.
void use_kernels(const Compiled& compiled, const Signature& signature, runtime::CompileOptions& options);

}  // namespace hotstart::api
