#include "base/source.h"

#include <algorithm>
#include <bit>
#include <optional>

namespace hotstart {
namespace {

std::optional<std::string_view> line_of(std::string_view text, uint32_t number) {
  for (uint32_t line = 1; line < number; ++line) {
    const size_t end = text.find('\n');
    if (end == std::string_view::npos) return std::nullopt;
    text.remove_prefix(end + 1);
  }
  text = text.substr(0, text.find('\n'));
  if (text.ends_with('\r')) text.remove_suffix(1);
  return text;
}

/// One character for each byte, so that the caret lines up, and a message is valid UTF-8 whatever the file holds.
char printable(char c) {
  if (c == '\t') return ' ';
  return c >= ' ' && c <= '~' ? c : '?';
}

/// The length of the UTF-8 sequence that `text` starts with, or 0 if that is malformed or a control character.
size_t character_size(std::string_view text) {
  const auto first = static_cast<uint8_t>(text[0]);
  const int size = std::countl_one(first);
  if (size == 0) return (first >= ' ' && first <= '~') || first == '\n' ? 1 : 0;
  if (size == 1 || size > 4 || size > std::ssize(text)) return 0;
  uint32_t code = first & (0x7f >> size);
  for (const char next : text.substr(1, size - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = (code << 6) | (next & 0x3f);
  }
  constexpr uint32_t kSmallest[] = {0xa0, 0x800, 0x10000};
  return code >= kSmallest[size - 2] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? size : 0;
}

/// A program's strings may hold any bytes, which neither a terminal nor Python should be given.
std::string as_utf8(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t size = character_size(text);
    result += size == 0 ? "?" : text.substr(0, size);
    text.remove_prefix(std::max<size_t>(size, 1));
  }
  return result;
}

std::string file_and_line(const Source& source, const Origin& origin) {
  return origin.file.empty() ? source.name : fmt::format("{}:{}:{}", origin.file, origin.line, origin.column);
}

std::string describe_origin(const Source& source, const Origin& origin) {
  const std::string place = file_and_line(source, origin);
  std::string text = as_utf8(origin.name.empty() ? place : fmt::format("{} ({})", place, origin.name));
  std::ranges::replace(text, '\n', '?');  // A listing has it in a comment.
  return text;
}

std::string origin_note(const Source& source, Location location) {
  const Origin origin = source.find_origin != nullptr ? source.find_origin(source.text, location) : Origin();
  return origin.file.empty() ? "" : "\n  from " + describe_origin(source, origin);
}

std::string describe_binary(const Source& source, const Origin& origin, std::string_view message) {
  std::string text = fmt::format("{}: error: {}", file_and_line(source, origin), message);
  if (!origin.name.empty()) {
    text += fmt::format("\n  in {} of {}", origin.name, source.name);
  } else if (!origin.file.empty()) {
    text += fmt::format("\n  in {}", source.name);
  }
  return as_utf8(text);
}

}  // namespace

std::string place_of(const Source& source, Location location) {
  if (location.line == 0) return source.name;
  if (!source.origin_of) return fmt::format("{}:{}:{}", source.name, location.line, location.column);
  return describe_origin(source, source.origin_of(location));
}

std::string brief_place_of(const Source* source, Location location) {
  if (source != nullptr && source->origin_of) return place_of(*source, location);
  return fmt::format("{}:{}", location.line, location.column);
}

std::string describe(const Source& source, Location location, std::string_view message) {
  if (location.line == 0) return as_utf8(fmt::format("{}: error: {}", source.name, message));
  if (source.origin_of) return describe_binary(source, source.origin_of(location), message);
  std::string heading = as_utf8(fmt::format("{}: error: {}", place_of(source, location), message));
  const auto line = line_of(without_byte_order_mark(source.text), location.line);
  if (!line) return heading;

  constexpr size_t kWindow = 160;
  const size_t column = std::min<size_t>(std::max(location.column, 1U) - 1, line->size());
  const size_t first =
      line->size() <= kWindow ? 0 : std::min(column - std::min(column, kWindow / 2), line->size() - kWindow);
  std::string shown = first > 0 ? "..." : "";
  const size_t caret = shown.size() + column - first;
  for (const char c : line->substr(first, kWindow)) shown += printable(c);
  if (first + kWindow < line->size()) shown += "...";
  return fmt::format("{}\n{}\n{}^{}", heading, shown, std::string(caret, ' '), origin_note(source, location));
}

Status current_exception_status(const Source& source) noexcept try {
  try {
    throw;
  } catch (const Error& error) {
    if (error.location().line == 0) return current_exception_status();
    return Status(error.code(), describe(source, error.location(), error.what()));
  }
} catch (...) {
  return current_exception_status();
}

}  // namespace hotstart
