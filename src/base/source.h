#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace hotstart {

/// A program's text, and the name that messages call it by.
struct Source {
  std::string name;
  std::string text;
};

/// `text` without the UTF-8 byte-order mark that some editors put first. Columns count bytes from after the mark.
constexpr std::string_view without_byte_order_mark(std::string_view text) {
  return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text;
}

/// "file:line:column: error: message", then the line (a window of it, if it is long) and a caret under the column.
/// Without a location it is "file: error: message". There is no final newline.
std::string describe(const Source& source, Location location, std::string_view message);

/// The exception in flight, with its message put through `describe` if it is an Error with a location. Call it only in
/// a catch block.
Status current_exception_status(const Source& source);

}  // namespace hotstart
