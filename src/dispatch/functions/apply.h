#pragma once

// Apply and Convert.

#include "dispatch/functions/builder.h"

HWY_BEFORE_NAMESPACE();
namespace hotstart::dispatch::HWY_NAMESPACE {
namespace {

/// The types of an elementwise function, and the shape of its code.
template <FunctionKey Key>
struct Elementwise {
  static constexpr bool kConverts = Key.family == Family::Convert;
  static constexpr graph::ScalarOpInfo kOp = graph::info(kConverts ? ScalarOp::Convert : Key.op);
  static constexpr int kOperands = kOp.operands;

  using Last = TypeOf<Key.type>;
  using First = std::conditional_t<kOp.typing == graph::Typing::Select, bool, Last>;
  using Result = std::conditional_t<kConverts, TypeOf<Key.to>,
                                    std::conditional_t<kOp.typing == graph::Typing::Predicate, bool, Last>>;
  using Widest = std::conditional_t<(sizeof(Result) > sizeof(Last)), Result, Last>;

  static constexpr bool kDividesIntegers =
      is_integer(Key.type) && (kOp.op == ScalarOp::Divide || kOp.op == ScalarOp::Remainder);
  static constexpr bool kSaturates = kConverts && is_float(Key.type) && is_integer(Key.to);
  static constexpr bool kHasNoVectorForm = (sizeof(Last) == 8 && (kDividesIntegers || kOp.op == ScalarOp::MulHi)) ||
                                           (HWY_TARGET != HWY_AVX3 && kSaturates && sizeof(Result) == 8);

  static constexpr bool kServesBools = Key.type == ElementType::Bool || is_bitwise(kOp.op) ||
                                       kOp.op == ScalarOp::Select || (kConverts && Key.type == ElementType::U8);
  static constexpr bool kIsRare = sizeof(Last) == 2 || (sizeof(Last) == 1 && !kServesBools) ||
                                  (kConverts && is_integer(Key.to) && sizeof(Result) <= 2);
  /// Whether the op is short and common enough to have a copy for each width.
  static constexpr bool kIsLight = kComputesInVectors && !kIsRare && (kOp.cost <= 14 || kDividesIntegers);
  static constexpr int kLanes = kHasNoVectorForm ? 1 : kComputeLanes<Widest>;
  /// Elements in one turn of the main loop.
  static constexpr int kBlock = kIsLight && kOp.cost <= 3 && !kSaturates ? 4 * kLanes : kLanes;
  /// Every set of flags up to this has a main loop of its own.
  static constexpr unsigned kMostOnes = sizeof(Last) >= 4 && kOp.cost <= 3 ? (1 << kOperands) - 2 : 0;
};

/// An operand that is read a block at a time. One element that stands for all becomes a block that is read again and
/// again, so that one loop can serve every combination of flags.
template <class T>
struct Stream {
  const T* at = nullptr;
  int64_t advance = 0;

  template <int Block>
  HWY_INLINE void open(const T* elements, bool is_one, T* spare) {
    at = elements;
    advance = Block;
    if (is_one) [[unlikely]] {
      store(spare, splat<Block>(read<T>(elements)));
      at = spare;
      advance = 0;
    }
  }
};

template <class F>
struct Streams {
  Stored<typename F::Result>* out;
  Stream<Stored<typename F::First>> x;
  Stream<Stored<typename F::Last>> y;
  Stream<Stored<typename F::Last>> z;

  struct Spare {
    alignas(kRegisterBytes) Stored<typename F::First> x[F::kBlock];
    alignas(kRegisterBytes) Stored<typename F::Last> y[F::kBlock];
    alignas(kRegisterBytes) Stored<typename F::Last> z[F::kBlock];
  };

  HWY_INLINE Streams(const Step* step, std::byte** bases, unsigned flags, Spare& spare)
      : out(address<Stored<typename F::Result>>(step->out, bases)) {
    using Last = Stored<typename F::Last>;
    x.template open<F::kBlock>(address<Stored<typename F::First>>(step->in[0], bases),
                               !F::kConverts && (flags & 1) != 0, spare.x);
    if constexpr (F::kOperands > 1)
      y.template open<F::kBlock>(address<Last>(step->in[1], bases), (flags & 2) != 0, spare.y);
    if constexpr (F::kOperands > 2)
      z.template open<F::kBlock>(address<Last>(step->in[2], bases), (flags & 4) != 0, spare.z);
  }

