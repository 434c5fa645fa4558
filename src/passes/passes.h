#pragma once

// Each pass is in the file of its name. pipeline.cc gives their order. A pass that returns a bool says whether it
// may have changed anything.

#include <algorithm>

#include "graph/graph.h"
#include "passes/pipeline.h"

namespace hotstart::passes {

inline bool has_control_flow(const graph::Region& region) {
  return std::ranges::any_of(region.ops, graph::is_control_flow);
}

/// Whether the op writes into the memory of its first operands.
inline bool updates_in_place(const graph::Op& op) {
  return op.is<graph::DynamicUpdateSlice>() || op.is<graph::Scatter>();
}

/// The entry, with every call replaced by its callee's ops.
graph::Function inline_calls(graph::Module module);

/// Writes every element type that is not native in terms of those that are. It is in types/.
bool lower_types(graph::Function& function);

/// Rewrites that keep every bit: folds constants, merges shape ops, shares equal ops and drops empty tensors.
void simplify(graph::Function& function, const Options& options);

/// Takes invariant and unused values out of loop state, unrolls short counted loops, and replaces a Case whose branch
/// is known by that branch.
bool simplify_control_flow(graph::Function& function, const Options& options);

/// Replaces each ReduceWindow and SelectAndScatter by core ops, and a cumulative one by a scan.
bool decompose_windows(graph::Function& function);

/// Replaces each Convolution by a library call, by a DotGeneral or by core ops.
bool decompose_convolutions(graph::Function& function);

/// Replaces each Sort and TopK by a library call on keys, or by core ops if its rows are short or it has no keys.
bool decompose_sorts(graph::Function& function);

/// Replaces each Fft by library calls.
bool decompose_ffts(graph::Function& function);

/// Lets the calls that `decompose_ffts` made read and write interleaved complex numbers, where ops only convert those.
bool interleave_ffts(graph::Function& function);

/// Replaces each call of LAPACK's LU on small, real matrices by a library call, or, if they are tiny, by core ops.
bool decompose_small_lus(graph::Function& function);

/// Replaces each Cholesky and TriangularSolve by a library call, or, if it is tiny, by core ops.
bool decompose_factorisations(graph::Function& function);

/// Replaces Rebitcast and ReducePrecision by core ops, a scatter of one known window by a dynamic update, and a
/// concatenation of very many pieces by a tree of them. Leaves no scatter of whole windows.
bool decompose(graph::Function& function);

/// Replaces each DotGeneral by a library call, or, if it is small, by a product and a sum.
bool decompose_dots(graph::Function& function);

/// Turns argmax and independent variadic reductions into plain ones, and cuts long ones into blocks.
bool decompose_reductions(graph::Function& function);

/// Writes a reduce or a scatter as a loop over its elements if its region is more than elementwise ops on its
/// parameters and on constants.
bool decompose_regions(graph::Function& function);

/// Turns a sum with a tensor that is zero but for a few updates into those updates. The gradient of indexing is such a
/// sum, and in a loop it would otherwise pass over the whole tensor in each iteration. Changes rounding.
bool add_in_place(graph::Function& function);

/// Runs each chain of ops around a very large product as a loop over tiles that fit in the cache. Changes rounding.
/// It is in tile/.
bool tile_chains(graph::Function& function);

/// Cuts a scatter of many sums into parts, each with a table of its own, for threads to divide. Changes rounding.
bool split_scatters(graph::Function& function);

/// Moves the ops that give the same value in each iteration out of their loop.
bool hoist_invariants(graph::Function& function);

/// Rewrites that change rounding: fused multiply-adds and cheaper powers.
void contract(graph::Function& function);

/// The tiers may give a computed NaN different bits. Where the program could read those as an integer, this makes it
/// the one quiet NaN. A NaN that is only moved keeps its bits.
bool settle_nans(graph::Function& function);

/// Moves an update after the other uses of its operand, as far as its own users allow, so that it needs no copy.
bool delay_updates(graph::Function& function);

/// Makes one launch of small collectives among the same ranks that do not need each other's results.
bool group_collectives(graph::Function& function);

/// Replaces each Barrier by its operand. No pass that shares ops may follow.
bool drop_barriers(graph::Function& function);

/// Removes the ops, loop state and branch results that no result or effect depends on.
void remove_dead_code(graph::Function& function);

}  // namespace hotstart::passes
