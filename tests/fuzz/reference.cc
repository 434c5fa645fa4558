#include "fuzz/reference.h"

#include <algorithm>
#include <cstring>
#include <functional>

namespace hotstart::fuzz {

using namespace graph;

namespace {

void for_each_index(const Dims& shape, const std::function<void(const Dims&)>& f) {
  Dims index(shape.size());
  for (int64_t i = product(shape); i > 0; --i) {
    f(index);
    for (size_t dim = shape.size(); dim-- > 0; index[dim] = 0) {
      if (++index[dim] < shape[dim]) break;
    }
  }
}

bool is_inside(const Dims& index, const Dims& shape) {
  return std::equal(index.begin(), index.end(), shape.begin(), [](int64_t i, int64_t n) { return i >= 0 && i < n; });
}

template <class AnyTensor>
auto& at(AnyTensor& tensor, const Dims& index) {
  INVARIANT(is_inside(index, tensor.type.shape));
  int64_t flat = 0;
  for (size_t i = 0; i < index.size(); ++i) flat = flat * tensor.type.shape[i] + index[i];
  return tensor.elements[flat];
}

Tensor tabulate(const TensorType& type, const std::function<Scalar(const Dims&)>& element) {
  Tensor tensor{type};
  for_each_index(type.shape, [&](const Dims& index) { tensor.elements.push_back(element(index)); });
  return tensor;
}

Dims without(const Dims& index, const Dims& dims) {
  Dims rest;
  for (int64_t i = 0; i < std::ssize(index); ++i) {
    if (!contains(dims, i)) rest.push_back(index[i]);
  }
  return rest;
}

/// Far enough out to be outside any tensor, and near enough to add to.
int64_t index_value(Scalar value) {
  if (!is_signed(value.type)) return static_cast<int64_t>(std::min<uint64_t>(value.bits, kMaxElements));
  return std::clamp(value.to_int(), -kMaxElements, kMaxElements);
}

/// The operand's element for one element of a gather's result or a scatter's updates. A gather clamps.
Dims indexed_element(const IndexingDims& dims, const Tensor& indices, const Dims& slice, const Dims& shape,
                     const Dims* clamp_for_sizes) {
  Dims in_indices = without(slice, dims.window);
  const bool has_vector = dims.index_vector_dim < indices.type.rank();
  if (has_vector) in_indices.insert(in_indices.begin() + dims.index_vector_dim, 0);
  Dims result(shape.size());
  for (size_t i = 0; i < dims.index_map.size(); ++i) {
    if (has_vector) in_indices[dims.index_vector_dim] = static_cast<int64_t>(i);
    const int64_t dim = dims.index_map[i];
    result[dim] = index_value(at(indices, in_indices));
    if (clamp_for_sizes != nullptr)
      result[dim] = std::clamp<int64_t>(result[dim], 0, shape[dim] - (*clamp_for_sizes)[dim]);
  }
  for (size_t i = 0; i < dims.operand_batching.size(); ++i) {
    result[dims.operand_batching[i]] = in_indices[dims.indices_batching[i]];
  }
  size_t next = 0;
  for (int64_t dim = 0; dim < std::ssize(shape); ++dim) {
    if (!contains(dims.collapsed, dim) && !contains(dims.operand_batching, dim))
      result[dim] += slice[dims.window[next++]];
  }
  return result;
}

class Reference {
 public:
  explicit Reference(const Function& function) : function_(function), values_(function.types.size()) {}

  std::vector<Tensor> run(const Region& region, std::vector<Tensor> arguments) {
    for (size_t i = 0; i < arguments.size(); ++i) values_[region.parameters[i].index] = std::move(arguments[i]);
    for (const Op& op : region.ops) {
      std::vector<Tensor> results = run(op);
      for (size_t i = 0; i < results.size(); ++i) values_[op.results[i].index] = std::move(results[i]);
    }
    return get(region.results);
  }

 private:
  std::vector<Tensor> get(std::span<const Value> values) const {
    std::vector<Tensor> tensors;
    for (const Value value : values) tensors.push_back(values_[value.index]);
    return tensors;
  }
  const Tensor& operand(const Op& op, size_t position) const { return values_[op.operands[position].index]; }

