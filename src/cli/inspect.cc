#include <algorithm>

#include "api/settings.h"
#include "cli/common.h"
#include "hotstart/columns.h"

namespace hotstart::cli {
namespace {

constexpr int32_t kShownLabels = 5;
constexpr size_t kShownLabelBytes = 40;

/// With escapes for the control characters of ASCII and of Latin-1, which a file could aim at a terminal.
std::string printable(std::string_view text) {
  std::string shown;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<uint8_t>(text[i]);
    if (byte == 0xc2 && i + 1 < text.size() && (static_cast<uint8_t>(text[i + 1]) & 0xe0) == 0x80) {
      shown += fmt::format("\\u{:04x}", static_cast<uint8_t>(text[++i]));
    } else if (byte < 0x20 || byte == 0x7f) {
      shown += fmt::format("\\x{:02x}", byte);
    } else {
      shown += text[i];
    }
  }
  return shown;
}

void print_row(std::string_view heading, std::string_view text) {
  print(fmt::format("  {:<10}{}\n", heading, printable(text)));
}

std::string counted(int64_t count, std::string_view noun, std::string_view ending = "s") {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : ending);
}

/// Prints a failure under `heading`, so that one bad column does not hide the others.
bool is_readable(std::string_view heading, const Status& status) {
  if (!status.ok()) print_row(heading, fmt::format("cannot be read: {}", status.message()));
  return status.ok();
}

void print_encodings(const Result<std::vector<ColumnEncodings>>& encodings) {
  std::string_view heading = "stored";
  if (!is_readable(heading, encodings.status())) return;
  for (const auto& [tree, chunks, bytes] : encodings.value()) {
    print_row(std::exchange(heading, ""),
              fmt::format("{} in {}, {}", tree, counted(chunks, "chunk"), format_bytes(bytes)));
  }
}

void print_labels(const Result<ColumnLabels>& labels, bool is_text) {
  if (!is_readable("labels", labels.status())) return;
  std::string text = std::to_string(labels->size());
  for (int32_t code = 0; is_text && code < std::min(labels->size(), kShownLabels); ++code) {
    const std::string_view label = labels.value()[code];
    size_t cut = std::min(label.size(), kShownLabelBytes);
    while (cut > 0 && cut < label.size() && (label[cut] & 0xc0) == 0x80) --cut;  // Not inside a character.
    text += fmt::format("{} \"{}\"{}", code == 0 ? ":" : ",", label.substr(0, cut), cut < label.size() ? "..." : "");
  }
  print_row("labels", is_text && labels->size() > kShownLabels ? text + ", ..." : text);
}

void print_column(const Column& column, const Device& host, const Settings& settings) {
  const ColumnField& field = column.field();
  print(fmt::format("\n{}: {}\n", printable(field.name), printable(field.description)));
  print_encodings(column.encodings());

  const auto print_part = [&](std::string_view heading, const Column& part) {
    const Result<ColumnRoutes> routes = part.routes(host, settings.compile_options, settings.device.value_or(""));
    if (!is_readable(heading, routes.status())) return false;
    const std::string stored = &part == &column ? " from " + format_bytes(routes->stored_bytes) : "";
    print_row(heading, fmt::format("{}, {}{}, {}", to_string(part.type()), format_bytes(part.type().bytes()), stored,
                                   counted(routes->launches, "launch", "es")));
    for (const auto& [level, shape, chunks, way, reason] : routes->trees) {
      print_row("", fmt::format("{}{} in {}: {}, because {}", level == 0 ? "" : fmt::format("level {}: ", level), shape,
                                counted(chunks, "chunk"), way, reason));
    }
    return true;
  };
  if (!print_part("values", column)) return;
  if (field.is_nullable) print_part("validity", column.validity());
  const bool is_text = field.kind == ColumnField::Kind::String;
  if (is_text || field.kind == ColumnField::Kind::Binary) print_labels(column.labels(host), is_text);
}

}  // namespace

void inspect_file(const Settings& settings, const std::string& path, const std::vector<std::string>& names) {
  // A bad setting is the command's failure, not each column's.
  api::resolve(settings.compile_options, Stage::Plan, settings.device.value_or(""));
  const Device host = require(Device::open("cpu", settings.device_options));
  const VortexFile file = require(VortexFile::open(path));
  std::vector<Column> columns = names.empty() ? file.columns() : std::vector<Column>();
  for (const std::string& name : names) columns.push_back(require(file.column(name)));

  print(fmt::format("{}: {}, {}, {}\n", printable(path), counted(file.rows(), "row"),
                    counted(std::ssize(file.schema()), "column"), format_bytes(file.bytes())));
  for (const Column& column : columns) print_column(column, host, settings);
}

}  // namespace hotstart::cli
