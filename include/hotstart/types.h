#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)
namespace hotstart {

/// A type of fewer than 8 bits takes one byte in memory, and its bits are the low ones. A Bool's byte holds 0 or 1.
/// A complex number is its real part and then its imaginary part.
// clang-format off
enum class ElementType : uint8_t {
  Bool, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64,
  I2, I4, U2, U4,
  F4E2M1FN, F6E2M3FN, F6E3M2FN,
  F8E3M4, F8E4M3, F8E4M3FN, F8E4M3FNUZ, F8E4M3B11FNUZ, F8E5M2, F8E5M2FNUZ, F8E8M0FNU,
  BF16, F16,
  C64, C128,
};
// clang-format on

/// The name in StableHLO text: "i1", "ui8", "f32".
std::string_view name_of(ElementType type);

/// Bytes in memory.
constexpr int size_of(ElementType type) {
  using enum ElementType;
  switch (type) {
    case I16:
    case U16:
    case BF16:
    case F16: return 2;
    case I32:
    case U32:
    case F32: return 4;
    case I64:
    case U64:
    case F64:
    case C64: return 8;
    case C128: return 16;
    default: return 1;
  }
}

using Dims = std::vector<int64_t>;

/// In the signature of a shape-polymorphic program: an extent that its inputs decide.
constexpr int64_t kDynamicExtent = -1;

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

/// How the ranks of a program hold one tensor. It is cut evenly into tiles, which are numbered in row-major order.
struct Distribution {
  Dims whole;  // The tensor's shape.
  Dims tiles;  // How many there are along each dimension.
  Dims tile_of_rank;
  /// If this is not empty, a tile is the sum of several terms, and each rank holds one of them.
  Dims term_of_rank;

  bool operator==(const Distribution&) const = default;
};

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
#pragma GCC visibility pop
