// The encodings of Bools and numbers that kernels decode.

#include <algorithm>
#include <array>
#include <bit>

#include "vortex/encodings.h"
#include "vortex/evaluate.h"
#include "vortex/fastlanes.h"

namespace hotstart::vortex {
namespace {

using enum ElementType;

/// ALP's factors are these literals: computing them would change bits.
constexpr std::array kPowers = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22, 1e23};
constexpr std::array kInversePowers = {1e-0,  1e-1,  1e-2,  1e-3,  1e-4,  1e-5,  1e-6,  1e-7,
                                       1e-8,  1e-9,  1e-10, 1e-11, 1e-12, 1e-13, 1e-14, 1e-15,
                                       1e-16, 1e-17, 1e-18, 1e-19, 1e-20, 1e-21, 1e-22, 1e-23};
/// Up to this exponent, each of those rounds to the nearest F32 of its power.
constexpr uint64_t kMaxExponentOfF32 = 10;

/// `x` with the patches that `field` of the metadata describes, if it is there.
Expression patched(const Encoded& in, const Expression& x, int field, size_t first_child, const Type& type) {
  const Message metadata = in.metadata();
  if (!metadata.has(field)) {
    if (in.node.children.size() > first_child) damaged("it has children for patches that it does not describe");
    return x;
  }
  const Patches patches = read_patches(in, metadata.message(field), first_child, type);
  return patch(x, convert(x->type, patches.values.values), patches.keys, patches.shift);
}

uint64_t integer_scalar(const Encoded& in, Bytes message) {
  const Array scalar = in.scalar(message, 1);
  if (!is_constant(scalar.validity, 1)) damaged("a scalar in its metadata is null");
  return scalar.values->reference;
}

/// Of numbers that are wider than the decimal's type, and `size` bytes each.
Array narrowed_decimals(const Encoded& in, const Expression& validity, size_t size,
                        std::function<Bytes(std::vector<int64_t>& storage)> numbers) {
  return on_host(in, validity,
                 [size, type = in.type.element, rows = in.rows, numbers = std::move(numbers)](
                     const ValidRows& valid, std::span<std::byte> out) {
                   std::vector<int64_t> storage;
                   const Bytes wide = numbers(storage);
                   std::byte* next = out.data();
                   for (int64_t row = 0; row < rows; ++row) {
                     if (!valid.contains(row)) continue;
                     const uint64_t value = decimal_bits(wide.subspan(row * size, size), type);
                     next = std::copy_n(reinterpret_cast<const std::byte*>(&value), size_of(type), next);
                   }
                 });
}

Array decode_primitive(const Encoded& in) {
  const ElementType type = in.type.element;
  return with_nulls(plain(type, in.buffer(0, in.rows * size_of(type)).data(), in.rows), in.validity(0));
}

Array decode_bool(const Encoded& in) {
  const int64_t offset = in.metadata().rows(1), end = offset + in.rows;
  return with_nulls(slice(bits(in.buffer(0, ceil_div(end, 8)).data(), end), offset, in.rows), in.validity(0));
}

Array decode_byte_bool(const Encoded& in) {
  return with_nulls(convert(Bool, plain(U8, in.buffer(0, in.rows).data(), in.rows)), in.validity(0));
}

Array decode_bit_packed(const Encoded& in) {
  const Message metadata = in.metadata();
  const ElementType type = in.type.element;
  if (std::cmp_greater(metadata.number(1), bit_width(type)))
    damaged("the width {} is more than the {} bits of its type", metadata.number(1), bit_width(type));
  const auto width = static_cast<int>(metadata.number(1));
  const int64_t offset = metadata.rows(2), end = offset + in.rows;
  const Bytes blocks = in.buffer(0, ceil_div(end, kBlock) * packed_block_size(width));
  const Expression values = slice(packed(type, blocks.data(), width, end), offset, in.rows);
  if (!metadata.has(3)) return with_nulls(values, in.validity(0));
  const Patches patches = read_patches(in, metadata.message(3), 0, in.type);
  return with_nulls(patch(values, patches.values.values, patches.keys, patches.shift), in.validity(patches.children));
}

Array decode_frame_of_reference(const Encoded& in) {
  const Array differences = in.child(0, in.type, in.rows);
  return with_nulls(apply(ScalarOp::Add, differences.values, integer_scalar(in, in.node.metadata)),
                    differences.validity);
}

Array decode_zigzag(const Encoded& in) {
  const Array folded = in.child(0, type_of(unsigned_of_size(size_of(in.type.element))), in.rows);
  const Expression x = bitcast(in.type.element, folded.values);
  const Expression sign = apply(ScalarOp::Subtract, {constant_like(x, 0), apply(ScalarOp::And, x, 1)});
  return with_nulls(apply(ScalarOp::Xor, {apply(ScalarOp::ShiftRightLogical, x, 1), sign}), folded.validity);
}

Array decode_sequence(const Encoded& in) {
  const Message metadata = in.metadata();
  return without_nulls(
      sequence(in.type.element, integer_scalar(in, metadata.bytes(1)), integer_scalar(in, metadata.bytes(2)), in.rows));
}

Array decode_rle(const Encoded& in) {
  const Message metadata = in.metadata();
  const int64_t count = metadata.rows(1), offset = metadata.rows(6), blocks = ceil_div(offset + in.rows, kBlock);
  if (offset + in.rows > metadata.rows(2) || blocks > metadata.rows(4)) damaged("it has too few indices or blocks");
  const Type index_type = type_of(integer_type(metadata.number(3)));
  const Array indices = slice(in.child(1, index_type, metadata.rows(2)), index_type, offset, in.rows);
  const Array values = in.child(0, in.type, count);
  if (count == 0) return look_up(values, indices, in.type, in.reading.budget);

  std::vector starts =
      evaluate_as<uint64_t>(in.integers(2, metadata.number(5), metadata.rows(4)).values, in.reading.budget);
  for (const uint64_t base = starts[0]; uint64_t& start : starts) start -= base;
  if (!std::ranges::is_sorted(starts) || std::cmp_greater(starts.back(), count))
    damaged("its blocks do not divide its {} values", count);
  starts.push_back(count);
  std::vector<uint64_t> ends(blocks), lasts(blocks);
  bool has_block_of_one_value = false;
  for (int64_t block = 0; block < blocks; ++block) {
    ends[block] = (block + 1) * kBlock;
    lasts[block] = starts[block + 1] - 1;
    has_block_of_one_value |= lasts[block] == starts[block];
  }
  starts.resize(blocks);
  const Expression keys = listed(blocks * kBlock <= UINT32_MAX ? U32 : U64, std::move(ends));
  const auto by_block = [&](std::vector<uint64_t>& table) {
    return runs(listed(U32, std::move(table)), keys, offset, in.rows);
  };
  Expression positions = apply(ScalarOp::Add, {convert(U32, indices.values), by_block(starts)});
  // The writer leaves anything in the indices of such a block.
  if (has_block_of_one_value) positions = apply(ScalarOp::Minimum, {positions, by_block(lasts)});
  return with_nulls(take(values.values, positions), indices.validity);
}

Array decode_alp(const Encoded& in) {
  const Message metadata = in.metadata();
  const ElementType type = in.type.element;
  const uint64_t e = metadata.number(1), f = metadata.number(2);
  if (std::max(e, f) > (type == F32 ? kMaxExponentOfF32 : kPowers.size() - 1))
    damaged("the exponent {} is too large", std::max(e, f));
  const Array digits = in.child(0, type_of(signed_of_size(size_of(type))), in.rows);
  Expression values = convert(type, digits.values);
  for (const double factor : {kPowers[f], kInversePowers[e]})
    values = apply(ScalarOp::Multiply, values, Scalar::from_float(type, factor).bits);
  return with_nulls(patched(in, values, 3, 1, in.type), digits.validity);
}

Array decode_alp_rd(const Encoded& in) {
  const Message metadata = in.metadata();
  const ElementType bits_type = unsigned_of_size(size_of(in.type.element));
  const uint64_t right_width = metadata.number(1), count = metadata.number(2);
  if (std::cmp_greater_equal(right_width, bit_width(bits_type))) damaged("the width {} is too large", right_width);
  std::vector<uint64_t> dictionary = metadata.numbers(3);
  if (count > dictionary.size()) damaged("its dictionary has {} entries, not {}", dictionary.size(), count);
  dictionary.resize(std::max<uint64_t>(count, 1));

  const Type code_type = type_of(integer_type(metadata.number(4)));
  const Array codes = in.child(0, code_type, in.rows);
  const Expression left = patched(in, take(listed(U16, std::move(dictionary)), codes.values), 5, 2, code_type);
  const Expression right = in.child(1, type_of(bits_type), in.rows).values;
  const Expression joined =
      apply(ScalarOp::Or, {apply(ScalarOp::ShiftLeft, convert(bits_type, left), right_width), right});
  return with_nulls(bitcast(in.type.element, joined), codes.validity);
}

Array decode_date_time_parts(const Encoded& in) {
  const int64_t ticks = in.type.ticks_per_second;
  if (ticks == 0 || in.type.element != I64) damaged("it can only hold timestamps");
  const Message metadata = in.metadata();
  const auto part = [&](int index) { return in.integers(index, metadata.number(index + 1), in.rows); };
  const Array days = part(0);
  const Expression seconds =
      apply(ScalarOp::Add, {apply(ScalarOp::Multiply, convert(I64, days.values), 86400), convert(I64, part(1).values)});
  const Expression whole = ticks == 1 ? seconds : apply(ScalarOp::Multiply, seconds, ticks);
  return with_nulls(apply(ScalarOp::Add, {whole, convert(I64, part(2).values)}), days.validity);
}

Array decode_decimal(const Encoded& in) {
  const uint64_t storage = in.metadata().number(1);
  if (storage > 5) damaged("the storage {} is unknown", storage);
  const int size = 1 << storage;
  const Bytes numbers = in.buffer(0, in.rows * size);
  if (size > size_of(in.type.element))
    return narrowed_decimals(in, in.validity(0), size, [numbers](std::vector<int64_t>&) { return numbers; });
  return with_nulls(convert(in.type.element, plain(signed_of_size(size), numbers.data(), in.rows)), in.validity(0));
}

Array decode_decimal_parts(const Encoded& in) {
  const Message metadata = in.metadata();
  if (metadata.number(2) != 0) unsupported("decimals of several parts are not supported");
  const Array numbers = in.integers(0, metadata.number(1), in.rows);
  const ElementType type = in.type.element;
  if (size_of(numbers.values->type) <= size_of(type))
    return {convert(type, numbers.values), convert(type, numbers.cleared), numbers.validity};
  return narrowed_decimals(in, numbers.validity, sizeof(int64_t),
                           [wide = numbers.values, &budget = in.reading.budget](std::vector<int64_t>& storage) {
                             storage = evaluate_as<int64_t>(wide, budget);
                             return std::as_bytes(std::span(storage));
                           });
}

constexpr auto kDecoders = std::to_array<Decoder>({
    {"fastlanes.bitpacked", Type::kInteger, 4, decode_bit_packed},
    {"fastlanes.for", Type::kInteger, 1, decode_frame_of_reference},
    {"fastlanes.rle", kNumbers, 3, decode_rle},
    {"vortex.alp", Type::kFloat, 4, decode_alp},
    {"vortex.alprd", Type::kFloat, 5, decode_alp_rd},
    {"vortex.bool", Type::kBool, 1, decode_bool},
    {"vortex.bytebool", Type::kBool, 1, decode_byte_bool},
    {"vortex.datetimeparts", Type::kExtension, 3, decode_date_time_parts},
    {"vortex.decimal", Type::kDecimal, 1, decode_decimal},
    {"vortex.decimal_byte_parts", Type::kDecimal, 4, decode_decimal_parts},
    {"vortex.primitive", kNumbers, 1, decode_primitive},
    {"vortex.sequence", Type::kInteger, 0, decode_sequence},
    {"vortex.zigzag", Type::kInteger, 1, decode_zigzag},
});

}  // namespace

uint64_t decimal_bits(Bytes number, ElementType type) {
  if (number.empty()) damaged("a decimal has no bytes");
  const size_t kept = std::min<size_t>(number.size(), size_of(type));
  const bool is_negative = load<int8_t>(&number[kept - 1]) < 0;
  if (!std::ranges::all_of(number.subspan(kept), [&](std::byte b) { return b == std::byte(is_negative ? 255 : 0); }))
    unsupported("a decimal's unscaled value does not fit in {} bits", bit_width(type));
  uint64_t value = is_negative ? UINT64_MAX : 0;
  std::memcpy(&value, number.data(), kept);
  return value;
}

std::span<const Decoder> number_decoders() { return kDecoders; }

}  // namespace hotstart::vortex
