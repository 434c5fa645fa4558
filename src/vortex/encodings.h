#pragma once

// Turns serialized arrays into expressions. Each encoding is a function, and a row of the table in its file.
// It checks every size and width that a kernel or the host will rely on.

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "vortex/array.h"
#include "vortex/container.h"

namespace hotstart::vortex {

/// Gives each string its code. Any thread may call it.
using Coder = std::function<void(std::span<const std::string_view> strings, std::span<int32_t> codes)>;

/// One request. It outlives the expressions that are made for it.
struct Reading {
  const Container& container;
  Coder coder;
  Budget budget{std::ssize(container.bytes)};
  int64_t stored_bytes = 0;  // Of the segments that were read.
};

Array decode(const ArrayNode& node, const Type& type, int64_t rows, Reading& reading);

/// A node with what its parent knows of it.
struct Encoded {
  const ArrayNode& node;
  const Type& type;
  int64_t rows;
  Reading& reading;

  Message metadata() const { return Message(node.metadata); }
  Bytes buffer(size_t index, int64_t least_size = 0) const;
  Array child(size_t index, const Type& of_type, int64_t count) const;
  /// A child of the integer type that the metadata names by `type_number`.
  Array integers(size_t index, uint64_t type_number, int64_t count) const;
  /// The last child, which is at `index` or is left out.
  Expression validity(size_t index) const;
  /// Of the node's own type.
  Array scalar(Bytes message, int64_t count) const;
};

struct Decoder {
  std::string_view id;
  int kinds;             // Of the types that it can hold.
  size_t most_children;  // One that a later writer adds may change the values, so it is not skipped.
  Array (*decode)(const Encoded&);
};

constexpr int kNumbers = Type::kInteger | Type::kHalf | Type::kFloat;

// One family a file.
std::span<const Decoder> number_decoders();
std::span<const Decoder> host_decoders();
std::span<const Decoder> string_decoders();

/// Its indices are the child at some position, and its values the next one.
struct Patches {
  Expression keys;
  Array values;
  int64_t shift = 0;
  size_t children = 0;  // Those two, and an index that we have no use for.
};

Patches read_patches(const Encoded& in, const Message& metadata, size_t first_child, const Type& type);

// numbers.cc

/// A number in two's complement, as a decimal of `type`.
uint64_t decimal_bits(Bytes number, ElementType type);

// inflate.cc

struct ValidRows {
  std::vector<uint8_t> mask;  // Empty if all are.
  int64_t count = 0;

  bool contains(int64_t row) const { return mask.empty() || mask[row] != 0; }
};

/// An array that only the host can decode. Later, if at all, `inflate` writes the values of the valid rows alone.
Array on_host(const Encoded& in, const Expression& validity,
              std::function<void(const ValidRows& valid, std::span<std::byte> out)> inflate);

/// The frames of a zstd array.
struct ZstdFrames {
  explicit ZstdFrames(const Encoded& in);

  /// `out` has `size` bytes.
  void inflate(std::span<std::byte> out) const;

  Bytes dictionary;
  std::vector<Bytes> frames;
  std::vector<int64_t> sizes;  // Once inflated.
  int64_t size = 0;
};

// strings.cc

Array decode_zstd_strings(const Encoded& in);

}  // namespace hotstart::vortex
