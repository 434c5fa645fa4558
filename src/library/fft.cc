// Puts a transform together from its steps, and divides it among the threads.

#include "library/fft.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <tuple>
#include <variant>

#include "base/fork.h"
#include "library/fft_kernels.h"
#include "library/share.h"

namespace hotstart::library {

struct FftPlan {
  FftShape shape;  // Of the complex transform that does the work.
  std::once_flag made;
  std::variant<FftTables<float>, FftTables<double>> tables;
};

namespace {

using Kind = FftSpec::Kind;
using Method = FftShape::Method;

/// A longer panel would not stay in the L2 cache.
constexpr int64_t kMaxPanelLength = 4096;

// Work is counted in complex elements, each of which takes a core about a nanosecond or two.
constexpr int64_t kMinElementsPerWorker = 1 << 13;
constexpr int64_t kPartsPerWorker = 4;
// Scratch memory is planned before the threads are known, so these bound the workers.
constexpr int64_t kMaxWorkers = 64;
constexpr int64_t kMaxScratchPerElement = 8;
/// Threads share each row that is longer than this, however many rows there are.
constexpr int64_t kMaxUnsharedLength = 1 << 18;

bool is_real(Kind kind) { return kind == Kind::FromReal || kind == Kind::ToReal; }

/// Whether the work is a complex transform of half the length, on pairs of real numbers.
bool takes_pairs(const FftSpec& spec) { return is_real(spec.kind) && spec.length % 2 == 0; }

int64_t input_length(const FftSpec& spec) { return spec.kind == Kind::ToReal ? spec.length / 2 + 1 : spec.length; }
int64_t output_length(const FftSpec& spec) { return spec.kind == Kind::FromReal ? spec.length / 2 + 1 : spec.length; }

std::shared_ptr<FftPlan> plan_for(const FftSpec& spec) {
  using Key = std::tuple<ElementType, int64_t, bool, Method>;
  struct Plans {
    Mutex mutex;
    std::map<Key, std::weak_ptr<FftPlan>> by_key;
    size_t sweep_at = 0;
  };
  static Plans& plans = *new Plans;  // Other threads may be compiling while the process exits.

  const int64_t length = takes_pairs(spec) ? spec.length / 2 : spec.length;
  const FftShape shape = spec.inner > 1 ? FftShape{.length = length} : shape_of_rows(spec.outer, length);
  const std::scoped_lock lock(plans.mutex);
  if (plans.by_key.size() > plans.sweep_at) {
    std::erase_if(plans.by_key, [](const auto& entry) { return entry.second.expired(); });
    plans.sweep_at = 2 * plans.by_key.size();
  }
  std::weak_ptr<FftPlan>& known = plans.by_key[{spec.element, spec.length, takes_pairs(spec), shape.method}];
  std::shared_ptr<FftPlan> plan = known.lock();
  if (!plan) {
    known = plan = std::make_shared<FftPlan>();
    plan->shape = shape;
  }
  return plan;
}

/// How the threads divide a call, and its scratch memory in elements. A team takes whole rows, and its members divide
/// each step of a row. Each member has `panels`, and each team has one of each of the other buffers.
struct Division {
  int64_t teams = 1;
  int64_t members = 1;
  int64_t staged = 0;  // One plane of the complex row that stands for a real one.
  int64_t planar = 0;  // One plane of an interleaved row.
  int64_t padded = 0;  // One plane of a chirp's convolution.
  int64_t turned = 0;
  int64_t panels = 0;

