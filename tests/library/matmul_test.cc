#include "library/matmul.h"

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <span>

#include "base/cpu.h"
#include "base/types.h"

namespace hotstart::library {
namespace {

/// An array that touches an inaccessible page at its start or its end, so that a stray access is a crash.
template <class T>
class Fenced {
 public:
  Fenced(int64_t count, bool at_end) {
    const int64_t page = sysconf(_SC_PAGESIZE);
    const int64_t usable = round_up(count * int64_t{sizeof(T)}, page);
    size_ = usable + 2 * page;
    mapping_ = static_cast<char*>(mmap(nullptr, size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    INVARIANT(mapping_ != MAP_FAILED && mprotect(mapping_ + page, usable, PROT_READ | PROT_WRITE) == 0);
    elements_ = {reinterpret_cast<T*>(mapping_ + page + (at_end ? usable - count * sizeof(T) : 0)), size_t(count)};
  }
  ~Fenced() { munmap(mapping_, size_); }
  Fenced(const Fenced&) = delete;
  Fenced& operator=(const Fenced&) = delete;

  std::span<T> elements() const { return elements_; }

 private:
  char* mapping_;
  size_t size_;
  std::span<T> elements_;
};

enum class Layout : uint8_t { Rows, Columns, SlicedRows, SlicedColumns, Scattered, Reversed, SameRow, SameColumn };
constexpr int kLayouts = 8;

MatmulSpec::View view_of(Layout layout, int64_t rows, int64_t columns) {
  switch (layout) {
    case Layout::Rows: return {0, columns, 1};
    case Layout::Columns: return {0, 1, rows};
    case Layout::SlicedRows: return {3, columns + 301, 1};
    case Layout::SlicedColumns: return {5, 1, rows + 301};
    case Layout::Scattered: return {1, 2 * columns + 1, 2};
    case Layout::Reversed: return {rows * columns, -columns, -1};
    case Layout::SameRow: return {0, 0, 1};
    case Layout::SameColumn: return {0, 1, 0};
  }
  UNREACHABLE();
}

/// The fewest elements that hold the view.
int64_t extent_of(const MatmulSpec::View& view, int64_t rows, int64_t columns) {
  if (rows == 0 || columns == 0) return 0;
  return view.offset + std::max<int64_t>(0, (rows - 1) * view.row_stride) +
         std::max<int64_t>(0, (columns - 1) * view.column_stride) + 1;
}

template <class T>
class MatmulTest : public testing::Test {
 protected:
  static MatmulSpec spec_of(int64_t m, int64_t k, int64_t n, Layout a = Layout::Rows, Layout b = Layout::Rows) {
    return {.element = element_type_of<T>(), .m = m, .n = n, .k = k, .a = view_of(a, m, k), .b = view_of(b, k, n)};
  }

  /// Compares `out` with a triple loop: bit for bit where the sums are plain chains, else within rounding.
  static void expect_product(const MatmulSpec& spec, const T* a, const T* b, std::span<const T> out) {
    const bool laned = std::min(spec.m, spec.n) <= 4 && spec.a.column_stride == 1 && spec.b.row_stride == 1;
    const bool plain = !laned && spec.k < 8192;
    const bool streamed = spec.k >= 512 && out.size() <= 4096 &&
                          ((spec.m == 1 && spec.n >= 512 && spec.b.column_stride == 1) ||
                           (spec.n == 1 && spec.m >= 512 && spec.a.row_stride == 1));
    for (int64_t index = 0; index < std::ssize(out); ++index) {
      const T* row = a + spec.a.offset + index / spec.n % spec.m * spec.a.row_stride;
      const T* column = b + spec.b.offset + index % spec.n * spec.b.column_stride;
      int64_t item = index / (spec.m * spec.n);
      for (auto axis = spec.batch.rbegin(); axis != spec.batch.rend(); item /= axis++->extent) {
        row += item % axis->extent * axis->a_stride;
        column += item % axis->extent * axis->b_stride;
      }
      if (plain) {
        std::array<T, 4> slices{};
        for (int64_t k = 0; k < spec.k; ++k) {
          T& chain = slices[streamed ? std::min<int64_t>(k / (spec.k / 4), 3) : 0];
          chain = std::fma(row[k * spec.a.column_stride], column[k * spec.b.row_stride], chain);
        }
        const T sum = streamed ? (slices[0] + slices[1]) + (slices[2] + slices[3]) : slices[0];
        ASSERT_EQ(Scalar::of(out[index]).bits, Scalar::of(sum).bits) << "at " << index;
      } else {
        long double sum = 0;
        long double magnitude = 0;
        for (int64_t k = 0; k < spec.k; ++k) {
          const long double term =
              static_cast<long double>(row[k * spec.a.column_stride]) * column[k * spec.b.row_stride];
          sum += term;
          magnitude += std::abs(term);
        }
        ASSERT_LE(std::abs(out[index] - sum), 4 * std::numeric_limits<T>::epsilon() * magnitude) << "at " << index;
      }
    }
  }

  /// Checks the product of random operands, and that its bits are the same on every pool and instruction set.
  void check(const MatmulSpec& spec) {
    SCOPED_TRACE(fmt::format("{}x{}x{}, a by {} and {}, b by {} and {}, {} batch axes", spec.m, spec.k, spec.n,
                             spec.a.row_stride, spec.a.column_stride, spec.b.row_stride, spec.b.column_stride,
                             spec.batch.size()));
    int64_t a_size = extent_of(spec.a, spec.m, spec.k);
    int64_t b_size = extent_of(spec.b, spec.k, spec.n);
    int64_t outputs = spec.m * spec.n;
    for (const MatmulSpec::BatchAxis& axis : spec.batch) {
      a_size += std::max<int64_t>(0, axis.extent - 1) * axis.a_stride;
      b_size += std::max<int64_t>(0, axis.extent - 1) * axis.b_stride;
      outputs *= axis.extent;
    }
    const bool at_end = random() % 4 != 0;
    const Fenced<T> a(a_size, at_end);
    const Fenced<T> b(b_size, at_end);
    std::uniform_real_distribution<T> uniform(-1, 1);
    for (T& x : a.elements()) x = uniform(random);
    for (T& x : b.elements()) x = uniform(random);

    std::vector<T> first(outputs, NAN);
    matmul(spec, a.elements().data(), b.elements().data(), first.data(), pools[0], host_isa());
    expect_product(spec, a.elements().data(), b.elements().data(), first);

    const Fenced<T> out(outputs, at_end);
    const auto expect_same = [&](ThreadPool& pool, Isa isa) {
      std::ranges::fill(out.elements(), NAN);
      matmul(spec, a.elements().data(), b.elements().data(), out.elements().data(), pool, isa);
      EXPECT_TRUE(std::ranges::equal(std::as_bytes(out.elements()), std::as_bytes(std::span(first))))
          << pool.threads() << " threads, instruction set " << static_cast<int>(isa);
    };
    expect_same(pools[1], host_isa());
    for (const Isa isa : {Isa::Baseline, Isa::Avx2, Isa::Avx512}) {
      if (isa <= host_isa()) expect_same(pools[2], isa);
    }
  }

  void check_transposes(int64_t m, int64_t k, int64_t n) {
    for (const Layout a : {Layout::Rows, Layout::Columns}) {
      for (const Layout b : {Layout::Rows, Layout::Columns}) check(spec_of(m, k, n, a, b));
    }
  }

  std::mt19937 random{1};
  std::array<ThreadPool, 3> pools{ThreadPool(1), ThreadPool(2), ThreadPool(5)};
};

using Floats = testing::Types<float, double>;
TYPED_TEST_SUITE(MatmulTest, Floats);

TYPED_TEST(MatmulTest, EveryEdgeOfATile) {
  for (int64_t m = 1; m <= 13; ++m) {
    for (const int64_t n : {1, 2, 3, 4, 5, 8, 9, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 100, 127, 129}) {
      this->check_transposes(m, 5, n);
    }
  }
}

TYPED_TEST(MatmulTest, RandomShapesInEveryLayout) {
  const auto extent = [&] { return static_cast<int64_t>(1 + this->random() % (2 << this->random() % 7)); };
  for (int i = 0; i < 8 * kLayouts * kLayouts; ++i) {
    const std::array shape{extent(), extent(), extent()};
    this->check(this->spec_of(shape[0], shape[1], shape[2], Layout(i % kLayouts), Layout(i / kLayouts % kLayouts)));
  }
}

TYPED_TEST(MatmulTest, SeveralBlocksOfEachAxis) {
  this->check_transposes(19, 515, 301);
  this->check_transposes(14, 1030, 70);
  this->check(this->spec_of(sizeof(TypeParam) == 4 ? 1801 : 901, 256, 65, Layout::Columns));
}

TYPED_TEST(MatmulTest, ThreadsDivideRowsAndColumns) { this->check(this->spec_of(211, 100, 197)); }

TYPED_TEST(MatmulTest, MatrixTimesVectors) {
  for (const int64_t few : {1, 3}) {
    this->check_transposes(few, 301, 1003);
    this->check_transposes(1003, 301, few);
  }
  for (int64_t k = 1; k <= 49; ++k) this->check(this->spec_of(2, k, 5, Layout::Rows, Layout::Columns));
}

TYPED_TEST(MatmulTest, ManyShortSums) {
  for (const int64_t k : {1, 3, 5, 7, 8, 15, 16, 25, 63, 64}) {
    for (const int64_t few : {1, 2, 4}) this->check_transposes(few, k, 1003);
    this->check_transposes(1003, k, 1);
  }
  MatmulSpec batched = this->spec_of(20001, 7, 1, Layout::SlicedRows);
  batched.batch = {{3, 11, 13}};
  this->check(batched);
}

TYPED_TEST(MatmulTest, LongSumsWithFewOutputs) {
  this->check(this->spec_of(1, 300001, 1));
  this->check_transposes(5, 3 * 4096 + 1, 7);
  this->check_transposes(1, 515, 700);
  this->check_transposes(700, 515, 1);
  MatmulSpec batched = this->spec_of(2, 8192, 3);
  batched.batch = {{3, 11, 13}};
  this->check(batched);
}

TYPED_TEST(MatmulTest, ALongSumOfOnesIsExact) {
  const TypeParam one = 1;
  TypeParam sum = 0;
  const MatmulSpec spec{.element = element_type_of<TypeParam>(), .m = 1, .n = 1, .k = (1 << 24) + 4096};
  matmul(spec, &one, &one, &sum, this->pools[1], host_isa());
  EXPECT_EQ(sum, spec.k);
}

TYPED_TEST(MatmulTest, Batches) {
  using Axes = std::vector<MatmulSpec::BatchAxis>;
  for (const int64_t m : {1, 14}) {
    const int64_t a = m * 40;
    const int64_t b = int64_t{40} * 35;
    for (const Axes& axes : {Axes{{3, a, b}}, Axes{{61, a, b}}, Axes{{2, a, 3 * b}, {1, 9, 9}, {3, 2 * a, b}},
                             Axes{{4, 0, b}}, Axes{{2, 3 * a, b}, {3, a, 0}}, Axes{{3, a + 1, 0}}, Axes{{2, 0, 0}}}) {
      for (const Layout layout : {Layout::Rows, Layout::Columns}) {
        MatmulSpec spec = this->spec_of(m, 40, 35, Layout::Rows, layout);
        spec.batch = axes;
        this->check(spec);
      }
    }
  }
  MatmulSpec few_large = this->spec_of(70, 90, 130);
  few_large.batch = {{3, 50, 60}};
  this->check(few_large);
}

// These run as the transposed product, in which the operands and their batch strides change places.
TYPED_TEST(MatmulTest, BatchesOfFewColumns) {
  for (const int64_t n : {1, 3}) {
    for (const Layout a : {Layout::Rows, Layout::Columns}) {
      for (const Layout b : {Layout::Rows, Layout::Columns}) {
        MatmulSpec spec = this->spec_of(20, 40, n, a, b);
        spec.batch = {{4, 1000, 130}};
        this->check(spec);
      }
    }
  }
}

TYPED_TEST(MatmulTest, EmptyAxes) {
  this->check_transposes(3, 0, 5);
  this->check_transposes(0, 3, 5);
  this->check_transposes(3, 5, 0);
  MatmulSpec spec = this->spec_of(2, 2, 2);
  spec.batch = {{0, 4, 4}};
  this->check(spec);
}

TYPED_TEST(MatmulTest, AnInfinityReachesOnlyItsOwnOutputs) {
  constexpr TypeParam kInfinity = std::numeric_limits<TypeParam>::infinity();
  constexpr int64_t kDepth = 19;
  for (const Layout layout : {Layout::Rows, Layout::Columns}) {
    for (int64_t k = 0; k < kDepth; ++k) {
      std::vector<TypeParam> a(2 * kDepth, 1);
      const std::vector<TypeParam> b(3 * kDepth, 1);
      std::vector<TypeParam> out(6);
      a[k] = kInfinity;
      matmul(this->spec_of(2, kDepth, 3, Layout::Rows, layout), a.data(), b.data(), out.data(), this->pools[0],
             host_isa());
      EXPECT_EQ(out, (std::vector<TypeParam>{kInfinity, kInfinity, kInfinity, kDepth, kDepth, kDepth}));
    }
  }
}

/// Products of integers, and of floats that are stored narrow.
class WideningTest : public testing::Test {
 protected:
  struct Types {
    ElementType sum, a, b;
  };
  using enum ElementType;
  static constexpr auto kTypes = std::to_array<Types>({{I32, I8, I8},
                                                       {I32, U8, I16},
                                                       {U32, I16, U8},
                                                       {I32, Bool, Bool},
                                                       {I32, I32, I8},
                                                       {U32, I16, U32},
                                                       {I32, I32, I16},
                                                       {I64, I64, I64},
                                                       {F32, F32, BF16},
                                                       {F32, BF16, I8},
                                                       {F32, U8, F32},
                                                       {F32, F32, U8}});

  /// Fills `bytes`, and returns the elements' values. Unless `rounds`, floats are integers whose sums stay exact.
  std::vector<uint64_t> fill(std::span<std::byte> bytes, ElementType type, bool is_float_sum, bool rounds) {
    std::vector<uint64_t> values(bytes.size() / size_of(type));
    for (size_t i = 0; i < values.size(); ++i) {
      auto value = static_cast<int64_t>(random());
      if (type == Bool) value &= 1;
      if (is_float_sum) value = type == U8 ? value & 255 : value % (type == I8 ? 8 : 4);
      Scalar element = Scalar::from_int(is_float(type) ? F32 : type, value);
      values[i] = is_float(type) ? value : element.to_int();
      if (is_float(type) && rounds) element = Scalar::of(static_cast<float>(value) / 7);
      if (type == BF16) element.bits >>= 16;
      std::memcpy(&bytes[i * size_of(type)], &element.bits, size_of(type));
    }
    return values;
  }

  /// Compares with a triple loop, and checks that sums which round have the same bits on every pool and instruction
  /// set.
  void check(Types types, int64_t m, int64_t k, int64_t n, Layout a_layout, Layout b_layout, int64_t batch = 1) {
    MatmulSpec spec{types.sum, m, n, k, view_of(a_layout, m, k), view_of(b_layout, k, n), {{batch, 3, 5}}};
    if (types.a != types.sum) spec.a.stored = types.a;
    if (types.b != types.sum) spec.b.stored = types.b;
    SCOPED_TRACE(fmt::format("{} {}", name_of(types.sum), describe(spec)));
    const Buffers sizes = buffers_of(spec);
    const Fenced<std::byte> a(sizes.operands[0].elements * size_of(types.a), true);
    const Fenced<std::byte> b(sizes.operands[1].elements * size_of(types.b), true);
    const Fenced<std::byte> out(batch * m * n * size_of(types.sum), true);
    const auto product = [&](ThreadPool& pool, Isa isa) {
      std::ranges::fill(out.elements(), std::byte{0xff});
      matmul(spec, a.elements().data(), b.elements().data(), out.elements().data(), pool, isa);
      return std::vector(out.elements().begin(), out.elements().end());
    };

    const std::vector<uint64_t> left = fill(a.elements(), types.a, types.sum == F32, false);
    const std::vector<uint64_t> right = fill(b.elements(), types.b, types.sum == F32, false);
    const std::vector<std::byte> exact = product(one_thread, host_isa());
    for (int64_t index = 0; index < batch * m * n; ++index) {
      const int64_t row = spec.a.offset + index / (m * n) * 3 + index / n % m * spec.a.row_stride;
      const int64_t column = spec.b.offset + index / (m * n) * 5 + index % n * spec.b.column_stride;
      uint64_t sum = 0;
      for (int64_t i = 0; i < k; ++i)
        sum += left[row + i * spec.a.column_stride] * right[column + i * spec.b.row_stride];
      ASSERT_EQ(Scalar::load(types.sum, exact.data(), index).bits, Scalar::from_int(types.sum, sum).bits)
          << "at " << index;
    }

    fill(a.elements(), types.a, types.sum == F32, true);
    fill(b.elements(), types.b, types.sum == F32, true);
    const std::vector<std::byte> first = product(one_thread, host_isa());
    for (const Isa isa : {Isa::Baseline, Isa::Avx2, Isa::Avx512}) {
      if (isa > host_isa()) break;
      EXPECT_TRUE(product(five_threads, isa) == first) << static_cast<int>(isa);
    }
  }

  void check_transposes(int64_t m, int64_t k, int64_t n) {
    for (const Types types : kTypes) {
      for (const Layout a : {Layout::Rows, Layout::Columns}) {
        for (const Layout b : {Layout::Rows, Layout::Columns}) check(types, m, k, n, a, b);
      }
    }
  }

  std::mt19937_64 random{1};
  ThreadPool one_thread{1};
  ThreadPool five_threads{5};
};

TEST_F(WideningTest, RandomShapesInEveryLayout) {
  const auto extent = [&] { return static_cast<int64_t>(1 + random() % (2 << random() % 7)); };
  for (const Types types : kTypes) {
    for (int i = 0; i < kLayouts * kLayouts; ++i) {
      const std::array shape{extent(), extent(), extent()};
      check(types, shape[0], shape[1], shape[2], Layout(i % kLayouts), Layout(i / kLayouts), 1 + i % 3);
    }
  }
}

TEST_F(WideningTest, SeveralBlocksOfEachAxis) {
  check_transposes(5, 515, 261);
  check_transposes(101, 33, 130);
}

TEST_F(WideningTest, MatrixTimesVectors) {
  check_transposes(1, 523, 301);
  check_transposes(301, 523, 3);
}

TEST_F(WideningTest, LongSums) {
  for (const Types types : {kTypes[0], kTypes[7], kTypes[8]}) {
    check(types, 2, 3 * 4096 + 1, 7, Layout::Rows, Layout::Columns);
    // With this many outputs the sums are not sliced, so that the laned kernel takes them in blocks.
    check(types, 4, 8192 + 19, 1025, Layout::Rows, Layout::SameColumn);
  }
}

}  // namespace
}  // namespace hotstart::library
