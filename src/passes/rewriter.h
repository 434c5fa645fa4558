#pragma once

#include <array>
#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "graph/graph.h"

namespace hotstart::passes {

/// Whether `wanted` picks an op of the region, or of one inside it.
bool has_op(const graph::Region& region, const std::function<bool(const graph::Op&)>& wanted);

/// Rebuilds a function op by op, in one sweep, inner regions before the op that holds them. A rule sees each op with
/// its operands already rewritten. The ops that a rule makes pass through the rule too, and equal ops are shared.
class Rewriter {
 public:
  /// The values that replace the op's results, or nothing to keep the op, which the rule may have edited.
  using Replacement = std::optional<graph::Values>;
  using Rule = std::function<Replacement(Rewriter&, graph::Op&)>;

  /// For an op with one result.
  static Replacement replacement(std::optional<graph::Value> value) {
    return value ? Replacement(graph::Values{*value}) : std::nullopt;
  }

  static void run(graph::Function& function, const Rule& rule);
  /// Shows the rule only the ops that `wanted` picks, and spares the sweep if there is none. Returns whether the rule
  /// replaced any.
  static bool run_on(bool (*wanted)(const graph::Op&), graph::Function& function, const Rule& rule);

  /// A new function with the name and the parameters of `model`, under other types. `body` makes its ops from those
  /// parameters, and returns its results.
  static graph::Function rebuild(const graph::Function& model, TensorType (*parameter_type)(const TensorType&),
                                 const std::function<graph::Values(Rewriter&, const graph::Values&)>& body);

  /// While it lives, the ops that are made have this location.
  class At {
   public:
    At(Rewriter& r, Location location) : r_(r), outer_(std::exchange(r.location_, location)) {}
    ~At() { r_.location_ = outer_; }
    At(const At&) = delete;
    At& operator=(const At&) = delete;

   private:
    Rewriter& r_;
    Location outer_;
  };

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
  /// The one region of a reduce or a scatter that folds by `op`.
  std::vector<graph::Region> combiner(graph::ScalarOp op, ElementType element);
  /// Reduces `dimensions` of `input` by one scalar op.
  graph::Value reduce(graph::ScalarOp op, graph::Value input, graph::Value initial, const Dims& dimensions);

  /// Makes a copy of the ops of `region` here, on `arguments`, and returns its results.
  graph::Values inline_region(const graph::Region& region, const graph::Values& arguments);

 private:
  /// An op that an equal one can share.
  struct Available {
    uint64_t hash = 0;
    const graph::Op* op = nullptr;
  };
  struct ValueState {
    TensorType type;
    const graph::Op* producer = nullptr;
    graph::Value replacement;
    int uses = 0;
    /// The first ops whose newest operand this is. They are near in memory, as entries of one large table would not be.
    std::array<Available, 2> users{};
  };
  struct Scope {
    std::deque<graph::Op> ops;              // A deque, so that producers stay where they are.
    std::vector<const graph::Op**> shared;  // The places that offer its ops.
  };

  Rewriter(graph::Function& function, const Rule& rule);

  void move_types_to(graph::Function& function);
  graph::Value add_value(TensorType type);
  /// Makes the ops that are visited from here on use `to` in place of `from`.
  void replace(graph::Value from, graph::Value to);
  void resolve(std::span<graph::Value> values) const;
  void rewrite(graph::Region& region);
  void close_scope(graph::Region& region);
  void visit(graph::Op&& op);
  /// The place that offers an op with the hash of `op`, or is free for it.
  const graph::Op*& place_for(const graph::Op& op);
  bool are_equal(const graph::Op& a, const graph::Op& b) const;
  graph::Op copy(const graph::Op& op, std::unordered_map<graph::Value, graph::Value, IdHash>& renamed);

  const Rule& rule_;
  std::deque<ValueState> values_;
  std::deque<Scope> scopes_;
  std::unordered_map<uint64_t, const graph::Op*> available_;  // By hash: those that are not among a value's users.
  Location location_;                                         // Of the op being rewritten.
};

}  // namespace hotstart::passes
