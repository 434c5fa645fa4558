#include "import/translate/ffi_attributes.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "import/abbreviate.h"
#include "import/text/text.h"

namespace hotstart::import::translation {
namespace {

/// Attributes may share their parts and arrays may be splats, so a few bytes can describe a huge dictionary.
class Converter {
 public:
  Converter(const Origin& origin, Budget& budget) : origin_(origin), budget_(budget) {}

  ffi::Attributes convert(const syntax::Dictionary& dictionary, int depth = 0) {
    if (depth > graph::kMaxNesting) origin_.fail("attributes nest deeper than the limit of {}", graph::kMaxNesting);
    ffi::Attributes converted;
    converted.reserve(dictionary.size());
    for (const syntax::NamedAttribute& entry : dictionary) {
      budget_.spend(1, origin_.location);
      spend(std::ssize(entry.name));
      converted.push_back({std::string(entry.name), value_of(entry, depth)});
    }
    return converted;
  }

 private:
  using Converted = decltype(ffi::Attribute::value);

  void spend(int64_t bytes) { budget_.spend_bytes(bytes, origin_.location); }

  /// `stored` holds all the elements, or one for all.
  ffi::ArrayAttribute array_of(ElementType element, int64_t count, std::span<const std::byte> stored) {
    spend(count * size_of(element));
    std::vector<std::byte> bytes(count * size_of(element));
    for (size_t at = 0; at < bytes.size(); at += stored.size()) std::memcpy(&bytes[at], stored.data(), stored.size());
    return {element, std::move(bytes)};
  }

  Converted value_of(const syntax::NamedAttribute& entry, int depth) {
    const auto& value = entry.value->value;
    if (const auto* scalar = std::get_if<Scalar>(&value); scalar != nullptr && is_native(scalar->type)) return *scalar;
    if (const auto* nested = std::get_if<syntax::Dictionary>(&value)) return convert(*nested, depth + 1);
    if (const auto* text = std::get_if<std::string_view>(&value)) {
      spend(std::ssize(*text));
      return std::string(*text);
    }
    if (const auto* dims = std::get_if<Dims>(&value)) {
      return array_of(ElementType::I64, std::ssize(*dims), std::as_bytes(std::span(*dims)));
    }
    if (const auto* elements = std::get_if<syntax::Elements>(&value)) {
      const TensorType& type = elements->type->tensor;
      if (is_native(type.element)) return array_of(type.element, type.elements(), *elements->constant.bytes);
    }
    origin_.fail(
        "the FFI cannot pass the attribute '{}': it takes strings, dictionaries, and scalars and arrays of bool, "
        "8- to 64-bit integers, f32 and f64",
        abbreviate(entry.name));
  }

  const Origin& origin_;
  Budget& budget_;
};

syntax::Module read_as_module(const std::string& text, const Origin& origin) try {
  return read_text(text);
} catch (const Error& error) {
  origin.fail("its backend_config is not a dictionary: {}", error.what());
}

}  // namespace

ffi::Attributes ffi_attributes(const syntax::Attribute* config, const Origin& origin, Budget& budget) {
  if (config == nullptr) return {};
  if (const auto* dictionary = std::get_if<syntax::Dictionary>(&config->value)) {
    return Converter(origin, budget).convert(*dictionary);
  }
  const auto* text = std::get_if<std::string_view>(&config->value);
  if (text == nullptr) origin.fail("expected its backend_config to be a dictionary or a string");
  if (text->empty()) return {};
  const std::string module = fmt::format("module attributes {}\n{{}}", *text);
  return Converter(origin, budget).convert(read_as_module(module, origin).attributes);
}

}  // namespace hotstart::import::translation
