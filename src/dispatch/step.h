#pragma once

// The steps of a plan, and what each family of device functions does with one. Tiles are dense and row-major. Memory is
// aligned to its element size only, and no function touches a byte beyond the elements that it is told to.

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "base/types.h"
#include "graph/scalar_op.h"

namespace hotstart::dispatch {

/// The address `bases[base] + offset`, in bytes. The generic kernel sets the first bases, and Point steps the others.
struct Operand {
  uint32_t base = 0;
  int32_t offset = 0;

  bool operator==(const Operand&) const = default;
};

/// `words` below are the int64_t values at Step::words. A family that only moves elements exists for the unsigned
/// types alone. A "monoid" is an op that has a graph::identity_of.
enum class Family : uint8_t {
  // Ends the walk.
  Return,
  // The I64 at `out` += words[0]. If it is then below words[1], the walk goes back by `count` steps, to the start of
  // the loop's body; otherwise it is set to 0, ready for the loop's next start.
  Repeat,
  // bases[out.base] = in[0] + words[0] + the sum of words[1] Terms, which follow and count bytes. The result may lie
  // outside any buffer.
  Point,

  // out[i] = op(in[0][i], ...) for i < count, for every op but the casts. `type` is that of the last operand. Where bit
  // k of `flags` is set, in[k] is one element that stands for all. `out` may be the same memory as an operand of its
  // size.
  Apply,
  // The same for ScalarOp::Convert, from `type` to `to`. The operand is never one element for all.
  Convert,
  // Fills the tile `out`, of I32 or I64, which wraps. `words` are a Layout and then an offset, a number of Terms and
  // those; an element is the offset + the terms + the sum of its coordinates times their strides.
  Ramp,

  // Copies a tile from the memory at in[0], where `words` are its Layout, to `out`. A stride may be zero or negative.
  Load,
  // The same, but elements outside the words[Layout's end] bytes from in[1] on are not read, and get any value (for
  // one-byte elements, zero).
  LoadClipped,
  // Copies the tile in[0], or with bit 0 of `flags` its one element, to the memory at `out`, where `words` are its
  // Layout.
  Store,
  // For each of `count` rows r, and each i < words[0]: out[r][i] = in[0][in[1][r] + i * words[1]]. The offsets in[1]
  // have the type `to`, I32 or I64. With bit 0 of `flags`, a row whose Bool in[2][r] is false is not read and becomes
  // zeros.
  Gather,
  // The reverse, row after row: out[in[1][r] + i * words[1]] = in[0][r][i], unless the row's mask is false.
  Scatter,
  // As Scatter, but the element becomes op(itself, in[0][r][i]), for a monoid.
  Update,

  // For a monoid, with length = words[0] and width = words[1]: for each of `count` groups g, and each i < length in
  // order, out[g][i % width] = op(out[g][i % width], in[0][g][i]). The op may also be Fma, and then the step is
  // fma(in[0][g][i], in[1][g][i], out[g][i % width]).
  Fold,
  // For a monoid, with lanes = words[0], a power of two from 2 to 32: in each of `count` groups of in[0], lane i takes
  // in lane i + lanes / 2, and so on by halves. out[g] is what is left. in[0] may be overwritten.
  Halve,

  // The encodings of graph/column.h. Each fills `out` with the tile that starts at the position in the I64 in[1].
  // `words` are the node's parameters. The address of its values counts from in[0], and that of its keys from in[2].
  // `flags` are TableFlags.
  Plain,
  Bits,
  Packed,
  Sequence,
  Take,   // in[1] is its operand.
  Runs,   // It may write kRunsOvershoot bytes more.
  Patch,  // `out` holds its operand.
};

constexpr int kRunsOvershoot = 64;

/// As powers of two, in bytes.
struct TableFlags {
  uint16_t value_stride : 4 = 0, key_stride : 4 = 0, key_size : 8 = 0;
};

/// In words: the rank, from 1 to kMaxTileRank, and then an extent and a stride in elements for each axis, outermost
/// first.
constexpr int kMaxTileRank = 4;

/// A signed integer in memory, times a stride. It takes three words.
struct Term {
  Operand value;
  int64_t bytes = 8;  // Of the integer: 4 or 8.
  int64_t stride = 0;
};

/// Names one device function. Fields that its family does not use keep their defaults.
struct FunctionKey {
  Family family = Family::Return;
  ElementType type = ElementType::Bool;
  graph::ScalarOp op = graph::ScalarOp::Add;
  ElementType to = ElementType::Bool;

  bool operator==(const FunctionKey&) const = default;
};

/// Of any op but Bitcast. `operand` is the type of the last one.
inline FunctionKey key_for(graph::ScalarOp op, ElementType operand, ElementType result) {
  if (op == graph::ScalarOp::Convert) return {.family = Family::Convert, .type = operand, .to = result};
  return {Family::Apply, operand, op};
}

/// A position in the function table.
enum class FunctionId : uint16_t {};

struct Step {
  FunctionId function{};
  uint16_t flags = 0;
  int32_t count = 0;
  Operand out;
  std::array<Operand, 3> in{};
  Operand words;
};

/// Takes constant time. The function must exist.
FunctionId id_of(const FunctionKey& key);
const FunctionKey& key_of(FunctionId id);
size_t function_count();
/// For people: "multiply.f32", "fold.maximum.f64", "convert.i32.f32", "load.ui32".
std::string name_of(FunctionId id);

/// Runs steps from `first` until a Return, on the calling thread and in its subnormal mode.
using Walker = void (*)(const Step* first, std::byte** bases);

/// The host supports `isa`.
Walker walker_for(Isa isa, Calls calls);

}  // namespace hotstart::dispatch