  int64_t team_scratch() const { return 2 * (staged + planar + padded) + turned + members * panels; }
};

Division division_of(const FftSpec& spec) {
  const FftShape& shape = spec.plan->shape;
  const int64_t size = std::max(shape.length, shape.rows * shape.columns);
  Division division;
  if (is_real(spec.kind) && shape.method != Method::Panels) division.staged = round_up(shape.length, kFftLanes);
  if ((spec.interleaved_input || spec.interleaved_output) && shape.method != Method::Panels) {
    division.planar = round_up(shape.length + 1, kFftLanes);
  }
  if (shape.method == Method::Chirp) division.padded = size;
  division.turned = turned_grid_size(shape.rows, shape.columns);
  division.panels = panel_scratch(shape.method == Method::Panels ? shape.length : shape.columns, size_of(spec.element));

  const int64_t elements = spec.outer * spec.inner * size;
  const auto workers = [&](int64_t work) { return std::clamp<int64_t>(work / kMinElementsPerWorker, 1, kMaxWorkers); };
  if (shape.method != Method::Panels && (size > kMaxUnsharedLength || spec.outer < workers(size))) {
    division.members = workers(size);
  } else {
    const int64_t affordable = std::max<int64_t>(1, kMaxScratchPerElement * elements / division.team_scratch());
    division.teams = std::min({workers(elements), spec.outer * spec.inner, affordable});
  }
  return division;
}

/// Transforms rows, on the calling thread and with the help of the other members.
template <class T>
class Team {
 public:
  Team(const FftSpec& spec, const Call& call, const Division& division, T* scratch)
      : spec_(spec),
        shape_(spec.plan->shape),
        tables_(std::get<FftTables<T>>(spec.plan->tables)),
        kernels_(fft_kernels<T>(call.isa)),
        pool_(call.pool),
        division_(division),
        members_(std::min<int64_t>(division.members, call.pool.threads())),
        staged_{scratch, scratch + division.staged},
        planar_{staged_.im + division.staged, staged_.im + division.staged + division.planar},
        padded_{planar_.im + division.planar, planar_.im + division.planar + division.padded},
        turned_(padded_.im + division.padded),
        panels_(turned_ + division.turned) {}

  void rows(Planes<const T> in, Planes<T> out, int64_t begin, int64_t end) const {
    if (shape_.method == Method::Panels)
      return in_panels(input_at(in, begin, 0), output_at(out, begin, 0), end - begin);
    for (int64_t row = begin; row < end; ++row) {
      const Planes<const T> from = input_at(in, row, 0);
      const Planes<T> to = output_at(out, row, 0);
      if (spec_.interleaved_input) pair_up(from.re, planar_, input_length(spec_));
      one_row(spec_.interleaved_input ? planar_ : from, spec_.interleaved_output ? planar_ : to);
      if (spec_.interleaved_output) unpair(planar_, to.re, output_length(spec_));
    }
  }

  /// The range counts kFftLanes columns at a time, through all the matrices.
  void columns(Planes<const T> in, Planes<T> out, int64_t begin, int64_t end) const {
    const int64_t per_matrix = ceil_div(spec_.inner, kFftLanes);
    while (begin < end) {
      const int64_t column = begin % per_matrix * kFftLanes;
      const int64_t count = std::min(spec_.inner - column, (end - begin) * kFftLanes);
      in_panels(input_at(in, begin / per_matrix, column), output_at(out, begin / per_matrix, column), count);
      begin += ceil_div(count, kFftLanes);
    }
  }

  /// Makes the filter's spectrum, divided by its length for the inverse transform that follows its use.
  void transform_filter(Planes<T> filter) const { grid(filter, filter, reciprocal(division_.padded)); }

 private:
  static T reciprocal(int64_t length) { return static_cast<T>(1 / static_cast<double>(length)); }

  /// Where a line starts.
  Planes<const T> input_at(Planes<const T> in, int64_t outer, int64_t inner) const {
    return in + (outer * input_length(spec_) * spec_.inner + inner) * (spec_.interleaved_input ? 2 : 1);
  }
  Planes<T> output_at(Planes<T> out, int64_t outer, int64_t inner) const {
    return out + (outer * output_length(spec_) * spec_.inner + inner) * (spec_.interleaved_output ? 2 : 1);
  }

  void in_panels(Planes<const T> in, Planes<T> out, int64_t count) const {
    const T scale = reciprocal(shape_.length);
    const int64_t inner = spec_.inner;
    switch (spec_.kind) {
      case Kind::Forward: return kernels_.lines(tables_.panels, in, out, inner, count, false, 1, panels_);
      case Kind::Inverse: return kernels_.lines(tables_.panels, in, out, inner, count, true, scale, panels_);
      case Kind::FromReal: return kernels_.lines_from_real(tables_, spec_.length, in.re, out, inner, count, panels_);
      case Kind::ToReal: return kernels_.lines_to_real(tables_, spec_.length, in, out.re, inner, count, scale, panels_);
    }
  }

  void one_row(Planes<const T> in, Planes<T> out) const {
    switch (spec_.kind) {
      case Kind::Forward: return forward(in, out, 1);
      case Kind::Inverse: return inverse(in, out);
      case Kind::FromReal: return from_real(in.re, out);
      case Kind::ToReal: return to_real(in, out.re);
    }
  }