  /// results[i][to] = combiner(results[...][to], operands from `first` on at `from`)
  void combine(const Op& op, std::vector<Tensor>& results, const Dims& to, size_t first, const Dims& from) {
    std::vector<Tensor> arguments;
    const auto pass = [&](Scalar value) { arguments.push_back({{value.type, {}}, {value}}); };
    for (const Tensor& result : results) pass(at(result, to));
    for (size_t i = 0; i < results.size(); ++i) pass(at(operand(op, first + i), from));
    const std::vector<Tensor> combined = run(op.regions[0], std::move(arguments));
    for (size_t i = 0; i < results.size(); ++i) at(results[i], to) = combined[i].elements[0];
  }

  std::vector<Tensor> run(const Op& op) {
    const size_t count = op.results.size();
    if (op.is<While>()) {
      std::vector<Tensor> state = get(op.operands);
      while (run(op.regions[0], state)[0].elements[0].bits != 0) state = run(op.regions[1], state);
      return state;
    }
    if (op.is<Case>()) {
      const int64_t branch = operand(op, 0).elements[0].to_int();
      return run(branch >= 0 && branch < std::ssize(op.regions) ? op.regions[branch] : op.regions.back(), {});
    }
    if (const auto* reduce = op.as<Reduce>()) {
      std::vector<Tensor> results;
      for (size_t i = 0; i < count; ++i) {
        const Scalar initial = operand(op, count + i).elements[0];
        results.push_back(tabulate(function_.type(op.results[i]), [&](const Dims&) { return initial; }));
      }
      for_each_index(operand(op, 0).type.shape,
                     [&](const Dims& index) { combine(op, results, without(index, reduce->dimensions), 0, index); });
      return results;
    }
    if (const auto* scatter = op.as<Scatter>()) {
      std::vector<Tensor> results = get(std::span(op.operands).first(count));
      const Dims shape = results[0].type.shape;
      for_each_index(operand(op, count + 1).type.shape, [&](const Dims& index) {
        const Dims to = indexed_element(scatter->dims, operand(op, count), index, shape, nullptr);
        if (is_inside(to, shape)) combine(op, results, to, count + 1, index);
      });
      return results;
    }
    const TensorType& type = function_.type(op.results[0]);
    if (const auto* constant = op.as<Constant>()) {
      const std::optional<Scalar> splat = constant->as_splat(type.element);
      return {splat ? tabulate(type, [&](const Dims&) { return *splat; }) : tensor_of(type, *constant->bytes)};
    }
    if (op.is<Reshape>()) return {{type, operand(op, 0).elements}};
    if (op.is<Rebitcast>()) return {tensor_of(type, bytes_of(operand(op, 0)))};
    return {tabulate(type, [&](const Dims& index) { return element(op, type, index); })};
  }

  Dims window_start(const Op& op, size_t first, const Dims& window) const {
    Dims start;
    for (size_t i = 0; i < window.size(); ++i) {
      const int64_t last = operand(op, 0).type.shape[i] - window[i];
      start.push_back(std::clamp<int64_t>(index_value(operand(op, first + i).elements[0]), 0, last));
    }
    return start;
  }

  Scalar dot(const Op& op, ElementType type, const Dims& index) const {
    const DotGeneral& k = *op.as<DotGeneral>();
    size_t next = k.lhs_batching.size();
    const auto free_part = [&](const Tensor& tensor, const Dims& batching, const Dims& contracting) {
      Dims result(tensor.type.rank());
      for (size_t i = 0; i < batching.size(); ++i) result[batching[i]] = index[i];
      for (int64_t dim = 0; dim < tensor.type.rank(); ++dim) {
        if (!contains(batching, dim) && !contains(contracting, dim)) result[dim] = index[next++];
      }
      return result;
    };
    Dims left = free_part(operand(op, 0), k.lhs_batching, k.lhs_contracting);
    Dims right = free_part(operand(op, 1), k.rhs_batching, k.rhs_contracting);
    Dims extents;
    for (const int64_t dim : k.lhs_contracting) extents.push_back(operand(op, 0).type.shape[dim]);
    Scalar sum{type};
    for_each_index(extents, [&](const Dims& inner) {
      for (size_t i = 0; i < inner.size(); ++i) left[k.lhs_contracting[i]] = right[k.rhs_contracting[i]] = inner[i];
      const Scalar term =
          evaluate(ScalarOp::Multiply, type, std::array{at(operand(op, 0), left), at(operand(op, 1), right)});
      sum = evaluate(ScalarOp::Add, type, std::array{sum, term});
    });
    return sum;
  }

