#pragma once

// A StableHLO op as every reader delivers it, whatever its syntax: a name, attributes, operands, regions and types.

#include <cstdint>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "graph/graph.h"

namespace hotstart::import {

enum class Opcode : uint8_t {
  Elementwise,
  Bitcast,
  Broadcast,
  BroadcastInDim,
  Call,
  Case,
  Clamp,
  Compare,
  Concatenate,
  Constant,
  CustomCall,
  Dot,
  DotGeneral,
  DynamicSlice,
  DynamicUpdateSlice,
  ExpectAlmostEqual,
  ExpectAlmostEqualConstant,
  ExpectClose,
  ExpectEqual,
  ExpectEqualConstant,
  Gather,
  GetDimensionSize,
  If,
  Imag,
  Iota,
  OptimizationBarrier,
  Pad,
  Real,
  Reduce,
  ReducePrecision,
  Reshape,
  Return,
  Reverse,
  Scatter,
  Select,
  Slice,
  Square,
  Transpose,
  While,
};

struct OpInfo {
  static constexpr int kAny = -1;

  std::string_view name;
  Opcode code = Opcode::Elementwise;
  int operands = 1;
  int results = 1;
  int regions = 0;
  graph::ScalarOp scalar = graph::ScalarOp::Add;  // For Opcode::Elementwise.
};

/// The op of this full name. Throws if it is unknown or not supported.
const OpInfo& find_op(std::string_view name, Location location);

/// The assertion that a custom call to `target` stands for. Throws for any other target.
graph::Check find_custom_call(std::string_view target, Location location);

/// Throws an Error with the code Unimplemented: "`what` is not supported".
[[noreturn]] void unsupported(Location location, std::string_view what);

/// A tensor written out in the program.
struct Elements {
  const TensorType* type;  // The reader's.
  graph::Constant constant;
};

struct Attribute {
  enum class Kind : uint8_t {
    Integer,
    Unsigned,
    Float,
    Name,  // A string, a symbol or an enumerator.
    Dims,
    Elements,
    Fields,  // Dimension numbers: a reader delivers each field as an attribute of the op itself.
  };

  std::string_view name;
  std::variant<int64_t, uint64_t, double, std::string_view, Dims, Elements> value;
};

/// How to read the attribute or field of this name. One that has no kind does not affect results, and is skipped.
std::optional<Attribute::Kind> attribute_kind(std::string_view name);

/// Its names and types are borrowed from the reader.
struct Operation {
  const OpInfo* info = nullptr;
  Location location;
  graph::Values operands;
  std::vector<Attribute> attributes;
  std::vector<graph::Region> regions;
  std::vector<const TensorType*> result_types;
};

}  // namespace hotstart::import
