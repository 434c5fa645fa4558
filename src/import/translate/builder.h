#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "import/translate/budget.h"

namespace hotstart::import::translation {

using graph::ScalarOp;
using graph::Value;
using graph::Values;
using Types = std::vector<TensorType>;
using Regions = std::vector<graph::Region>;

/// The op of the program that is being translated, which takes the blame for what goes wrong.
struct Origin {
  std::string_view name;
  Location location;

  template <class... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) const {
    refuse(StatusCode::InvalidArgument, format, fmt::make_format_args(args...));
  }
  /// For what is valid, but which cannot run here.
  template <class... Args>
  [[noreturn]] void unsupported(fmt::format_string<Args...> format, Args&&... args) const {
    refuse(StatusCode::Unimplemented, format, fmt::make_format_args(args...));
  }
  void expect_count(std::string_view what, size_t found, size_t expected) const;
  void expect_type(std::string_view what, const TensorType& found, const TensorType& expected) const;

 private:
  [[noreturn]] void refuse(StatusCode code, fmt::string_view format, fmt::format_args args) const;
};

/// first, first + 1, ..., last - 1.
Dims range(int64_t first, int64_t last);
Dims joined(Dims first, const Dims& second);
/// The dimensions below `rank` that are not among `taken`.
Dims others(int64_t rank, const Dims& taken);

/// Appends ops to one function. Each op is verified as it is added, so a decomposition may rely on all that it has
/// built so far, and on nothing else.
class Builder {
 public:
  using Body = std::function<Values(const Values& parameters)>;

  /// `module` holds the functions that may be called. This one is called at the nesting depth `depth`.
  Builder(const graph::Module& module, Budget& budget, int depth) : budget(budget), module_(module), base_(depth) {}

  Origin origin;
  Budget& budget;

  /// The reference lasts until the next op is added.
  const TensorType& peek(Value value) const { return function_.type(value); }
  TensorType type(Value value) const { return peek(value); }
  Types types(const Values& values) const;
  Dims shape(Value value) const { return peek(value).shape; }
  ElementType element(Value value) const { return peek(value).element; }
  int64_t rank(Value value) const { return peek(value).rank(); }
  /// Fails if there is no such dimension.
  int64_t extent(Value value, int64_t dimension) const;
  Dims extents(Value value, const Dims& dimensions) const;

  /// For a type that the program names, before any arithmetic on its extents.
  void expect_within_limits(const TensorType& type) const;

  /// The op that made `value`, which must be in scope, or null for a parameter. It lasts until the next op is added.
  const graph::Op* definition(Value value) const;

  Values add(graph::OpKind kind, Values operands, Types results, Regions regions = {});
  Value add_one(graph::OpKind kind, Values operands, TensorType result, Regions regions = {});
  /// An op whose shape follows from its operands. The element type is by default the first operand's.
  Value infer(graph::OpKind kind, Values operands, std::optional<ElementType> element = {});

  /// Makes room in the function, and in the open region, before the first op.
  void reserve(size_t values, size_t ops);
  /// The ops that `body` adds go into the region.
  graph::Region region(const Types& parameters, const Body& body);
  /// Records that a function in which regions nest `depth` deep is called here.
  void note_call(int depth);
  /// Of a function that is called here.
  int callee_depth() const { return base_ + static_cast<int>(open_.size()); }
  /// How deep regions and calls nest inside this function.
  int depth() const { return deepest_; }
  graph::Function finish(graph::Region body) &&;

  // Those of these that would change nothing add no op.
  Value convert(Value value, ElementType to);
  Value bitcast(Value value, ElementType to);
  Value reshape(Value value, Dims to);
  Value transpose(Value value, Dims permutation);
  Value broadcast(Value value, Dims dimensions, Dims to);
  /// A scalar in the shape `to`. Anything else stays as it is.
  Value spread(Value value, Dims to);
  Value slice(Value value, int64_t dimension, int64_t start, int64_t limit);
  Value concatenate(Values values, int64_t dimension);

  /// Scalar operands are spread to the shape of the others.
  Value apply(ScalarOp op, Values operands);
  Value apply(ScalarOp op, Value lhs, int64_t rhs) { return apply(op, {lhs, integer(type(lhs), rhs)}); }
  Value integer(TensorType type, int64_t value);
  /// Of a float or a complex type.
  Value number(TensorType type, double value);
  /// A vector of elements of one type. There must be some.
  Value vector(std::span<const Scalar> elements);
  Value iota(TensorType type, int64_t dimension);
  /// Element `position` of a vector, as a scalar.
  Value pick(Value values, int64_t position);
  /// The slice of `value` at the I64 scalar `position` along `dimension`, without that dimension.
  Value slice_at(Value value, int64_t dimension, Value position);
  /// `value`, with `update` in place of that slice.
  Value update_at(Value value, int64_t dimension, Value position, Value update);
  Value conjugate(Value value);
  Value sum(Value value, Dims dimensions);
  /// Gives `body` a counter from 0 and the state, `trips` times. Returns the last state.
  Values loop(int64_t trips, Values state, const std::function<Values(Value counter, const Values& state)>& body);

 private:
  struct Place {
    uint32_t region = UINT32_MAX;  // An index into open_. None for a parameter.
    uint32_t op = 0;
  };

  Value define(TensorType type, Place place);
  Place next_place() const;
  void append(graph::Op op);
  void reach(int depth);
  /// The start indices of the slice at `position`, after `operands`.
  Values with_start(Values operands, int64_t dimension, Value position);

  const graph::Module& module_;
  graph::Function function_;
  std::vector<Place> places_;         // By Value.
  std::vector<graph::Region*> open_;  // The regions being built, from the outermost.
  int base_;
  int deepest_ = 0;
};

}  // namespace hotstart::import::translation
