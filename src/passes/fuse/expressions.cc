#include "passes/fuse/expressions.h"

#include <utility>

#include "passes/dims.h"

namespace hotstart::passes {

using namespace graph;

namespace {

Index scaled(const Index& index, int64_t factor, int64_t offset) {
  Index result{.offset = offset};
  result.add(index, factor);
  return result;
}

}  // namespace

Index Position::flat() const {
  Index index;
  int64_t stride = 1;
  for (size_t i = shape.size(); i-- > 0; stride *= shape[i]) {
    if (shape[i] > 1) index.add(coordinates[i], stride);
  }
  return index;
}

Coordinates Expressions::coordinates(const Position& at, const Dims& shape) {
  if (at.shape == shape) return at.coordinates;
  // Each run of dimensions with the same number of elements on both sides is converted by itself, so that a coordinate
  // that is out of range under a mask disturbs no other.
  Coordinates result;
  size_t from = 0;
  while (result.size() < shape.size()) {
    Dims run{shape[result.size()]};
    Index flat;
    for (int64_t have = 1, want = run[0]; have != want;) {
      if (have > want) {
        want *= run.emplace_back(shape[result.size() + run.size()]);
      } else if (at.shape[from++] > 1) {
        have *= at.shape[from - 1];
        flat = scaled(flat, at.shape[from - 1], 0);
        flat.add(at.coordinates[from - 1]);
      }
    }
    for (Index& coordinate : builder_.coordinates(std::move(flat), run)) result.push_back(std::move(coordinate));
  }
  return result;
}

NodeId Expressions::element(Value value, const Position& at) {
  const Op* op = roots_[value].producer;
  if (!roots_[value].in_memory && op->is<Constant>()) {
    return builder_.constant(*op->as<Constant>()->as_splat(roots_.type(value).element));
  }
  Key key{value, roots_.type(value).elements() == 1 ? NodeId() : at.mask, builder_.normal_form(at.flat())};
  if (const auto found = computed_.find(key); found != computed_.end()) return found->second;
  const Position single;
  const Position& wanted = key.mask == at.mask ? at : single;
  const NodeId node = roots_[value].in_memory ? load_(value, wanted) : compute(*op, wanted);
  computed_.emplace(std::move(key), node);
  return node;
}

NodeId Expressions::moved(const Op& op, Coordinates coordinates, NodeId mask) {
  return element(op.operands[0], {shape(op.operands[0]), std::move(coordinates), mask});
}

NodeId Expressions::compute(const Op& op, const Position& position) {
  const TensorType& type = roots_.type(op.results[0]);
  if (op.is<Reshape>()) return element(op.operands[0], position);
  if (const auto* elementwise = op.as<Elementwise>()) {
    std::array<NodeId, 3> operands;
    for (size_t i = 0; i < op.operands.size(); ++i) operands[i] = element(op.operands[i], position);
    return builder_.apply(elementwise->op, type.element, operands);
  }
  if (op.is<Broadcast>() && shape(op.operands[0]).empty()) return element(op.operands[0], {});

  Coordinates at = coordinates(position, type.shape);
  const NodeId mask = position.mask;
  return std::visit(Overloaded{
                        [&](const Iota& k) { return builder_.value_of(at[k.dimension], type.element); },
                        [&](const Broadcast& k) {
                          Coordinates from(k.dimensions.size());
                          for (size_t i = 0; i < from.size(); ++i) {
                            if (shape(op.operands[0])[i] > 1) from[i] = std::move(at[k.dimensions[i]]);
                          }
                          return moved(op, std::move(from), mask);
                        },
                        [&](const Transpose& k) {
                          Coordinates from(at.size());
                          for (size_t i = 0; i < at.size(); ++i) from[k.permutation[i]] = std::move(at[i]);
                          return moved(op, std::move(from), mask);
                        },
                        [&](const Reverse& k) {
                          for (const int64_t dim : k.dimensions) at[dim] = scaled(at[dim], -1, type.shape[dim] - 1);
                          return moved(op, std::move(at), mask);
                        },
                        [&](const Slice& k) {
                          for (size_t i = 0; i < at.size(); ++i)
                            at[i] = scaled(at[i], type.shape[i] > 1 ? k.strides[i] : 0, k.start[i]);
                          return moved(op, std::move(at), mask);
                        },
                        [&](const DynamicSlice&) {
                          Coordinates from =
                              window_start(std::span(op.operands).subspan(1), shape(op.operands[0]), type.shape);
                          for (size_t i = 0; i < at.size(); ++i) from[i].add(at[i], type.shape[i] > 1 ? 1 : 0);
                          return moved(op, std::move(from), mask);
                        },
                        [&](const Gather& k) {
                          const Dims& from = shape(op.operands[0]);
                          const auto limit = [&](int64_t dim, NodeId start) {
                            return builder_.clamp(start, 0, from[dim] - std::max<int64_t>(k.slice_sizes[dim], 1));
                          };
                          return moved(op, indexed_element(k.dims, from.size(), op.operands[1], at, mask, limit), mask);
                        },
                        [&](const Pad&) { return pad(op, std::move(at), mask); },
                        [&](const Concatenate&) { return concatenate(op, 0, std::move(at), mask); },
                        [&](const Reduce&) { return unrolled_reduce(op, at, mask); },
                        [&](const auto&) -> NodeId { UNREACHABLE(); },
                    },
                    op.kind);
}

NodeId Expressions::choose(NodeId mask, const std::function<NodeId()>& inside, const std::function<NodeId()>& outside) {
  if (!mask.valid()) return inside();
  if (builder_.is_false(mask)) return outside();
  const NodeId chosen = inside();
  const NodeId other = outside();
  return builder_.apply(ScalarOp::Select, builder_.fusion().node(chosen).type, {mask, chosen, other});
}

NodeId Expressions::pad(const Op& op, Coordinates at, NodeId mask) {
  const Pad& padding = *op.as<Pad>();
  const Dims& from = shape(op.operands[0]);
  NodeId inside;
  for (size_t i = 0; i < at.size(); ++i) {
    at[i].offset -= padding.low[i];
    if (padding.interior[i] > 0) {
      auto [quotient, remainder] = builder_.divide(at[i], padding.interior[i] + 1);
      inside = builder_.both(inside, builder_.within(remainder, 0, 1));
      at[i] = std::move(quotient);
    }
    inside = builder_.both(inside, builder_.within(at[i], 0, from[i]));
  }
  return choose(
      inside, [&] { return moved(op, std::move(at), builder_.both(mask, inside)); },
      [&] { return element(op.operands[1], {}); });
}

NodeId Expressions::concatenate(const Op& op, size_t first_piece, Coordinates at, NodeId mask) {
  const int64_t dim = op.as<Concatenate>()->dimension;
  const Value piece = op.operands[first_piece];
  const int64_t extent = shape(piece)[dim];
  const NodeId inside = builder_.within(at[dim], 0, extent);
  const auto from_piece = [&] { return element(piece, {shape(piece), at, builder_.both(mask, inside)}); };
  if (first_piece + 1 == op.operands.size()) return from_piece();
  return choose(inside, from_piece, [&] {
    at[dim].offset -= extent;
    return concatenate(op, first_piece + 1, std::move(at), mask);
  });
}

NodeId Expressions::unrolled_reduce(const Op& op, const Coordinates& at, NodeId mask) {
  const Dims& reduced = op.as<Reduce>()->dimensions;
  const Dims& from = shape(op.operands[0]);
  Position position{from, Coordinates(from.size()), mask};
  const Dims kept = other_dims(from.size(), reduced);
  for (size_t i = 0; i < kept.size(); ++i) position.coordinates[kept[i]] = at[i];

  const Combiner steps = combiner(op);
  const ElementType type = roots_.type(op.results[0]).element;
  const Op* terms = summed_product(roots_, op);
  NodeId total = element(op.operands[1], {});
  for (int64_t step = 0; step < product(pick(from, reduced)); ++step) {
    int64_t rest = step;
    for (auto dim = reduced.rbegin(); dim != reduced.rend(); rest /= from[*dim++]) {
      position.coordinates[*dim] = {.offset = rest % from[*dim]};
    }
    if (terms != nullptr) {
      total = builder_.apply(ScalarOp::Fma, type,
                             {element(terms->operands[0], position), element(terms->operands[1], position), total});
      continue;
    }
    const std::array parameters{total, element(op.operands[0], position)};
    std::vector<NodeId> nodes;
    for (const Node& node : steps.nodes) {
      std::array<NodeId, 3> operands = node.operands;
      for (NodeId& operand : operands) operand = operand.valid() ? nodes[operand.index] : operand;
      nodes.push_back(node.kind == Node::Kind::Parameter  ? parameters[node.bits]
                      : node.kind == Node::Kind::Constant ? builder_.constant({node.type, node.bits})
                                                          : builder_.apply(node.op, node.type, operands));
    }
    total = nodes[steps.results[0].index];
  }
  return total;
}

Coordinates Expressions::window_start(std::span<const Value> starts, const Dims& shape, const Dims& window) {
  Coordinates result;
  for (size_t i = 0; i < starts.size(); ++i) {
    result.push_back(builder_.clamp(element(starts[i], {}), 0, shape[i] - window[i]));
  }
  return result;
}

Coordinates Expressions::indexed_element(const IndexingDims& dims, size_t rank, Value indices, const Coordinates& slice,
                                         NodeId mask, const std::function<Index(int64_t, NodeId)>& limit) {
  Position index_at{shape(indices), {}, mask};
  for (const int64_t dim : other_dims(slice.size(), dims.window)) index_at.coordinates.push_back(slice[dim]);
  const bool has_vector_dim = dims.index_vector_dim < std::ssize(index_at.shape);
  if (has_vector_dim) index_at.coordinates.emplace(index_at.coordinates.begin() + dims.index_vector_dim);

  Coordinates result(rank);
  for (int64_t i = 0; i < std::ssize(dims.index_map); ++i) {
    if (has_vector_dim) index_at.coordinates[dims.index_vector_dim].offset = i;
    result[dims.index_map[i]] = limit(dims.index_map[i], element(indices, index_at));
  }
  for (size_t i = 0; i < dims.operand_batching.size(); ++i) {
    result[dims.operand_batching[i]] = index_at.coordinates[dims.indices_batching[i]];
  }
  const Dims window_dims = windowed_dims(dims, rank);
  for (size_t i = 0; i < window_dims.size(); ++i) result[window_dims[i]].add(slice[dims.window[i]]);
  return result;
}

Combiner Expressions::combiner(const Op& op) const {
  const Region& region = op.regions[0];
  Combiner result;
  std::unordered_map<Value, NodeId, IdHash> nodes;
  const auto define = [&](Value value, Node node) {
    node.type = roots_.type(value).element;
    result.nodes.push_back(std::move(node));
    return nodes[value] = NodeId(result.nodes.size() - 1);
  };
  const auto node_for = [&](Value value) {
    if (const auto found = nodes.find(value); found != nodes.end()) return found->second;
    const Op* producer = roots_[value].producer;
    const auto* constant = producer != nullptr ? producer->as<Constant>() : nullptr;
    const auto scalar = constant != nullptr ? constant->as_splat(roots_.type(value).element) : std::nullopt;
    INVARIANT(scalar.has_value());
    return define(value, {.kind = Node::Kind::Constant, .bits = scalar->bits});
  };

  for (size_t i = 0; i < region.parameters.size(); ++i) {
    define(region.parameters[i], {.kind = Node::Kind::Parameter, .bits = i});
  }
  for (const Op& inner : region.ops) {
    if (inner.is<Constant>()) continue;
    if (inner.is<Reshape>()) {
      const NodeId operand = node_for(inner.operands[0]);
      nodes[inner.results[0]] = operand;
      continue;
    }
    Node node{.kind = Node::Kind::Apply, .op = std::get<Elementwise>(inner.kind).op};
    for (size_t i = 0; i < inner.operands.size(); ++i) node.operands[i] = node_for(inner.operands[i]);
    define(inner.results[0], std::move(node));
  }
  for (const Value value : region.results) result.results.push_back(node_for(value));
  return result;
}

}  // namespace hotstart::passes
