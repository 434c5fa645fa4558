#pragma once

// Operands for the scalar ops, special and random, in every type.

#include <array>
#include <cmath>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "graph/scalar_op.h"

namespace hotstart::graph {

constexpr std::array kElementTypes{ElementType::Bool, ElementType::I8,  ElementType::I16, ElementType::I32,
                                   ElementType::I64,  ElementType::U8,  ElementType::U16, ElementType::U32,
                                   ElementType::U64,  ElementType::F32, ElementType::F64};

template <class T>
std::vector<T> special_values() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values;
  const auto add = [&](auto... sizes) {
    values = {static_cast<T>(sizes)..., static_cast<T>(-sizes)..., Limits::lowest(), Limits::max()};
  };
  if constexpr (std::is_same_v<T, bool>) {
    values = {false, true};
  } else if constexpr (std::is_integral_v<T>) {
    constexpr int kWidth = 8 * sizeof(T);
    add(0, 1, 2, 3, 7, kWidth - 1, kWidth, kWidth + 1, Limits::max() / 2 + 1);
  } else {
    add(0.0, Limits::denorm_min(), Limits::min() / 2, Limits::min(), Limits::min() * 1.25, std::nextafter(T{0.5}, T{0}),
        0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 88.5, 100.0, 128.0, 256.0, 709.5, 740.0, 0x1p15, 0x1p16, 0x1p31, 0x1p32,
        1 / Limits::epsilon() + 1, 0x1p63, 0x1p64, Limits::infinity(), Limits::quiet_NaN());
  }
  return values;
}

/// Any bit pattern, or a number of moderate size.
template <class T>
T random_value(std::mt19937_64& random) {
  if constexpr (std::is_same_v<T, bool>) {
    return random() % 2 == 0;
  } else {
    if (random() % 2 == 0) return Scalar{element_type_of<T>(), random()}.template as<T>();
    if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(random() % 80 - 16);
    } else {
      const T mantissa = std::uniform_real_distribution<T>(-1, 1)(random);
      return std::ldexp(mantissa, static_cast<int>(random() % 12) - 2);
    }
  }
}

/// The first `operands` of each triple take every special value, or every pair of them; then come random ones.
template <class T>
std::vector<std::array<T, 3>> sample_operands(int operands, int random_count) {
  std::mt19937_64 random(1);
  std::vector<std::array<T, 3>> samples;
  const std::vector<T> specials = special_values<T>();
  for (const T x : specials) {
    for (const T y : operands == 1 ? std::vector<T>{x} : specials) {
      samples.push_back({x, y, specials[random() % specials.size()]});
    }
  }
  for (int i = 0; i < random_count; ++i) {
    samples.push_back({random_value<T>(random), random_value<T>(random), random_value<T>(random)});
  }
  return samples;
}

/// Equal but for the sign and payload of a NaN.
inline bool same_result(Scalar a, Scalar b) {
  return a == b || (a.type == b.type && is_float(a.type) && std::isnan(a.to_double()) && std::isnan(b.to_double()));
}

inline std::string describe(ScalarOp op, std::span<const Scalar> operands) {
  std::string text(info(op).name);
  for (const Scalar operand : operands) text += fmt::format(" {}:{:#x}", name_of(operand.type), operand.bits);
  return text;
}

}  // namespace hotstart::graph
