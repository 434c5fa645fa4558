#pragma once

#include <string>
#include <string_view>

#include "graph/graph.h"

namespace hotstart::graph::verification {

/// Holds a product of two int64_t.
using Wide = __int128;

/// One bit for each dimension.
using DimSet = uint64_t;
static_assert(kMaxRank <= 64);

constexpr bool has(DimSet set, int64_t dimension) { return (set >> dimension & 1) != 0; }

std::string show(const Dims& dims);

/// `shape` without the dimensions in `removed`.
Dims without(const Dims& shape, DimSet removed);

/// The constraints of each kind of op, with one family in each file.
class OpVerifier {
 public:
  OpVerifier(const Op& op, const Function& function, const Module* module)
      : op_(op), function_(function), module_(module) {}

  // In elementwise.cc.
  void operator()(const Constant& kind) const;
  void operator()(const Iota& kind) const;
  void operator()(const Elementwise& kind) const;
  void operator()(const Complex& kind) const;
  void operator()(const Imag& kind) const;
  void operator()(const Rebitcast& kind) const;
  void operator()(const ReducePrecision& kind) const;
  void operator()(const Barrier& kind) const;
  void operator()(const Check& kind) const;

  // In movement.cc.
  void operator()(const Broadcast& kind) const;
  void operator()(const Reshape& kind) const;
  void operator()(const Transpose& kind) const;
  void operator()(const Reverse& kind) const;
  void operator()(const Slice& kind) const;
  void operator()(const Pad& kind) const;
  void operator()(const Concatenate& kind) const;
  void operator()(const DynamicSlice& kind) const;
  void operator()(const DynamicUpdateSlice& kind) const;

  // In indexing.cc.
  void operator()(const Gather& kind) const;
  void operator()(const Scatter& kind) const;

  // In reductions.cc.
  void operator()(const Reduce& kind) const;
  void operator()(const ReduceWindow& kind) const;
  void operator()(const SelectAndScatter& kind) const;
  void operator()(const Sort& kind) const;
  void operator()(const TopK& kind) const;

  // In linear_algebra.cc.
  void operator()(const DotGeneral& kind) const;
  void operator()(const Convolution& kind) const;
  void operator()(const Fft& kind) const;
  void operator()(const Cholesky& kind) const;
  void operator()(const TriangularSolve& kind) const;

  // In calls.cc.
  void operator()(const While& kind) const;
  void operator()(const Case& kind) const;
  void operator()(const Call& kind) const;
  void operator()(const CustomCall& kind) const;
  void operator()(const Collective& kind) const;
  void operator()(const Shard& kind) const;
  void operator()(const Decode& kind) const;
  void operator()(const LibraryCall& kind) const;
  void operator()(const Fused& kind) const;

 private:
  struct Indexing;
  struct IndexingNames;

  const TensorType& type(Value value) const { return function_.type(value); }
  const TensorType& operand(size_t i = 0) const { return type(op_.operands[i]); }
  const TensorType& result(size_t i = 0) const { return type(op_.results[i]); }

  template <class... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) const {
    invalid(op_.location, "{}: {}", name_of(op_.kind), fmt::format(format, std::forward<Args>(args)...));
  }

  void count(std::string_view what, size_t found, size_t expected) const {
    if (found != expected) fail("expected the number of {} to be {}, found {}", what, expected, found);
  }

  void arity(size_t operands, size_t results, size_t regions = 0) const {
    count("operands", op_.operands.size(), operands);
    count("results", op_.results.size(), results);
    count("regions", op_.regions.size(), regions);
  }

  void expect_operand(size_t i, ElementType element, const Dims& shape) const {
    expect("operands", i, operand(i), element, shape);
  }
  void expect_result(size_t i, ElementType element, const Dims& shape) const {
    expect("results", i, result(i), element, shape);
  }

  // In op_verifier.cc.
  void expect(std::string_view what, size_t i, const TensorType& found, ElementType element, const Dims& shape) const;
  /// `values` have the types of `models`, which belong to `owner`.
  void match(std::string_view what, const Values& values, const Values& models, const Function& owner) const;
  void floats() const;
  void positive(std::string_view what, const Dims& values, size_t rank) const;
  void dimension(std::string_view what, int64_t found, int64_t rank) const;
  /// Adds `dims` to `taken`, which must not hold any of them.
  DimSet distinct(std::string_view what, const Dims& dims, int64_t rank, DimSet taken = 0) const;
  DimSet ascending(std::string_view what, const Dims& dims, int64_t rank, DimSet taken = 0) const;
  void fits(std::string_view what, const Dims& sizes, const Dims& shape) const;
  /// The dimensions `a_dims` of `a` have the extents of the dimensions `b_dims` of `b`.
  void paired(std::string_view what, const TensorType& a, const Dims& a_dims, const TensorType& b,
              const Dims& b_dims) const;

  // Each in the file of the family that needs it most.
  void native_floats() const;
  /// The operands from `first` on are one integer scalar for each dimension of the first operand.
  void start_indices(size_t first) const;
  Indexing check_indexing(const IndexingDims& dims, const IndexingNames& names, const TensorType& input,
                          const TensorType& indices) const;
  /// The region takes two scalars for each of the first `inputs` operands, and returns one.
  void combiner(size_t inputs, size_t position = 0) const;
  /// The operands are inputs and their initial values, which the region combines into results of `shape`.
  void folds(size_t inputs, const Dims& shape) const;
  /// The first region takes a pair of scalars for each of the first `inputs` operands, and returns a Bool.
  void comparator(size_t inputs) const;
  /// How many places a window of `sizes` takes in each dimension of `shape`.
  Dims windows(Dims shape, const Dims& sizes, const Window& window) const;
  void square_matrices() const;

  const Op& op_;
  const Function& function_;
  const Module* module_;
};

}  // namespace hotstart::graph::verification
