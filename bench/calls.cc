// Times the device functions through both kinds of call, and prints a Markdown table of nanoseconds per step.

#include <CLI/CLI.hpp>
#include <chrono>
#include <cmath>
#include <functional>

#include "base/cpu.h"
#include "dispatch/step.h"

namespace hotstart::dispatch {
namespace {

using enum ElementType;
using graph::ScalarOp;
using Words = std::vector<int64_t>;

constexpr std::array kSizes{1, 3, 16, 128, 1024};
constexpr int kBodySteps = 12;

// The bases. Tiles are staggered, so that their addresses do not agree in the low 12 bits.
enum Base : uint32_t { kOut, kX, kY, kZ, kOffsets, kMemory, kWords, kLoop, kBaseCount };
constexpr size_t kBlockBytes = (size_t{1} << 20) + 448;

/// One row of the table. Its steps take turns in a loop.
struct Case {
  std::string name;
  std::vector<FunctionKey> keys;
  /// Completes a step for a number of elements and gives its words, or says that the case lacks that size.
  std::function<std::optional<Words>(Step&, int)> shape;
};

Case elementwise(std::string name, std::vector<FunctionKey> keys, uint16_t flags = 0, Base first = kX) {
  return {std::move(name), std::move(keys), [=](Step& step, int size) {
            step = {step.function, flags, size, {kOut}, {{{first}, {kY}, {kZ}}}};
            return Words();
          }};
}

Case single(FunctionKey key) { return elementwise(name_of(id_of(key)), {key}); }

/// Rows of `run` elements, or one row if that is 0.
Case tile(Family family, std::string_view kind, int run, int64_t row_stride, int64_t stride) {
  const FunctionKey key{family, family == Family::Ramp ? I32 : U32};
  return {fmt::format("{}, {}", name_of(id_of(key)), kind), {key}, [=](Step& step, int size) -> std::optional<Words> {
            step.out = {family == Family::Store ? kMemory : kOut};
            step.in = {{{family == Family::Store ? kX : kMemory}, {kMemory}}};
            if (size < run) return std::nullopt;
            Words words = run == 0 ? Words{1, size, stride} : Words{2, size / run, row_stride, run, stride};
            words.insert(words.end(), {int64_t{1} << 19, 0});  // The bytes of a clipped load, or a ramp's offset.
            return words;
          }};
}

Case indexed(FunctionKey key, int run) {
  return {fmt::format("{}, runs of {}", name_of(id_of(key)), run),
          {key},
          [=](Step& step, int size) -> std::optional<Words> {
            const bool gathers = key.family == Family::Gather;
            step = {step.function, 0, size / run, {gathers ? kOut : kMemory}, {{{gathers ? kMemory : kX}, {kOffsets}}}};
            if (size < run) return std::nullopt;
            return Words{run, 1};
          }};
}

/// Groups of `length` elements, or one group if that is 0.
Case reduction(FunctionKey key, int length, int width) {
  const std::string groups = length == 0 ? "" : fmt::format(", groups of {}", length);
  const std::string lanes = key.family == Family::Fold ? fmt::format(", width {}", width) : "";
  return {name_of(id_of(key)) + groups + lanes, {key}, [=](Step& step, int size) -> std::optional<Words> {
            step = {step.function, 0, length == 0 ? 1 : size / length, {kOut}, {{{kX}, {kY}}}};
            if (size < length) return std::nullopt;
            return Words{length == 0 ? size : length, width};
          }};
}

std::vector<Case> all_cases() {
  using enum graph::ScalarOp;
  std::vector<FunctionKey> mixture;
  for (const ScalarOp op : {Add, Multiply, Abs, Subtract, Fma, Negate, Maximum})
    mixture.push_back({Family::Apply, F32, op});
  const FunctionKey add{Family::Apply, F32, Add};
  std::vector<Case> cases{
      elementwise("seven f32 ops in turn", mixture),
      elementwise("add.f32, each on the last result", {add}, 0, kOut),
      elementwise("exponential.f64 and negate.f64, each on the last result",
                  {{Family::Apply, F64, Exp}, {Family::Apply, F64, Negate}}, 0, kOut),
      elementwise("add.f32, one element for all", {add}, 2),
  };
  for (const ScalarOp op : {Add, Fma, Maximum, Divide, Less, Select, Exp, Log, Tanh, Sin, Erf, Power}) {
    for (const ElementType type : {F32, F64}) cases.push_back(single({Family::Apply, type, op}));
  }
  for (const ScalarOp op : {Add, Multiply, Remainder, ShiftLeft}) {
    for (const ElementType type : {I8, I32, I64}) cases.push_back(single({Family::Apply, type, op}));
  }
  for (const auto& [from, to] : {std::pair{I32, F32}, {F32, I32}, {F32, F64}, {I64, I32}, {Bool, F32}}) {
    cases.push_back(single({.family = Family::Convert, .type = from, .to = to}));
  }
  for (const Family family : {Family::Load, Family::Store}) {
    cases.insert(cases.end(), {tile(family, "contiguous", 0, 0, 1), tile(family, "stride 2", 0, 0, 2),
                               tile(family, "runs of 3", 3, 5, 1), tile(family, "runs of 16", 16, 48, 1),
                               tile(family, "transposed", 16, 1, 272)});
  }
  cases.insert(cases.end(),
               {tile(Family::Load, "broadcast runs of 16", 16, 1, 0),
                tile(Family::LoadClipped, "runs of 16", 16, 48, 1), tile(Family::Ramp, "one run", 0, 0, 1)});
  for (const int run : {1, 16, 128}) {
    cases.push_back(indexed({.family = Family::Gather, .type = U32, .to = I32}, run));
    cases.push_back(indexed({Family::Update, F32, Add, I32}, run));
  }
  for (const int width : {1, 8, 16, 32, 96, 500}) cases.push_back(reduction({Family::Fold, F32, Add}, 0, width));
  cases.insert(cases.end(), {reduction({Family::Fold, F32, Fma}, 0, 32), reduction({Family::Fold, F32, Maximum}, 0, 32),
                             reduction({Family::Fold, F32, Add}, 3, 1), reduction({Family::Fold, F32, Add}, 16, 1),
                             reduction({Family::Fold, F32, Add}, 128, 16), reduction({Family::Halve, F32, Add}, 4, 4),
                             reduction({Family::Halve, F32, Add}, 32, 32)});
  return cases;
}

class Bench {
 public:
  Bench(Isa isa, int rounds) : isa_(isa), rounds_(rounds) {
    const uintptr_t aligned = round_up(reinterpret_cast<intptr_t>(memory_.data()), 64);
    for (size_t i = 0; i < kBaseCount; ++i) bases_[i] = reinterpret_cast<std::byte*>(aligned + i * kBlockBytes);
  }

