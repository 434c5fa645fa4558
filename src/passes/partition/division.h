#pragma once

#include <span>
#include <vector>

#include "passes/partition/rules.h"

namespace hotstart::passes::partitioning {

/// By factor.
using Division = std::vector<Atoms>;

/// The atoms of `layout` by the factors that they divide, as far as those can take them.
Division project(const Layout& layout, const Rule::Tensor& tensor, const Rule& rule, const Grid& grid);
/// The atoms of a dimension. A factor counts only if those before it are divided down to 1.
Atoms unproject(const Division& division, const Dims& factors, const Rule& rule, const Grid& grid);

/// How the ranks share one op's work. `layouts` has one for each of the rule's tensors: how an operand is held, or null
/// if it can be had in any way, and how a result is wanted. The atoms in `taken` stay unused.
Division choose_division(const Rule& rule, std::span<const Layout* const> layouts, AtomSet taken, bool may_reduce,
                         const graph::Function& function, const Grid& grid);

Layout layout_under(const Division& division, const Rule::Tensor& tensor, const Rule& rule, const Grid& grid);

}  // namespace hotstart::passes::partitioning