  template <class F>
  void divide(int64_t count, const F& f) const {
    share(pool_, members_, kPartsPerWorker, count, kFftLanes, f);
  }

  void pair_up(const T* in, Planes<T> out, int64_t count) const {
    divide(count,
           [&](int64_t begin, int64_t end, int64_t) { kernels_.pair_up(in + 2 * begin, out + begin, end - begin); });
  }

  void unpair(Planes<const T> in, T* out, int64_t count) const {
    divide(count,
           [&](int64_t begin, int64_t end, int64_t) { kernels_.unpair(in + begin, out + 2 * begin, end - begin); });
  }

  void grid(Planes<const T> in, Planes<T> out, T scale) const {
    divide(shape_.columns, [&](int64_t begin, int64_t end, int64_t member) {
      kernels_.down_grid(tables_.grid, in, turned_, begin, end, panels_ + member * division_.panels);
    });
    divide(shape_.rows, [&](int64_t begin, int64_t end, int64_t member) {
      kernels_.across_grid(tables_.grid, turned_, out, begin, end, scale, panels_ + member * division_.panels);
    });
  }

  void multiply(Planes<const T> a, const RootPlanes<T>& b, Planes<T> out, T scale) const {
    divide(std::ssize(b.re), [&](int64_t begin, int64_t end, int64_t) {
      kernels_.multiply(a + begin, b.planes() + begin, out + begin, end - begin, scale);
    });
  }

  void convolve(Planes<const T> in, Planes<T> out, T scale) const {
    multiply(in, tables_.chirp, padded_, 1);
    std::fill(padded_.re + shape_.length, padded_.re + division_.padded, T{0});
    std::fill(padded_.im + shape_.length, padded_.im + division_.padded, T{0});
    grid(padded_, padded_, 1);
    multiply(padded_, tables_.filter, padded_, 1);
    grid(padded_.swapped(), padded_.swapped(), 1);
    multiply(padded_, tables_.chirp, out, scale);
  }

  /// `out` may be `in`.
  void forward(Planes<const T> in, Planes<T> out, T scale) const {
    shape_.method == Method::Grid ? grid(in, out, scale) : convolve(in, out, scale);
  }

  void inverse(Planes<const T> in, Planes<T> out) const {
    forward(in.swapped(), out.swapped(), reciprocal(shape_.length));
  }

  void untangle(Planes<const T> in, Planes<T> out, bool inverts) const {
    divide(shape_.length / 2, [&](int64_t begin, int64_t end, int64_t) {
      kernels_.untangle(tables_.halves.planes(), in, out, shape_.length, begin + 1, end + 1, inverts);
    });
  }

  void from_real(const T* in, Planes<T> out) const {
    const int64_t length = shape_.length;
    if (takes_pairs(spec_)) {
      pair_up(in, staged_, length);
      forward(staged_, staged_, 1);
      untangle(staged_, out, false);
      out.re[0] = staged_.re[0] + staged_.im[0];
      out.re[length] = staged_.re[0] - staged_.im[0];
      out.im[length] = 0;
    } else {
      std::fill_n(staged_.im, length, T{0});
      forward({in, staged_.im}, staged_, 1);
      std::copy_n(staged_.re, length / 2 + 1, out.re);
      std::copy_n(staged_.im, length / 2 + 1, out.im);
    }
    out.im[0] = 0;
  }

  void to_real(Planes<const T> in, T* out) const {
    const int64_t length = shape_.length;
    if (takes_pairs(spec_)) {
      untangle(in, staged_, true);
      staged_.re[0] = in.re[0] / 2 + in.re[length] / 2;
      staged_.im[0] = in.re[0] / 2 - in.re[length] / 2;
      inverse(staged_, staged_);
      unpair(staged_, out, length);
    } else {
      const int64_t spectrum = length / 2 + 1;
      std::copy_n(in.re, spectrum, staged_.re);
      std::copy_n(in.im, spectrum, staged_.im);
      std::reverse_copy(in.re + 1, in.re + spectrum, staged_.re + spectrum);
      for (int64_t k = 1; k < spectrum; ++k) staged_.im[length - k] = -in.im[k];
      staged_.im[0] = 0;
      inverse(staged_, {out, staged_.im});
    }
  }

