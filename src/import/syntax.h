#pragma once

// A StableHLO module as every reader delivers it, whatever its format: plain data that has not been verified, whose
// shapes may be dynamic. `translate` turns it into the graph, once for each set of input shapes.
//
// Ops have their names in StableHLO text, with no version: "stablehlo.add", "chlo.erf", "func.call", "check.expect_eq",
// "sdy.sharding_constraint", "builtin.unrealized_conversion_cast". Their attributes have the names of the generic form,
// except that structures are flat, as in VHLO:
//
//   dot_general   lhs_batching_dimensions, ..., and the algorithm's lhs_precision_type, ..., accumulation_type, ...
//   gather        offset_dims, ..., index_vector_dim
//   scatter       update_window_dims, ..., index_vector_dim
//   convolution   input_batch_dimension, input_feature_dimension, input_spatial_dimensions, kernel_..., output_...
//   collectives   channel_id, channel_type
//
// Shardy's attributes are dictionaries and lists. A reader may leave them opaque if the module has one partition.
//
//   mesh          axes: [{name, size}], device_ids
//   sharding      mesh: itself or its name, dimensions: [{axes: [axis], is_closed}], unreduced: [axis], reduction
//   axis          name, part: the product of the sizes before it, and its own
//
// An attribute that is left out has its default. A list of integers may come as Dims, as Elements or as a List.

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "graph/graph.h"

namespace hotstart::import::syntax {

/// Readers cut the names in locations to this length, since any number of parameters and ops may share one.
constexpr size_t kMaxNameBytes = 1024;

/// A stored integer q stands for (q - zero_point) * scale.
struct Quantization {
  ElementType expressed = ElementType::F32;
  int64_t min = 0, max = 0;
  /// The dimension with a scale and a zero point for each position. Without one, there is one of each.
  std::optional<int64_t> dimension;
  std::vector<double> scales;
  Dims zero_points;

  bool operator==(const Quantization&) const = default;
};

struct Type {
  enum class Kind : uint8_t {
    Tensor,
    Unranked,  // A tensor of which only the element type is known.
    Element,   // Not a tensor but its element type, as in a dot's algorithm. `index` is I64, and `tf32` is F32.
    Token,
    Tuple,
    Future,  // Of an asynchronous op's results, which are its members.
    Other,   // Valid, but nothing that a program here can compute with.
  };

  Kind kind = Kind::Tensor;
  /// Extents are kDynamicExtent, or within kMaxRank and kMaxElements. A quantized element is its stored integer, and an
  /// `index` element is I64.
  TensorType tensor;
  std::optional<Quantization> quantization;
  std::vector<const Type*> members;
  std::string_view name;  // For messages about an Other, and "tf32" for that Element.
};

struct Attribute;

struct NamedAttribute {
  std::string_view name;
  const Attribute* value;
};
using Dictionary = std::vector<NamedAttribute>;
using List = std::vector<const Attribute*>;

/// A unit attribute, or one whose contents nothing here reads.
struct Opaque {};
/// A tensor written out in the program. Its type is static, and its bytes are as in memory.
struct Elements {
  const Type* type;
  graph::Constant constant;
};

struct Attribute {
  /// A Scalar is an integer, a float or a Bool. A string_view is a string without its escapes, a symbol without its `@`
  /// or an enumerator in its text form: "GT", "THREE_FRY".
  std::variant<Opaque, Scalar, std::string_view, Dims, Elements, const Type*, List, Dictionary> value;
};

/// Null if there is none.
inline const Attribute* find(const Dictionary& attributes, std::string_view name) {
  for (const NamedAttribute& attribute : attributes) {
    if (attribute.name == name) return attribute.value;
  }
  return nullptr;
}

/// An index into Function::types. Readers see to it that each is defined once, before its uses and in their scope.
using Value = Id<struct SyntaxValueTag>;
using Values = std::vector<Value>;

struct Operation;

/// One block. Its return is not among the ops. Regions nest no deeper than graph::kMaxNesting.
struct Region {
  Values parameters;
  std::vector<Operation> ops;
  Values results;
};

struct Operation {
  std::string_view name;
  Location location;
  Values operands, results;
  Dictionary attributes;
  std::vector<Region> regions;
};

struct Parameter {
  std::string_view name;  // From its location, if that gives one.
  Dictionary attributes;  // "tf.aliasing_output", "jax.buffer_donor", "mhlo.memory_kind", ...
};

struct Function {
  std::string_view name;
  Location location;
  bool is_public = true;
  std::vector<Parameter> parameters;  // One for each of the body's.
  std::vector<const Type*> result_types;
  std::vector<Dictionary> result_attributes;  // One for each result, or none at all.
  Region body;
  std::vector<const Type*> types;  // By Value, for the body and all regions inside it.
};

/// It borrows strings from the bytes that it was read from, and owns all else that it points to.
struct Module {
  Module() = default;
  Module(Module&&) = default;  // NOLINT(performance-noexcept-move-constructor): moving a deque allocates.
  Module& operator=(Module&&) noexcept = default;

  size_t bytes = 0;  // Of what it was read from.
  std::string_view name;
  Location location;
  Dictionary attributes;  // "mhlo.num_partitions", ...
  Dictionary meshes;
  std::vector<Function> functions;  // Those that have a body. Their names differ.

  std::deque<Type> type_pool;
  std::deque<Attribute> attribute_pool;
  std::deque<std::string> string_pool;
};

}  // namespace hotstart::import::syntax
