#include "base/source.h"

#include <algorithm>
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

}  // namespace

std::string describe(const Source& source, Location location, std::string_view message) {
  if (location.line == 0) return fmt::format("{}: error: {}", source.name, message);
  std::string heading = fmt::format("{}:{}:{}: error: {}", source.name, location.line, location.column, message);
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
  return fmt::format("{}\n{}\n{}^", heading, shown, std::string(caret, ' '));
}

Status current_exception_status(const Source& source) {
  try {
    throw;
  } catch (const Error& error) {
    if (error.location().line == 0) return current_exception_status();
    return Status(error.code(), describe(source, error.location(), error.what()));
  } catch (...) {
    return current_exception_status();
  }
}

}  // namespace hotstart