  Scalar element(const Op& op, const TensorType& type, const Dims& index) const {
    if (const auto* k = op.as<Iota>()) return Scalar::from_int(type.element, index[k->dimension]);
    if (op.is<DotGeneral>()) return dot(op, type.element, index);
    if (const auto* k = op.as<Elementwise>()) {
      std::vector<Scalar> operands;
      operands.reserve(op.operands.size());
      for (size_t i = 0; i < op.operands.size(); ++i) operands.push_back(at(operand(op, i), index));
      return evaluate(k->op, type.element, operands);
    }
    const Tensor& input = operand(op, 0);
    const Dims& shape = input.type.shape;
    Dims from = index;
    if (const auto* k = op.as<Broadcast>()) {
      from.resize(shape.size());
      for (size_t i = 0; i < shape.size(); ++i) from[i] = shape[i] == 1 ? 0 : index[k->dimensions[i]];
    } else if (const auto* k = op.as<Transpose>()) {
      for (size_t i = 0; i < shape.size(); ++i) from[k->permutation[i]] = index[i];
    } else if (const auto* k = op.as<Reverse>()) {
      for (const int64_t dim : k->dimensions) from[dim] = shape[dim] - 1 - index[dim];
    } else if (const auto* k = op.as<Slice>()) {
      for (size_t i = 0; i < shape.size(); ++i) from[i] = k->start[i] + index[i] * k->strides[i];
    } else if (const auto* k = op.as<Pad>()) {
      for (size_t i = 0; i < shape.size(); ++i) {
        const int64_t spaced = index[i] - k->low[i];
        from[i] = spaced % (k->interior[i] + 1) == 0 ? spaced / (k->interior[i] + 1) : -1;
      }
      if (!is_inside(from, shape)) return operand(op, 1).elements[0];
    } else if (const auto* k = op.as<Concatenate>()) {
      size_t piece = 0;
      while (!is_inside(from, operand(op, piece).type.shape))
        from[k->dimension] -= operand(op, piece++).type.shape[k->dimension];
      return at(operand(op, piece), from);
    } else if (op.is<DynamicSlice>()) {
      const Dims start = window_start(op, 1, type.shape);
      for (size_t i = 0; i < shape.size(); ++i) from[i] += start[i];
    } else if (op.is<DynamicUpdateSlice>()) {
      const Tensor& update = operand(op, 1);
      const Dims start = window_start(op, 2, update.type.shape);
      for (size_t i = 0; i < shape.size(); ++i) from[i] -= start[i];
      return is_inside(from, update.type.shape) ? at(update, from) : at(input, index);
    } else if (const auto* k = op.as<Gather>()) {
      from = indexed_element(k->dims, operand(op, 1), index, shape, &k->slice_sizes);
    } else {
      UNREACHABLE();
    }
    return at(input, from);
  }

  const Function& function_;
  std::vector<Tensor> values_;
};

}  // namespace

std::vector<std::byte> bytes_of(const Tensor& tensor) {
  const size_t size = size_of(tensor.type.element);
  std::vector<std::byte> bytes(tensor.elements.size() * size);
  for (size_t i = 0; i < tensor.elements.size(); ++i) std::memcpy(&bytes[i * size], &tensor.elements[i].bits, size);
  return bytes;
}

Tensor tensor_of(const TensorType& type, std::span<const std::byte> bytes) {
  const size_t size = size_of(type.element);
  Tensor tensor{type, std::vector<Scalar>(type.elements(), Scalar{type.element})};
  for (size_t i = 0; i < tensor.elements.size(); ++i) std::memcpy(&tensor.elements[i].bits, &bytes[i * size], size);
  return tensor;
}

std::vector<Tensor> run_reference(const Function& function, const std::vector<Tensor>& arguments) {
  return Reference(function).run(function.body, arguments);
}

}  // namespace hotstart::fuzz
