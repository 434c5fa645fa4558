#include "cli/sweep/case.h"

#include <fmt/ranges.h>

#include <cstring>

#include "cli/sweep/patterns.h"

namespace hotstart::cli {
namespace {

using Kind = SweepCase::Kind;

/// The rows that `source` sends `target` in a ragged exchange: a third of the block, two thirds, or all.
int64_t ragged_rows(const SweepCase& row, int source, int target) {
  return row.count * ((source + target) % 3 + 1) / 3;
}

int ring_source(const SweepCase& row, int rank) { return (rank + row.ranks - 1) % row.ranks; }

/// The ops of one collective, from `%operand` to `%result`.
std::string collective_ops(const SweepCase& row) {
  api::CollectiveText call{row.kind, row.ranks, row.operand(), row.reduction, row.root};
  call.output = row.result();
  call.runs = {ElementType::I64, {row.ranks}};
  for (int rank = 0; rank < row.ranks; ++rank) call.sources.push_back(ring_source(row, rank));
  const std::string ops = call.ops("result");
  call.kind = Kind::Receive;
  return row.kind == Kind::Send ? ops + call.ops("result") : ops;
}

/// A function from a rank's `%output` and `%input` to its next `%output`.
std::string step_text(const SweepCase& row, bool in_place, const std::string& runs) {
  const std::string state = to_string(in_place ? row.larger() : row.result());
  const std::string operand = to_string(row.operand());
  std::string text = fmt::format(
      R"(func.func private @step(%output: {0}, %input: {1}, %starts: {2}, %sizes: {2}, %places: {2}) -> {0} {{
%id = stablehlo.replica_id : tensor<ui32>
%rank = stablehlo.convert %id : (tensor<ui32>) -> tensor<i64>
%count = stablehlo.constant dense<{3}> : tensor<i64>
%own = stablehlo.multiply %rank, %count : tensor<i64>
)",
      state, operand, runs, row.count);
  if (in_place && row.kind == Kind::AllGather) {
    text += fmt::format("%operand = stablehlo.dynamic_slice %output, %own, sizes = [{}] : ({}, tensor<i64>) -> {}\n",
                        row.count, state, operand);
  } else {
    text += fmt::format("%operand = stablehlo.reshape %{0} : ({1}) -> {1}\n", in_place ? "output" : "input", operand);
  }
  text += collective_ops(row);
  if (!in_place || row.kind != Kind::ReduceScatter) return text + fmt::format("return %result : {}\n}}\n", state);
  return text + fmt::format(
                    "%next = stablehlo.dynamic_update_slice %output, %result, %own : ({0}, {1}, tensor<i64>) -> {0}\n"
                    "return %next : {0}\n}}\n",
                    state, to_string(row.result()));
}

/// What the rank's state starts as. Out of place, that is unlike its operand.
const std::byte* initial_element(const SweepCase& row, const Patterns& patterns, bool in_place, int rank, int64_t i) {
  if (!in_place) return patterns.operand(rank, i + 7);
  // Where its own block lies, a gather's buffer holds the operand.
  return patterns.operand(rank, row.kind == Kind::AllGather ? i + (row.ranks - rank) * row.count : i);
}

}  // namespace

double SweepCase::bus_factor() const {
  const double others = static_cast<double>(ranks - 1) / ranks;
  return kind == Kind::AllReduce ? 2 * others : has_blocks() ? others : 1;
}

