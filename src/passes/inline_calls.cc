#include <utility>

#include "passes/passes.h"

namespace hotstart::passes {

using namespace graph;

namespace {

/// Calls can multiply a program's size without bound, so the result is sized before it is made.
constexpr int64_t kMaxInlinedOps = 4'000'000;
/// So many operands and results cost as much as another op.
constexpr int64_t kValuesPerOp = 8;

class Inliner {
 public:
  explicit Inliner(const Module& module) : module_(module), sizes_(module.functions.size(), -1) {}

  Function run() {
    const Function& entry = module_.functions[module_.entry];
    if (size_of(entry.body) > kMaxInlinedOps) {
      throw Error(StatusCode::ResourceExhausted,
                  fmt::format("@{} has more than {} ops once its calls are inlined", entry.name, kMaxInlinedOps),
                  entry.location);
    }
    result_ = {entry.name, entry.location, entry.parameters};
    Frame frame{entry, Values(entry.types.size())};
    result_.body = copy(entry.body, frame);
    return std::move(result_);
  }

 private:
  /// One call of a function.
  struct Frame {
    const Function& function;
    Values renamed;
  };

  int64_t size_of(const Region& region) {
    int64_t size = 0;
    for (const Op& op : region.ops) {
      size += 1 + (std::ssize(op.operands) + std::ssize(op.results)) / kValuesPerOp;
      for (const Region& inner : op.regions) size += size_of(inner);
      if (const auto* call = op.as<Call>()) {
        if (sizes_[call->function] < 0) sizes_[call->function] = size_of(module_.functions[call->function].body);
        size += sizes_[call->function];
      }
      if (size > kMaxInlinedOps) break;
    }
    return size;
  }

  static Values used(Values values, const Frame& frame) {
    for (Value& value : values) value = frame.renamed[value.index];
    return values;
  }

  Values defined(Values values, Frame& frame) {
    for (Value& value : values) value = frame.renamed[value.index] = result_.add_value(frame.function.type(value));
    return values;
  }

  Region copy(const Region& region, Frame& frame) {
    Region result{defined(region.parameters, frame)};
    result.ops.reserve(region.ops.size());
    result.results = append(region, frame, result.ops);
    return result;
  }

  Values append(const Region& region, Frame& frame, std::vector<Op>& ops) {
    for (const Op& op : region.ops) {
      if (const auto* call = op.as<Call>()) {
        const Function& callee = module_.functions[call->function];
        Frame inner{callee, Values(callee.types.size())};
        for (size_t i = 0; i < op.operands.size(); ++i) {
          inner.renamed[callee.body.parameters[i].index] = frame.renamed[op.operands[i].index];
        }
        const Values results = append(callee.body, inner, ops);
        for (size_t i = 0; i < results.size(); ++i) frame.renamed[op.results[i].index] = results[i];
        continue;
      }
      Op copied{op.kind, used(op.operands, frame), {}, {}, op.location};
      for (const Region& inner : op.regions) copied.regions.push_back(copy(inner, frame));
      copied.results = defined(op.results, frame);
      ops.push_back(std::move(copied));
    }
    return used(region.results, frame);
  }

  const Module& module_;
  std::vector<int64_t> sizes_;  // By function; negative until known.
  Function result_;
};

}  // namespace

Function inline_calls(Module module) {
  if (module.functions.size() == 1) return std::move(module.functions[0]);
  return Inliner(module).run();
}

}  // namespace hotstart::passes