  struct Timing {
    std::array<double, 2> nanoseconds;  // The fastest round, in the order of Calls.
    double noise;                       // How much slower the median round is, at worst, as a fraction.
  };

  std::optional<Timing> measure(const Case& row, int size) {
    std::vector<Step> steps(kBodySteps);
    for (int i = 0; i < kBodySteps; ++i) {
      steps[i].function = id_of(row.keys[i % row.keys.size()]);
      const std::optional<Words> words = row.shape(steps[i], size);
      if (!words) return std::nullopt;
      std::ranges::copy(*words, at<int64_t>(kWords));
      steps[i].words = {kWords};
    }
    steps.push_back({id_of({Family::Repeat}), 0, kBodySteps, {kLoop}, {}, {kLoop, 8}});
    steps.push_back({id_of({Family::Return})});
    fill(row.keys[0], size);

    constexpr double kRoundNanoseconds = 100e3;
    const auto turns = static_cast<int64_t>(1 + kRoundNanoseconds / kBodySteps / time(steps, Calls::Indirect, 20));
    std::array<std::vector<double>, 2> times;
    for (int i = 0; i < 2 * rounds_; ++i) times[i % 2].push_back(time(steps, static_cast<Calls>(i % 2), turns));
    Timing timing{};
    for (int calls = 0; calls < 2; ++calls) {
      std::ranges::sort(times[calls]);
      timing.nanoseconds[calls] = times[calls][0];
      timing.noise = std::max(timing.noise, times[calls][rounds_ / 2] / times[calls][0] - 1);
    }
    return timing;
  }

