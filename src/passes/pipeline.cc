#include "passes/pipeline.h"

#include <utility>

#include "passes/fuse/fuse.h"
#include "passes/passes.h"

namespace hotstart::passes {
namespace {

/// Unrolling one loop can show the trip count of another; real programs settle in two rounds.
constexpr int kMaxControlFlowRounds = 4;

}  // namespace

graph::Function optimise(graph::Module module, const Options& options) {
  graph::Function function = inline_calls(std::move(module));
  const auto done = [&](std::string_view pass) {
    if (options.after_pass) options.after_pass(pass, function);
  };
  const auto run = [&](std::string_view name, bool (*pass)(graph::Function&)) {
    const bool changed = pass(function);
    done(name);
    return changed;
  };
  const auto sweep = [&] {
    remove_dead_code(function);
    done("remove-dead-code");
  };
  const auto clean_up = [&] {
    simplify(function, options);
    done("simplify");
    sweep();
  };

  done("inline-calls");
  run("lower-types", lower_types);
  // Before the clean-up, which then cancels the transposes to and from LAPACK's layout.
  run("decompose-small-lus", decompose_small_lus);
  clean_up();
  for (int round = 0; round < kMaxControlFlowRounds && simplify_control_flow(function, options); ++round) {
    done("simplify-control-flow");
    clean_up();
  }
  bool lowered = run("decompose-windows", decompose_windows);
  lowered |= run("decompose-convolutions", decompose_convolutions);
  lowered |= run("decompose-sorts", decompose_sorts);
  lowered |= run("decompose-ffts", decompose_ffts);
  lowered |= run("decompose-factorisations", decompose_factorisations);
  if (lowered) clean_up();
  if (lowered && run("interleave-ffts", interleave_ffts)) sweep();
  bool changed = run("decompose", decompose);
  if (options.change_rounding) {
    changed |= run("add-in-place", add_in_place);
    changed |= run("split-scatters", split_scatters);
    if (options.tile_for_cache && run("tile-chains", tile_chains)) clean_up();
  }
  changed |= run("decompose-dots", decompose_dots);
  changed |= run("decompose-reductions", decompose_reductions);
  // Before the clean-up, which then shares what came out of different loops.
  changed |= run("hoist-invariants", hoist_invariants);
  if (changed) clean_up();
  // After the last sharing of ops, which can make a region use a value from outside.
  if (run("decompose-regions", decompose_regions)) clean_up();
  if (options.change_rounding) {
    // Last, when it is known which products have other users.
    contract(function);
    done("contract");
    sweep();
  }
  run("settle-nans", settle_nans);
  if (run("drop-barriers", drop_barriers)) sweep();
  run("group-collectives", group_collectives);
  run("delay-updates", delay_updates);
  return function;
}

void fuse(graph::Function& function, const Options& options) {
  form_fusions(function, options);
  if (options.after_pass) options.after_pass("fuse", function);
}

}  // namespace hotstart::passes
