#pragma once

// The one list of device functions. A function's id is its position here; the table of pointers and the switch are both
// made from it. A new family adds its keys to `for_each_key`, and its `run` in a header that walkers.h includes.

#include <array>
#include <cstddef>

#include "base/kernel_abi.h"
#include "dispatch/step.h"
#include "graph/tree_kernels.h"

namespace hotstart::dispatch {

constexpr bool is_bitwise(graph::ScalarOp op) {
  using enum graph::ScalarOp;
  return op == And || op == Or || op == Xor;
}

template <class Visit>
constexpr void for_each_key(Visit visit) {
  using enum ElementType;
  using enum Family;
  constexpr std::array kTypes{Bool, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64};
  constexpr std::array kIndexTypes{I32, I64};

  for (const Family family : {Return, Repeat, Point}) visit({family});
  for (const ElementType type : kIndexTypes) visit({Ramp, type});
  for (const ElementType type : {U8, U16, U32, U64}) {
    for (const Family family : {Load, LoadClipped, Store}) visit({family, type});
    for (const ElementType index : kIndexTypes) {
      for (const Family family : {Gather, Scatter}) visit({.family = family, .type = type, .to = index});
    }
  }
  for (const ElementType type : kTypes) {
    for (const ElementType to : kTypes) visit({.family = Convert, .type = type, .to = to});
    for (const graph::ScalarOpInfo& op : graph::scalar_ops()) {
      if (op.typing == graph::Typing::Cast || !graph::has_type(op.types, type)) continue;
      visit({Apply, type, op.op});
      if (is_monoid(op.op) || op.op == graph::ScalarOp::Fma) visit({Fold, type, op.op});
      if (!is_monoid(op.op)) continue;
      visit({Halve, type, op.op});
      for (const ElementType index : kIndexTypes) visit({Update, type, op.op, index});
    }
  }
  visit({Bits, U8});
  for (const ElementType type : {U8, U16, U32, U64}) {
    for (const Family family : {Plain, Packed, Sequence, Take, Runs, Patch}) visit({family, type});
  }
}

inline constexpr auto kFunctionKeys = [] {
  constexpr size_t kCount = [] {
    size_t count = 0;
    for_each_key([&](FunctionKey) { ++count; });
    return count;
  }();
  std::array<FunctionKey, kCount> keys;
  size_t next = 0;
  for_each_key([&](FunctionKey key) { keys[next++] = key; });
  return keys;
}();

/// By the logarithm of the elements' size, and by graph::prebuilt_form.
using PrebuiltTrees = std::array<std::array<KernelEntry, graph::kPrebuiltForms>, 4>;

// Each is defined by the file of its name, and may be called only on a CPU of that level.
Walker baseline_walker(Calls calls);
Walker avx2_walker(Calls calls);
Walker avx512_walker(Calls calls);
const PrebuiltTrees& baseline_trees();
const PrebuiltTrees& avx2_trees();
const PrebuiltTrees& avx512_trees();

}  // namespace hotstart::dispatch