 private:
  template <class T>
  T* at(Base base) {
    return reinterpret_cast<T*>(bases_[base]);
  }

  void fill(const FunctionKey& key, int size) {
    for (const Base base : {kOut, kX, kY, kZ}) {
      const bool is_mask = base == kX && key.op == ScalarOp::Select;
      with_type(is_mask ? Bool : key.type, [&]<class T>(T) {
        for (int i = 0; i < size; ++i) at<T>(base)[i] = static_cast<T>(1.25 + i * 7 % 5);
      });
    }
    for (int i = 0; i < size; ++i) at<int32_t>(kOffsets)[i] = i * 37 % 256 * 16;
  }

  double time(const std::vector<Step>& steps, Calls calls, int64_t turns) {
    std::ranges::copy(Words{0, 1, turns}, at<int64_t>(kLoop));
    const Walker walker = walker_for(isa_, calls);
    const auto start = std::chrono::steady_clock::now();
    walker(steps.data(), bases_.data());
    const std::chrono::duration<double, std::nano> elapsed = std::chrono::steady_clock::now() - start;
    return elapsed.count() / static_cast<double>(turns * kBodySteps);
  }

  Isa isa_;
  int rounds_;
  std::vector<std::byte> memory_ = std::vector<std::byte>(kBaseCount * kBlockBytes + 64);
  std::array<std::byte*, kBaseCount> bases_{};
};

void print_table(Bench& bench, const std::string& filter) {
  fmt::print("Nanoseconds per step, indirect / direct, by the number of elements.\n\n| Function |");
  for (const int size : kSizes) fmt::print(" {} |", size);
  fmt::print(" Direct ÷ indirect | Noise |\n|---|");
  for (size_t i = 0; i < kSizes.size() + 2; ++i) fmt::print("--:|");
  std::array<std::vector<double>, kSizes.size()> by_size;
  const auto geometric_mean = [](const std::vector<double>& ratios) {
    double sum = 0;
    for (const double ratio : ratios) sum += std::log(ratio);
    return std::exp(sum / static_cast<double>(ratios.size()));
  };
  for (const Case& row : all_cases()) {
    if (row.name.find(filter) == std::string::npos) continue;
    fmt::print("\n| {} |", row.name);
    std::vector<double> ratios;
    double noise = 0;
    for (size_t i = 0; i < kSizes.size(); ++i) {
      if (const auto timing = bench.measure(row, kSizes[i])) {
        const auto [indirect, direct] = timing->nanoseconds;
        fmt::print(" {0:.{2}f} / {1:.{2}f}", indirect, direct, indirect < 100 ? 1 : 0);
        ratios.push_back(direct / indirect);
        by_size[i].push_back(direct / indirect);
        noise = std::max(noise, timing->noise);
      }
      fmt::print(" |");
    }
    fmt::print(" {:.2f} | {:.0f}% |", geometric_mean(ratios), 100 * noise);
  }
  fmt::print("\n| Direct ÷ indirect |");
  for (const std::vector<double>& ratios : by_size) {
    fmt::print(" {} |", ratios.empty() ? "" : fmt::format("{:.2f}", geometric_mean(ratios)));
  }
  fmt::print(" | |\n");
}

}  // namespace
}  // namespace hotstart::dispatch

int main(int argc, char** argv) {
  std::string filter;
  int rounds = 21;
  CLI::App app("Times the device functions through both kinds of call.");
  app.add_option("filter", filter, "Only the rows whose name contains this");
  app.add_option("--rounds", rounds, "Timings of each cell")->check(CLI::PositiveNumber);
  CLI11_PARSE(app, argc, argv);

  const hotstart::ScopedSubnormals mode(hotstart::Subnormals::Flush);
  hotstart::dispatch::Bench bench(hotstart::host_isa(), rounds);
  hotstart::dispatch::print_table(bench, filter);
}
