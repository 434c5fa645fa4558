// Vector operations that give the same result on every target. Included once for each target.

#if defined(HOTSTART_LIBRARY_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HOTSTART_LIBRARY_VECTORS_INL_H
#undef HOTSTART_LIBRARY_VECTORS_INL_H
#else
#define HOTSTART_LIBRARY_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace hotstart::library::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vector = hn::Vec<Tag<T>>;
template <class T>
constexpr int64_t kLanes = hn::MaxLanes(Tag<T>());

#if HWY_NATIVE_FMA
template <class T>
HWY_INLINE Vector<T> fused_multiply_add(Vector<T> a, Vector<T> b, Vector<T> c) {
  return hn::MulAdd(a, b, c);
}
#else
// Highway's MulAdd rounds twice on this target.
template <class T>
HWY_NOINLINE Vector<T> fused_multiply_add(Vector<T> a, Vector<T> b, Vector<T> c) {
  const Tag<T> d;
  std::array<T, kLanes<T>> x, y, z;
  hn::StoreU(a, d, x.data());
  hn::StoreU(b, d, y.data());
  hn::StoreU(c, d, z.data());
  for (int64_t i = 0; i < kLanes<T>; ++i) z[i] = std::fma(x[i], y[i], z[i]);
  return hn::LoadU(d, z.data());
}
#endif

// These two touch no memory past the first `count` lanes, which Highway's masked forms ensure on some targets only.
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
template <class T>
HWY_INLINE Vector<T> load_first(const T* from, int64_t count) {
  return hn::MaskedLoad(hn::FirstN(Tag<T>(), count), Tag<T>(), from);
}
template <class T>
HWY_INLINE void store_first(Vector<T> value, T* to, int64_t count) {
  hn::BlendedStore(value, hn::FirstN(Tag<T>(), count), Tag<T>(), to);
}
#else
template <class T>
HWY_NOINLINE Vector<T> load_first(const T* from, int64_t count) {
  std::array<T, kLanes<T>> lanes{};
  std::copy_n(from, count, lanes.data());
  return hn::LoadU(Tag<T>(), lanes.data());
}
template <class T>
HWY_NOINLINE void store_first(Vector<T> value, T* to, int64_t count) {
  std::array<T, kLanes<T>> lanes;
  hn::StoreU(value, Tag<T>(), lanes.data());
  std::copy_n(lanes.data(), count, to);
}
#endif

}  // namespace hotstart::library::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
