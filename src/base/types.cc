#include "base/types.h"

#include <algorithm>
#include <array>
#include <string>

namespace hotstart {
namespace {

constexpr auto kNames =
    std::to_array<std::string_view>({"i1", "i8", "i16", "i32", "i64", "ui8", "ui16", "ui32", "ui64", "f32", "f64"});

ElementType widen(ElementType narrowest, int bytes) {
  return static_cast<ElementType>(static_cast<int>(narrowest) + std::countr_zero(static_cast<unsigned>(bytes)));
}

}  // namespace

std::string_view name_of(ElementType type) { return kNames.at(static_cast<size_t>(type)); }

std::optional<ElementType> element_type_named(std::string_view name) {
  const auto* found = std::find(kNames.begin(), kNames.end(), name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<ElementType>(found - kNames.begin());
}

ElementType signed_of_size(int bytes) { return widen(ElementType::I8, bytes); }
ElementType unsigned_of_size(int bytes) { return widen(ElementType::U8, bytes); }

int64_t TensorType::elements() const { return product(shape); }

std::string to_string(const TensorType& type) {
  std::string text = "tensor<";
  for (const int64_t extent : type.shape) text += std::to_string(extent) + 'x';
  return text.append(name_of(type.element)) + '>';
}

Scalar Scalar::from_int(ElementType type, int64_t value) {
  return with_type(type, [&]<class T>(T) { return of(static_cast<T>(value)); });
}

Scalar Scalar::from_float(ElementType type, double value) {
  INVARIANT(is_float(type));
  return type == ElementType::F32 ? of(static_cast<float>(value)) : of(value);
}

int64_t Scalar::to_int() const {
  INVARIANT(!is_float(type));
  return with_type(type, [&]<class T>(T) { return static_cast<int64_t>(as<T>()); });
}

double Scalar::to_double() const {
  return with_type(type, [&]<class T>(T) { return static_cast<double>(as<T>()); });
}

int64_t product(std::span<const int64_t> dims) {
  int64_t result = 1;
  for (const int64_t extent : dims) result *= extent;
  return result;
}

Dims row_major_strides(std::span<const int64_t> shape) {
  Dims strides(shape.size(), 1);
  for (size_t i = shape.size(); i > 1; --i) strides[i - 2] = strides[i - 1] * shape[i - 1];
  return strides;
}

}  // namespace hotstart
