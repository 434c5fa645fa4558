#include "cli/named_tensors.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <string>
#include <unordered_set>

#include "base/error.h"

namespace hotstart::cli {
namespace {

const NamedArray* find(std::string_view name, std::span<const NamedArray> tensors) {
  const auto found = std::ranges::lower_bound(tensors, name, std::less(), &NamedArray::name);
  return found != tensors.end() && found->name == name ? &*found : nullptr;
}

/// Of a name as JAX writes it: "params['h.0'][2].bias" has "params", "h.0", "2" and "bias".
std::vector<std::string_view> keys_of(std::string_view name) {
  std::vector<std::string_view> keys;
  while (!name.empty()) {
    const bool is_quoted = name.starts_with("['");
    name.remove_prefix(is_quoted ? 2 : name[0] == '[' || name[0] == '.' ? 1 : 0);
    const size_t end = std::min(is_quoted ? name.find("']") : name.find_first_of("[]."), name.size());
    keys.push_back(name.substr(0, end));
    name.remove_prefix(end);
    name.remove_prefix(name.starts_with("']") ? 2 : name.starts_with(']') ? 1 : 0);
  }
  return keys;
}

/// The file may know nothing of the outer keys, such as the name of the function's parameter.
const NamedArray* tensor_of(std::string_view argument, std::span<const NamedArray> tensors) {
  constexpr size_t kMaxOuterKeys = 4;
  const std::vector<std::string_view> keys = keys_of(argument);
  for (size_t outer = 0; outer < std::min(keys.size(), kMaxOuterKeys + 1); ++outer) {
    for (const std::string_view separator : {".", "/"}) {
      const std::string name = fmt::format("{}", fmt::join(std::span(keys).subspan(outer), separator));
      if (const NamedArray* found = find(name, tensors)) return found;
    }
  }
  return nullptr;
}

}  // namespace

Array tensor_named(std::string_view name, std::span<const NamedArray> tensors, std::string_view path) {
  if (const NamedArray* found = find(name, tensors)) return found->array;
  std::string known;
  constexpr size_t kMaxListed = 8;
  for (const NamedArray& tensor : tensors.first(std::min(tensors.size(), kMaxListed)))
    known += fmt::format("{}'{}'", known.empty() ? "; it has " : ", ", tensor.name);
  throw Error(StatusCode::NotFound,
              fmt::format("{} has no tensor '{}'{}{}", path, name, known, tensors.size() > kMaxListed ? ", ..." : ""));
}

std::vector<Array> tensors_for(std::span<const Signature::Input> arguments, std::span<const NamedArray> tensors) {
  std::vector<Array> chosen;
  std::unordered_set<const NamedArray*> taken;
  for (const Signature::Input& argument : arguments) {
    const NamedArray* tensor = tensor_of(argument.name, tensors);
    if (tensor == nullptr || !taken.insert(tensor).second) break;
    chosen.push_back(tensor->array);
  }
  if (!chosen.empty()) return chosen;
  for (const NamedArray& tensor : tensors) chosen.push_back(tensor.array);
  return chosen;
}

}  // namespace hotstart::cli
