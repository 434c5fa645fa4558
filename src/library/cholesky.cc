// The upper factor u solves adjoint(u) u = a, a triangular system whose triangle appears as it is solved. The lower
// factor is the same, in the transposed views.

#include "library/cholesky.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "library/factorisation.h"
#include "library/share.h"
#include "library/substitution_kernels.h"

namespace hotstart::library {
namespace {

using namespace factorisation;

constexpr int64_t kColumnUnit = 64;  // Whole tiles of substitution.

/// Clears the other triangle of a dense factor, in the rows [begin, end), and fills its own with NaN if it has failed.
template <class T>
void finish_rows(const CholeskySpec& spec, T* plane, int64_t begin, int64_t end, bool failed) {
  for (int64_t i = begin; i < end; ++i) {
    T* row = plane + i * spec.n;
    if (failed) std::fill_n(row, spec.n, std::numeric_limits<T>::quiet_NaN());
    spec.lower ? std::fill(row + i + 1, row + spec.n, T{0}) : std::fill(row, row + i, T{0});
  }
}

template <class T>
void factor_matrix(const CholeskySpec& spec, PlanarMatrix<const T> a, PlanarMatrix<T> u, const Call& call,
                   int64_t workers) {
  const SubstitutionKernels<T>& kernels = substitution_kernels<T>(call.isa, spec.complex);
  const int64_t n = spec.n;
  const TriangularSystem<T> system{
      .rows = n, .columns = n, .a = u.transposed().as_const(), .b = a, .x = u, .conjugate = true};
  const auto workers_on = [&](int64_t elements, int64_t depth) {
    const double work = static_cast<double>(elements) * (static_cast<double>(depth) + kWorkPerElement);
    return std::min(workers, workers_for(call.pool, spec.complex ? 4 * work : work, kMinWorkPerThread));
  };

  bool failed = false;
  for (int64_t begin = 0; begin < n && !failed; begin += kSubstitutionBlock) {
    const int64_t end = std::min(n, begin + kSubstitutionBlock);
    const int64_t rows = end - begin;
    // Whoever has the block on the diagonal factors it, while the others are still at their products.
    share(call.pool, workers_on(rows * (n - begin), begin), 1, n - begin, kSubstitutionBlock,
          [&](int64_t first, int64_t last, int64_t) {
            const TriangularSystem<T> part = system.with_columns(begin + first, begin + last);
            subtract_solved(part, begin, end, call.isa);
            const TriangularSystem<T> block = part.diagonal_block(begin, end);
            if (first == 0) kernels.factor(rows, block.b, block.x);
          });
    for (int64_t i = begin; i < end; ++i) failed |= !(u.planes.re[u.offset(i, i)] > 0);
    share(call.pool, workers_on(rows * (n - end), rows), 1, n - end, kColumnUnit,
          [&](int64_t first, int64_t last, int64_t) {
            kernels.solve(system.with_columns(end + first, end + last).diagonal_block(begin, end));
          });
  }
  share(call.pool, workers_on(n * n / 4, 0), kPartsPerWorker, n, 1, [&](int64_t begin, int64_t end, int64_t) {
    finish_rows(spec, u.planes.re, begin, end, failed);
    if (spec.complex) finish_rows(spec, u.planes.im, begin, end, failed);
  });
}

template <class T>
void factor(const CholeskySpec& spec, const Call& call) {
  const int64_t n = spec.n;
  void* const* buffers = call.buffers;
  PlanarMatrix<const T> a{take_planes<const T>(buffers, spec.complex), n, 1};
  PlanarMatrix<T> u{take_planes<T>(buffers, spec.complex), n, 1};
  if (spec.lower) {
    a = a.transposed();
    u = u.transposed();
  }
  const int64_t workers = workers_for(call.pool, work_of(spec), kMinWorkPerThread);
  const int64_t unit = n < kSubstitutionBlock && spec.batch >= workers * kBatchLanes ? kBatchLanes : 1;
  const auto factor_batch = substitution_kernels<T>(call.isa, spec.complex).factor_batch;
  share(call.pool, workers, kPartsPerWorker, spec.batch, unit, [&](int64_t begin, int64_t end, int64_t) {
    begin += factor_batch(n, a + begin * n * n, u + begin * n * n, end - begin);
    for (int64_t item = begin; item < end; ++item) {
      factor_matrix(spec, a + item * n * n, u + item * n * n, call, ceil_div(workers, spec.batch));
    }
  });
}

}  // namespace

std::string describe(const CholeskySpec& spec) {
  return fmt::format("batch={} n={} {}", spec.batch, spec.n, spec.lower ? "lower" : "upper");
}

Buffers buffers_of(const CholeskySpec& spec) {
  const std::vector<Buffers::Array> planes(spec.complex ? 2 : 1, {spec.element, spec.batch * spec.n * spec.n});
  return {planes, planes};
}

double work_of(const CholeskySpec& spec) {
  const auto elements = static_cast<double>(spec.batch * spec.n * spec.n);
  return (spec.complex ? 4 : 1) * elements * (static_cast<double>(spec.n) / 6 + kWorkPerElement);
}

void run(const CholeskySpec& spec, const Call& call) {
  spec.element == ElementType::F32 ? factor<float>(spec, call) : factor<double>(spec, call);
}

}  // namespace hotstart::library
