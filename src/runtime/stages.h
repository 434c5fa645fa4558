#pragma once

#include <optional>
#include <string>

#include "base/source.h"
#include "graph/graph.h"
#include "hotstart/hotstart.h"
#include "kernel/ir.h"
#include "runtime/options.h"

namespace hotstart::runtime {

/// Of the last three stages.
std::optional<GpuLanguage> language_of(Stage stage);

/// Compiles the verified `module` as far as `stage`, and prints that. Nothing runs. The stages up to Split
/// are a GPU's if the options name one. Throws an Error.
std::string stage_text(graph::Module module, Stage stage, CompileOptions options = {}, const Source* source = nullptr);

/// The same for a program in the kernel IR, which has no stage before Kernel.
std::string stage_text(kernel::Module program, Stage stage, const CompileOptions& options = {});

}  // namespace hotstart::runtime
