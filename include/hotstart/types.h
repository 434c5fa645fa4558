#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace hotstart {

/// A Bool takes one byte in memory, which holds 0 or 1.
enum class ElementType : uint8_t { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64 };

/// The name in StableHLO text: "i1", "ui8", "f32".
std::string_view name_of(ElementType type);

/// Bytes in memory.
constexpr int size_of(ElementType type) {
  using enum ElementType;
  switch (type) {
    case Bool:
    case I8:
    case U8: return 1;
    case I16:
    case U16: return 2;
    case I32:
    case U32:
    case F32: return 4;
    case I64:
    case U64:
    case F64: return 8;
  }
  return 0;
}

using Dims = std::vector<int64_t>;

/// A dense, row-major tensor's element type and shape.
struct TensorType {
  ElementType element = ElementType::F32;
  Dims shape;

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t elements() const;
  int64_t bytes() const { return elements() * size_of(element); }

  bool operator==(const TensorType&) const = default;
};

/// As in StableHLO text: "tensor<2x3xf32>".
std::string to_string(const TensorType& type);

/// What arithmetic does with subnormal floats.
enum class Subnormals : uint8_t { Flush, Keep };

/// A level of the CPU's instruction set. Results are the same at every level.
enum class Isa : uint8_t { Baseline, Avx2, Avx512 };

/// Where the code for a launch comes from. Results are the same in every mode.
enum class DispatchMode : uint8_t {
  Auto,        // Starts in prebuilt functions, and compiles what is hot in the background.
  Standalone,  // Compiles every kernel before the first run.
  Dynamic,     // Never starts the compiler.
};

/// How the generic kernel reaches a prebuilt function: through a table of pointers, or through a switch.
enum class Calls : uint8_t { Indirect, Direct };

}  // namespace hotstart
