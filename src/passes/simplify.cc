#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>

#include "base/cpu.h"
#include "graph/combiners.h"
#include "passes/dims.h"
#include "passes/passes.h"
#include "passes/products.h"
#include "passes/rewriter.h"

namespace hotstart::passes {

using namespace graph;

namespace {

using Folded = std::optional<Value>;

/// Whether the dimensions longer than 1 keep their order, so that the op moves no element.
bool keeps_order(const Dims& dimensions, const Dims& extents) {
  int64_t last = -1;
  for (size_t i = 0; i < dimensions.size(); ++i) {
    if (extents[i] == 1) continue;
    if (dimensions[i] < last) return false;
    last = dimensions[i];
  }
  return true;
}

/// The rules for one op. Each `fold` returns the value that replaces its one result.
class Simplifier {
 public:
  Simplifier(Rewriter& r, Op& op, const Options& options) : r_(r), op_(op), options_(options) {}

  Rewriter::Replacement run() {
    if (is_control_flow(op_) || op_.is<Check>() || op_.is<CustomCall>() || op_.is<Collective>()) return std::nullopt;
    if (!op_.is<Constant>() && type().elements() == 0) return each_result([&](size_t i) { return zeros(i); });
    const size_t count = op_.results.size();
    if (op_.is<Scatter>() && r_.type(op_.operands.back()).elements() == 0) {
      return each_result([&](size_t i) { return op_.operands[i]; });
    }
    if (op_.is<Reduce>() && r_.type(input()).elements() == 0) {
      return each_result([&](size_t i) { return r_.broadcast(op_.operands[count + i], {}, type().shape); });
    }
    return Rewriter::replacement(std::visit([&](auto& kind) { return fold(kind); }, op_.kind));
  }

 private:
  const TensorType& type() const { return r_.type(op_.results[0]); }
  Value input() const { return op_.operands[0]; }
  Value zeros(size_t result) {
    const TensorType& result_type = r_.type(op_.results[result]);
    return r_.splat({result_type.element}, result_type.shape);
  }
  template <class F>
  Values each_result(const F& f) {
    Values values;
    for (size_t i = 0; i < op_.results.size(); ++i) values.push_back(f(i));
    return values;
  }
  /// For ops that only move elements.
  Folded moved_splat() {
    const std::optional<Scalar> value = r_.splat_of(input());
    return value ? Folded(r_.splat(*value, type().shape)) : std::nullopt;
  }

  template <class Kind>
  Folded fold(const Kind&) {
    return std::nullopt;
  }

  Folded fold(const Constant& constant) {
    const auto& bytes = *constant.bytes;
    const size_t size = size_of(type().element);
    if (bytes.size() <= size || std::memcmp(bytes.data(), bytes.data() + size, bytes.size() - size) != 0) return {};
    return r_.splat(element(constant, 0), type().shape);
  }

  Scalar element(const Constant& constant, int64_t position) const {
    Scalar value{type().element};
    std::memcpy(&value.bits, constant.bytes->data() + position * size_of(value.type), size_of(value.type));
    return value;
  }

  Folded fold(const Iota& iota) { return type().shape[iota.dimension] == 1 ? Folded(zeros(0)) : std::nullopt; }

  Folded fold(const Reshape&) {
    if (r_.shape(input()) == type().shape) return input();
    if (const Op* constant = r_.producer_if<Constant>(input())) return r_.make(constant->kind, {}, type());
    if (const Op* inner = r_.producer_if<Reshape>(input())) return r_.reshape(inner->operands[0], type().shape);
    return std::nullopt;
  }

  Folded fold(const Broadcast& broadcast) {
    if (const Folded splat = moved_splat()) return splat;
    const Dims& from = r_.shape(input());
    if (product(from) == type().elements() && keeps_order(broadcast.dimensions, from)) {
      return r_.reshape(input(), type().shape);
    }
    if (const Op* inner = r_.producer_if<Broadcast>(input())) {
      return r_.broadcast(inner->operands[0], pick(broadcast.dimensions, inner->as<Broadcast>()->dimensions),
                          type().shape);
    }
    if (!contains(from, 1)) return std::nullopt;
    // One form for each broadcast, with no dimension of 1 in its operand, lets equal ones be seen as equal.
    Dims kept = sequence(from.size());
    std::erase_if(kept, [&](int64_t dim) { return from[dim] == 1; });
    return r_.broadcast(r_.reshape(input(), pick(from, kept)), pick(broadcast.dimensions, kept), type().shape);
  }

