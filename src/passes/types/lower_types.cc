#include "passes/types/lower_types.h"

#include <algorithm>

#include "passes/passes.h"
#include "passes/products.h"
#include "passes/types/narrow_numbers.h"

namespace hotstart::passes {

namespace {

/// Once a product's result is rounded, `simplify` no longer sees that a transpose follows it.
void swap_transposed_products(graph::Function& function) {
  const auto wanted = [](const graph::Op& op) { return op.is<graph::Transpose>(); };
  const bool swapped = Rewriter::run_on(
      wanted, function, [](Rewriter& r, graph::Op& op) { return Rewriter::replacement(transposed_product(r, op)); });
  if (swapped) remove_dead_code(function);
}

}  // namespace

bool lower_types(graph::Function& function) {
  const bool has_complex = std::ranges::any_of(function.types, is_complex, &TensorType::element);
  if (has_complex) function = split_complex(function);
  const bool has_narrow = std::ranges::any_of(function.types, is_narrow, &TensorType::element);
  if (has_narrow) {
    swap_transposed_products(function);
    function = widen_narrow(function);
  }
  return has_complex || has_narrow;
}

}  // namespace hotstart::passes
