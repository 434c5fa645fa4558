#pragma once

#include <algorithm>
#include <span>

#include "readers/accepted.h"
#include "vortex/file.h"
#include "vortex/interpreter.h"

namespace hotstart::vortex {

using readers::is_accepted;

/// Reads some rows, checks the whole directory, and decodes some of the values.
inline void exercise_rows(const File& file, size_t field, Part part, int64_t begin, int64_t end, ThreadPool& pool) {
  const bool has_codes = part == Part::Values && begin < end && file.fields()[field].kind == Field::Kind::String;
  Words words;
  if (!is_accepted([&] { words = file.read(field, part, begin, end, Placement::Copied, pool); })) return;
  INVARIANT(graph::parse_column(graph::to_string(words.levels)) == words.levels);
  const Interpreter interpreter(words.levels, words.words);
  const uint64_t labels = has_codes ? file.labels(field, pool)->offsets.size() - 1 : 0;
  for (int64_t row = interpreter.rows() - 1; row >= 0; row -= 1 + row / 4) {
    const uint64_t value = interpreter.at(row);
    INVARIANT(!has_codes || value == 0 || value < labels);
  }
}

/// Does all that can be done with any bytes. It throws only for a fault of the reader. False if they do not open.
inline bool exercise(std::span<const std::byte> bytes, ThreadPool& pool) {
  std::shared_ptr<const File> file;
  if (!is_accepted([&] { file = File::of_bytes(bytes, nullptr, "file"); })) return false;
  is_accepted([&] { file->find("misspelt"); });
  const int64_t rows = file->rows();
  for (size_t field = 0; field < std::min<size_t>(file->fields().size(), 4); ++field) {
    is_accepted([&] { file->encodings(field); });
    exercise_rows(*file, field, Part::Values, 0, rows, pool);
    exercise_rows(*file, field, Part::Values, rows / 2, std::min(rows, rows / 2 + 700), pool);
    exercise_rows(*file, field, Part::Validity, rows / 3, rows, pool);
  }
  return true;
}

}  // namespace hotstart::vortex
