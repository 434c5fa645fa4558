// The reference interpreter's way to give a program its processes and their queues. Every rank runs the whole module,
// and in a parallel run each calls its own program.

#include <algorithm>
#include <array>

#include "import/translate/collectives.h"

namespace hotstart::import::translation {
namespace {

using Process = ModuleTranslator::Process;

void note_transfers(const Site& site, const syntax::Region& region, int64_t rank, Process& process) {
  site.b.budget.spend_items(region.ops.size(), site.origin.location);
  for (const syntax::Operation& op : region.ops) {
    if (op.name == "stablehlo.send" || op.name == "stablehlo.recv") {
      Process::Channel& ends = process.channels[Attributes(op.attributes, site.origin).integer("channel_id", 0)];
      (op.name == "stablehlo.send" ? ends.sender : ends.receiver) = rank;
    }
    for (const syntax::Region& inner : op.regions) note_transfers(site, inner, rank, process);
  }
}

/// Each rank's results, on all ranks.
Values run_each(Site& site, const std::vector<std::string_view>& programs) {
  Builder& b = site.b;
  ModuleTranslator& module = site.function.module;
  Types types(site.result_types.size());
  for (size_t i = 0; i < types.size(); ++i) types[i] = site.static_result(i);
  Dims owners;
  Regions regions;
  size_t taken = 0;
  for (const std::string_view name : programs) {
    const syntax::Function& program = module.function(name, site.origin.location);
    const size_t count = program.body.parameters.size();
    Values arguments(count);
    for (Value& argument : arguments) argument = site.operand(taken++);
    regions.push_back(b.region({}, [&](const Values&) {
      Values all = zeros(b, types);
      for (const Value result : site.call(name, arguments)) {
        if (owners.size() == all.size()) site.origin.fail("the programs have more than {} results", all.size());
        all[owners.size()] = result;
        owners.push_back(std::ssize(regions));
      }
      return all;
    }));
  }
  site.origin.expect_count("results of the programs", owners.size(), types.size());
  regions.push_back(b.region({}, [&](const Values&) { return zeros(b, types); }));
  Values results = b.add(graph::Case{}, {b.convert(own_rank(b), ElementType::I32)}, types, std::move(regions));
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = broadcast_among(b, results[i], {range(0, module.module().ranks)}, owners[i]);
  }
  return results;
}

Values run_parallel(Site& site) {
  ModuleTranslator& module = site.function.module;
  const std::vector<std::string_view> programs = site.attributes().words("programs");
  if (programs.empty()) site.origin.fail("expected at least one program");
  const int64_t replicas = std::ssize(std::get<syntax::List>(site.attributes().find("programs")->value));
  if (std::ssize(programs) % replicas != 0) site.origin.fail("expected as many programs for each replica");
  if (module.process) site.origin.unsupported("a run inside another is not supported");
  const std::vector<std::string_view> queue = site.attributes().words("infeed");
  const bool is_alone = module.module().ranks == 1;
  Process process{{queue.begin(), queue.end()},
                  site.b.callee_depth() + (is_alone ? 1 : 2),
                  {replicas, std::ssize(programs) / replicas}};
  for (size_t rank = 0; rank < programs.size(); ++rank) {
    note_transfers(site, module.function(programs[rank], site.origin.location).body, static_cast<int64_t>(rank),
                   process);
  }
  module.process = std::move(process);
  Values results = is_alone ? site.call(programs[0], site.operands) : run_each(site, programs);
  module.process.reset();
  return results;
}

Values no_host(Site& site) {
  throw Error(StatusCode::Unimplemented, fmt::format("the op {} is not supported", site.origin.name),
              site.origin.location);
}

Values infeed(Site& site) {
  std::optional<Process>& process = site.function.module.process;
  // Only outside regions and calls is it known which entry comes next.
  if (!process || process->depth != site.b.callee_depth()) return no_host(site);
  if (process->infeed.empty()) site.origin.fail("the queue is empty");
  const std::string_view entry = process->infeed.front();
  process->infeed.pop_front();
  Values results = site.call(entry, {});
  results.push_back(site.operands[0]);
  return results;
}

Values outfeed(Site& site) {
  if (!site.function.module.process) return no_host(site);
  return {site.b.integer(graph::token_type(), 0)};
}

constexpr int kAny = Rule::kAny;
constexpr auto kStored = Rule::Quantized::Stored;

constexpr auto kRules = std::to_array<Rule>({
    {"interpreter.run_parallel", run_parallel, kAny, kAny, 0, kStored},
    {"stablehlo.infeed", infeed, 1, kAny, 0, kStored},
    {"stablehlo.outfeed", outfeed, kAny, 1, 0, kStored},
});

}  // namespace

std::span<const Rule> interpreter_rules() { return kRules; }

}  // namespace hotstart::import::translation
