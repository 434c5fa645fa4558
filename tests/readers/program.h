#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "graph/verify.h"
#include "import/bytecode/bytecode.h"
#include "import/bytecode/export.h"
#include "import/entry.h"
#include "import/read.h"
#include "import/translate/translate.h"
#include "passes/partition/partition.h"

namespace hotstart::readers {

/// What `Program::parse` does, and then `Program::specialise`.
inline graph::Module load(Source& source) {
  const import::syntax::Module module = import::read({source.text}, source);
  import::has_assertions(module, import::find_entry(module));
  const import::syntax::Function& entry = import::require_entry(module);
  std::vector<TensorType> inputs = import::input_types(entry);
  import::flatten(entry.result_types, entry.location);
  constexpr int64_t kExtent = 4;
  Dims leading_scalars;
  for (TensorType& input : inputs) {
    std::ranges::replace(input.shape, kDynamicExtent, kExtent);
    const bool is_next = std::ssize(leading_scalars) == &input - inputs.data();
    if (is_next && input.rank() == 0 && is_integer(input.element)) leading_scalars.push_back(kExtent);
  }
  graph::Module graph = import::translate(module, entry, inputs, leading_scalars);
  if (graph.ranks > 1) passes::partition(graph);
  return graph;
}

enum class Format : uint8_t { Text, Bytecode, Export };

/// Throws only for a fault of ours. Returns what libFuzzer expects: -1 keeps another format out of the corpus.
inline int fuzz_program(const uint8_t* data, size_t size, Format format) {
  Source source{"program", std::string(data, data + size)};
  if (import::is_bytecode(source.text) != (format == Format::Bytecode) ||
      import::is_export(source.text) != (format == Format::Export)) {
    return -1;
  }
  graph::Module graph;
  try {
    graph = load(source);
  } catch (const Error& error) {
    describe(source, error.location(), error.what());
    return 0;
  }
  graph::verify(graph);
  for (const graph::Op& op : graph.functions[graph.entry].body.ops) place_of(source, op.location);
  return 0;
}

}  // namespace hotstart::readers
