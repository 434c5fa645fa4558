#include "runtime/cost.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "passes/definitions.h"
#include "runtime/lowering.h"

namespace hotstart::runtime {
namespace {

using namespace graph;

constexpr double kUnbounded = std::numeric_limits<double>::infinity();

Arithmetic operator+(Arithmetic a, Arithmetic b) { return {a.flops + b.flops, a.transcendentals + b.transcendentals}; }
Arithmetic operator*(double times, Arithmetic a) { return {times * a.flops, times * a.transcendentals}; }

Arithmetic arithmetic_of(ScalarOp op) {
  if (op == ScalarOp::Bitcast) return {};
  if (op == ScalarOp::Power || op >= ScalarOp::Sqrt) return {.transcendentals = 1};
  return {.flops = op == ScalarOp::Fma ? 2.0 : 1.0};
}

double log2_of(int64_t count) { return std::log2(static_cast<double>(std::max<int64_t>(count, 1))); }

class ArithmeticCounter {
 public:
  explicit ArithmeticCounter(const Module& module) : module_(module), known_(module.functions.size()) {}

  Arithmetic count(uint32_t function) {
    if (!known_[function]) known_[function] = count(module_.functions[function], module_.functions[function].body);
    return *known_[function];
  }

 private:
  Arithmetic count(const Function& function, const Region& region) {
    Arithmetic sum;
    for (const Op& op : region.ops) sum = sum + count(function, op);
    return sum;
  }

  Arithmetic count(const Function& function, const Op& op) {
    const auto shape = [&](size_t operand) -> const Dims& { return function.type(op.operands[operand]).shape; };
    const auto inputs = [&](size_t operand) { return static_cast<double>(product(shape(operand))); };
    const auto outputs = [&] { return static_cast<double>(function.type(op.results[0]).elements()); };
    const auto region = [&](size_t index) { return count(function, op.regions[index]); };
    const auto flops = [](double count) { return Arithmetic{.flops = count}; };
    return std::visit(
        Overloaded{
            [&](const Elementwise& kind) { return outputs() * arithmetic_of(kind.op); },
            [&](const DotGeneral& kind) {
              double terms = outputs();
              for (const int64_t d : kind.lhs_contracting) terms *= static_cast<double>(shape(0)[d]);
              return flops(2 * terms);
            },
            [&](const Convolution&) {
              const std::span<const int64_t> kernel = shape(1);
              return flops(2 * outputs() * static_cast<double>(product(kernel.first(kernel.size() - 1))));
            },
            [&](const Reduce&) { return inputs(0) * region(0); },
            [&](const ReduceWindow& kind) { return outputs() * static_cast<double>(product(kind.sizes)) * region(0); },
            [&](const SelectAndScatter& kind) {
              return inputs(1) * (static_cast<double>(product(kind.sizes)) * region(0) + region(1));
            },
            [&](const Scatter&) { return inputs(op.operands.size() - 1) * region(0); },
            [&](const Sort& kind) { return flops(inputs(0) * log2_of(shape(0)[kind.dimension])); },
            [&](const TopK&) { return flops(inputs(0)); },
            [&](const Fft& kind) { return flops(5 * std::max(inputs(0), outputs()) * log2_of(product(kind.lengths))); },
            [&](const Cholesky&) { return flops(inputs(0) * static_cast<double>(shape(0).back()) / 3); },
            [&](const TriangularSolve&) { return flops(inputs(1) * static_cast<double>(shape(0).back())); },
            [&](const graph::While&) { return region(0) + region(1); },
            [&](const graph::Case&) {
              Arithmetic most;
              for (const Region& branch : op.regions) {
                const Arithmetic own = count(function, branch);
                most = {std::max(most.flops, own.flops), std::max(most.transcendentals, own.transcendentals)};
              }
              return most;
            },
            [&](const Call& kind) { return count(kind.function); },
            [](const auto&) { return Arithmetic(); },
        },
        op.kind);
  }

  const Module& module_;
  std::vector<std::optional<Arithmetic>> known_;  // By function.
};

double bytes_accessed(const Function& function, const Region& region) {
  double bytes = 0;
  for (const Op& op : region.ops) {
    if (op.is<Fused>() || is_call_out(op)) {
      for (const Values* values : {&op.operands, &op.results}) {
        for (const Value value : *values) bytes += static_cast<double>(function.type(value).bytes());
      }
    }
    double inside = 0;
    for (const Region& inner : op.regions) {
      const double own = bytes_accessed(function, inner);
      inside = op.is<graph::Case>() ? std::max(inside, own) : inside + own;
    }
    bytes += inside;
  }
  return bytes;
}

class RepeatCounter {
 public:
  explicit RepeatCounter(const Function& function) : function_(function) {}

  double most_in(const Region& region) {
    double most = 1;
    for (const Op& op : region.ops) {
      const double trips = op.is<graph::While>() ? std::max(trips_of(op), 1.0) : 1;
      for (const Region& inner : op.regions) most = std::max(most, trips * most_in(inner));
    }
    return most;
  }

 private:
  const Op* producer(Value value) {
    if (definitions_.empty()) definitions_ = passes::definitions_of(function_);
    return definitions_[value.index].op;
  }

  std::optional<double> integer_of(Value value) {
    const Op* op = producer(value);
    const ElementType type = function_.type(value).element;
    if (op == nullptr || !op->is<Constant>() || !is_integer(type)) return std::nullopt;
    const Scalar scalar = Scalar::load(type, op->as<Constant>()->bytes->data(), 0);
    return is_signed(type) ? static_cast<double>(scalar.to_int()) : static_cast<double>(scalar.bits);
  }

  double trips_of(const Op& loop) {
    const Region& condition = loop.regions[0];
    const Region& body = loop.regions[1];
    const Op* test = producer(condition.results[0]);
    if (test == nullptr || !test->is(ScalarOp::Less)) return kUnbounded;
    const size_t counter = std::ranges::find(condition.parameters, test->operands[0]) - condition.parameters.begin();
    if (counter == condition.parameters.size()) return kUnbounded;
    const Op* next = producer(body.results[counter]);
    if (next == nullptr || !next->is(ScalarOp::Add) || next->operands[0] != body.parameters[counter]) return kUnbounded;
    const std::optional<double> start = integer_of(loop.operands[counter]);
    const std::optional<double> limit = integer_of(test->operands[1]);
    return start && limit && integer_of(next->operands[1]) == 1 ? *limit - *start : kUnbounded;
  }

  const Function& function_;
  std::vector<passes::Definition> definitions_;  // Found for the first loop, since most programs have none.
};

}  // namespace

Arithmetic count_arithmetic(const Module& module) { return ArithmeticCounter(module).count(module.entry); }

double count_bytes_accessed(Module module, const CompileOptions& options) {
  const Function function = optimise_and_fuse(std::move(module), options);
  return bytes_accessed(function, function.body);
}

double most_repeats(const Function& function) { return RepeatCounter(function).most_in(function.body); }

}  // namespace hotstart::runtime
