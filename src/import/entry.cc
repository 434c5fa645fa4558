#include "import/entry.h"

#include <algorithm>
#include <unordered_map>

#include "import/translate/leaves.h"
#include "import/translate/translate.h"

namespace hotstart::import {
namespace {

bool is_assertion(const syntax::Operation& op) {
  if (op.name != "stablehlo.custom_call") return op.name.starts_with("check.");
  const syntax::Attribute* target = syntax::find(op.attributes, "call_target_name");
  const auto* name = target ? std::get_if<std::string_view>(&target->value) : nullptr;
  return name && name->starts_with("check.");
}

/// Calls `visit` with the name of each function that an attribute of `op` may stand for.
template <class F>
void for_each_callee(const syntax::Operation& op, const F& visit) {
  const auto visit_names = [&](const auto& self, const syntax::Attribute& attribute) -> void {
    if (const auto* name = std::get_if<std::string_view>(&attribute.value)) visit(*name);
    if (const auto* list = std::get_if<syntax::List>(&attribute.value)) {
      for (const syntax::Attribute* member : *list) self(self, *member);
    }
  };
  for (const auto& [name, value] : op.attributes) {
    if (name == "callee" || name == "decomposition" || name == "programs") visit_names(visit_names, *value);
  }
}

}  // namespace

const syntax::Function& require_entry(const syntax::Module& module) {
  if (const syntax::Function* entry = find_entry(module)) return *entry;
  if (module.functions.empty()) invalid(module.location, "expected a function, found a program without any");
  invalid(module.location, "expected a function @main or a single public function, found {} public functions",
          std::ranges::count_if(module.functions, &syntax::Function::is_public));
}

void limit_signature(const syntax::Function& entry) {
  constexpr size_t kMaxTensors = size_t{1} << 17;
  translation::Leaves leaves;
  const auto add = [&](const syntax::Type* type) {
    translation::append_leaves(*type, entry.location, leaves);
    if (leaves.size() <= kMaxTensors) return;
    invalid(entry.location, "the program has more inputs and outputs than the limit of {}", kMaxTensors);
  };
  for (const syntax::Value parameter : entry.body.parameters) add(entry.types[parameter.index]);
  std::ranges::for_each(entry.result_types, add);
}

std::vector<TensorType> input_types(const syntax::Function& function) {
  std::vector<const syntax::Type*> types(function.body.parameters.size());
  for (size_t i = 0; i < types.size(); ++i) types[i] = function.types[function.body.parameters[i].index];
  return flatten(types, function.location);
}

bool has_assertions(const syntax::Module& module, const syntax::Function* entry) {
  std::unordered_map<std::string_view, const syntax::Region*> unvisited;
  std::vector<const syntax::Region*> pending;
  for (const syntax::Function& function : module.functions) {
    if (!entry || &function == entry) {
      pending.push_back(&function.body);
    } else {
      unvisited.emplace(function.name, &function.body);
    }
  }
  while (!pending.empty()) {
    const syntax::Region* region = pending.back();
    pending.pop_back();
    for (const syntax::Operation& op : region->ops) {
      if (is_assertion(op)) return true;
      for (const syntax::Region& inner : op.regions) pending.push_back(&inner);
      for_each_callee(op, [&](std::string_view name) {
        if (const auto callee = unvisited.extract(name)) pending.push_back(callee.mapped());
      });
    }
  }
  return false;
}

}  // namespace hotstart::import
