// Settles the order of a product's sums from its shape, then divides the outputs among the threads.

#include "library/matmul.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <numeric>
#include <span>
#include <type_traits>

#include "base/types.h"
#include "library/matmul_kernels.h"
#include "library/matmul_widening.h"

namespace hotstart::library {
namespace {

// These take part in the order of the sums, so a change to them changes results.
constexpr int64_t kMaxLanedRows = 4;
constexpr int64_t kMinTransposedColumns = 64;
constexpr int64_t kMaxSlicedOutputs = 4096;  // With more outputs than this, threads have enough to divide.
constexpr int64_t kMinSliceDepth = 4096;
constexpr int64_t kMaxSlices = 1024;
constexpr int64_t kStreamedSlices = 4;
constexpr int64_t kMinStreamedSide = 512;

// Work is counted in multiply-adds, of which a core does some 50,000 in a microsecond.
constexpr double kWorkPerOperandElement = 4;
constexpr double kWorkPerProduct = 1000;
constexpr double kMinWorkPerThread = 400e3;
constexpr double kMinWorkPerSpareTask = 8e6;  // Spare tasks even out the threads, at the price of packing more often.
constexpr double kMaxTasksPerThread = 4;

// Parts are cut at whole tiles and cache lines.
constexpr int64_t kRowUnit = 6;
constexpr int64_t kColumnUnit = 64;

/// Products of one shape, each cut along k into `slices`. An item is one slice of one product, and writes the dense
/// matrix at its own index of the output, with the slice as the major axis.
template <class T, class Operand>
struct Batch {
  typename MatmulKernels<T, Operand>::Kernel kernel = nullptr;
  Product<T, Operand> first;
  std::span<const MatmulSpec::BatchAxis> axes;
  int64_t products = 1;
  int64_t slices = 1;
  int64_t slice_depth = 0;
  bool swapped = false;  // Whether `first` is the transposed product, whose operands have changed places.

  int64_t items() const { return slices * products; }

  Product<T, Operand> item(int64_t index) const {
    Product<T, Operand> p = first;
    p.out.data += index * p.m * p.n;
    Operand& a = swapped ? p.b : p.a;
    Operand& b = swapped ? p.a : p.b;
    for (size_t i = axes.size(); i-- > 0;) {
      a = a.moved_by(index % axes[i].extent * axes[i].a_stride);
      b = b.moved_by(index % axes[i].extent * axes[i].b_stride);
      index /= axes[i].extent;
    }
    const int64_t start = index * slice_depth;
    p.a = p.a.from(0, start);
    p.b = p.b.from(start, 0);
    p.k = index == slices - 1 ? p.k - start : slice_depth;
    return p;
  }
};

/// Makes rows of the inner batch axes that share `b` and continue `a`, so that `b` is packed once for all of them.
template <class T, class Operand>
void merge_axes_into_rows(Batch<T, Operand>& batch) {
  Product<T, Operand>& p = batch.first;
  while (!batch.axes.empty()) {
    const MatmulSpec::BatchAxis& axis = batch.axes.back();
    if (axis.extent > 1) {
      if (axis.b_stride != 0 || (p.m > 1 && axis.a_stride != p.m * p.a.row_stride)) return;
      if (p.m == 1) p.a.row_stride = axis.a_stride;
      p.m *= axis.extent;
      batch.products /= axis.extent;
    }
    batch.axes = batch.axes.first(batch.axes.size() - 1);
  }
}

/// Whether few rows meet many short columns, as in a regression. Transposing those, so that vectors run along the
/// result, costs less than adding up the lanes of each short sum.
template <class T, class Operand>
bool has_short_columns(const Product<T, Operand>& p) {
  return std::is_same_v<Operand, Matrix<const T>> && p.m <= kMaxLanedRows && p.n >= kMinTransposedColumns &&
         p.b.row_stride == 1 && p.k < p.m * kSumLanes<T>;
}

/// Chooses the kernel, and turns the product the way that the kernel likes it.
template <class T, class Operand>
void choose_kernel(Batch<T, Operand>& batch, const MatmulKernels<T, Operand>& kernels) {
  Product<T, Operand>& p = batch.first;
  if (has_short_columns(p.n == 1 ? p.transposed() : p)) {
    batch.kernel = kernels.chained;
    batch.swapped = p.n == 1;
  } else if (std::min(p.m, p.n) <= kMaxLanedRows && p.a.column_stride == 1 && p.b.row_stride == 1 &&
             p.k >= kSumLanes<T>) {
    batch.kernel = kernels.laned;
    batch.swapped = p.m > p.n;
  } else {
    batch.kernel = kernels.chained;
    batch.swapped = p.n == 1 && p.a.row_stride == 1;
  }
  if (batch.swapped) p = p.transposed();
}

/// How many parts the items, the rows and the columns are each cut into. A task is one part of each.
struct Grid {
  int64_t items = 1;
  int64_t rows = 1;
  int64_t columns = 1;

