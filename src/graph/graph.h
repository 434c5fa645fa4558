#pragma once

// The tensor IR: SSA over statically shaped tensors, with regions. It is plain data. A region may use the values of
// the regions around it. Unless a comment says otherwise, an op's operands, regions and fields are those of the
// StableHLO op of the same name, and the result types say the rest. There are no tuples, and a token is a tensor of
// token_type(). Once `lower_types` has run, every element type is native.

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/error.h"
#include "base/types.h"
#include "base/utility.h"
#include "graph/column_ref.h"
#include "graph/scalar_op.h"

namespace hotstart::library {
struct Routine;
}

namespace hotstart::graph {

using Value = Id<struct ValueTag>;
using Values = std::vector<Value>;

struct CollectiveSpec;
struct CustomCallSpec;
struct Fusion;
struct Sharding;

inline TensorType token_type() { return {ElementType::Bool, {0}}; }

struct Constant {
  /// Row-major elements, or a single one that stands for all. Never null.
  std::shared_ptr<const std::vector<std::byte>> bytes;

  static Constant splat(Scalar value);
  /// The value of every element, if only one is stored and it is not complex.
  std::optional<Scalar> as_splat(ElementType type) const;

  /// Compares the contents.
  bool operator==(const Constant& other) const;
};

/// All operands have the result's shape. The Abs of a complex number is real, and Convert keeps only the real part.
struct Elementwise {
  ScalarOp op;
  bool operator==(const Elementwise&) const = default;
};
struct Complex {
  bool operator==(const Complex&) const = default;
};
/// Of a complex operand. Its real part is a Convert.
struct Imag {
  bool operator==(const Imag&) const = default;
};
struct Iota {
  int64_t dimension;
  bool operator==(const Iota&) const = default;
};
struct Broadcast {
  Dims dimensions;  // The result dimension of each operand dimension.
  bool operator==(const Broadcast&) const = default;
};
struct Reshape {
  bool operator==(const Reshape&) const = default;
};
struct Transpose {
  Dims permutation;
  bool operator==(const Transpose&) const = default;
};
struct Reverse {
  Dims dimensions;
  bool operator==(const Reverse&) const = default;
};
struct Slice {
  Dims start, limit, strides;
  bool operator==(const Slice&) const = default;
};
struct Pad {
  Dims low, high, interior;
  bool operator==(const Pad&) const = default;
};
struct Concatenate {
  int64_t dimension;
  bool operator==(const Concatenate&) const = default;
};
struct DynamicSlice {
  bool operator==(const DynamicSlice&) const = default;
};
struct DynamicUpdateSlice {
  bool operator==(const DynamicUpdateSlice&) const = default;
};

/// The dimension numbers of a gather or a scatter, which mirror each other. The "slices" are the gather's result or
/// the scatter's updates.
struct IndexingDims {
  Dims window;            // offset_dims, update_window_dims
  Dims collapsed;         // collapsed_slice_dims, inserted_window_dims
  Dims operand_batching;  // operand_batching_dims, input_batching_dims
  Dims indices_batching;  // start_indices_batching_dims, scatter_indices_batching_dims
  Dims index_map;         // start_index_map, scatter_dims_to_operand_dims
  int64_t index_vector_dim = 0;
  bool operator==(const IndexingDims&) const = default;
};
struct Gather {
  IndexingDims dims;
  Dims slice_sizes;
  bool operator==(const Gather&) const = default;
};
/// Operands: inputs..., indices, updates.... The region's element types are those of the inputs and the results.
struct Scatter {
  IndexingDims dims;
  /// A window that is partly outside is dropped, as JAX expects. Otherwise only its elements outside are.
  bool whole_windows = false;
  bool operator==(const Scatter&) const = default;
};
/// Operands: inputs..., initial values.... The region's element types are those of the inputs and the results.
struct Reduce {
  Dims dimensions;  // Ascending.
  bool operator==(const Reduce&) const = default;
};
/// The operands and the result may each have their own element type.
struct DotGeneral {
  Dims lhs_batching, rhs_batching, lhs_contracting, rhs_contracting;
  bool operator==(const DotGeneral&) const = default;
};

/// How a window moves over an operand that is first dilated and then padded. Each list has one entry a dimension.
struct Window {
  Dims strides, low, high, base_dilation, window_dilation;
  bool operator==(const Window&) const = default;
};
/// In one layout, and with no reversal: [batch, space..., features] and a kernel [space..., inputs, outputs] give
/// [batch, space..., outputs]. The operands and the result may each have their own element type.
struct Convolution {
  Window window;  // Over the spatial dimensions.
  int64_t feature_groups = 1, batch_groups = 1;
  bool operator==(const Convolution&) const = default;
};
/// Operands: inputs..., initial values.... The region's element types are those of the inputs and the results.
struct ReduceWindow {
  Dims sizes;
  Window window;
  bool operator==(const ReduceWindow&) const = default;
};
/// The three operands, the result and both regions have one element type. The dilations are all 1.
struct SelectAndScatter {
  Dims sizes;
  Window window;
  bool operator==(const SelectAndScatter&) const = default;
};
/// Always stable.
struct Sort {
  int64_t dimension;  // Not negative.
  bool operator==(const Sort&) const = default;
};
/// The largest elements along the last dimension, in descending total order, and their I32 positions. Of equal ones the
/// first comes first.
struct TopK {
  bool operator==(const TopK&) const = default;
};

// In these three, `lower_types` leaves two values in the place of each complex operand or result: its real part and
// its imaginary part.
struct Fft {
  enum class Kind : uint8_t { Forward, Inverse, FromReal, ToReal };
  Kind kind = Kind::Forward;
  Dims lengths;
  bool operator==(const Fft&) const = default;
};
/// The other triangle of the result is zero. A matrix that is not positive definite gives NaNs.
struct Cholesky {
  bool lower = true;
  bool operator==(const Cholesky&) const = default;
};
/// An adjoint is the transpose of a conjugate, which the importer makes.
struct TriangularSolve {
  bool left_side = true, lower = true, unit_diagonal = false, transpose = false;
  bool operator==(const TriangularSolve&) const = default;
};

/// bitcast_convert between types of different widths, or to or from a complex type; otherwise it is Elementwise.
struct Rebitcast {
  bool operator==(const Rebitcast&) const = default;
};
struct ReducePrecision {
  int64_t exponent_bits, mantissa_bits;
  bool operator==(const ReducePrecision&) const = default;
};

/// Its operand, which the passes do not see through. That keeps what `jax.checkpoint` computes twice from being shared.
struct Barrier {
  bool operator==(const Barrier&) const = default;
};

/// Regions: the condition and the body, which each take the state.
struct While {
  bool operator==(const While&) const = default;
};
/// Runs the region that its one operand, an i32 scalar, selects, or the last if there is no such region. `if` is a
/// Case too.
struct Case {
  bool operator==(const Case&) const = default;
};
struct Call {
  uint32_t function;  // An index into Module::functions.
  bool operator==(const Call&) const = default;
};

/// An assertion of StableHLO's `check` dialect, on operands (actual, expected). It has no results.
struct Check {
  enum class Kind : uint8_t { Equal, WithinUlps, WithinTolerance };
  Kind kind = Kind::Equal;
  uint64_t min_ulps = 0, max_ulps = 0;
  double tolerance = 0;
  /// Set by `lower_types`: the narrow float type whose bits the operands hold.
  std::optional<ElementType> bits_of;
  bool operator==(const Check&) const = default;
};

/// Calls code that the user has registered.
struct CustomCall {
  std::shared_ptr<const CustomCallSpec> spec;
  bool has_effect = false;
  bool operator==(const CustomCall&) const = default;
};

/// See graph/collective.h.
struct Collective {
  std::shared_ptr<const CollectiveSpec> spec;

