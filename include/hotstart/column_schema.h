#pragma once

// What a Vortex file says of its columns, as plain data.

#include <cstdint>
#include <string>

#include "hotstart/types.h"

#pragma GCC visibility push(default)
namespace hotstart {

/// A column's entry in the schema.
struct ColumnField {
  enum class Kind : uint8_t { Bool, Integer, Float, Decimal, Date, Time, Timestamp, String, Binary, Null, Other };

  std::string name;  // With dots between those of nested structs. A file that is no struct has one column, "".
  Kind kind = Kind::Other;
  std::string description;  // Of the file's type: "decimal(15, 2)?", "f32[64]", "timestamp[us, UTC]".
  /// Decimals decode to unscaled integers, dates and times to ticks, and strings to I32 codes.
  ElementType element = ElementType::Bool;
  Dims inner_shape;          // The sizes of its fixed-size lists, outermost first.
  bool is_nullable = false;  // Itself, or through a struct around it.
  int precision = 0, scale = 0;
  std::string unit, zone;  // The unit is "ns", "us", "ms", "s" or "D".
};

/// One of a column's encoding trees, and how much of the column has it.
struct ColumnEncodings {
  std::string tree;  // In the file's own terms: "fastlanes.for(fastlanes.bitpacked)", "dict layout(...)".
  int64_t chunks = 0, bytes = 0;
};

}  // namespace hotstart
#pragma GCC visibility pop
