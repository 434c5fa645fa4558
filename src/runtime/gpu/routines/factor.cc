// A solve goes through a block of rows at a time, and takes each out of all later rows. Cholesky's upper factor u
// solves adjoint(u) u = a, a system whose triangle appears as it is solved. Other triangles and sides are only other
// steps.

#include "kernel/routines/factor.h"

#include <algorithm>

#include "runtime/gpu/routines/forms.h"

namespace hotstart::runtime::gpu {
namespace {

using namespace kernel::routines;

struct Matrices {
  ElementType element;
  Word re, im;
  int64_t batch_step, row_step, column_step;

  Matrices from(int64_t row, int64_t column) const {
    const int64_t offset = row * row_step + column * column_step;
    return {element, re.advanced(offset, element), im.advanced(offset, element), batch_step, row_step, column_step};
  }
  Matrices transposed() const { return {element, re, im, batch_step, column_step, row_step}; }
  Matrices upside_down(int64_t rows) const {
    Matrices flipped = from(rows - 1, 0);
    flipped.row_step = -row_step;
    return flipped;
  }
  StridedMatrices<Word> words() const { return {re, im, batch_step, row_step, column_step}; }
};

/// Array number `array` among the call's, which is dense.
template <class Spec>
Matrices bound(const Spec& spec, size_t array, int64_t rows, int64_t columns) {
  const size_t first = spec.complex ? 2 * array : array;
  return {spec.element, binding(first), binding(spec.complex ? first + 1 : first), rows * columns, columns, 1};
}

template <class Spec>
void copy_all(Recipe& recipe, const Spec& spec, const Matrices& to, const Matrices& from) {
  recipe.copy(to.re, from.re, spec.batch * to.batch_step, spec.element);
  if (spec.complex) recipe.copy(to.im, from.im, spec.batch * to.batch_step, spec.element);
}

/// Solves the system's block, and takes it out of the later rows.
void add_block(Recipe& recipe, const std::string& module, const SystemArguments<Word>& system) {
  const int64_t columns = system.batch.value * system.columns.value;
  const int64_t later = system.rows.value - system.block.value;
  if (columns > 0) recipe.launch(module, FactorKernel::Substitute, blocks_for(columns), system);
  if (later > 0) recipe.launch(module, FactorKernel::Eliminate, blocks_for(columns * later), system);
}

}  // namespace

bool add_steps(Recipe& recipe, const library::TriangularSolveSpec& spec) {
  const int64_t n = spec.n;
  if (spec.batch * n * spec.count == 0) return true;
  Matrices a = bound(spec, 0, n, n);
  Matrices x = spec.left_side ? bound(spec, 2, n, spec.count) : bound(spec, 2, spec.count, n).transposed();
  copy_all(recipe, spec, x, bound(spec, 1, n, spec.count));
  const bool transposes = spec.transpose == spec.left_side;
  if (transposes) a = a.transposed();
  if (spec.lower == transposes) {
    a = a.upside_down(n).transposed().upside_down(n).transposed();
    x = x.upside_down(n);
  }
  for (int64_t begin = 0; begin < n; begin += kFactorBlock) {
    add_block(recipe, factor_module_name(spec.element, spec.complex),
              {.a = a.from(begin, begin).words(),
               .x = x.from(begin, 0).words(),
               .batch = spec.batch,
               .rows = n - begin,
               .columns = spec.count,
               .block = std::min<int64_t>(kFactorBlock, n - begin),
               .has_unit_diagonal = spec.unit_diagonal});
  }
  return true;
}

bool add_steps(Recipe& recipe, const library::CholeskySpec& spec) {
  const int64_t n = spec.n;
  if (spec.batch * n == 0) return true;
  const std::string module = factor_module_name(spec.element, spec.complex);
  const Matrices u = spec.lower ? bound(spec, 1, n, n).transposed() : bound(spec, 1, n, n);
  copy_all(recipe, spec, u, bound(spec, 0, n, n));
  const auto system = [&](int64_t row, int64_t column) {
    return SystemArguments<Word>{.a = u.from(row, row).transposed().words(),
                                 .x = u.from(row, column).words(),
                                 .batch = spec.batch,
                                 .rows = n - row,
                                 .columns = n - column,
                                 .block = std::min<int64_t>(kFactorBlock, n - row),
                                 .conjugates = true,
                                 .is_hermitian = true};
  };
  for (int64_t begin = 0; begin < n; begin += kFactorBlock) {
    recipe.launch(module, FactorKernel::FactorBlock, blocks_for(spec.batch * kFactorBlock), system(begin, begin));
    add_block(recipe, module, system(begin, std::min(n, begin + kFactorBlock)));
  }
  recipe.launch(module, FactorKernel::FinishCholesky, blocks_for(spec.batch * n * n), system(0, 0));
  return true;
}

bool add_steps(Recipe& recipe, const library::LuSpec& spec) {
  recipe.copy(binding(1), binding(0), spec.batch * spec.rows * spec.columns, spec.element);
  recipe.launch(factor_module_name(spec.element, false), FactorKernel::Lu, blocks_for(spec.batch * library::kMaxLuSize),
                LuArguments<Word>{.matrices = binding(1),
                                  .pivots = binding(2),
                                  .first_zeros = binding(3),
                                  .batch = spec.batch,
                                  .rows = spec.rows,
                                  .columns = spec.columns});
  return true;
}

}  // namespace hotstart::runtime::gpu
