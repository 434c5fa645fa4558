#include "graph/verify.h"

#include <algorithm>

#include "base/check_shape.h"
#include "graph/verify_op.h"

namespace hotstart::graph {
namespace {

[[noreturn]] void too_deep(Location location) {
  invalid(location, "regions and calls nest deeper than the limit of {}", kMaxNesting);
}

void verify_type(const TensorType& type, Location location) {
  if (type.rank() > kMaxRank) invalid(location, "a tensor has more dimensions than the limit of {}", kMaxRank);
  for (const int64_t extent : type.shape) {
    if (extent < 0) invalid(location, "{} has a negative dimension", to_string(type));
  }
  if (has_too_many_elements(type.shape)) {
    invalid(location, "{} has more elements than the limit of {}", to_string(type), kMaxElements);
  }
}

/// What the checks across functions need to know of one.
struct Outline {
  struct CallSite {
    uint32_t callee;
    int depth;
    Location location;
  };

  int depth = 0;  // Of the deepest region.
  std::vector<CallSite> calls;
};

class FunctionVerifier {
 public:
  FunctionVerifier(const Function& function, const Module* module)
      : function_(function), module_(module), states_(function.types.size(), State::Undefined) {}

  Outline run() && {
    region(function_.body, 0, function_.location);
    parameters();
    return std::move(outline_);
  }

 private:
  enum class State : uint8_t { Undefined, Visible, OutOfScope };

  void parameters() const {
    const Region& body = function_.body;
    if (function_.parameters.size() != body.parameters.size()) {
      invalid(function_.location, "@{} describes {} parameters, but its body has {}", function_.name,
              function_.parameters.size(), body.parameters.size());
    }
    for (size_t i = 0; i < body.parameters.size(); ++i) {
      const std::optional<uint32_t> result = function_.parameters[i].aliased_result;
      if (!result || *result < body.results.size()) continue;
      invalid(function_.location, "argument {} of @{} is aliased to result {}, but there are {} results", i,
              function_.name, *result, body.results.size());
    }
  }

  void define(const Values& values, Location location) {
    for (const Value value : values) {
      if (value.index >= states_.size()) invalid(location, "value {} has no type", value.index);
      if (states_[value.index] != State::Undefined) invalid(location, "value {} is defined twice", value.index);
      verify_type(function_.type(value), location);
      states_[value.index] = State::Visible;
    }
  }

  void use(const Values& values, std::string_view user, Location location) const {
    for (const Value value : values) {
      if (value.index < states_.size() && states_[value.index] == State::Visible) continue;
      invalid(location, "{} uses value {}, which is not defined there", user, value.index);
    }
  }

  void hide(const Values& values) {
    for (const Value value : values) states_[value.index] = State::OutOfScope;
  }

  void region(const Region& body, int depth, Location location) {
    if (depth > kMaxNesting) too_deep(location);
    outline_.depth = std::max(outline_.depth, depth);
    define(body.parameters, location);
    for (const Op& op : body.ops) {
      use(op.operands, name_of(op.kind), op.location);
      for (const Region& inner : op.regions) region(inner, depth + 1, op.location);
      define(op.results, op.location);
      verify_op(op, function_, module_);
      if (const auto* call = op.as<Call>()) outline_.calls.push_back({call->function, depth, op.location});
    }
    use(body.results, "a return", location);
    if (depth == 0) return;
    hide(body.parameters);
    for (const Op& op : body.ops) hide(op.results);
  }

  const Function& function_;
  const Module* module_;
  std::vector<State> states_;
  Outline outline_;
};

/// Refuses recursion, and nesting that is too deep once calls count as regions.
class CallVerifier {
 public:
  CallVerifier(const Module& module, const std::vector<Outline>& outlines)
      : module_(module), outlines_(outlines), depths_(outlines.size(), kUnknown) {}

  /// How deep regions and calls nest in `function`, which is entered at the depth `outer`.
  int depth(uint32_t function, int outer) {
    if (depths_[function] != kUnknown) return depths_[function];
    depths_[function] = kInProgress;
    int deepest = outlines_[function].depth;
    for (const Outline::CallSite& call : outlines_[function].calls) {
      if (depths_[call.callee] == kInProgress) {
        invalid(call.location, "this call makes @{} recursive, which is not allowed",
                module_.functions[call.callee].name);
      }
      const int entered = call.depth + 1;
      if (outer + entered > kMaxNesting) too_deep(call.location);
      deepest = std::max(deepest, entered + depth(call.callee, outer + entered));
      if (deepest > kMaxNesting) too_deep(call.location);
    }
    return depths_[function] = deepest;
  }

 private:
  static constexpr int kUnknown = -1;
  static constexpr int kInProgress = -2;

  const Module& module_;
  const std::vector<Outline>& outlines_;
  std::vector<int> depths_;
};

/// A call looks at the signature of a function that may not have been verified yet.
void verify_signature(const Function& function) {
  for (const Values* values : {&function.body.parameters, &function.body.results}) {
    for (const Value value : *values) {
      if (value.index >= function.types.size()) invalid(function.location, "value {} has no type", value.index);
    }
  }
}

}  // namespace

void verify(const Module& module) {
  if (module.entry >= module.functions.size()) {
    invalid({}, "the entry is function {}, but there are {} functions", module.entry, module.functions.size());
  }
  for (const Function& function : module.functions) verify_signature(function);
  std::vector<Outline> outlines;
  outlines.reserve(module.functions.size());
  for (const Function& function : module.functions) outlines.push_back(FunctionVerifier(function, &module).run());
  CallVerifier calls(module, outlines);
  for (uint32_t function = 0; function < outlines.size(); ++function) calls.depth(function, 0);
}

void verify(const Function& function) { FunctionVerifier(function, nullptr).run(); }

}  // namespace hotstart::graph
