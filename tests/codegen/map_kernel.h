#pragma once

#include <span>

#include "kernel/builder.h"
#include "kernel/split.h"

namespace hotstart::codegen {

/// One scalar op over arrays.
struct Map {
  graph::ScalarOp op;
  ElementType type;  // Of the last operand.
  ElementType result;
  int64_t count;  // A multiple of the lanes.
};

/// A module that takes, for each map in turn, its operands and then its result.
inline kernel::Module map_kernel(std::span<const Map> maps, int lanes) {
  using kernel::Type;
  using kernel::Value;
  using kernel::Values;
  kernel::Module module;
  kernel::Builder builder(module.functions.emplace_back(kernel::Function{.name = "map"}), &module);
  for (const Map& map : maps) {
    Values inputs;
    for (int i = 0; i < graph::info(map.op).operands; ++i) {
      const bool is_mask = map.op == graph::ScalarOp::Select && i == 0;
      inputs.push_back(builder.parameter(Type::pointer_to(is_mask ? ElementType::Bool : map.type)));
    }
    const Value output = builder.parameter(Type::pointer_to(map.result));
    builder.device(builder.index(1), [&](Value /*block*/) {
      builder.for_loop(builder.index(0), builder.index(map.count), lanes, {}, [&](Value i, const Values&) {
        Values operands;
        for (const Value input : inputs) operands.push_back(builder.load(input, i, lanes));
        builder.store(output, i, kernel::apply(builder, map.op, map.result, operands));
        return Values{};
      });
    });
  }
  kernel::split_host_device(module);
  return module;
}

}  // namespace hotstart::codegen
