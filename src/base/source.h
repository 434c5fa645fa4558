#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/error.h"

namespace hotstart {

/// Where an op came from, in the code that its program was made from. Any part may be missing.
struct Origin {
  std::string name;  // "jit(f)/sin"
  std::string_view file;
  uint32_t line = 0, column = 0;
};

/// What a program's locations refer to, and the name that messages call it by.
struct Source {
  std::string name;
  std::string text;
  /// Only a binary program has this, and its locations mean nothing without it. Any thread may call it.
  std::function<Origin(Location)> origin_of;
  /// A program in text may have this. It is too slow for anything but an error.
  Origin (*find_origin)(std::string_view text, Location location) = nullptr;
};

/// `text` without the UTF-8 byte-order mark that some editors put first. Columns count bytes from after the mark.
constexpr std::string_view without_byte_order_mark(std::string_view text) {
  return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text;
}

/// "file:line:column", as far as it is known. For a binary program, that is in the code that it was made from, and the
/// op's name follows in brackets.
std::string place_of(const Source& source, Location location);

/// For a listing of one program: only "line:column", unless `source` is there and is binary.
std::string brief_place_of(const Source* source, Location location);

/// "file:line:column: error: message", then the line (a window of it, if it is long) and a caret under the column,
/// and then the op's origin if the text gives one. Without a location it is "file: error: message". For a binary
/// program, the second line names the op and the program. There is no final newline.
std::string describe(const Source& source, Location location, std::string_view message);

/// The exception in flight, with its message put through `describe` if it is an Error with a location. Call it only in
/// a catch block.
Status current_exception_status(const Source& source) noexcept;

}  // namespace hotstart
