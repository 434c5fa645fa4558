#include <algorithm>
#include <utility>

#include "passes/dims.h"
#include "passes/library_calls.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace hotstart::passes {

using namespace graph;
using Kind = library::FftSpec::Kind;

namespace {

/// Fewer columns than this leave so many lanes idle that two transposes cost less.
constexpr int64_t kMinInnerExtent = 4;

Kind kind_of(const Fft& fft) {
  switch (fft.kind) {
    case Fft::Kind::Forward: return Kind::Forward;
    case Fft::Kind::Inverse: return Kind::Inverse;
    case Fft::Kind::FromReal: return Kind::FromReal;
    case Fft::Kind::ToReal: return Kind::ToReal;
  }
  UNREACHABLE();
}

bool needs_transposes(const Dims& shape, size_t axis, int64_t length) {
  const int64_t inner = product_after(shape, axis);
  return inner > 1 && (inner < kMinInnerExtent || !library::fft_takes_inner_axis(length));
}

/// Only a complex transform may need transposes.
Values transform_axis(Rewriter& r, Values planes, Kind kind, size_t axis, int64_t length) {
  if (length == 1 && (kind == Kind::Forward || kind == Kind::Inverse)) return planes;
  Dims shape = r.shape(planes[0]);
  const int64_t outer = leading_product(shape, axis);
  const int64_t inner = product_after(shape, axis);
  if (needs_transposes(shape, axis, length)) {
    for (Value& plane : planes) plane = r.transpose(r.reshape(plane, {outer, length, inner}), {0, 2, 1});
    planes = transform_axis(r, std::move(planes), kind, 2, length);
    for (Value& plane : planes) plane = r.reshape(r.transpose(plane, {0, 2, 1}), shape);
    return planes;
  }
  shape[axis] = kind == Kind::FromReal ? length / 2 + 1 : length;
  library::FftSpec spec = library::fft_spec(r.type(planes[0]).element, kind, outer, length, inner);
  return call_library(r, {std::move(spec)}, std::move(planes), std::vector(kind == Kind::ToReal ? 1 : 2, shape));
}

/// One axis at a time. Only the last is real, so it comes first on the way from real numbers and last on the way back.
Values transform_axes(Rewriter& r, Values planes, const Fft& fft, const Dims& axes) {
  const Kind kind = kind_of(fft);
  const Kind others = kind == Kind::Forward || kind == Kind::FromReal ? Kind::Forward : Kind::Inverse;
  if (kind != Kind::ToReal) planes = transform_axis(r, std::move(planes), kind, axes.back(), fft.lengths.back());
  for (size_t i = axes.size() - 1; i-- > 0;)
    planes = transform_axis(r, std::move(planes), others, axes[i], fft.lengths[i]);
  if (kind == Kind::ToReal) planes = transform_axis(r, std::move(planes), kind, axes.back(), fft.lengths.back());
  return planes;
}

/// The op takes only the last axes, so programs transpose others there and back. Those are transformed where they lie,
/// and `simplify` cancels the transposes. It has also removed the empty transforms.
Values decompose_fft(Rewriter& r, const Op& op) {
  const Fft& fft = *op.as<Fft>();
  const size_t rank = r.shape(op.operands[0]).size();
  const Dims last_axes = sequence(fft.lengths.size(), rank - fft.lengths.size());
  const Op* transpose = r.producer_if<Transpose>(op.operands[0]);
  if (transpose == nullptr) return transform_axes(r, op.operands, fft, last_axes);

  const Dims& permutation = transpose->as<Transpose>()->permutation;
  const Dims axes = pick(permutation, last_axes);
  for (size_t i = 0; i < axes.size(); ++i) {
    if (needs_transposes(r.shape(transpose->operands[0]), axes[i], fft.lengths[i])) {
      return transform_axes(r, op.operands, fft, last_axes);
    }
  }
  const Dims back = inverse_of(permutation);
  Values planes = op.operands;
  for (Value& plane : planes) plane = r.transpose(plane, back);
  planes = transform_axes(r, std::move(planes), fft, axes);
  for (Value& plane : planes) plane = r.transpose(plane, permutation);
  return planes;
}

}  // namespace

bool decompose_ffts(Function& function) {
  return Rewriter::run_on([](const Op& op) { return op.is<Fft>(); }, function, decompose_fft);
}

}  // namespace hotstart::passes