  Folded fold(const Transpose& transpose) {
    const Dims& permutation = transpose.permutation;
    if (const Folded splat = moved_splat()) return splat;
    if (keeps_order(permutation, type().shape)) return r_.reshape(input(), type().shape);
    if (const Op* inner = r_.producer_if<Transpose>(input())) {
      return r_.transpose(inner->operands[0], pick(inner->as<Transpose>()->permutation, permutation));
    }
    return transposed_product(r_, op_);
  }

  Folded fold(Reverse& reverse) {
    std::erase_if(reverse.dimensions, [&](int64_t dim) { return type().shape[dim] == 1; });
    return reverse.dimensions.empty() ? input() : moved_splat();
  }

  Folded fold(Slice& slice) {
    const Dims& shape = type().shape;
    if (r_.shape(input()) == shape) return input();
    if (const Folded splat = moved_splat()) return splat;
    for (size_t i = 0; i < shape.size(); ++i) {
      if (shape[i] == 1) slice.strides[i] = 1;
      slice.limit[i] = slice.start[i] + (shape[i] - 1) * slice.strides[i] + 1;
    }
    const Op* inner = r_.producer(input());
    if (inner == nullptr) return std::nullopt;
    if (inner->is<Constant>() && type().elements() == 1 && options_.fold_constants) {
      const Dims strides = row_major_strides(r_.shape(input()));
      const int64_t position = std::inner_product(strides.begin(), strides.end(), slice.start.begin(), int64_t{0});
      return r_.splat(element(*inner->as<Constant>(), position), shape);
    }
    if (const auto* first = inner->as<Slice>()) {
      Slice both = slice;
      for (size_t i = 0; i < shape.size(); ++i) {
        both.start[i] = first->start[i] + slice.start[i] * first->strides[i];
        both.limit[i] = first->start[i] + (slice.limit[i] - 1) * first->strides[i] + 1;
        both.strides[i] *= first->strides[i];
      }
      return r_.make(std::move(both), inner->operands, type());
    }
    // The search is linear, so a long concatenation that is sliced as often would take quadratic time.
    if (inner->is<Concatenate>() && inner->operands.size() <= 64) {
      const int64_t dim = inner->as<Concatenate>()->dimension;
      Slice part = slice;
      for (const Value piece : inner->operands) {
        const int64_t extent = r_.shape(piece)[dim];
        if (part.start[dim] >= 0 && part.limit[dim] <= extent) return r_.make(std::move(part), {piece}, type());
        part.start[dim] -= extent;
        part.limit[dim] -= extent;
      }
    }
    return std::nullopt;
  }

  Folded fold(Pad& pad) {
    const Dims& from = r_.shape(input());
    bool pads = false;
    bool hides_all = product(from) == 0;
    for (size_t i = 0; i < from.size() && !hides_all; ++i) {
      if (from[i] == 1) pad.interior[i] = 0;
      pads |= pad.low[i] != 0 || pad.high[i] != 0 || pad.interior[i] != 0;
      hides_all = pad.low[i] >= type().shape[i] || pad.high[i] >= type().shape[i];
    }
    if (hides_all) return r_.broadcast(op_.operands[1], {}, type().shape);
    return pads ? std::nullopt : Folded(input());
  }

  Folded fold(const Concatenate&) {
    std::erase_if(op_.operands, [&](Value piece) { return r_.type(piece).elements() == 0; });
    return op_.operands.size() == 1 ? Folded(input()) : std::nullopt;
  }

  Folded fold(const DynamicSlice&) {
    const Dims& from = r_.shape(input());
    const Dims& shape = type().shape;
    if (from == shape) return input();
    if (const Folded splat = moved_splat()) return splat;
    if (!options_.fold_constants) return std::nullopt;
    Slice slice{.strides = Dims(shape.size(), 1)};
    for (size_t i = 0; i < shape.size(); ++i) {
      const std::optional<Scalar> start = r_.splat_of(op_.operands[1 + i]);
      if (!start) return std::nullopt;
      const int64_t last = from[i] - shape[i];
      slice.start.push_back(is_signed(start->type) ? std::clamp<int64_t>(start->to_int(), 0, last)
                                                   : static_cast<int64_t>(std::min<uint64_t>(start->bits, last)));
      slice.limit.push_back(slice.start[i] + shape[i]);
    }
    return r_.make(std::move(slice), {input()}, type());
  }

  Folded fold(const DynamicUpdateSlice&) {
    const Value update = op_.operands[1];
    if (r_.type(update).elements() == 0) return input();
    return r_.shape(update) == type().shape ? Folded(update) : std::nullopt;
  }

