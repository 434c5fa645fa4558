#include "passes/definitions.h"

namespace hotstart::passes {
namespace {

void define(const graph::Region& region, std::vector<Definition>& definitions) {
  for (const graph::Op& op : region.ops) {
    for (const graph::Region& inner : op.regions) define(inner, definitions);
    for (size_t i = 0; i < op.results.size(); ++i) {
      definitions[op.results[i].index] = {&op, i};
      if (!op.is<graph::While>()) continue;
      for (const graph::Region& inner : op.regions) definitions[inner.parameters[i].index] = {&op, i};
    }
  }
}

}  // namespace

std::vector<Definition> definitions_of(const graph::Function& function) {
  std::vector<Definition> definitions(function.types.size());
  define(function.body, definitions);
  return definitions;
}

}  // namespace hotstart::passes