std::string program_for(const SweepCase& row, bool in_place, int copies) {
  const std::string state = to_string(in_place ? row.larger() : row.result());
  const std::string operand = to_string(row.operand());
  const std::string runs = to_string(TensorType{ElementType::I64, {row.ranks}});
  const auto each = [&](std::string_view format, std::string_view separator = ", ") {
    std::vector<std::string> items(copies);
    for (int i = 0; i < copies; ++i) items[i] = fmt::format(fmt::runtime(format), i, state, operand, runs);
    return fmt::to_string(fmt::join(items, separator));
  };
  const std::string main = fmt::format(
      R"(func.func @main({0}, %input: {1}, %starts: {2}, %sizes: {2}, %places: {2}, %trips: tensor<i32>) -> ({3}) {{
%zero = stablehlo.constant dense<0> : tensor<i32>
%one = stablehlo.constant dense<1> : tensor<i32>
%done, {4} = stablehlo.while(%i = %zero, {5}) : tensor<i32>, {3}
cond {{
%more = stablehlo.compare LT, %i, %trips : (tensor<i32>, tensor<i32>) -> tensor<i1>
stablehlo.return %more : tensor<i1>
}} do {{
{6}
%j = stablehlo.add %i, %one : tensor<i32>
stablehlo.return %j, {7} : tensor<i32>, {3}
}}
return {4} : {3}
}}
)",
      each("%first{0}: {1} {{tf.aliasing_output = {0} : i32}}"), operand, runs, each("{1}"), each("%last{0}"),
      each("%now{0} = %first{0}"),
      each("%next{0} = func.call @step(%now{0}, %input, %starts, %sizes, %places) : ({1}, {2}, {3}, {3}, {3}) -> {1}",
           "\n"),
      each("%next{0}"));
  return api::module_text(row.ranks, main + step_text(row, in_place, runs));
}

std::vector<HostArray> inputs_for(const SweepCase& row, bool in_place, int copies, int rank) {
  const Patterns patterns(row.element, row.reduces() ? std::optional(row.reduction) : std::nullopt, row.ranks);
  const auto filled = [](const TensorType& type, const auto& element) {
    HostArray array{type, std::vector<std::byte>(type.bytes())};
    const int size = size_of(type.element);
    for (int64_t i = 0, count = type.elements(); i < count; ++i) std::memcpy(&array.bytes[i * size], element(i), size);
    return array;
  };
  const auto initial = [&](int64_t i) { return initial_element(row, patterns, in_place, rank, i); };
  std::vector<HostArray> inputs(copies, filled(in_place ? row.larger() : row.result(), initial));
  inputs.push_back(filled(row.operand(), [&](int64_t i) { return patterns.operand(rank, i); }));
  int64_t number = 0;
  const TensorType runs{ElementType::I64, {row.ranks}};
  inputs.push_back(filled(runs, [&](int64_t target) { return &(number = target * row.count); }));
  inputs.push_back(
      filled(runs, [&](int64_t target) { return &(number = ragged_rows(row, rank, static_cast<int>(target))); }));
  inputs.push_back(filled(runs, [&](int64_t) { return &(number = rank * row.count); }));
  return inputs;
}

int64_t count_wrong(const SweepCase& row, bool in_place, int rank, std::span<const std::byte> output) {
  const Patterns patterns(row.element, row.reduces() ? std::optional(row.reduction) : std::nullopt, row.ranks);
  const int64_t own = rank * row.count;
  const auto expected = [&](int64_t i) {
    const auto block = static_cast<int>(i / row.count);
    const int64_t within = i % row.count;
    const auto untouched = [&] { return initial_element(row, patterns, in_place, rank, i); };
    switch (row.kind) {
      case Kind::AllReduce: return patterns.reduced(i);
      case Kind::ReduceScatter: return !in_place || block == rank ? patterns.reduced(own + within) : untouched();
      case Kind::Reduce: return rank == row.root ? patterns.reduced(i) : patterns.zero();
      case Kind::AllGather: return patterns.operand(block, within + (in_place ? row.ranks * row.count : 0));
      case Kind::AllToAll: return patterns.operand(block, own + within);
      case Kind::RaggedAllToAll:
        return within < ragged_rows(row, block, rank) ? patterns.operand(block, own + within) : untouched();
      case Kind::Broadcast: return patterns.operand(row.root, i);
      default: return patterns.operand(ring_source(row, rank), i);
    }
  };
  const int size = size_of(row.element);
  int64_t wrong = 0;
  for (int64_t i = 0; i * size < std::ssize(output); ++i)
    wrong += std::memcmp(&output[i * size], expected(i), size) != 0 ? 1 : 0;
  return wrong;
}

}  // namespace hotstart::cli