  int64_t tasks() const { return items * rows * columns; }
};

template <class T, class Operand>
Grid choose_grid(const Batch<T, Operand>& batch, int threads) {
  const auto m = static_cast<double>(batch.first.m);
  const auto n = static_cast<double>(batch.first.n);
  const double item_work = static_cast<double>(batch.slice_depth) * (m * n + kWorkPerOperandElement * (m + n));
  const double work = static_cast<double>(batch.items()) * (item_work + kWorkPerProduct);
  const auto used = static_cast<int64_t>(std::min<double>(threads, work / kMinWorkPerThread));
  if (used <= 1) return {};
  const double spare = work / static_cast<double>(used) / kMinWorkPerSpareTask;
  const int64_t tasks = used * static_cast<int64_t>(std::clamp(spare, 1.0, kMaxTasksPerThread));
  if (batch.items() >= 4 * tasks) return {.items = tasks};

  // Every part of the rows packs all of `b`, and every part of the columns reads all of `a`, which costs less.
  const int64_t parts = tasks / std::gcd(tasks, batch.items());
  const int64_t max_rows = ceil_div(batch.first.m, kRowUnit);
  const int64_t max_columns = ceil_div(batch.first.n, kColumnUnit);
  const auto traffic = [&](const Grid& grid) {
    return 2 * n * static_cast<double>(grid.rows) + m * static_cast<double>(grid.columns);
  };
  Grid best{.items = batch.items()};
  for (int64_t rows = 1; rows <= std::min(parts, max_rows); ++rows) {
    const Grid grid{.items = batch.items(), .rows = rows, .columns = std::min(parts / rows, max_columns)};
    if (grid.tasks() > best.tasks() || (grid.tasks() == best.tasks() && traffic(grid) < traffic(best))) best = grid;
  }
  return best;
}

struct Range {
  int64_t begin = 0;
  int64_t end = 0;
};

/// One of `parts` nearly equal parts of `extent`, cut at multiples of `unit`.
Range part_of(int64_t extent, int64_t unit, int64_t parts, int64_t index) {
  const int64_t units = ceil_div(extent, unit);
  return {units * index / parts * unit, std::min(extent, units * (index + 1) / parts * unit)};
}

template <class T, class Operand>
void run_part(const Batch<T, Operand>& batch, Range items, Range rows, Range columns) {
  for (int64_t index = items.begin; index < items.end; ++index) {
    const Product<T, Operand> p = batch.item(index);
    batch.kernel({.m = rows.end - rows.begin,
                  .n = columns.end - columns.begin,
                  .k = p.k,
                  .a = p.a.from(rows.begin, 0),
                  .b = p.b.from(0, columns.begin),
                  .out = p.out.from(rows.begin, columns.begin)});
  }
}

template <class T, class Operand>
void run(const Batch<T, Operand>& batch, ThreadPool& pool) {
  const Grid grid = choose_grid(batch, pool.threads());
  if (grid.tasks() == 1) return run_part(batch, {0, batch.items()}, {0, batch.first.m}, {0, batch.first.n});

  pool.parallel_for(grid.tasks(), [&](int64_t task) {
    run_part(batch, part_of(batch.items(), 1, grid.items, task / (grid.rows * grid.columns)),
             part_of(batch.first.m, kRowUnit, grid.rows, task / grid.columns % grid.rows),
             part_of(batch.first.n, kColumnUnit, grid.columns, task % grid.columns));
  });
}

/// Adds `slices` arrays of `size` elements pairwise, into the first.
template <class T>
void add_slices(T* sums, int64_t slices, int64_t size) {
  for (int64_t step = 1; step < slices; step *= 2) {
    for (int64_t slice = 0; slice + step < slices; slice += 2 * step) {
      T* to = sums + slice * size;
      std::transform(to, to + size, to + step * size, to, std::plus<>());
    }
  }
}

/// `a` and `b` have the strides of the spec's views, but not yet their offsets.
template <class T, class Operand>
void multiply(const MatmulSpec& spec, Operand a, Operand b, T* out, ThreadPool& pool,
              const MatmulKernels<T, Operand>& kernels) {
  Batch<T, Operand> batch{.axes = spec.batch, .slice_depth = spec.k};
  for (const MatmulSpec::BatchAxis& axis : spec.batch) batch.products *= axis.extent;
  const int64_t outputs = batch.products * spec.m * spec.n;
  if (outputs == 0 || spec.k == 0) {
    std::fill_n(out, outputs, T{0});
    return;
  }
  batch.first = {.m = spec.m,
                 .n = spec.n,
                 .k = spec.k,
                 .a = a.moved_by(spec.a.offset),
                 .b = b.moved_by(spec.b.offset),
                 .out = {out, spec.n, 1}};
  merge_axes_into_rows(batch);
  choose_kernel(batch, kernels);
  // A vector times a large matrix waits for memory, which serves a thread's whole rows faster than parts of all rows.
  const bool is_streamed = batch.kernel == kernels.chained && batch.first.m == 1 && batch.first.b.column_stride == 1 &&
                           std::min(batch.first.n, spec.k) >= kMinStreamedSide;
  const bool is_long = spec.k >= 2 * kMinSliceDepth;
  if (outputs > kMaxSlicedOutputs || !(is_long || is_streamed)) return run(batch, pool);

  // Those, and long sums with few outputs, are cut into slices, for the threads and for accuracy. The last takes the
  // remainder.
  batch.slice_depth = is_long ? round_up(ceil_div(spec.k, kMaxSlices), kMinSliceDepth) : spec.k / kStreamedSlices;
  batch.slices = spec.k / batch.slice_depth;
  const auto sums = std::make_unique_for_overwrite<T[]>(batch.slices * outputs);
  batch.first.out.data = sums.get();
  run(batch, pool);
  add_slices(sums.get(), batch.slices, outputs);
  std::copy_n(sums.get(), outputs, out);
}

template <class T>
void multiply_plain(const MatmulSpec& spec, const void* a, const void* b, void* out, ThreadPool& pool, Isa isa) {
  const auto matrix = [](const void* data, const MatmulSpec::View& view) {
    return Matrix<const T>{static_cast<const T*>(data), view.row_stride, view.column_stride};
  };
  multiply(spec, matrix(a, spec.a), matrix(b, spec.b), static_cast<T*>(out), pool, matmul_kernels<T>(isa));
}

template <class T>
void multiply_widening(const MatmulSpec& spec, const void* a, const void* b, void* out, ThreadPool& pool, Isa isa) {
  const auto matrix = [&](const void* data, const MatmulSpec::View& view) {
    return StoredMatrix{static_cast<const std::byte*>(data), view.stored.value_or(spec.element), view.row_stride,
                        view.column_stride};
  };
  multiply(spec, matrix(a, spec.a), matrix(b, spec.b), static_cast<T*>(out), pool, widening_kernels<T>(isa));
}

}  // namespace

void matmul(const MatmulSpec& spec, const void* a, const void* b, void* out, ThreadPool& pool, Isa isa) {
  switch (spec.element) {
    case ElementType::F32:
      if (spec.a.stored || spec.b.stored) return multiply_widening<float>(spec, a, b, out, pool, isa);
      return multiply_plain<float>(spec, a, b, out, pool, isa);
    case ElementType::F64: return multiply_plain<double>(spec, a, b, out, pool, isa);
    case ElementType::I32:
    case ElementType::U32: return multiply_widening<uint32_t>(spec, a, b, out, pool, isa);
    case ElementType::I64:
    case ElementType::U64: return multiply_widening<uint64_t>(spec, a, b, out, pool, isa);
    default: UNREACHABLE();
  }
}

}  // namespace hotstart::library
