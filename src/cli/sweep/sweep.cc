#include "cli/sweep/sweep.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "api/settings.h"
#include "base/types.h"
#include "cli/common.h"
#include "cli/sweep/case.h"
#include "cli/sweep/report.h"

namespace hotstart::cli {
namespace {

using Kind = SweepCase::Kind;
template <class T>
using Names = std::vector<std::pair<std::string, T>>;

constexpr int kMaxIterations = 1 << 20;

Names<Kind> collective_names() {
  return {{"all_reduce", Kind::AllReduce}, {"reduce_scatter", Kind::ReduceScatter},
          {"reduce", Kind::Reduce},        {"all_gather", Kind::AllGather},
          {"alltoall", Kind::AllToAll},    {"alltoallv", Kind::RaggedAllToAll},
          {"broadcast", Kind::Broadcast},  {"permute", Kind::Permute},
          {"sendrecv", Kind::Send}};
}

Names<Reduction> reduction_names() {
  using enum Reduction;
  return {{"sum", Sum},     {"prod", Product}, {"min", Minimum}, {"max", Maximum},
          {"avg", Average}, {"and", And},      {"or", Or},       {"xor", Xor}};
}

/// nccl-tests' names, and StableHLO's for the types that it lacks.
Names<ElementType> type_names() {
  using enum ElementType;
  Names<ElementType> names{{"bool", Bool},     {"int8", I8},       {"uint8", U8},       {"int16", I16},
                           {"uint16", U16},    {"int32", I32},     {"uint32", U32},     {"int64", I64},
                           {"uint64", U64},    {"half", F16},      {"float", F32},      {"double", F64},
                           {"bfloat16", BF16}, {"complex64", C64}, {"complex128", C128}};
  for (auto type = I2; type < BF16; type = static_cast<ElementType>(static_cast<int>(type) + 1))
    names.emplace_back(name_of(type), type);
  return names;
}

template <class T>
Names<T> choose(std::string_view what, const std::vector<std::string>& wanted, const Names<T>& known) {
  if (std::ranges::count(wanted, "all") > 0) return known;
  Names<T> chosen;
  for (const std::string& name : wanted) {
    const auto found = std::ranges::find(known, name, &Names<T>::value_type::first);
    if (found == known.end()) {
      std::string all;
      for (const auto& entry : known) all += entry.first + ", ";
      invalid({}, "there is no {} '{}'; there are {}and all", what, name, all);
    }
    chosen.push_back(*found);
  }
  return chosen;
}

std::vector<int> roots_of(const std::string& text, int ranks) {
  std::vector<int> roots;
  for (int rank = 0; rank < ranks; ++rank) {
    if (text == "all" || text == std::to_string(rank)) roots.push_back(rank);
  }
  if (roots.empty()) invalid({}, "the root must be all or a rank below {}, not '{}'", ranks, text);
  return roots;
}

CompileOptions with_setting(CompileOptions options, std::string_view text) {
  const std::string_view name = text.substr(0, text.find('='));
  const std::string_view value = text.substr(std::min(text.size(), name.size() + 1));
  // Only those that change the speed and not the results.
  if (name == "subnormals" || !api::set_by_name(options, name, value)) {
    invalid({}, "--versus must be calls=, dispatch= or isa= and a value, not '{}'", text);
  }
  return options;
}

/// One case's program on this process's ranks. Every process makes the same calls.
class Trial {
 public:
  Trial(const Ensemble& ensemble, const SweepCase& row, bool in_place, const SweepOptions& sweep,
        const CompileOptions& options)
      : ensemble_(ensemble),
        sweep_(sweep),
        executables_(
            ensemble.compile(require(Program::parse(program_for(row, in_place, sweep.per_group), "")), options)) {
    for (const Communicator& communicator : ensemble.communicators()) {
      std::vector<Array>& arrays = inputs_.emplace_back();
      for (const HostArray& input : inputs_for(row, in_place, sweep.per_group, communicator.rank())) {
        arrays.push_back(require(Array::from_bytes(communicator.device(), input.type, input.bytes)));
      }
    }
    run(1);
    if (!sweep.checks) return;
    int64_t wrong = 0;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      for (const Array& output : std::span(inputs_[i]).first(sweep.per_group)) {
        wrong += count_wrong(row, in_place, ensemble.communicators()[i].rank(), require(output.view()));
      }
    }
    timing_.wrong = static_cast<int64_t>(over_processes(static_cast<double>(wrong), Reduction::Sum));
  }

  /// Finds a number of iterations that outweighs the cost of starting them.
  void warm_up() {
    if (sweep_.warmups > 0) run(sweep_.warmups);
    while (sweep_.min_seconds > 0 && iterations_ < kMaxIterations && run(iterations_) < sweep_.min_seconds)
      iterations_ *= 4;
  }

  void measure() { timing_.seconds.push_back(run(iterations_) / iterations_ / sweep_.per_group); }

  SweepRow::Timing timing() && {
    std::ranges::sort(timing_.seconds);
    return std::move(timing_);
  }

 private:
  /// `value` is not negative.
  double over_processes(double value, Reduction reduction) const {
    if (sweep_.processes == 1) return value;
    std::vector<Array> results;
    for (const Communicator& communicator : ensemble_.communicators()) {
      const double own = results.empty() ? value : 0;
      results.push_back(require(communicator.all_reduce(
          require(Array::from_values(communicator.device(), {}, std::span(&own, 1))), reduction)));
    }
    return require(results[0].to_values<double>())[0];
  }

