#include "cli/named_tensors.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <unordered_set>

#include "base/error.h"

namespace hotstart::cli {
namespace {

using Arguments = std::span<const Signature::Input>;
using Tensors = std::span<const NamedArray>;

const NamedArray* find(std::string_view name, Tensors tensors) {
  const auto found = std::ranges::lower_bound(tensors, name, std::less(), &NamedArray::name);
  return found != tensors.end() && found->name == name ? &*found : nullptr;
}

[[noreturn]] void refuse_missing(std::string_view what, Tensors tensors, std::string_view path) {
  constexpr size_t kMaxListed = 8;
  std::string known;
  for (const NamedArray& tensor : tensors.first(std::min(tensors.size(), kMaxListed)))
    known += fmt::format("{}'{}'", known.empty() ? "; it has " : ", ", tensor.name);
  throw Error(StatusCode::NotFound,
              fmt::format("{} has no tensor {}{}{}", path, what, known, tensors.size() > kMaxListed ? ", ..." : ""));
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

/// How many of the keys name the function's parameter, of which the file may know nothing.
size_t parameter_keys(std::span<const std::string_view> keys) {
  return std::min<size_t>(keys.size(), !keys.empty() && (keys[0] == "args" || keys[0] == "kwargs") ? 2 : 1);
}

const NamedArray* tensor_of(const Signature::Input& argument, Tensors tensors) {
  const std::vector<std::string_view> keys = keys_of(argument.name);
  for (size_t outer = 0; outer <= parameter_keys(keys) && outer < keys.size(); ++outer) {
    for (const std::string_view separator : {".", "/"}) {
      const std::string name = fmt::format("{}", fmt::join(std::span(keys).subspan(outer), separator));
      if (const NamedArray* found = find(name, tensors)) return found;
    }
  }
  return nullptr;
}

/// JAX passes a dict with "w10" before "w2", and a person numbers arguments otherwise. The types must tell which it is.
std::vector<const NamedArray*> in_order(Arguments arguments, Tensors tensors, std::string_view path) {
  std::vector<const NamedArray*> by_text;
  for (const NamedArray& tensor : tensors) by_text.push_back(&tensor);
  std::vector<const NamedArray*> by_number = by_text;
  std::ranges::sort(by_number, [](auto* a, auto* b) { return strverscmp(a->name.c_str(), b->name.c_str()) < 0; });
  const auto fits = [](const NamedArray* tensor, const Signature::Input& argument) {
    const auto agree = [](int64_t extent, int64_t wanted) { return extent == wanted || wanted == kDynamicExtent; };
    const TensorType& type = tensor->array.type();
    return type.element == argument.type.element && std::ranges::equal(type.shape, argument.type.shape, agree);
  };
  arguments = arguments.first(std::min(arguments.size(), tensors.size()));
  if (by_number == by_text || !std::ranges::equal(by_number, arguments, fits)) return by_text;
  if (!std::ranges::equal(by_text, arguments, fits)) return by_number;
  const auto [first, second] = std::ranges::mismatch(by_text, by_number);
  invalid({},
          "{0}: either '{1}' or '{2}' could come first; name the tensors as the arguments are named, or pass each as "
          "{0}:NAME",
          path, (*first)->name, (*second)->name);
}

}  // namespace

Array tensor_named(std::string_view name, Tensors tensors, std::string_view path) {
  const NamedArray* found = find(name, tensors);
  if (found == nullptr) refuse_missing(fmt::format("'{}'", name), tensors, path);
  return found->array;
}

std::vector<Array> tensors_for(Arguments arguments, Tensors tensors, std::string_view path) {
  std::vector<Array> chosen;
  std::unordered_set<const NamedArray*> taken;
  for (const Signature::Input& argument : arguments) {
    const NamedArray* tensor = tensor_of(argument, tensors);
    if (tensor == nullptr || !taken.insert(tensor).second) break;
    chosen.push_back(tensor->array);
  }
  if (!chosen.empty()) return chosen;

  // Where names say what goes where, an order would be a guess.
  const auto is_named = [&](const Signature::Input& argument) {
    const std::vector<std::string_view> keys = keys_of(argument.name);
    return keys.size() > parameter_keys(keys) || tensor_of(argument, tensors) != nullptr;
  };
  if (std::ranges::any_of(arguments.first(std::min(arguments.size(), tensors.size())), is_named))
    refuse_missing("for the argument " + arguments[0].name, tensors, path);
  for (const NamedArray* tensor : in_order(arguments, tensors, path)) chosen.push_back(tensor->array);
  return chosen;
}

}  // namespace hotstart::cli