  const FftSpec& spec_;
  const FftShape& shape_;
  const FftTables<T>& tables_;
  const FftKernels<T>& kernels_;
  ThreadPool& pool_;
  const Division& division_;
  int64_t members_;
  Planes<T> staged_;
  Planes<T> planar_;
  Planes<T> padded_;
  T* turned_;
  T* panels_;
};

template <class T>
void transform(const FftSpec& spec, const Call& call) {
  void* const* buffers = call.buffers;
  const auto in = take_planes<const T>(buffers, spec.kind != Kind::FromReal && !spec.interleaved_input);
  const auto out = take_planes<T>(buffers, spec.kind != Kind::ToReal && !spec.interleaved_output);
  T* scratch = static_cast<T*>(*buffers);
  scratch += -(reinterpret_cast<uintptr_t>(scratch) / sizeof(T)) % kFftLanes;  // To the start of a cache line.
  const Division division = division_of(spec);

  FftPlan& plan = *spec.plan;
  std::call_once(plan.made, [&] {
    auto& tables = plan.tables.emplace<FftTables<T>>(make_fft_tables<T>(plan.shape, takes_pairs(spec)));
    if (plan.shape.method != Method::Chirp) return;
    Team<T>(spec, call, division, scratch).transform_filter(tables.filter.planes());
  });

  const int64_t teams = std::min<int64_t>(division.teams, call.pool.threads());
  const bool across = spec.inner > 1;
  share(call.pool, teams, kPartsPerWorker, across ? spec.outer * ceil_div(spec.inner, kFftLanes) : spec.outer,
        !across && plan.shape.method == Method::Panels ? kFftLanes : 1, [&](int64_t begin, int64_t end, int64_t index) {
          const Team<T> team(spec, call, division, scratch + index * division.team_scratch());
          across ? team.columns(in, out, begin, end) : team.rows(in, out, begin, end);
        });
}

}  // namespace

bool fft_takes_inner_axis(int64_t length) { return length <= kMaxPanelLength && has_small_factors(length); }

FftSpec fft_spec(ElementType element, Kind kind, int64_t outer, int64_t length, int64_t inner) {
  INVARIANT(outer > 0 && length > 0 && inner > 0);
  INVARIANT(inner == 1 || fft_takes_inner_axis(length));
  FftSpec spec{element, kind, outer, length, inner};
  spec.plan = plan_for(spec);
  return spec;
}

std::string describe(const FftSpec& spec) {
  static constexpr std::array kKinds{"forward", "inverse", "from_real", "to_real"};
  const FftShape& shape = spec.plan->shape;
  std::string text = fmt::format("{} outer={} length={} inner={}", kKinds[static_cast<size_t>(spec.kind)], spec.outer,
                                 spec.length, spec.inner);
  if (spec.interleaved_input) text += " interleaved_input";
  if (spec.interleaved_output) text += " interleaved_output";
  if (shape.method == Method::Panels) return text;
  return fmt::format("{} {}={}x{}", text, shape.method == Method::Grid ? "grid" : "chirp", shape.rows, shape.columns);
}

Buffers buffers_of(const FftSpec& spec) {
  const auto arrays = [&](int64_t length, bool real, bool interleaved) {
    const Buffers::Array array{spec.element, spec.outer * length * spec.inner * (interleaved ? 2 : 1)};
    return std::vector(real || interleaved ? 1 : 2, array);
  };
  Buffers buffers{arrays(input_length(spec), spec.kind == Kind::FromReal, spec.interleaved_input),
                  arrays(output_length(spec), spec.kind == Kind::ToReal, spec.interleaved_output)};
  const Division division = division_of(spec);
  buffers.results.push_back({spec.element, division.teams * division.team_scratch() + kFftLanes});
  return buffers;
}

double work_of(const FftSpec& spec) {
  const FftShape& shape = spec.plan->shape;
  const auto size = static_cast<double>(shape.method == Method::Chirp ? 2 * shape.rows * shape.columns : shape.length);
  return static_cast<double>(spec.outer * spec.inner) * size * (4 + 4 * std::log2(size));
}

void run(const FftSpec& spec, const Call& call) {
  spec.element == ElementType::F32 ? transform<float>(spec, call) : transform<double>(spec, call);
}

}  // namespace hotstart::library
