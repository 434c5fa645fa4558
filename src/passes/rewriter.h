#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"

namespace hotstart::passes {

/// Rebuilds a function op by op, in one sweep, inner regions before the op that holds them. A rule sees each op with
/// its operands already rewritten. The ops that a rule makes pass through the rule too, and equal ops are shared.
class Rewriter {
 public:
  /// The values that replace the op's results, or nothing to keep the op, which the rule may have edited.
  using Replacement = std::optional<graph::Values>;
  using Rule = std::function<Replacement(Rewriter&, graph::Op&)>;

  static void run(graph::Function& function, const Rule& rule);

  /// The reference lasts as long as the rewriter.
  const TensorType& type(graph::Value value) const { return values_[value.index].type; }
  const Dims& shape(graph::Value value) const { return type(value).shape; }
  /// Null for a parameter.
  const graph::Op* producer(graph::Value value) const { return values_[value.index].producer; }
  /// The producer, if it is of this kind.
  template <class Kind>
  const graph::Op* producer_if(graph::Value value) const {
    const graph::Op* op = producer(value);
    return op != nullptr && op->is<Kind>() ? op : nullptr;
  }
  /// The value of every element of a constant that stores only one.
  std::optional<Scalar> splat_of(graph::Value value) const;
  /// Whether the function, as it came in, used the value once at most.
  bool has_one_use(graph::Value value) const { return values_[value.index].uses <= 1; }
  bool is_unused(graph::Value value) const { return values_[value.index].uses == 0; }

  graph::Value make(graph::OpKind kind, graph::Values operands, TensorType type);
  graph::Values make(graph::OpKind kind, graph::Values operands, const std::vector<TensorType>& types,
                     std::vector<graph::Region> regions);

  graph::Value splat(Scalar value, Dims shape);
  /// An op whose result has the type of its last operand, or is Bool if the op is a predicate.
  graph::Value apply(graph::ScalarOp op, graph::Values operands);
  graph::Value cast(graph::ScalarOp op, graph::Value value, ElementType to);
  graph::Value reshape(graph::Value value, Dims shape);
  graph::Value broadcast(graph::Value value, Dims dimensions, Dims shape);
  graph::Value transpose(graph::Value value, Dims permutation);
  /// `body` takes the region's parameters and returns its results.
  graph::Region region(const std::vector<TensorType>& parameters,
                       const std::function<graph::Values(const graph::Values&)>& body);
  /// Reduces `dimensions` of `input` by one scalar op.
  graph::Value reduce(graph::ScalarOp op, graph::Value input, graph::Value initial, const Dims& dimensions);

  /// Makes a copy of the ops of `region` here, on `arguments`, and returns its results.
  graph::Values inline_region(const graph::Region& region, const graph::Values& arguments);
  /// Makes the ops that are visited from here on use `to` in place of `from`.
  void replace(graph::Value from, graph::Value to);

 private:
  struct ValueState {
    TensorType type;
    const graph::Op* producer = nullptr;
    graph::Value replacement;
    int uses = 0;
  };
  struct Scope {
    std::deque<graph::Op> ops;     // A deque, so that producers stay where they are.
    std::vector<uint64_t> hashes;  // What it has added to `available_`.
  };

  Rewriter(graph::Function& function, const Rule& rule);

  graph::Value add_value(TensorType type);
  void resolve(graph::Values& values) const;
  void rewrite(graph::Region& region);
  void close_scope(graph::Region& region);
  /// Returns what stands for the op's results.
  graph::Values visit(graph::Op op);
  const graph::Op* share(const graph::Op& op, uint64_t hash) const;
  graph::Op copy(const graph::Op& op, std::unordered_map<graph::Value, graph::Value, IdHash>& renamed);

  const Rule& rule_;
  std::deque<ValueState> values_;
  std::deque<Scope> scopes_;
  std::unordered_map<uint64_t, const graph::Op*> available_;
  Location location_;  // Of the op being rewritten.
};

}  // namespace hotstart::passes
