// Control flow, and ops whose work is described elsewhere.

#include <algorithm>
#include <vector>

#include "graph/collective.h"
#include "graph/column.h"
#include "graph/custom_call.h"
#include "graph/fusion.h"
#include "graph/verify/op_verifier.h"
#include "library/routine.h"

namespace hotstart::graph::verification {

void OpVerifier::operator()(const While& /*kind*/) const {
  arity(op_.operands.size(), op_.operands.size(), 2);
  const Region& condition = op_.regions[0];
  match("results", op_.results, op_.operands, function_);
  match("the condition's arguments", condition.parameters, op_.operands, function_);
  count("the condition's results", condition.results.size(), 1);
  expect("the condition's results", 0, type(condition.results[0]), ElementType::Bool, {});
  match("the body's arguments", op_.regions[1].parameters, op_.operands, function_);
  match("the body's results", op_.regions[1].results, op_.operands, function_);
}

void OpVerifier::operator()(const Case& /*kind*/) const {
  arity(1, op_.results.size(), std::max<size_t>(op_.regions.size(), 1));
  expect_operand(0, ElementType::I32, {});
  for (const Region& branch : op_.regions) {
    count("a branch's arguments", branch.parameters.size(), 0);
    match("a branch's results", branch.results, op_.results, function_);
  }
}

void OpVerifier::operator()(const Call& kind) const {
  if (module_ == nullptr || kind.function >= module_->functions.size()) fail("there is no function {}", kind.function);
  const Function& callee = module_->functions[kind.function];
  count("regions", op_.regions.size(), 0);
  match("operands", op_.operands, callee.body.parameters, callee);
  match("results", op_.results, callee.body.results, callee);
}

void OpVerifier::operator()(const CustomCall& kind) const {
  arity(op_.operands.size(), op_.results.size());
  std::vector<bool> operand_taken(op_.operands.size());
  std::vector<bool> result_taken(op_.results.size());
  for (const auto [from, to] : kind.spec->aliases) {
    if (from >= operand_taken.size() || to >= result_taken.size() || operand_taken[from] || result_taken[to]) {
      fail("result {} cannot alias operand {}: one of them is missing, or has another alias", to, from);
    }
    operand_taken[from] = result_taken[to] = true;
    if (operand(from).element != result(to).element || operand(from).elements() != result(to).elements()) {
      fail("result {}, {}, cannot alias operand {}, {}", to, to_string(result(to)), from, to_string(operand(from)));
    }
  }
}

void OpVerifier::operator()(const Collective& kind) const {
  using enum Exchange::Kind;
  const auto& [groups, exchanges] = *kind.spec;
  if (exchanges[0].kind == RaggedAllToAll) return arity(5, 1);
  if (!exchanges[0].may_be_grouped())
    return arity(exchanges[0].kind == Send ? 1 : 0, exchanges[0].kind == Send ? 0 : 1);
  arity(exchanges.size(), exchanges.size());
  for (size_t i = 0; i < exchanges.size(); ++i) {
    const Exchange::Kind what = exchanges[i].kind;
    for (const Dims& group : groups) {
      const int64_t members = std::ssize(group);
      if (operand(i).bytes() * Wide{what == AllGather ? members : 1} !=
          result(i).bytes() * Wide{what == ReduceScatter ? members : 1}) {
        fail("{} ranks cannot make {} of {}", members, to_string(result(i)), to_string(operand(i)));
      }
    }
  }
}

void OpVerifier::operator()(const Shard& kind) const { arity(1, kind.kind == Shard::Kind::Alike ? 0 : 1); }

void OpVerifier::operator()(const Decode& kind) const {
  const Column& column = *kind.column;
  arity(reads_sides(column) ? 2 : 1, 1);
  const auto headers = static_cast<int64_t>((column.level + 1) * sizeof(ColumnHeader));
  if (operand(0).element != ElementType::U32 || 4 * operand(0).elements() < headers)
    fail("expected a column's words, found {}", to_string(operand(0)));
  if (const TensorType rows{column.type, {column.rows}}; result(0) != rows)
    fail("expected the result {}, found {}", to_string(rows), to_string(result(0)));
}

void OpVerifier::operator()(const LibraryCall& kind) const {
  const library::Buffers buffers = buffers_of(*kind.routine);
  arity(buffers.operands.size(), buffers.results.size());
  for (size_t i = 0; i < buffers.operands.size(); ++i) {
    const auto [element, elements] = buffers.operands[i];
    expect_operand(i, element, operand(i).shape);
    if (operand(i).elements() < elements)
      fail("it reads {} elements of operand {}, {}", elements, i, to_string(operand(i)));
  }
  for (size_t i = 0; i < buffers.results.size(); ++i) {
    expect_result(i, buffers.results[i].element, result(i).shape);
    count("elements of the result", result(i).elements(), buffers.results[i].elements);
  }
}

void OpVerifier::operator()(const Fused& kind) const {
  if (!kind.fusion) fail("it has no body");
  const Fusion& fusion = *kind.fusion;
  arity(fusion.inputs, fusion.outputs);
  const size_t slots = size_t{fusion.inputs} + fusion.outputs;
  if (fusion.slots.size() < slots) fail("expected at least {} slots, found {}", slots, fusion.slots.size());
  for (size_t i = 0; i < slots; ++i) {
    const SlotInfo& slot = fusion.slots[i];
    const TensorType& found = i < fusion.inputs ? operand(i) : result(i - fusion.inputs);
    if (found.element == slot.type && found.elements() == slot.elements) continue;
    fail("expected {} elements of type {} for slot {}, found {}", slot.elements, name_of(slot.type), i,
         to_string(found));
  }
}

}  // namespace hotstart::graph::verification
