#include "dispatch/gpu/step.h"

#include "dispatch/functions/sharing.h"

namespace hotstart::dispatch::gpu {

FunctionKey serving_key(FunctionKey key) {
  const auto is_whole = [](ElementType type) { return type != ElementType::Bool && !is_float(type); };
  if (key.family == Family::Convert) {
    if (is_whole(key.to) && !is_float(key.type)) key.to = bits_type(key.to);
  } else if (key.op == graph::ScalarOp::Select) {
    key.type = ElementType::U64;
  } else if (is_whole(key.type) && ignores_sign(key.op)) {
    key.type = bits_type(key.type);
  }
  return key;
}

}  // namespace hotstart::dispatch::gpu
