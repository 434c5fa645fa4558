#include <algorithm>
#include <optional>
#include <span>

#include "base/check_shape.h"
#include "import/bytecode/decoder.h"

namespace hotstart::import::bytecode {
namespace {

using syntax::Type;
using Kind = Type::Kind;
using enum ElementType;

enum class VhloType : uint64_t {
  Complex = 1,
  Function = 8,
  RankedTensor = 20,
  RankedTensorWithEncoding = 21,
  Token = 22,
  Tuple = 23,
  Quantized = 24,
  UnrankedTensor = 25,
  Witness = 26,
  QuantizedPerAxis = 30,
  None = 33,
  Tf32 = 34,
  Buffer = 41,
  Future = 42,
};

enum class BuiltinType : uint64_t {
  Integer = 0,
  Function = 2,
  Complex = 9,
  None = 12,
  RankedTensor = 13,
  RankedTensorWithEncoding = 14,
  Tuple = 15,
  UnrankedTensor = 18,
  Tf32 = 21,
};

constexpr uint64_t kStablehloToken = 0;

struct CodedElement {
  uint8_t code;
  ElementType type;
};

// In both dialects, the first I64 is `index`.
// clang-format off
constexpr CodedElement kVhloElements[] = {
    {0, Bool}, {2, BF16}, {3, F16}, {4, F32}, {5, F64}, {6, F8E4M3FN}, {7, F8E5M2}, {9, I64},
    {10, I4}, {11, I8}, {12, I16}, {13, I32}, {14, I64}, {15, U4}, {16, U8}, {17, U16}, {18, U32}, {19, U64},
    {27, F8E4M3FNUZ}, {28, F8E5M2FNUZ}, {29, F8E4M3B11FNUZ}, {31, I2}, {32, U2}, {35, F8E4M3}, {36, F8E3M4},
    {37, F4E2M1FN}, {38, F6E2M3FN}, {39, F6E3M2FN}, {40, F8E8M0FNU}};
constexpr CodedElement kBuiltinElements[] = {
    {1, I64}, {3, BF16}, {4, F16}, {5, F32}, {6, F64}, {22, F8E5M2}, {23, F8E4M3}, {24, F8E4M3FN}, {25, F8E5M2FNUZ},
    {26, F8E4M3FNUZ}, {27, F8E4M3B11FNUZ}, {28, F8E3M4}, {29, F4E2M1FN}, {30, F6E2M3FN}, {31, F6E3M2FN},
    {32, F8E8M0FNU}};
// clang-format on

Type element(ElementType type) { return {.kind = Kind::Element, .tensor = {type}}; }
Type tf32() { return {.kind = Kind::Element, .tensor = {F32}, .name = "tf32"}; }
Type other(std::string_view name) { return {.kind = Kind::Other, .name = name}; }

std::optional<ElementType> find_element(std::span<const CodedElement> table, uint64_t code) {
  const auto found = std::ranges::find(table, code, &CodedElement::code);
  return found == table.end() ? std::nullopt : std::optional(found->type);
}

bool is_plain_element(const Type& type) { return type.kind == Kind::Element && !type.quantization; }

/// The two low bits say whether it is signless, signed or unsigned.
Type builtin_integer(uint64_t encoding) {
  const uint64_t width = encoding >> 2;
  if (width == 1) return element(Bool);
  const auto type = element_type_named(fmt::format("{}i{}", (encoding & 3) == 2 ? "u" : "", width));
  return type ? element(*type) : other("an integer of an unusual width");
}

/// Older writers have no codes for the newer floats.
Type type_in_text(std::string_view text) {
  if (const auto type = element_type_named(text)) return element(*type);
  if (text == "tf32") return tf32();
  return text == "!stablehlo.token" ? Type{.kind = Kind::Token} : other(text);
}

}  // namespace

void check_limits(const Dims& shape) {
  if (shape.size() > kMaxRank) invalid({}, "a tensor has {} dimensions, but the limit is {}", shape.size(), kMaxRank);
  if (has_too_many_elements(shape)) invalid({}, "a tensor has more elements than the limit of {}", kMaxElements);
}

const Type* Decoder::decode_type(const Entry& entry) {
  Cursor in(entry.bytes);
  const auto decoded = [&]() -> Type {
    if (entry.is_text) return type_in_text(module_.string_pool.emplace_back(in.rest().substr(0, in.rest().find('\0'))));
    if (entry.dialect == Dialect::Vhlo) return vhlo_type(in);
    if (entry.dialect == Dialect::Builtin) return builtin_type(in);
    // Shardy's ops take their operands in unversioned types.
    if (entry.dialect == Dialect::Stablehlo && in.varint() == kStablehloToken) return {.kind = Kind::Token};
    return other("a type of another dialect");
  };
  return &module_.type_pool.emplace_back(decoded());
}

Type Decoder::vhlo_type(Cursor& in) {
  const uint64_t code = in.varint();
  switch (VhloType{code}) {
    case VhloType::Buffer:
    case VhloType::RankedTensor: return ranked_tensor(in, false);
    case VhloType::RankedTensorWithEncoding: return ranked_tensor(in, true);
    case VhloType::UnrankedTensor: return tensor(Kind::Unranked, {}, *type(in.varint()));
    case VhloType::Complex: return complex(in);
    case VhloType::Quantized: return quantized(in, false);
    case VhloType::QuantizedPerAxis: return quantized(in, true);
    case VhloType::Tf32: return tf32();
    case VhloType::Token: return {.kind = Kind::Token};
    case VhloType::Tuple: return group(Kind::Tuple, in);
    case VhloType::Future: return group(Kind::Future, in);
    case VhloType::Function: return function(in);
    case VhloType::Witness: return other("!shape.witness");
    case VhloType::None: return other("none");
  }
  const std::optional<ElementType> found = find_element(kVhloElements, code);
  if (!found) file_.too_new(fmt::format("the VHLO type with the code {}", code));
  return element(*found);
}

Type Decoder::builtin_type(Cursor& in) {
  const uint64_t code = in.varint();
  switch (BuiltinType{code}) {
    case BuiltinType::RankedTensor: return ranked_tensor(in, false);
    case BuiltinType::RankedTensorWithEncoding: return ranked_tensor(in, true);
    case BuiltinType::UnrankedTensor: return tensor(Kind::Unranked, {}, *type(in.varint()));
    case BuiltinType::Integer: return builtin_integer(in.varint());
    case BuiltinType::Complex: return complex(in);
    case BuiltinType::Tf32: return tf32();
    case BuiltinType::Tuple: return group(Kind::Tuple, in);
    case BuiltinType::Function: return function(in);
    case BuiltinType::None: return other("none");
  }
  if (const std::optional<ElementType> found = find_element(kBuiltinElements, code)) return element(*found);
  return other(module_.string_pool.emplace_back(fmt::format("the builtin type with the code {}", code)));
}

Type Decoder::complex(Cursor& in) {
  const Type& part = *type(in.varint());
  const ElementType of = part.tensor.element;
  if (is_plain_element(part) && part.name.empty() && (of == F32 || of == F64)) return element(complex_type(of));
  return other("a complex number whose parts are neither f32 nor f64");
}

Type Decoder::function(Cursor& in) {
  Type function = other("a function");
  for (int side = 0; side < 2; ++side)
    function.members.push_back(&module_.type_pool.emplace_back(group(Kind::Tuple, in)));
  return function;
}

Type Decoder::group(Kind kind, Cursor& in) {
  Type group{.kind = kind};
  group.members.resize(in.count());
  for (const Type*& member : group.members) member = type(in.varint());
  return group;
}

Type Decoder::tensor(Kind kind, Dims shape, const Type& element) {
  if (element.kind == Kind::Other || !element.name.empty()) return other(element.name);
  if (element.kind != Kind::Element) return other("a tensor whose elements are not numbers");
  if (const auto& quantization = element.quantization) count_copy(quantization->scales.size());
  return {kind, {element.tensor.element, std::move(shape)}, element.quantization};
}

Type Decoder::ranked_tensor(Cursor& in, bool has_encoding) {
  if (has_encoding) in.varint();  // The bounds of dynamic extents, which the inputs' shapes make needless.
  Dims shape = read_integers(in);
  for (int64_t& extent : shape) {
    if (extent < 0 && extent != INT64_MIN) damaged(fmt::format("a tensor has the extent {}", extent));
    if (extent < 0) extent = kDynamicExtent;
  }
  check_limits(shape);
  return tensor(Kind::Tensor, std::move(shape), *type(in.varint()));
}

Type Decoder::quantized(Cursor& in, bool per_axis) {
  const bool has_sign = (in.varint() & 1) != 0;
  const Type& stored = *type(in.varint());
  const Type& expressed = *type(in.varint());
  if (!is_plain_element(stored) || !is_integer(stored.tensor.element) || !is_plain_element(expressed) ||
      !is_float(expressed.tensor.element))
    return other("a quantized type that is not a float stored as an integer");

  syntax::Quantization quantization{.expressed = expressed.tensor.element};
  if (per_axis) {
    quantization.dimension = static_cast<int64_t>(in.varint());
  } else {
    quantization.scales = {read_double(in)};
    quantization.zero_points = {in.signed_varint()};
  }
  quantization.min = in.signed_varint();
  quantization.max = in.signed_varint();
  if (per_axis) {
    quantization.scales.resize(in.count());
    for (double& scale : quantization.scales) scale = read_double(in);
    quantization.zero_points = read_integers(in);
    if (quantization.scales.size() != quantization.zero_points.size())
      damaged("a quantized type has unequal numbers of scales and zero points");
  }
  // The stored type gives only the width.
  Type result = builtin_integer((bit_width(stored.tensor.element) << 2) | (has_sign ? 1 : 2));
  result.quantization = std::move(quantization);
  return result;
}

}  // namespace hotstart::import::bytecode
