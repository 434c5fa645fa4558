#pragma once

#include <span>
#include <string_view>

#include "import/translate/attributes.h"
#include "import/translate/translator.h"

namespace hotstart::import::translation {

struct Site;

/// How one op, or one target of a custom call, is translated.
struct Rule {
  static constexpr int kAny = -1;
  /// For `operands`: the site has none, since the op needs little of what may be a huge tuple.
  static constexpr int kUnread = -2;

  /// What `translate` sees of quantized tensors.
  enum class Quantized : uint8_t {
    Expressed,  // Floats: the operands are dequantized before, and the results quantized after.
    Moved,      // The stored integers if all stand for the same numbers, else floats.
    Stored,     // The stored integers.
  };

  std::string_view name;
  /// Returns the leaves of the results, which are then checked against their declared types.
  Values (*translate)(Site&);
  int operands = kAny, results = kAny, regions = 0;  // Counted in leaves.
  Quantized quantized = Quantized::Expressed;
  std::optional<ScalarOp> scalar;  // For a `translate` that several rules share.
};

/// Throws an Error if there is none.
const Rule& find_rule(const syntax::Operation& op);
/// Null if there is none.
const Rule* find_rule(std::string_view name);

// One family a file.
std::span<const Rule> batch_norm_rules();
std::span<const Rule> check_rules();
std::span<const Rule> collective_rules();
std::span<const Rule> control_rules();
std::span<const Rule> einsum_rules();
std::span<const Rule> elementwise_rules();
std::span<const Rule> indexing_rules();
std::span<const Rule> interpreter_rules();
std::span<const Rule> iteration_rules();
std::span<const Rule> linear_algebra_rules();
std::span<const Rule> movement_rules();
std::span<const Rule> product_rules();
std::span<const Rule> quantized_rules();
std::span<const Rule> ragged_dot_rules();
std::span<const Rule> random_rules();
std::span<const Rule> reduction_rules();
std::span<const Rule> sharding_rules();
std::span<const Rule> sort_rules();

/// The op that is being translated, with its tuples flat.
struct Site {
  explicit Site(FunctionTranslator& function) : function(function), b(function.builder), origin(b.origin) {}

  FunctionTranslator& function;
  Builder& b;
  const Origin& origin;
  const syntax::Operation* op = nullptr;
  const Rule* rule = nullptr;
  Values operands;
  Leaves operand_types, result_types;  // As declared.

  Attributes attributes() const { return {op->attributes, origin}; }
  void expect_counts(const Rule& expected) const;

  /// Fails if there is no such operand.
  Value operand(size_t i) const;
  ElementType result_element(size_t i = 0) const;
  /// For an op whose shape nothing else decides.
  TensorType static_result(size_t i = 0) const;

  /// The elements of a tensor of integers that decides a shape. Throws UnknownShape if they depend on the inputs.
  Dims known(Value value) const;
  /// The elements of `shape` if they are known, else the result's shape if that is static.
  Dims result_shape(Value shape, size_t i = 0) const;

  /// Adds an op on `operands`, with the declared results. Dynamic shapes are inferred.
  Values emit(graph::OpKind kind, Regions regions = {});

  /// The declared parameters of a region.
  Leaves parameter_types(size_t region) const { return function.leaves(op->regions[region].parameters); }
  /// Region `i`, whose parameters are scalars unless they are declared as something else.
  graph::Region region(size_t i);
  /// The same ops, in the open region.
  Values inline_region(size_t i, const Values& arguments) { return function.run(op->regions[i], arguments); }
  Values call(std::string_view callee, Values arguments);
};

// Translations that several families share.
inline Values identity(Site& site) { return site.operands; }
inline Values inlined(Site& site) { return site.inline_region(0, site.operands); }

}  // namespace hotstart::import::translation
