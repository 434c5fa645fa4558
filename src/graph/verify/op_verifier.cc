#include "graph/verify/op_verifier.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "graph/verify_op.h"

namespace hotstart::graph {

void verify_op(const Op& op, const Function& function, const Module* module) {
  std::visit(verification::OpVerifier(op, function, module), op.kind);
}

namespace verification {

std::string show(const Dims& dims) {
  const auto shown = std::span(dims).first(std::min<size_t>(dims.size(), kMaxRank));
  return fmt::format("[{}{}]", fmt::join(shown, ", "), shown.size() < dims.size() ? ", ..." : "");
}

Dims without(const Dims& shape, DimSet removed) {
  Dims rest;
  for (int64_t i = 0; i < std::ssize(shape); ++i) {
    if (!has(removed, i)) rest.push_back(shape[i]);
  }
  return rest;
}

void OpVerifier::expect(std::string_view what, size_t i, const TensorType& found, ElementType element,
                        const Dims& shape) const {
  if (found.element == element && found.shape == shape) return;
  what.remove_suffix(1);  // The plural's "s".
  fail("expected {} {} to be {}, found {}", what, i, to_string(TensorType{element, shape}), to_string(found));
}

void OpVerifier::match(std::string_view what, const Values& values, const Values& models, const Function& owner) const {
  count(what, values.size(), models.size());
  for (size_t i = 0; i < values.size(); ++i) {
    expect(what, i, type(values[i]), owner.type(models[i]).element, owner.type(models[i]).shape);
  }
}

void OpVerifier::floats() const {
  if (!is_float(operand().element)) fail("expected an operand of floats, found {}", to_string(operand()));
}

void OpVerifier::positive(std::string_view what, const Dims& values, size_t rank) const {
  count(what, values.size(), rank);
  if (std::ranges::all_of(values, [](int64_t value) { return value > 0 && value <= kMaxElements; })) return;
  fail("expected {} from 1 to {}, found {}", what, kMaxElements, show(values));
}

void OpVerifier::dimension(std::string_view what, int64_t found, int64_t rank) const {
  if (found < 0 || found >= rank) fail("expected {} to be at least 0 and below {}, found {}", what, rank, found);
}

DimSet OpVerifier::distinct(std::string_view what, const Dims& dims, int64_t rank, DimSet taken) const {
  for (const int64_t each : dims) {
    dimension(what, each, rank);
    if (has(taken, each)) fail("dimension {}, in {} {}, is used twice", each, what, show(dims));
    taken |= DimSet{1} << each;
  }
  return taken;
}

DimSet OpVerifier::ascending(std::string_view what, const Dims& dims, int64_t rank, DimSet taken) const {
  if (!std::ranges::is_sorted(dims)) fail("expected {} in ascending order, found {}", what, show(dims));
  return distinct(what, dims, rank, taken);
}

void OpVerifier::fits(std::string_view what, const Dims& sizes, const Dims& shape) const {
  if (std::ranges::equal(sizes, shape, [](int64_t size, int64_t extent) { return size >= 0 && size <= extent; }))
    return;
  fail("expected {} to fit in {}, found {}", what, show(shape), show(sizes));
}

void OpVerifier::paired(std::string_view what, const TensorType& a, const Dims& a_dims, const TensorType& b,
                        const Dims& b_dims) const {
  if (std::ranges::equal(a_dims, b_dims, [&](int64_t i, int64_t j) { return a.shape[i] == b.shape[j]; })) return;
  fail("expected {} of equal sizes, found {} of {} and {} of {}", what, show(a_dims), to_string(a), show(b_dims),
       to_string(b));
}

}  // namespace verification
}  // namespace hotstart::graph
