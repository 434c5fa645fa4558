#pragma once

#include <cstdint>

#include "hotstart/types.h"
#include "library/substitution.h"

namespace hotstart::library {

/// For matrices of up to kSubstitutionBlock rows, on the calling thread. In all of them an element is its right-hand
/// side, less each term in the order of solving by a fused multiply-add, divided by the diagonal. So they all give the
/// same bits, and the choice between them may depend on the machine.
template <class T>
struct SubstitutionKernels {
  /// `b` may be `x`.
  void (*solve)(const TriangularSystem<T>& system);
  /// Finds the upper triangle `u` for which a = adjoint(u) u, from that of `a`, which may be `u`. What it leaves below
  /// the diagonal has no meaning. If there is no such triangle, some element on the diagonal is not positive.
  void (*factor)(int64_t n, PlanarMatrix<const T> a, PlanarMatrix<T> u);

  // These two take `count` dense matrices that follow one another, one in each lane. They return how many they have
  // done, which is none if that would be slower.
  int64_t (*solve_batch)(const TriangularSystem<T>& first, int64_t count);
  /// Also clears the other triangle, and makes all of a failed one NaN.
  int64_t (*factor_batch)(int64_t n, PlanarMatrix<const T> a, PlanarMatrix<T> u, int64_t count);

  /// out = a + factor * b, for real numbers. `out` may be either of the two.
  void (*add_multiple)(T* out, const T* a, T factor, const T* b, int64_t count);
};

/// For float and double.
template <class T>
const SubstitutionKernels<T>& substitution_kernels(Isa isa, bool complex);

}  // namespace hotstart::library
