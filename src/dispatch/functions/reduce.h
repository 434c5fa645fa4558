#pragma once

// Fold and Halve.

#include "dispatch/functions/builder.h"

HWY_BEFORE_NAMESPACE();
namespace hotstart::dispatch::HWY_NAMESPACE {
namespace {

/// Where a fold's accumulators and terms start. `y` is the second factor of an Fma, and otherwise the same as `x`.
template <class T>
struct Terms {
  T* sums;
  const T* x;
  const T* y;

  HWY_INLINE Terms moved(int64_t in_sums, int64_t in_terms) const {
    return {sums + in_sums, x + in_terms, y + in_terms};
  }
};

template <ScalarOp Op, class T, int N>
HWY_INLINE Lanes<T, N> accumulate(Lanes<T, N> sum, const Terms<T>& terms, int64_t i) {
  if constexpr (Op == ScalarOp::Fma) {
    return combine<Op>(load<N>(terms.x + i), load<N>(terms.y + i), sum);
  } else {
    return combine<Op>(sum, load<N>(terms.x + i));
  }
}

/// N neighbouring accumulators take in the terms at 0, `width` and so on, below `end`.
template <ScalarOp Op, int N, class T>
HWY_INLINE void fold_strip(const Terms<T>& terms, int64_t end, int64_t width) {
  Lanes<T, N> sum = load<N>(terms.sums);
  HOTSTART_ROLLED
  for (int64_t i = 0; i < end; i += width) sum = accumulate<Op>(sum, terms, i);
  store(terms.sums, sum);
}

/// Strips at even distances.
struct Strips {
  int64_t count;
  int64_t in_sums;
  int64_t in_terms;
};

/// The order within a strip is fixed, so strips go four at a time to hide the op's latency. If fewer are left, the last
/// is done more than once, which takes no longer.
template <ScalarOp Op, int N, class T>
HWY_INLINE void fold_strips(const Terms<T>& first, Strips strips, int64_t end, int64_t width) {
  HOTSTART_ROLLED
  for (int64_t s = 0; s < strips.count; s += 4) {
    const auto strip = [&](int64_t k) {
      const int64_t which = std::min(s + k, strips.count - 1);
      return first.moved(which * strips.in_sums, which * strips.in_terms);
    };
    const Terms<T> a = strip(0), b = strip(1), c = strip(2), d = strip(3);
    Lanes<T, N> sum_a = load<N>(a.sums), sum_b = load<N>(b.sums), sum_c = load<N>(c.sums), sum_d = load<N>(d.sums);
    HOTSTART_ROLLED
    for (int64_t i = 0; i < end; i += width) {
      sum_a = accumulate<Op>(sum_a, a, i);
      sum_b = accumulate<Op>(sum_b, b, i);
      sum_c = accumulate<Op>(sum_c, c, i);
      sum_d = accumulate<Op>(sum_d, d, i);
    }
    store(a.sums, sum_a);
    store(b.sums, sum_b);
    store(c.sums, sum_c);
    store(d.sums, sum_d);
  }
}

struct FoldShape {
  int64_t groups;
  int64_t length;
  int64_t width;
};

/// The accumulators of every group from `column` up to `columns`, in strips of N and then narrower ones.
template <ScalarOp Op, int N, class T>
HWY_INLINE void fold_narrow(const Terms<T>& terms, FoldShape shape, int64_t column, int64_t columns, int64_t end) {
  const int64_t count = static_cast<uint64_t>(columns - column) / N;
  if (count > 0) {
    Strips inner{shape.groups, shape.width, shape.length};
    Strips outer{N == kComputeLanes<T> ? count : 1, N, N};
    if (N == kComputeLanes<T> && outer.count > inner.count) std::swap(inner, outer);
    HOTSTART_ROLLED
    for (int64_t i = 0; i < outer.count; ++i) {
      const Terms<T> first = terms.moved(column + i * outer.in_sums, column + i * outer.in_terms);
      // An integer op has next to no latency.
      if constexpr (kComputesInVectors && std::is_floating_point_v<T>) {
        fold_strips<Op, N>(first, inner, end, shape.width);
      } else {
        HOTSTART_ROLLED
        for (int64_t s = 0; s < inner.count; ++s) {
          fold_strip<Op, N>(first.moved(s * inner.in_sums, s * inner.in_terms), end, shape.width);
        }
      }
    }
  }
  column += count * N;
  if constexpr (N > 1) {
    if (column < columns) fold_narrow<Op, N / 2>(terms, shape, column, columns, end);
  }
}

/// The first `columns` accumulators of every group, each of which has a term in every row that starts below `end`.
template <ScalarOp Op, class T>
HWY_INLINE void fold_columns(const Terms<T>& terms, FoldShape shape, int64_t columns, int64_t end) {
  constexpr int kWide = 4 * kComputeLanes<T>;

  const int64_t wide = kComputesInVectors ? columns & -kWide : 0;
  if (wide > 0) {
    HOTSTART_ROLLED
    for (int64_t g = 0; g < shape.groups; ++g) {
      HOTSTART_ROLLED
      for (int64_t c = 0; c < wide; c += kWide) {
        fold_strip<Op, kWide>(terms.moved(g * shape.width + c, g * shape.length + c), end, shape.width);
      }
    }
  }
  if (wide < columns) fold_narrow<Op, kComputeLanes<T>>(terms, shape, wide, columns, end);
}

template <ScalarOp Op, class T>
HWY_INLINE Terms<T> terms_of(const Step* step, std::byte** bases) {
  return {address<T>(step->out, bases), address<T>(step->in[0], bases),
          address<T>(step->in[Op == ScalarOp::Fma ? 1 : 0], bases)};
}

template <ScalarOp Op, class T>
HWY_NOINLINE const Step* fold_groups(const Step* step, std::byte** bases) {
  const int64_t* words = words_of(step, bases);
  const FoldShape shape{step->count, words[0], words[1]};
  // First the whole rows, and then the part of one that is left.
  HOTSTART_ROLLED
  for (int64_t done = 0; done < shape.length;) {
    const int64_t left = shape.length - done;
    const int64_t columns = std::min(left, shape.width);
    const int64_t rest = (columns & (columns - 1)) == 0 ? left & (columns - 1) : left % columns;
    fold_columns<Op>(terms_of<Op, T>(step, bases).moved(0, done), shape, columns, left - rest);
    done += left - rest;
  }
  return step + 1;
}

template <FunctionKey Key>
  requires(Key.family == Family::Fold)
const Step* run(const Step* step, std::byte** bases) {
  using T = TypeOf<Key.type>;
  const int64_t* words = words_of(step, bases);
  if (step->count != 1 || words[1] != 1) return fold_groups<Key.op, T>(step, bases);
  fold_strip<Key.op, 1>(terms_of<Key.op, T>(step, bases), words[0], 1);
  return step + 1;
}

template <ScalarOp Op, class T, int N>
HWY_INLINE Lanes<T, 1> halve(Lanes<T, N> x) {
  if constexpr (N == 1) {
    return x;
  } else {
    return halve<Op>(combine<Op>(lower_half(x), upper_half(x)));
  }
}

/// Groups of `lanes` <= N, each in registers.
template <ScalarOp Op, int N, class T>
HWY_INLINE void halve_groups(T* out, const T* in, int64_t groups, int64_t lanes) {
  if constexpr (N > 2) {
    if (lanes < N) return halve_groups<Op, N / 2>(out, in, groups, lanes);
  }
  HOTSTART_ROLLED
  for (int64_t g = 0; g < groups; ++g, in += N) {
    store(out + g, halve<Op>(combine<Op>(load<N / 2>(in), load<N / 2>(in + N / 2))));
  }
}

template <ScalarOp Op, class T>
HWY_INLINE void halve_in_memory(T* out, T* in, int64_t groups, int64_t lanes) {
  HOTSTART_ROLLED
  for (int64_t g = 0; g < groups; ++g, in += lanes) {
    HOTSTART_ROLLED
    for (int64_t half = lanes / 2; half > 0; half /= 2) {
      HOTSTART_ROLLED
      for (int64_t i = 0; i < half; ++i) store(in + i, combine<Op>(load<1>(in + i), load<1>(in + i + half)));
    }
    store(out + g, load<1>(in));
  }
}

template <FunctionKey Key>
  requires(Key.family == Family::Halve)
HWY_NOINLINE const Step* run(const Step* step, std::byte** bases) {
  using T = TypeOf<Key.type>;
  constexpr int kMostLanes = 32;
  T* out = address<T>(step->out, bases);
  T* in = address<T>(step->in[0], bases);
  const int64_t lanes = words_of(step, bases)[0];
  if constexpr (kComputesInVectors) {
    halve_groups<Key.op, kMostLanes>(out, in, step->count, lanes);
  } else {
    halve_in_memory<Key.op>(out, in, step->count, lanes);
  }
  return step + 1;
}

}  // namespace
}  // namespace hotstart::dispatch::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