  bool involves_others() const;
  /// Compares the specs' contents.
  bool operator==(const Collective& other) const;
};
/// Says how its operand is divided among the ranks. `partition` leaves none.
struct Shard {
  enum class Kind : uint8_t {
    Constraint,  // Its operand, with this sharding.
    Enter,       // A rank's own part, along the manual axes, of an operand that has this sharding.
    Leave,       // The inverse.
    Alike,       // It has no result and no sharding. The operands of all that have one `group` are divided alike.
  };
  Kind kind = Kind::Constraint;
  std::shared_ptr<const Sharding> sharding;
  int64_t group = 0;
  bool operator==(const Shard&) const = default;
};

/// One level of a compressed column. Operands: its words, and the next level's result if its trees read sides.
struct Decode {
  ColumnRef column;
  bool operator==(const Decode&) const = default;
};

/// Made by the decompositions. The operands and results have any shape: the routine says what their elements mean.
struct LibraryCall {
  std::shared_ptr<const library::Routine> routine;
  /// Compares the routines' contents.
  bool operator==(const LibraryCall& other) const;
};
/// Made by `fuse`. The operands and results are the fusion's inputs and outputs, in order.
struct Fused {
  std::shared_ptr<const Fusion> fusion;
  bool operator==(const Fused&) const = default;
};

using OpKind =
    std::variant<Constant, Elementwise, Complex, Imag, Iota, Broadcast, Reshape, Transpose, Reverse, Slice, Pad,
                 Concatenate, DynamicSlice, DynamicUpdateSlice, Gather, Scatter, Reduce, DotGeneral, Convolution,
                 ReduceWindow, SelectAndScatter, Sort, TopK, Fft, Cholesky, TriangularSolve, Rebitcast, ReducePrecision,
                 Barrier, While, Case, Call, Check, CustomCall, Collective, Shard, Decode, LibraryCall, Fused>;

struct Op;

struct Region {
  Values parameters;
  std::vector<Op> ops;  // Each after the ops whose results it uses.
  Values results;
};

struct Op {
  OpKind kind;
  Values operands;
  Values results;
  std::vector<Region> regions;
  Location location;

