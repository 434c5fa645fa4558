#include <vector>

#include "passes/definitions.h"
#include "passes/passes.h"

namespace hotstart::passes {

using namespace graph;

namespace {

/// Marks values live from a worklist, so that loop state which only feeds itself stays dead.
class Liveness {
 public:
  explicit Liveness(Function& function) : definitions_(definitions_of(function)), live_(function.types.size()) {
    mark_effects(function.body);
    mark(function.body.results);
    while (!pending_.empty()) {
      const Definition definition = definitions_[pending_.back().index];
      pending_.pop_back();
      if (definition.op != nullptr) mark_sources(*definition.op, definition.position);
    }
  }

  /// Returns whether the region has an effect.
  bool sweep(Region& region) {
    bool acts = false;
    std::erase_if(region.ops, [&](Op& op) {
      bool needed = has_effect(op);
      for (Region& inner : op.regions) needed |= sweep(inner);
      acts |= needed;
      for (const Value result : op.results) needed |= live_[result.index];
      if (needed && is_control_flow(op)) drop_dead_results(op);
      return !needed;
    });
    return acts;
  }

 private:
  /// Returns whether the region has an effect.
  bool mark_effects(const Region& region) {
    bool acts = false;
    for (const Op& op : region.ops) {
      bool op_acts = has_effect(op);
      for (const Region& inner : op.regions) op_acts |= mark_effects(inner);
      if (op_acts) mark_control(op);
      acts |= op_acts;
    }
    return acts;
  }

  void mark(Value value) {
    if (live_[value.index]) return;
    live_[value.index] = true;
    pending_.push_back(value);
  }
  void mark(const Values& values) {
    for (const Value value : values) mark(value);
  }

  /// What `op` needs in order to run at all.
  void mark_control(const Op& op) { mark(op.is<While>() ? op.regions[0].results : op.operands); }

  void mark_sources(const Op& op, size_t position) {
    mark_control(op);
    if (op.is<While>()) {
      mark(op.results[position]);
      mark(op.operands[position]);
      mark(op.regions[1].results[position]);
    } else if (op.is<Case>()) {
      for (const Region& branch : op.regions) mark(branch.results[position]);
    } else {
      for (const Region& region : op.regions) mark(region.results);
    }
  }

  void drop_dead_results(Op& op) const {
    const Values results = op.results;
    const auto filter = [&](Values& values) {
      size_t position = 0;
      std::erase_if(values, [&](Value) { return !live_[results[position++].index]; });
    };
    filter(op.results);
    if (op.is<While>()) {
      filter(op.operands);
      for (Region& region : op.regions) filter(region.parameters);
      filter(op.regions[1].results);
    } else {
      for (Region& branch : op.regions) filter(branch.results);
    }
  }

  std::vector<Definition> definitions_;
  std::vector<bool> live_;
  Values pending_;
};

}  // namespace

void remove_dead_code(Function& function) { Liveness(function).sweep(function.body); }

}  // namespace hotstart::passes
