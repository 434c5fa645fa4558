#include "passes/partition/division.h"

#include <algorithm>

namespace hotstart::passes::partitioning {
namespace {

bool has_factor(const Rule::Tensor& tensor, size_t factor) {
  return std::ranges::any_of(tensor.dimensions,
                             [&](const Dims& factors) { return contains(factors, static_cast<int64_t>(factor)); });
}

/// Clears the factors that a dimension cannot express, because one before them is not divided down to 1.
void drop_stranded(Division& division, const Rule& rule, const Grid& grid) {
  for (bool changed = true; std::exchange(changed, false);) {
    for (const Rule::Tensor& tensor : rule.tensors) {
      for (const Dims& factors : tensor.dimensions) {
        bool is_stranded = false;
        for (const int64_t factor : factors) {
          changed |= is_stranded && !std::exchange(division[factor], {}).empty();
          is_stranded |= grid.size(division[factor]) != rule.factors[factor].size;
        }
      }
    }
  }
}

}  // namespace

Division project(const Layout& layout, const Rule::Tensor& tensor, const Rule& rule, const Grid& grid) {
  Division division(rule.factors.size());
  for (size_t d = 0; d < tensor.dimensions.size(); ++d) {
    auto atom = layout.dimensions[d].begin();
    for (const int64_t factor : tensor.dimensions[d]) {
      int64_t left = rule.factors[factor].size;
      for (; atom != layout.dimensions[d].end() && left % grid.size(*atom) == 0; left /= grid.size(*atom++)) {
        division[factor].push_back(*atom);
      }
      if (left != 1) break;
    }
  }
  return division;
}

Atoms unproject(const Division& division, const Dims& factors, const Rule& rule, const Grid& grid) {
  Atoms atoms;
  for (const int64_t factor : factors) {
    atoms.insert(atoms.end(), division[factor].begin(), division[factor].end());
    if (grid.size(division[factor]) != rule.factors[factor].size) break;
  }
  return atoms;
}

Division choose_division(const Rule& rule, std::span<const Layout* const> layouts, AtomSet taken, bool may_reduce,
                         const graph::Function& function, const Grid& grid) {
  const size_t factors = rule.factors.size();
  std::vector<Division> held(layouts.size(), Division(factors));
  for (size_t t = 0; t < layouts.size(); ++t) {
    if (layouts[t] != nullptr) held[t] = project(*layouts[t], rule.tensors[t], rule, grid);
  }
  Division division(factors);
  const auto take = [&](size_t factor, const Atoms& atoms) {
    Atoms& own = division[factor];
    if (!starts_with(atoms, own)) return;
    while (own.size() < atoms.size() && (taken & bit(atoms[own.size()])) == 0)
      taken |= bit(own.emplace_back(atoms[own.size()]));
  };
  const auto is = [&](size_t factor, Factor::Kind kind) {
    return rule.factors[factor].kind == kind && (may_reduce || kind != Factor::Kind::Reduced);
  };

  // A sum whose operands are already divided alike moves nothing but its result.
  for (size_t factor = 0; factor < factors; ++factor) {
    std::optional<Atoms> common;
    for (size_t t = 0; t < rule.operands && is(factor, Factor::Kind::Reduced); ++t) {
      if (layouts[t] == nullptr || !has_factor(rule.tensors[t], factor)) continue;
      if (!common) common = held[t][factor];
      common->erase(std::ranges::mismatch(*common, held[t][factor]).in1, common->end());
    }
    if (common) take(factor, *common);
  }
  // Then the results are made where they are wanted, and last the work follows whatever else is divided.
  for (size_t step = 0; step < layouts.size(); ++step) {
    const size_t t = (step + rule.operands) % layouts.size();
    const auto bytes = [&](size_t tensor) { return function.type(rule.tensors[tensor].value).bytes(); };
    for (size_t factor = 0; factor < factors; ++factor) {
      if (is(factor, Factor::Kind::Parallel) ||
          (is(factor, Factor::Kind::Reduced) && bytes(rule.operands) <= bytes(t))) {
        take(factor, held[t][factor]);
      }
    }
  }
  drop_stranded(division, rule, grid);
  return division;
}

Layout layout_under(const Division& division, const Rule::Tensor& tensor, const Rule& rule, const Grid& grid) {
  Layout layout;
  layout.dimensions.reserve(tensor.dimensions.size());
  for (const Dims& factors : tensor.dimensions) layout.dimensions.push_back(unproject(division, factors, rule, grid));
  return layout;
}

}  // namespace hotstart::passes::partitioning
