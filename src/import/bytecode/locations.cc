#include "import/bytecode/locations.h"

#include "import/syntax.h"

namespace hotstart::import::bytecode {
namespace {

/// Bounds each search, which may meet a cycle.
constexpr size_t kMaxSteps = 64;

bool is_location_or_string(const Entry& entry) {
  if (entry.dialect != Dialect::Builtin || entry.is_text || entry.bytes.empty()) return false;
  using enum BuiltinAttribute;
  const auto code = BuiltinAttribute{Cursor(entry.bytes).varint()};
  return code == String || (code >= CallSiteLocation && code <= NameLocation) || code == RangeLocation;
}

}  // namespace

Locations::Locations(const File& file) : strings_(file.strings) {
  ends_.reserve(file.attributes.size());
  for (const Entry& entry : file.attributes) {
    if (is_location_or_string(entry)) encodings_ += entry.bytes;
    ends_.push_back(static_cast<uint32_t>(encodings_.size()));
  }
}

std::string_view Locations::encoding(uint64_t attribute) const {
  const uint32_t end = at(ends_, attribute, "attribute");
  const uint32_t begin = attribute == 0 ? 0 : ends_[attribute - 1];
  return std::string_view(encodings_).substr(begin, end - begin);
}

std::string_view Locations::string(uint64_t attribute) const {
  Cursor in(encoding(attribute));
  if (in.done() || BuiltinAttribute{in.varint()} != BuiltinAttribute::String) damaged("a location's name is no string");
  return (*strings_)[in.varint()].substr(0, syntax::kMaxNameBytes);
}

std::string_view Locations::name(uint64_t attribute) const {
  Cursor in(encoding(attribute));
  if (in.done() || BuiltinAttribute{in.varint()} != BuiltinAttribute::NameLocation) return {};
  return string(in.varint());
}

Origin Locations::innermost_frame(uint64_t attribute) const {
  Origin origin;
  std::vector<uint64_t> pending = {attribute};
  for (size_t step = 0; step < kMaxSteps && !pending.empty(); ++step) {
    Cursor in(encoding(pending.back()));
    pending.pop_back();
    if (in.done()) continue;
    const auto first_to_last = [&](size_t count) {
      pending.resize(pending.size() + count);
      for (size_t i = 1; i <= count; ++i) pending[pending.size() - i] = in.varint();
    };
    switch (const auto code = BuiltinAttribute{in.varint()}) {
      using enum BuiltinAttribute;
      case NameLocation: {
        // JAX puts "sin:" around "jit(f)/sin", and that around frames, which are named for their functions.
        const std::string_view name = string(in.varint());
        if (origin.name.empty() && !name.ends_with(':')) origin.name = name;
        first_to_last(1);
        break;
      }
      case CallSiteLocation: first_to_last(2); break;
      case FusedLocation:
      case FusedLocationWithMetadata: first_to_last(std::min(in.count(), kMaxSteps)); break;
      case FileLocation:
      case RangeLocation: {
        origin.file = string(in.varint());
        const size_t numbers = code == FileLocation ? 2 : in.count();
        if (numbers > 0) origin.line = static_cast<uint32_t>(in.varint());
        if (numbers > 1) origin.column = static_cast<uint32_t>(in.varint());
        return origin;
      }
      default: break;
    }
  }
  return origin;
}

Origin Locations::origin(Location location) const {
  Origin origin;
  try {
    for (size_t step = 0; step < kMaxSteps && location.line != 0 && origin.file.empty(); ++step) {
      const std::string inner = std::move(origin.name);
      origin = innermost_frame(location.line - 1);
      if (!origin.name.empty() && !inner.empty()) origin.name += '/';
      origin.name += inner;
      location = location.column < callers_.size() ? callers_[location.column] : Location();
    }
  } catch (const Error&) {
    return {};
  }
  return origin;
}

}  // namespace hotstart::import::bytecode
