#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>

#include "base/error.h"
#include "hotstart/types.h"

namespace hotstart {

/// Readers refuse tensors past these limits, so that sizes and offsets never overflow inside. A zero-sized dimension
/// counts as 1 towards the limit on elements.
constexpr int kMaxRank = 64;
constexpr int64_t kMaxElements = int64_t{1} << 48;

constexpr bool is_float(ElementType type) { return type == ElementType::F32 || type == ElementType::F64; }
constexpr bool is_signed(ElementType type) { return type >= ElementType::I8 && type <= ElementType::I64; }
constexpr bool is_unsigned(ElementType type) { return type >= ElementType::U8 && type <= ElementType::U64; }
constexpr bool is_integer(ElementType type) { return is_signed(type) || is_unsigned(type); }
constexpr int bit_width(ElementType type) { return type == ElementType::Bool ? 1 : 8 * size_of(type); }

ElementType signed_of_size(int bytes);
ElementType unsigned_of_size(int bytes);

/// The inverse of `name_of`.
std::optional<ElementType> element_type_named(std::string_view name);

/// Calls `f` with a zero of the C++ type that `type` stands for.
template <class F>
decltype(auto) with_type(ElementType type, F&& f) {
  switch (type) {
    case ElementType::Bool: return f(bool{});
    case ElementType::I8: return f(int8_t{});
    case ElementType::I16: return f(int16_t{});
    case ElementType::I32: return f(int32_t{});
    case ElementType::I64: return f(int64_t{});
    case ElementType::U8: return f(uint8_t{});
    case ElementType::U16: return f(uint16_t{});
    case ElementType::U32: return f(uint32_t{});
    case ElementType::U64: return f(uint64_t{});
    case ElementType::F32: return f(float{});
    case ElementType::F64: return f(double{});
  }
  UNREACHABLE();
}

template <class T>
constexpr ElementType element_type_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return ElementType::Bool;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? ElementType::F32 : ElementType::F64;
  } else {
    const auto narrowest = static_cast<int>(std::is_signed_v<T> ? ElementType::I8 : ElementType::U8);
    return static_cast<ElementType>(narrowest + std::countr_zero(sizeof(T)));
  }
}

/// One element. `bits` holds its bytes in the low end, and zeros above them.
struct Scalar {
  ElementType type = ElementType::Bool;
  uint64_t bits = 0;

  template <class T>
  static Scalar of(T value) {
    Scalar scalar{element_type_of<T>()};
    std::memcpy(&scalar.bits, &value, sizeof value);
    return scalar;
  }
  /// `value` in `type`: wrapped for integers, rounded for floats.
  static Scalar from_int(ElementType type, int64_t value);
  /// `value` rounded to the float type `type`.
  static Scalar from_float(ElementType type, double value);

  template <class T>
  T as() const {
    T value;
    std::memcpy(&value, &bits, sizeof value);
    return value;
  }
  /// An integer's or a bool's value. A U64 above the range of int64_t wraps.
  int64_t to_int() const;
  double to_double() const;

  bool operator==(const Scalar&) const = default;
};

int64_t product(std::span<const int64_t> dims);

/// In elements.
Dims row_major_strides(std::span<const int64_t> shape);

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

}  // namespace hotstart
