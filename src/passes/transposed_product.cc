#include "passes/transposed_product.h"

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

}  // namespace hotstart::passes
