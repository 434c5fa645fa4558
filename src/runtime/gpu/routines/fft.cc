// One launch for each factor of the length. A length with a large prime factor is a convolution of a longer, smooth
// one, by Bluestein's method. An inverse is the forward transform between two conjugations.

#include "kernel/routines/fft.h"

#include <array>
#include <bit>
#include <complex>
#include <numbers>

#include "base/cpu.h"
#include "runtime/gpu/routines/forms.h"

namespace hotstart::runtime::gpu {
namespace {

using namespace kernel::routines;
using library::FftSpec;
using Kind = FftSpec::Kind;
using Array = FftArray<Word>;
using Numbers = std::vector<std::complex<double>>;

/// Positions in kFftRadices. There are none if those do not make up the length.
std::vector<size_t> passes_of(int64_t length) {
  std::vector<size_t> passes;
  for (size_t i = 0; i < kFftRadices.size(); ++i) {
    for (; length % kFftRadices[i] == 0; length /= kFftRadices[i]) passes.push_back(i);
  }
  if (length > 1) passes.clear();
  return passes;
}

/// exp(-2 pi i power / count), from an angle of at most pi / 4.
std::complex<double> root_of_unity(int64_t power, int64_t count) {
  constexpr std::array<std::complex<double>, 4> kQuarters{{{1, 0}, {0, -1}, {-1, 0}, {0, 1}}};
  const int64_t quarters = (4 * power + count / 2) / count;
  const double rest = static_cast<double>(4 * power - quarters * count) / static_cast<double>(count);
  return kQuarters[quarters % 4] * std::polar(1.0, -std::numbers::pi / 2 * rest);
}

Numbers spectrum_of(Numbers numbers) {
  FftSpec spec = library::fft_spec(ElementType::F64, Kind::Forward, 1, std::ssize(numbers), 1);
  spec.interleaved_input = spec.interleaved_output = true;
  Numbers spectrum(numbers.size());
  std::vector<double> scratch(buffers_of(spec).results.back().elements);
  const std::array<void*, 3> buffers{numbers.data(), spectrum.data(), scratch.data()};
  ThreadPool pool(1);
  run(spec, {buffers.data(), pool, host_isa()});
  return spectrum;
}

class Transform {
 public:
  Transform(Recipe& recipe, const FftSpec& spec)
      : recipe_(recipe),
        spec_(spec),
        is_smooth_(!passes_of(spec.length).empty()),
        length_(is_smooth_ ? spec.length : static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * spec.length))) {
    Numbers roots(length_);
    for (int64_t i = 0; i < length_; ++i) roots[i] = root_of_unity(i, length_);
    roots_ = table(roots);
  }

  void add_steps() {
    const int64_t n = spec_.length;
    const bool inverts = spec_.kind == Kind::Inverse || spec_.kind == Kind::ToReal;
    Array in = bound(spec_.kind == Kind::ToReal ? n / 2 + 1 : n, spec_.kind == Kind::FromReal, spec_.interleaved_input);
    Array out =
        bound(spec_.kind == Kind::FromReal ? n / 2 + 1 : n, spec_.kind == Kind::ToReal, spec_.interleaved_output);
    in.conjugates = out.conjugates = inverts;
    const int64_t mirror_length = spec_.kind == Kind::ToReal ? n : 0;
    const double scale = inverts ? 1 / static_cast<double>(n) : 1;
    if (is_smooth_) return add_passes(in, out, mirror_length, scale);

    Numbers chirp(n);
    Numbers filter(length_);
    for (int64_t i = 0, square = 0; i < n; square = (square + 2 * i + 1) % (2 * n), ++i) {
      chirp[i] = root_of_unity(square, 2 * n);
      filter[i] = filter[(length_ - i) % length_] = std::conj(chirp[i]);
    }
    in.factors = table(chirp);
    out.factors = table({filter.begin(), filter.begin() + n});
    in.factor_count = out.factor_count = n;
    out.conjugates = !inverts;
    const Array middle = temporary();
    Array filtered = middle;
    filtered.factors = table(spectrum_of(filter));
    filtered.factor_count = length_;
    filtered.conjugates = true;
    add_passes(in, filtered, mirror_length, 1 / static_cast<double>(length_));
    add_passes(middle, out, 0, scale);
  }

 private:
  Word table(const Numbers& numbers) {
    if (spec_.element == ElementType::F64) return recipe_.table(numbers);
    return recipe_.table(std::vector<std::complex<float>>(numbers.begin(), numbers.end()));
  }

  /// The next one or two bindings.
  Array bound(int64_t length, bool is_real, bool is_interleaved) {
    const Word re = binding(bindings_++);
    if (is_real) return {.re = re, .spacing = 1, .length = length, .is_real = true};
    if (is_interleaved) return {.re = re, .im = re.advanced(1, spec_.element), .spacing = 2, .length = length};
    return {.re = re, .im = binding(bindings_++), .spacing = 1, .length = length};
  }

  Array temporary() {
    const auto plane = [&] { return recipe_.scratch(spec_.outer * length_ * spec_.inner, spec_.element); };
    return {.re = plane(), .im = plane(), .spacing = 1, .length = length_};
  }

  void add_passes(Array in, const Array& out, int64_t mirror_length, double scale) {
    const std::vector<size_t> passes = passes_of(length_);
    int64_t done = 1;
    for (size_t i = 0; i < passes.size(); ++i) {
      const bool is_last = i + 1 == passes.size();
      if (!is_last && temporaries_.size() == i % 2) temporaries_.push_back(temporary());
      const Array to = is_last ? out : temporaries_[i % 2];
      const int radix = kFftRadices[passes[i]];
      recipe_.launch(fft_module_name(spec_.element), passes[i], blocks_for(spec_.outer * length_ / radix * spec_.inner),
                     FftArguments<Word>{
                         .in = in,
                         .out = to,
                         .outer = spec_.outer,
                         .length = length_,
                         .inner = spec_.inner,
                         .done = done,
                         .roots = roots_,
                         .mirror_length = i == 0 ? mirror_length : 0,
                         .scale = static_cast<int64_t>(Scalar::from_float(spec_.element, is_last ? scale : 1).bits)});
      in = to;
      done *= radix;
    }
  }

  Recipe& recipe_;
  const FftSpec& spec_;
  bool is_smooth_;
  int64_t length_;  // Of the passes.
  Word roots_;
  size_t bindings_ = 0;
  std::vector<Array> temporaries_;
};

}  // namespace

bool add_steps(Recipe& recipe, const FftSpec& spec) {
  Transform(recipe, spec).add_steps();
  return true;
}

}  // namespace hotstart::runtime::gpu
