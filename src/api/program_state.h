#pragma once

#include <memory>
#include <optional>
#include <string>

#include "api/compiled.h"
#include "base/source.h"
#include "graph/graph.h"
#include "hotstart/hotstart.h"

namespace hotstart::import::syntax {
struct Module;
}

namespace hotstart::kernel {
struct Module;
}

namespace hotstart::detail {

constexpr size_t kMaxProgramBytes = size_t{1} << 31;

/// Exactly one of `module`, `syntax` and `kernels` is there.
struct ProgramState {
  std::shared_ptr<const Source> source;
  /// These three are all that it takes to read the program again.
  std::string_view text;  // In `source`.
  uint32_t first_line = 1;
  std::optional<io::Specialisation> specialisation;
  api::Compiled compiled;

  std::optional<graph::Module> module;
  /// Of a program that is polymorphic or has no entry. It refers to `source`.
  std::shared_ptr<const import::syntax::Module> syntax;
  std::shared_ptr<const kernel::Module> kernels;  // Of a program that is written in the kernel IR.
  std::string name;                               // The module's. It may be empty.
  Signature signature;
  std::string place;
  bool has_assertions = false;

  /// The graph that there is to compile. Throws a located Error that says why, if there is none.
  [[gnu::visibility("hidden")]] const graph::Module& compilable() const;
};

}  // namespace hotstart::detail