  HWY_INLINE void next_block() {
    out += F::kBlock;
    x.at += x.advance;
    if constexpr (F::kOperands > 1) y.at += y.advance;
    if constexpr (F::kOperands > 2) z.at += z.advance;
  }
};

template <class F, class First, class Last, int N>
HWY_INLINE Lanes<Stored<typename F::Result>, N> apply_op(Lanes<First, N> x, Lanes<Last, N> y, Lanes<Last, N> z) {
  using B = BuilderFor<typename F::Last, N>;
  using T = typename F::Last;
  constexpr scalar::Tag<F::kOp.op> kTag;
  const auto first = B::template from_memory<typename F::First>(x);
  if constexpr (F::kConverts) {
    return B::to_memory(scalar::convert<typename F::Result>(first));
  } else if constexpr (F::kOperands == 1) {
    return B::to_memory(scalar::define(kTag, first));
  } else if constexpr (F::kOperands == 2) {
    return B::to_memory(scalar::define(kTag, first, B::template from_memory<T>(y)));
  } else {
    return B::to_memory(scalar::define(kTag, first, B::template from_memory<T>(y), B::template from_memory<T>(z)));
  }
}

/// N elements, from element `i` of the current block on.
template <int N, class F>
HWY_INLINE void apply_piece(const Streams<F>& s, int64_t i) {
  Lanes<Stored<typename F::Last>, N> y{}, z{};
  if constexpr (F::kOperands > 1) y = load<N>(s.y.at + i);
  if constexpr (F::kOperands > 2) z = load<N>(s.z.at + i);
  store(s.out + i, apply_op<F>(load<N>(s.x.at + i), y, z));
}

/// The last `count % (2 * N)` elements, which start at `i`.
template <int N, class F>
HWY_INLINE void apply_pieces(const Streams<F>& s, int64_t i, int64_t count) {
  if constexpr (N > 0) {
    // Keeping the pieces in line takes the fewest jumps.
    if ((count & N) != 0) [[likely]] {
      apply_piece<N>(s, i);
      i += N;
    }
    apply_pieces<N / 2>(s, i, count);
  }
}

/// The whole blocks; gives the number of elements left. Operands that are one element, if their flags are at most
/// `Ones`, get a loop that keeps them in registers, along with whatever the op makes of them alone.
template <unsigned Ones, class F>
HWY_INLINE int64_t apply_blocks(Streams<F>& s, int64_t left, unsigned flags) {
  constexpr int N = F::kBlock;
  if constexpr (Ones != 0) {
    if (flags != Ones) return apply_blocks<Ones - 1>(s, left, flags);
  }
  decltype(load<N>(s.x.at)) x{};
  decltype(load<N>(s.y.at)) y{}, z{};
  if constexpr ((Ones & 1) != 0) x = splat<N>(*s.x.at);
  if constexpr ((Ones & 2) != 0) y = splat<N>(*s.y.at);
  if constexpr ((Ones & 4) != 0) z = splat<N>(*s.z.at);
  HOTSTART_ROLLED
  for (; left >= N; left -= N, s.next_block()) {
    if constexpr ((Ones & 1) == 0) x = load<N>(s.x.at);
    if constexpr ((Ones & 2) == 0 && F::kOperands > 1) y = load<N>(s.y.at);
    if constexpr ((Ones & 4) == 0 && F::kOperands > 2) z = load<N>(s.z.at);
    store(s.out, apply_op<F>(x, y, z));
  }
  return left;
}

template <class F>
HWY_NOINLINE const Step* apply_light(const Step* step, std::byte** bases) {
  typename Streams<F>::Spare spare;
  Streams<F> s(step, bases, step->flags, spare);
  const int64_t count = step->count;
  int64_t i = 0;
  if (count >= F::kLanes) {
    int64_t left = count;
    if (left >= F::kBlock) left = apply_blocks<F::kMostOnes>(s, left, step->flags);
    if constexpr (F::kBlock > F::kLanes) {
      HOTSTART_ROLLED
      for (; i + F::kLanes <= left; i += F::kLanes) apply_piece<F::kLanes>(s, i);
    }
    if (i == left) return step + 1;
  }
  apply_pieces<F::kLanes / 2>(s, i, count);
  return step + 1;
}

template <int N, class T>
HWY_INLINE Lanes<T, N> load_up_to(const T* from, int64_t count) {
  if constexpr (N > 1) {
    if (count < N) [[unlikely]] {
      return count == 1 ? splat<N>(read<T>(from)) : load_first<N>(from, count);
    }
  }
  return load<N>(from);
}

/// One copy of the op serves whole vectors and the last part of one.
template <class F>
HWY_NOINLINE const Step* apply_heavy(const Step* step, std::byte** bases) {
  constexpr int kLanes = F::kLanes;
  int64_t left = step->count;
  typename Streams<F>::Spare spare;
  Streams<F> s(step, bases, left > 1 ? step->flags : 0, spare);
  HOTSTART_ROLLED
  for (; left > 0; left -= kLanes, s.next_block()) {
    Lanes<Stored<typename F::Last>, kLanes> y{}, z{};
    if constexpr (F::kOperands > 1) y = load_up_to<kLanes>(s.y.at, left);
    if constexpr (F::kOperands > 2) z = load_up_to<kLanes>(s.z.at, left);
    const auto result = apply_op<F>(load_up_to<kLanes>(s.x.at, left), y, z);
    if (left < kLanes) [[unlikely]] {
      store_first(s.out, result, left);
      break;
    }
    store(s.out, result);
  }
  return step + 1;
}

template <FunctionKey Key>
  requires(Key.family == Family::Apply || Key.family == Family::Convert)
const Step* run(const Step* step, std::byte** bases) {
  using F = Elementwise<Key>;
  if constexpr (F::kIsLight) {
    if (step->count != 1) return apply_light<F>(step, bases);
    typename Streams<F>::Spare unused;
    apply_piece<1>(Streams<F>(step, bases, 0, unused), 0);
    return step + 1;
  } else {
    return apply_heavy<F>(step, bases);
  }
}

}  // namespace
}  // namespace hotstart::dispatch::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
