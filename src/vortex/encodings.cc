// The search for an encoding, and those that apply to every type or hold others.

#include "vortex/encodings.h"

#include <algorithm>
#include <array>

#include "vortex/evaluate.h"

namespace hotstart::vortex {
namespace {

using enum ElementType;

enum ScalarField : uint8_t { kNull = 1, kBool, kSigned, kUnsigned, kF32, kF64, kText, kBytes, kList, kF16 };

uint64_t bits_of(const Message& value, const Type& type, const Coder& coder) {
  const auto is = [&](Type::Kind kind, ScalarField field) { return type.kind == kind && value.has(field); };
  if (is(Type::kBool, kBool)) return value.number(kBool) != 0;
  // The sign of a scalar need not be that of its type: old files hold differences from a reference as unsigned.
  if (is(Type::kInteger, kSigned)) return (value.number(kSigned) >> 1) ^ -(value.number(kSigned) & 1);
  if (is(Type::kInteger, kUnsigned) || is(Type::kHalf, kUnsigned)) return value.number(kUnsigned);
  if (is(Type::kHalf, kF16)) return value.number(kF16);
  if (const ScalarField field = type.element == F32 ? kF32 : kF64; is(Type::kFloat, field)) return value.number(field);
  if (is(Type::kDecimal, kBytes)) return decimal_bits(value.bytes(kBytes), type.element);
  if (!is(Type::kString, kText) && !is(Type::kString, kBytes)) damaged("a scalar is not of the array's type");
  const std::string_view string = text_of(value.bytes(value.has(kText) ? kText : kBytes));
  int32_t code = 0;
  coder({&string, 1}, {&code, 1});
  return code;
}

Array repeated_scalar(Bytes message, const Type& type, int64_t rows, Reading& reading) {
  reading.budget.spend(Budget::kNodeCost + 16 * std::ssize(message));
  const Message value(message);
  if (value.has(kNull)) return all_null(type, rows);
  if (type.kind == Type::kExtension) return repeated_scalar(message, *type.inner, rows, reading);
  if (!type.inner) return without_nulls(constant(type.element, bits_of(value, type, reading.coder), rows));

  const std::vector<Bytes> items = value.message(kList).repeated(1);
  if (std::ssize(items) != type.size) damaged("a scalar has {} items, not {}", items.size(), type.size);
  if (type.kind == Type::kStruct) return repeated_scalar(items[type.member], *type.inner, rows, reading);
  std::vector<Array> parts;
  parts.reserve(items.size());
  for (const Bytes item : items) parts.push_back(repeated_scalar(item, *type.inner, 1, reading));
  const Expression list = concatenate(parts, type).cleared;
  return look_up({list, list, constant(Bool, 1, 1)}, without_nulls(constant(U32, 0, rows)), type, reading.budget);
}

Array decode_null(const Encoded& in) { return all_null(in.type, in.rows); }

Array decode_constant(const Encoded& in) {
  return in.scalar(in.node.buffers.empty() ? in.node.metadata : in.buffer(0), in.rows);
}

Array decode_masked(const Encoded& in) {
  return masked(in.child(0, in.type, in.rows), in.type, in.validity(1), in.reading.budget);
}

Array decode_extension(const Encoded& in) { return in.child(0, *in.type.inner, in.rows); }

Array decode_struct(const Encoded& in) {
  const int64_t first = std::ssize(in.node.children) - in.type.size;
  if (first != 0 && first != 1) damaged("it has {} children for {} members", in.node.children.size(), in.type.size);
  Array member = in.child(first + in.type.member, *in.type.inner, in.rows);
  if (first == 0) return member;
  return masked(member, in.type, in.child(0, type_of(Bool), in.rows).cleared, in.reading.budget);
}

Array decode_list(const Encoded& in) {
  const Expression items = in.child(0, *in.type.inner, in.type.elements > 0 ? in.rows * in.type.size : 0).cleared;
  return masked({items, items, constant(Bool, 1, in.rows)}, in.type, in.validity(1), in.reading.budget);
}

Array decode_chunked(const Encoded& in) {
  const std::vector offsets =
      evaluate_as<uint64_t>(in.child(0, type_of(U64), std::ssize(in.node.children)).values, in.reading.budget);
  if (offsets.front() != 0 || std::cmp_not_equal(offsets.back(), in.rows) || !std::ranges::is_sorted(offsets))
    damaged("its chunks do not divide its {} rows", in.rows);
  std::vector<Array> parts;
  for (size_t i = 1; i < offsets.size(); ++i) parts.push_back(in.child(i, in.type, offsets[i] - offsets[i - 1]));
  return concatenate(parts, in.type);
}

Array decode_dictionary(const Encoded& in) {
  const Message metadata = in.metadata();
  return look_up(in.child(1, in.type, metadata.rows(1)), in.integers(0, metadata.number(2), in.rows), in.type,
                 in.reading.budget);
}

Array decode_run_end(const Encoded& in) {
  const Message metadata = in.metadata();
  const int64_t count = metadata.rows(2);
  if (count == 0) damaged("it has no runs");
  const Expression ends = in.integers(0, metadata.number(1), count).values;
  const Array values = in.child(1, in.type, count);
  const auto expanded = [&](const Expression& x) { return runs(x, ends, metadata.rows(3), in.rows); };
  if (in.type.elements != 1)
    return look_up(values, without_nulls(expanded(positions(count))), in.type, in.reading.budget);
  return {expanded(values.values), expanded(values.cleared), expanded(values.validity)};
}

Array decode_sparse(const Encoded& in) {
  const Patches patches = read_patches(in, in.metadata().message(1), 0, in.type);
  if (in.type.elements != 1) {
    const int64_t count = patches.keys.rows;
    const Expression numbers = positions(count);
    const Expression codes = patch(constant(numbers->type, count, in.rows), numbers, patches.keys, patches.shift);
    const Array lists = concatenate({patches.values, in.scalar(in.buffer(0), 1)}, in.type);
    return look_up(lists, without_nulls(codes), in.type, in.reading.budget);
  }
  const Array fill = in.scalar(in.buffer(0), in.rows);
  const auto patched = [&](Expression Array::* member) {
    return patch(fill.*member, patches.values.*member, patches.keys, patches.shift);
  };
  return {patched(&Array::values), patched(&Array::cleared), patched(&Array::validity)};
}

constexpr int kAny = ~Type::kOther;
constexpr size_t kMany = SIZE_MAX;

constexpr auto kDecoders = std::to_array<Decoder>({
    {"vortex.chunked", kAny, kMany, decode_chunked},
    {"vortex.constant", kAny, 0, decode_constant},
    {"vortex.dict", kAny, 2, decode_dictionary},
    {"vortex.ext", Type::kExtension, 1, decode_extension},
    {"vortex.fixed_size_list", Type::kList, 2, decode_list},
    {"vortex.masked", kAny, 2, decode_masked},
    {"vortex.null", Type::kNull, 0, decode_null},
    {"vortex.runend", kAny, 2, decode_run_end},
    {"vortex.sparse", kAny, 3, decode_sparse},
    {"vortex.struct", Type::kStruct, kMany, decode_struct},
});

const Decoder& decoder_of(std::string_view id) {
  for (const std::span<const Decoder> family :
       {number_decoders(), std::span<const Decoder>(kDecoders), string_decoders(), host_decoders()}) {
    if (const auto found = std::ranges::find(family, id, &Decoder::id); found != family.end()) return *found;
  }
  unsupported("the encoding '{}' is not supported", id);
}

}  // namespace

Array decode(const ArrayNode& node, const Type& type, int64_t rows, Reading& reading) {
  if (rows > kMaxRows / std::max<int64_t>(type.elements, 1))
    damaged("{} has more elements than the limit of {}", node.id, kMaxRows);
  if (rows == 0) return all_null(type, 0);
  const Decoder& decoder = decoder_of(node.id);
  if ((decoder.kinds & type.kind) == 0) damaged("{} cannot hold values of this type", node.id);
  if (node.children.size() > decoder.most_children)
    unsupported("{} with {} children is not supported", node.id, node.children.size());
  Array array = within(node.id, [&] { return decoder.decode({node, type, rows, reading}); });
  INVARIANT(array.rows() == rows && array.cleared.rows == rows * type.elements && array.cleared->type == type.element);
  return array;
}

Bytes Encoded::buffer(size_t index, int64_t least_size) const {
  if (index >= node.buffers.size()) damaged("buffer {} is missing", index);
  if (std::ssize(node.buffers[index]) < least_size)
    damaged("buffer {} has {} bytes, but needs {}", index, node.buffers[index].size(), least_size);
  return node.buffers[index];
}

Array Encoded::child(size_t index, const Type& of_type, int64_t count) const {
  if (index >= node.children.size()) damaged("child {} is missing", index);
  return decode(node.children[index], of_type, count, reading);
}

Array Encoded::integers(size_t index, uint64_t type_number, int64_t count) const {
  return child(index, type_of(integer_type(type_number)), count);
}

Expression Encoded::validity(size_t index) const {
  if (node.children.size() > index + 1) damaged("it has {} children, which are too many", node.children.size());
  return node.children.size() == index ? constant(Bool, 1, rows) : child(index, type_of(Bool), rows).cleared;
}

Array Encoded::scalar(Bytes message, int64_t count) const { return repeated_scalar(message, type, count, reading); }

Patches read_patches(const Encoded& in, const Message& metadata, size_t first_child, const Type& type) {
  const int64_t count = metadata.rows(1);
  return {.keys = in.integers(first_child, metadata.number(3), count).values,
          .values = in.child(first_child + 1, type, count),
          .shift = metadata.rows(2),
          .children = metadata.has(5) ? size_t{3} : size_t{2}};
}

}  // namespace hotstart::vortex
