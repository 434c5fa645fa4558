#include "passes/products.h"

#include "library/matmul.h"
#include "passes/dims.h"

namespace hotstart::passes {

using namespace graph;

std::optional<Value> transposed_product(Rewriter& r, const Op& transpose) {
  const Op* inner = r.producer_if<DotGeneral>(transpose.operands[0]);
  if (inner == nullptr || !r.has_one_use(transpose.operands[0])) return std::nullopt;
  const DotGeneral& dot = *inner->as<DotGeneral>();
  const Dims& permutation = transpose.as<Transpose>()->permutation;
  const size_t batch = dot.lhs_batching.size();
  const size_t left = r.shape(inner->operands[0]).size() - batch - dot.lhs_contracting.size();
  const size_t right = permutation.size() - batch - left;
  if (permutation != join({sequence(batch), sequence(right, batch + left), sequence(left, batch)})) return std::nullopt;
  const TensorType& product = r.type(transpose.operands[0]);
  return r.make(DotGeneral{dot.rhs_batching, dot.lhs_batching, dot.rhs_contracting, dot.lhs_contracting},
                {inner->operands[1], inner->operands[0]}, {product.element, pick(product.shape, permutation)});
}

ElementType sum_type(const Rewriter& r, const Op& op) {
  ElementType sums = r.type(op.results[0]).element;
  for (const Value operand : op.operands) {
    const ElementType element = r.type(operand).element;
    if (is_float(element) && (!is_float(sums) || element == ElementType::F64)) sums = element;
  }
  return sums;
}

std::optional<Widening> as_widening(const Rewriter& r, Value value) {
  const auto operand_of = [&](Value result, ScalarOp op, size_t index = 0) {
    const Op* producer = result.valid() ? r.producer(result) : nullptr;
    return producer != nullptr && producer->is(op) ? producer->operands[index] : Value();
  };
  const ElementType element = r.type(value).element;
  if (const Value source = operand_of(value, ScalarOp::Convert); source.valid()) {
    if (library::can_widen(r.type(source).element, element)) return Widening{source, r.type(source).element};
  }
  // This is how `lower_types` widens a bf16.
  const Value shifted = operand_of(value, ScalarOp::Bitcast);
  const Value bits = operand_of(operand_of(shifted, ScalarOp::ShiftLeft), ScalarOp::Convert);
  if (element != ElementType::F32 || !bits.valid() || r.type(bits).element != ElementType::U16) return std::nullopt;
  const std::optional<Scalar> shift = r.splat_of(operand_of(shifted, ScalarOp::ShiftLeft, 1));
  return shift && shift->bits == 16 ? std::optional(Widening{bits, ElementType::BF16}) : std::nullopt;
}

bool may_widen(const Op& op) {
  return op.is(ScalarOp::Convert) || op.is(ScalarOp::ShiftLeft) || op.is(ScalarOp::Bitcast);
}

}  // namespace hotstart::passes