  Folded fold(const Gather&) { return r_.type(input()).elements() == 0 ? Folded(zeros(0)) : std::nullopt; }
  Folded fold(const DotGeneral&) { return r_.type(input()).elements() == 0 ? Folded(zeros(0)) : std::nullopt; }

  Folded fold(const Elementwise& elementwise) {
    const ScalarOp op = elementwise.op;
    Values& operands = op_.operands;
    if (info(op).typing == Typing::Cast && r_.type(input()).element == type().element) return input();
    if (op == ScalarOp::Select && operands[1] == operands[2]) return operands[1];
    if (is_commutative(op)) {
      // Constants last, and otherwise one order, so that equal ops are shared.
      const auto rank = [&](Value value) { return std::pair(r_.splat_of(value).has_value(), value); };
      if (rank(operands[1]) < rank(operands[0])) std::swap(operands[0], operands[1]);
    }
    if (!options_.fold_constants) return std::nullopt;

    std::array<Scalar, 3> constants;
    size_t known = 0;
    for (; known < operands.size() && r_.splat_of(operands[known]); ++known) {
      constants[known] = *r_.splat_of(operands[known]);
    }
    if (known == operands.size()) {
      return r_.splat(evaluate(op, type().element, {constants.data(), known}), type().shape);
    }
    if (op == ScalarOp::Select && known > 0) return operands[constants[0].bits != 0 ? 1 : 2];
    if (operands.size() == 2) {
      if (const std::optional<Scalar> right = r_.splat_of(operands[1])) {
        if (const Folded folded = fold_constant_operand(op, *right)) return folded;
      }
    }
    return apply_before_broadcast(op);
  }

  Folded fold_constant_operand(ScalarOp op, Scalar right) {
    if (!is_float(right.type)) {
      const bool shifts =
          op == ScalarOp::ShiftLeft || op == ScalarOp::ShiftRightLogical || op == ScalarOp::ShiftRightArithmetic;
      const bool unchanged = right == identity_of(op, right.type) || (op == ScalarOp::Divide && right.bits == 1) ||
                             ((op == ScalarOp::Subtract || shifts) && right.bits == 0);
      return unchanged ? Folded(input()) : std::nullopt;
    }
    // JAX bounds each maximum once more, by the value that the reduction started from.
    if (const Op* reduce = r_.producer_if<Reduce>(input());
        reduce != nullptr && (op == ScalarOp::Maximum || op == ScalarOp::Minimum) &&
        monoid_of(reduce->regions[0]) == op && right == identity_of(op, right.type)) {
      return input();
    }
    // Dividing by a power of two is exactly multiplying by its reciprocal.
    int exponent = 0;
    if (op == ScalarOp::Divide && std::abs(std::frexp(right.to_double(), &exponent)) == 0.5 &&
        std::abs(exponent) < 100) {
      const Value reciprocal = r_.splat(Scalar::from_float(right.type, 1 / right.to_double()), type().shape);
      return r_.apply(ScalarOp::Multiply, {input(), reciprocal});
    }
    return std::nullopt;
  }

  /// op(broadcast(a), broadcast(b)) -> broadcast(op(a, b)), which computes fewer elements.
  Folded apply_before_broadcast(ScalarOp op) {
    const Op* widest = nullptr;
    for (const Value operand : op_.operands) {
      if (r_.splat_of(operand)) continue;
      const Op* broadcast = r_.producer_if<Broadcast>(operand);
      if (broadcast == nullptr) return std::nullopt;
      const bool scalar = broadcast->as<Broadcast>()->dimensions.empty();
      if (widest == nullptr || widest->as<Broadcast>()->dimensions.empty()) {
        widest = broadcast;
      } else if (!scalar && broadcast->kind != widest->kind) {
        return std::nullopt;
      }
    }
    const Dims& dimensions = widest->as<Broadcast>()->dimensions;
    const Dims& shape = r_.shape(widest->operands[0]);
    Values operands;
    for (const Value operand : op_.operands) {
      const std::optional<Scalar> constant = r_.splat_of(operand);
      const Value source = constant ? r_.splat(*constant, shape) : r_.producer(operand)->operands[0];
      operands.push_back(r_.shape(source) == shape ? source : r_.broadcast(source, {}, shape));
    }
    return r_.broadcast(r_.make(Elementwise{op}, std::move(operands), {type().element, shape}), dimensions,
                        type().shape);
  }

  Rewriter& r_;
  Op& op_;
  const Options& options_;
};

}  // namespace

void simplify(Function& function, const Options& options) {
  const ScopedSubnormals mode(options.subnormals);
  Rewriter::run(function, [&](Rewriter& r, Op& op) { return Simplifier(r, op, options).run(); });
}

}  // namespace hotstart::passes