  /// Returns the seconds of the slowest process. The outputs become the next inputs.
  double run(int32_t iterations) {
    ByRank arguments(inputs_.size());
    for (size_t i = 0; i < inputs_.size(); ++i) {
      for (int k = 0; k < std::ssize(inputs_[i]); ++k)
        arguments[i].push_back(k < sweep_.per_group ? std::move(inputs_[i][k]) : inputs_[i][k]);
      arguments[i].push_back(
          require(Array::from_values<int32_t>(ensemble_.devices()[i], {}, std::span(&iterations, 1))));
    }
    over_processes(0, Reduction::Sum);
    const Stopwatch running;
    ByRank outputs = ensemble_.call(executables_, std::move(arguments));
    const double seconds = running.seconds();
    for (size_t i = 0; i < inputs_.size(); ++i) std::ranges::move(outputs[i], inputs_[i].begin());
    return over_processes(seconds, Reduction::Maximum);
  }

  const Ensemble& ensemble_;
  const SweepOptions& sweep_;
  std::vector<Executable> executables_;
  ByRank inputs_;
  int iterations_ = sweep_.iterations;
  SweepRow::Timing timing_;
};

class Sweeper {
 public:
  Sweeper(const Settings& settings, const SweepOptions& options)
      : options_(options),
        collectives_(choose("collective", options.collectives, collective_names())),
        types_(choose("type", options.types, type_names())),
        reductions_(choose("op", options.reductions, reduction_names())),
        sides_(sides_of(settings, options)),
        ensemble_(settings, options.devices,
                  {options.process, options.processes, Store::in_folder(options.rendezvous), options.address}),
        ranks_(ensemble_.communicators()[0].size()),
        roots_(roots_of(options.root, ranks_)),
        rows_(sides_.size()) {}

  /// For each setting.
  std::vector<SweepRows> run() && {
    if (speaks())
      print(fmt::format("# {} ranks in {} process{}, on {}\n", ranks_, options_.processes,
                        options_.processes == 1 ? "" : "es", describe(ensemble_.devices()[0])));
    for (const auto& [collective, kind] : collectives_) {
      if (speaks()) print_heading(collective);
      for (const auto& [type, element] : types_) {
        SweepCase row{.kind = kind, .element = element, .ranks = ranks_};
        for (const auto& [name, reduction] : std::span(reductions_).first(row.reduces() ? reductions_.size() : 1)) {
          row.reduction = row.reduces() ? reduction : Reduction::Sum;
          if (api::is_defined(row.reduction, element))
            sweep_sizes(row, {collective, type, row.reduces() ? name : "none"});
        }
      }
    }
    return std::move(rows_);
  }

 private:
  static std::vector<CompileOptions> sides_of(const Settings& settings, const SweepOptions& options) {
    if (options.versus.empty()) return {settings.compile_options};
    return {settings.compile_options, with_setting(settings.compile_options, options.versus)};
  }

  bool speaks() const { return options_.process == 0; }

  void sweep_sizes(SweepCase row, SweepRow labels) {
    for (const int root : std::span(roots_).first(row.has_root() ? roots_.size() : 1)) {
      row.root = row.has_root() ? root : 0;
      labels.root = row.has_root() ? root : -1;
      row.count = 0;
      for (int64_t bytes = options_.min_bytes; bytes <= options_.max_bytes;
           bytes = options_.step_bytes > 0 ? bytes + options_.step_bytes : bytes * options_.step_factor) {
        const int64_t count = std::max<int64_t>(bytes / size_of(row.element) / (row.has_blocks() ? ranks_ : 1), 1);
        if (std::exchange(row.count, count) != count) measure(row, labels);
      }
    }
  }

  void measure(const SweepCase& row, SweepRow labels) {
    labels.bytes = row.larger().bytes();
    labels.count = row.count;
    labels.bus_factor = row.bus_factor();
    for (SweepRows& rows : rows_) rows.push_back(labels);
    for (const bool in_place : {false, true}) {
      std::vector<Trial> trials;
      trials.reserve(sides_.size());
      for (const CompileOptions& side : sides_) trials.emplace_back(ensemble_, row, in_place, options_, side).warm_up();
      // In turns, so that the machine's moods touch both settings alike.
      for (int cycle = 0; cycle < options_.cycles; ++cycle) std::ranges::for_each(trials, &Trial::measure);
      for (size_t side = 0; side < trials.size(); ++side)
        rows_[side].back().timings[in_place ? 1 : 0] = std::move(trials[side]).timing();
    }
    if (speaks()) print_row(rows_[0].back());
  }

  const SweepOptions& options_;
  const Names<Kind> collectives_;
  const Names<ElementType> types_;
  const Names<Reduction> reductions_;
  const std::vector<CompileOptions> sides_;
  const Ensemble ensemble_;
  const int ranks_;
  const std::vector<int> roots_;
  std::vector<SweepRows> rows_;
};

}  // namespace

bool sweep(const Settings& settings, const SweepOptions& options) {
  if (options.min_bytes > options.max_bytes)
    invalid({}, "the smallest size, {}, is above the largest", options.min_bytes);
  if (options.processes > 1 && options.rendezvous.empty())
    invalid({}, "several processes need a folder for --rendezvous");
  const std::vector<SweepRows> sides = Sweeper(settings, options).run();
  if (sides[0].empty()) invalid({}, "none of these ops is defined for these types");
  if (options.process != 0) return true;
  if (!options.json.empty()) save_rows(sides[0], options.json);
  bool is_good = true;
  for (const SweepRows& rows : sides) is_good &= print_summary(rows);
  return (sides.size() == 1 || print_comparison(sides[0], sides[1])) && is_good;
}

bool compare_sweeps(const std::string& before, const std::string& after) {
  const SweepRows earlier = load_rows(before);
  return print_comparison(earlier, load_rows(after));
}

}  // namespace hotstart::cli
