// The columns of a solution are independent, so threads divide them and the batch, and never wait for one another.

#include "library/triangular_solve.h"

#include <fmt/format.h>

#include <algorithm>

#include "library/factorisation.h"
#include "library/share.h"
#include "library/substitution_kernels.h"

namespace hotstart::library {
namespace {

using namespace factorisation;

constexpr double kWorkPerCoefficient = 8;  // In the units of kWorkPerElement.

/// Columns are divided at whole tiles of the matrix product.
constexpr int64_t kColumnUnitBytes = 256;
/// So many columns go through all the rows together that the solved ones stay in the cache.
constexpr int64_t kColumnsAtOnce = 256;

template <class T>
void solve_columns(const TriangularSystem<T>& system, Isa isa) {
  const auto solve = substitution_kernels<T>(isa, system.x.is_complex()).solve;
  for (int64_t column = 0; column < system.columns; column += kColumnsAtOnce) {
    const TriangularSystem<T> part = system.with_columns(column, std::min(system.columns, column + kColumnsAtOnce));
    for (int64_t solved = 0; solved < system.rows; solved += kSubstitutionBlock) {
      const int64_t rows = std::min(kSubstitutionBlock, system.rows - solved);
      const int64_t begin = system.upper ? system.rows - solved - rows : solved;
      subtract_solved(part, begin, begin + rows, isa);
      solve(part.diagonal_block(begin, begin + rows));
    }
  }
}

/// That of the first matrix. From the right side, x a = b is transpose(a) transpose(x) = transpose(b).
template <class T>
TriangularSystem<T> system_of(const TriangularSolveSpec& spec, void* const* buffers) {
  const PlanarMatrix<const T> a{take_planes<const T>(buffers, spec.complex), spec.n, 1};
  const bool by_rows = spec.left_side || spec.count == 1;
  const int64_t row_stride = by_rows ? spec.count : 1;
  const int64_t column_stride = by_rows ? 1 : spec.n;
  const PlanarMatrix<const T> b{take_planes<const T>(buffers, spec.complex), row_stride, column_stride};
  const bool transposed = spec.transpose == spec.left_side;
  return {.rows = spec.n,
          .columns = spec.count,
          .a = transposed ? a.transposed() : a,
          .b = b,
          .x = {take_planes<T>(buffers, spec.complex), row_stride, column_stride},
          .upper = spec.lower == transposed,
          .unit_diagonal = spec.unit_diagonal,
          .single = spec.count == 1};
}

template <class T>
void solve(const TriangularSolveSpec& spec, const Call& call) {
  if (spec.n == 0 || spec.count == 0) return;
  const TriangularSystem<T> first = system_of<T>(spec, call.buffers);
  const auto system_at = [&](int64_t item) {
    TriangularSystem<T> system = first;
    system.a = first.a + item * spec.n * spec.n;
    system.b = first.b + item * spec.n * spec.count;
    system.x = first.x + item * spec.n * spec.count;
    return system;
  };
  const int64_t workers = workers_for(call.pool, work_of(spec), kMinWorkPerThread);
  const int64_t unit = spec.n < kSubstitutionBlock && spec.batch >= workers * kBatchLanes ? kBatchLanes : 1;
  const auto solve_batch = substitution_kernels<T>(call.isa, spec.complex).solve_batch;
  share(call.pool, workers, kPartsPerWorker, spec.batch, unit, [&](int64_t begin, int64_t end, int64_t) {
    begin += solve_batch(system_at(begin), end - begin);
    for (int64_t item = begin; item < end; ++item) {
      const TriangularSystem<T> system = system_at(item);
      share(call.pool, ceil_div(workers, spec.batch), 1, spec.count, kColumnUnitBytes / sizeof(T),
            [&](int64_t from, int64_t to, int64_t) { solve_columns(system.with_columns(from, to), call.isa); });
    }
  });
}

}  // namespace

std::string describe(const TriangularSolveSpec& spec) {
  return fmt::format("batch={} n={} count={} {} {}{}{}", spec.batch, spec.n, spec.count,
                     spec.left_side ? "left" : "right", spec.lower ? "lower" : "upper",
                     spec.unit_diagonal ? " unit" : "", spec.transpose ? " transposed" : "");
}

Buffers buffers_of(const TriangularSolveSpec& spec) {
  const size_t parts = spec.complex ? 2 : 1;
  const Buffers::Array side{spec.element, spec.batch * spec.n * spec.count};
  Buffers buffers{{parts, {spec.element, spec.batch * spec.n * spec.n}}, {parts, side}};
  buffers.operands.insert(buffers.operands.end(), parts, side);
  return buffers;
}

double work_of(const TriangularSolveSpec& spec) {
  const auto n = static_cast<double>(spec.n);
  const double per_row = static_cast<double>(spec.count) * (n / 2 + kWorkPerElement) + kWorkPerCoefficient * n / 2;
  return (spec.complex ? 4 : 1) * static_cast<double>(spec.batch) * n * per_row;
}

void run(const TriangularSolveSpec& spec, const Call& call) {
  spec.element == ElementType::F32 ? solve<float>(spec, call) : solve<double>(spec, call);
}

}  // namespace hotstart::library
