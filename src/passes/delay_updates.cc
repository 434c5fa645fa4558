#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "passes/passes.h"

namespace hotstart::passes {

using namespace graph;

namespace {

/// The position of the last op that uses each value that an update overwrites.
std::unordered_map<Value, size_t, IdHash> last_uses_of_targets(const Region& region) {
  std::unordered_map<Value, size_t, IdHash> last_uses;
  for (size_t i = 0; i < region.ops.size(); ++i) {
    const Op& op = region.ops[i];
    if (updates_in_place(op)) last_uses[op.operands[0]] = i;
    if (last_uses.empty()) continue;
    for_each_use(op, [&](Value value) {
      if (const auto found = last_uses.find(value); found != last_uses.end()) found->second = i;
    });
  }
  return last_uses;
}

bool delay_in(Region& region) {
  bool changed = false;
  for (Op& op : region.ops) {
    for (Region& inner : op.regions) changed |= delay_in(inner);
  }
  const auto last_uses = last_uses_of_targets(region);
  if (last_uses.empty()) return changed;

  std::vector<Op> ops;
  ops.reserve(region.ops.size());
  std::map<Value, size_t> waiting;  // By result.
  std::multimap<size_t, Value> due;
  const auto release = [&](Value result) {
    if (auto entry = waiting.extract(result)) ops.push_back(std::move(region.ops[entry.mapped()]));
  };
  for (size_t i = 0; i < region.ops.size(); ++i) {
    Op& op = region.ops[i];
    if (!waiting.empty()) for_each_use(op, release);
    if (updates_in_place(op) && op.results.size() == 1 && last_uses.at(op.operands[0]) > i) {
      waiting[op.results[0]] = i;
      due.emplace(last_uses.at(op.operands[0]), op.results[0]);
      changed = true;
    } else {
      ops.push_back(std::move(op));
    }
    for (; !due.empty() && due.begin()->first == i; due.erase(due.begin())) release(due.begin()->second);
  }
  region.ops = std::move(ops);
  return changed;
}

}  // namespace

bool delay_updates(Function& function) { return delay_in(function.body); }

}  // namespace hotstart::passes