  template <class Kind>
  bool is() const {
    return std::holds_alternative<Kind>(kind);
  }
  /// Null if the op is of another kind.
  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&kind);
  }
  bool is(ScalarOp op) const { return is<Elementwise>() && as<Elementwise>()->op == op; }
};

/// An op with an effect runs exactly as often as the program says, and in its order among such ops. That is all that a
/// token would ensure, so tokens are constants. This does not look into regions.
inline bool has_effect(const Op& op) {
  if (const auto* collective = op.as<Collective>()) return collective->involves_others();
  if (const auto* call = op.as<CustomCall>()) return call->has_effect;
  return op.is<Check>() || (op.is<Shard>() && op.results.empty());
}

inline bool is_control_flow(const Op& op) { return op.is<While>() || op.is<Case>(); }

/// Whether the op stays whole while fusions are formed, with operands that are in memory.
inline bool is_call_out(const Op& op) {
  return op.is<LibraryCall>() || op.is<CustomCall>() || op.is<Collective>() || op.is<Check>() || op.is<Decode>();
}

/// What the caller knows of a function's parameter.
struct Parameter {
  std::string name;                        // From the location, if it gives one.
  bool donated = false;                    // The function may overwrite it.
  std::optional<uint32_t> aliased_result;  // The result that should take a donated parameter's memory.
};

struct Function {
  std::string name;
  Location location;
  std::vector<Parameter> parameters;  // One for each of the body's.
  Region body;
  std::vector<TensorType> types;  // By Value, for the body and all regions inside it.

  /// The reference lasts until the next `add_value`.
  const TensorType& type(Value value) const { return types[value.index]; }
  Value add_value(TensorType type) {
    types.push_back(std::move(type));
    return Value(types.size() - 1);
  }
};

struct Module {
  std::vector<Function> functions;
  uint32_t entry = 0;
  /// How many devices run it together. The ranks of one replica are its partitions, and lie side by side.
  int64_t ranks = 1, partitions = 1;
  /// Until it is partitioned: for each of the entry's parameters and results, its sharding or null.
  std::vector<std::shared_ptr<const Sharding>> parameter_shardings, result_shardings;
};

/// Regions nest no deeper than this, calls included, so that passes may recurse over them.
constexpr int kMaxNesting = 200;

/// The name that the printer and error messages use: "add", "broadcast_in_dim".
std::string_view name_of(const OpKind& kind);

/// Calls `f` on each value that `op` or the regions inside it use, whether defined inside or outside.
template <class F>
void for_each_use(const Op& op, const F& f) {
  for (const Value operand : op.operands) f(operand);
  for (const Region& region : op.regions) {
    for (const Op& inner : region.ops) for_each_use(inner, f);
    for (const Value result : region.results) f(result);
  }
}

}  // namespace hotstart::graph
