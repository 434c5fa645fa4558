// An input is a NumPy file, a safetensors FILE[:NAME], or a Vortex FILE:COLUMN[:BEGIN..END][:valid]. Paths and names
// may hold colons too, so the longest one that exists is taken.

#include "cli/inputs.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "api/array_files.h"
#include "cli/common.h"
#include "cli/named_tensors.h"

namespace hotstart::cli {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

bool is_file(std::string_view path) {
  std::error_code ignored;
  const std::filesystem::file_status status = std::filesystem::status(path, ignored);
  return exists(status) && !is_directory(status);
}

/// The length of the path at the start of `input`.
size_t path_size(std::string_view input) {
  if (is_file(input)) return input.size();
  for (size_t colon = input.rfind(':'); colon != kNowhere && colon > 0; colon = input.rfind(':', colon - 1)) {
    if (is_file(input.substr(0, colon))) return colon;
  }
  // Nothing is there, and the message should name what was meant.
  for (const std::string_view extension : {".vortex:", ".safetensors:"}) {
    if (const size_t at = input.find(extension); at != kNowhere) return at + extension.size() - 1;
  }
  return input.size();
}

std::optional<int64_t> parse_row(std::string_view text, int64_t if_empty) {
  int64_t row = if_empty;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), row);
  return text.empty() || (end == text.end() && error == std::errc()) ? std::optional(row) : std::nullopt;
}

/// Takes ":valid" off the end of `text`.
bool take_valid(std::string_view& text) {
  constexpr std::string_view kSuffix = ":valid";
  if (!text.ends_with(kSuffix)) return false;
  text.remove_suffix(kSuffix.size());
  return true;
}

/// Takes ":BEGIN..END" off the end of `text`.
std::optional<std::pair<int64_t, int64_t>> take_range(std::string_view& text, int64_t rows) {
  const size_t colon = text.rfind(':');
  const size_t dots = text.find("..", colon);
  if (dots == kNowhere) return std::nullopt;
  const std::optional<int64_t> begin = parse_row(text.substr(colon + 1, dots - colon - 1), 0);
  const std::optional<int64_t> end = parse_row(text.substr(dots + 2), rows);
  if (!begin || !end) return std::nullopt;
  text = text.substr(0, colon);
  return std::pair(*begin, *end);
}

bool has_column(const VortexFile& file, std::string_view name) {
  return std::ranges::find(file.schema(), name, &ColumnField::name) != file.schema().end();
}

/// `text` is what follows the path and its colon.
Column find_column(const VortexFile& file, std::string_view text) {
  const bool is_validity = !has_column(file, text) && take_valid(text);
  const auto range = has_column(file, text) ? std::nullopt : take_range(text, file.rows());
  Column column = require(file.column(text));
  if (range) column = require(column.slice(range->first, range->second));
  return is_validity ? column.validity() : column;
}

}  // namespace

std::vector<ProgramInput> load_inputs(const Device& device, const Signature& signature,
                                      const std::vector<std::string>& names) {
  std::vector<ElementType> elements;
  elements.reserve(signature.inputs.size());
  for (const Signature::Input& input : signature.inputs) elements.push_back(input.type.element);
  std::map<std::string_view, VortexFile> files;
  std::map<std::string_view, std::vector<NamedArray>> tensors;
  std::vector<ProgramInput> inputs;
  for (const std::string_view name : names) {
    const std::string_view path = name.substr(0, path_size(name));
    const std::string_view part = name.substr(std::min(path.size() + 1, name.size()));
    if (api::has_named_tensors(path)) {
      if (!tensors.contains(path)) tensors.emplace(path, require(Array::load(device, path)));
      const auto wanted = std::span(signature.inputs).subspan(std::min(inputs.size(), signature.inputs.size()));
      const std::vector<Array> chosen = path == name ? tensors_for(wanted, tensors.at(path), path)
                                                     : std::vector{tensor_named(part, tensors.at(path), path)};
      inputs.insert(inputs.end(), chosen.begin(), chosen.end());
      continue;
    }
    if (path != name || (path.ends_with(".vortex") && is_file(path))) {
      if (!files.contains(path)) files.emplace(path, require(VortexFile::open(path)));
      if (path == name && !has_column(files.at(path), ""))
        invalid({}, "name a column of {0}, as in {0}:COLUMN; `hotstart inspect` lists them", path);
      const Column column = find_column(files.at(path), part);
      inputs.emplace_back(require(column.load(device)));
      continue;
    }
    const auto expected = std::span(elements).subspan(std::min(inputs.size(), elements.size()));
    for (NamedArray& loaded : require(Array::load(device, name, expected)))
      inputs.emplace_back(std::move(loaded.array));
  }
  return inputs;
}

}  // namespace hotstart::cli
