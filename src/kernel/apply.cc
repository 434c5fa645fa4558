// The scalar ops as kernel IR.

#include <algorithm>

#include "graph/scalar/expand.h"
#include "kernel/builder.h"

namespace hotstart::kernel {
namespace {

using graph::scalar::Primitive;

constexpr Opcode opcode_of(Primitive primitive) {
  switch (primitive) {
#define HOTSTART_CASE(id) \
  case Primitive::id: return Opcode::id;
    HOTSTART_PRIMITIVES(HOTSTART_CASE)
#undef HOTSTART_CASE
  }
  UNREACHABLE();
}

/// The builder that appends instructions. What depends on scalars alone stays scalar, except across control flow.
struct Emitter {
  template <class T>
  using Raw = Value;

  Builder* builder = nullptr;
  int lanes = 1;  // Of the result.

  template <class T>
  Value load(Value value) const {
    INVARIANT(builder->type(value).element == element_type_of<T>());
    return value;
  }

  Value store(Value value) const { return builder->splat(value, lanes); }

  // The two that make instructions stay out of line: the ops call them thousands of times.
  template <class T>
  [[gnu::noinline]] Value constant(T value) const {
    return builder->constant(Scalar::of(value));
  }

  template <Primitive P, class Result, class... Operands>
  [[gnu::noinline]] Value emit(Operands... operands) const {
    if constexpr (P == Primitive::Convert) {
      return builder->convert(operands..., element_type_of<Result>());
    } else if constexpr (P == Primitive::Bitcast) {
      return builder->bitcast(operands..., element_type_of<Result>());
    } else {
      return builder->op(opcode_of(P), {operands...});
    }
  }

  Value any(Value mask) const { return builder->type(mask).lanes == 1 ? mask : builder->any(mask); }

  Value if_any(Value mask, Value usual, const std::function<Value()>& make) const {
    const Value spread = store(usual);
    return builder->if_else(
        any(mask), [&] { return Values{store(make())}; }, [&] { return Values{spread}; }, /*seldom=*/true)[0];
  }

  template <size_t N, class Active, class Step>
  std::array<Value, N> while_any(std::array<Value, N> state, const Active& active, const Step& step) const {
    // A loop that constants control, such as a known integer power, is unrolled.
    for (Value mask = active(state); const std::optional<Scalar> known = builder->known(mask); mask = active(state)) {
      if (known->bits == 0) return state;
      state = step(state, mask);
    }

    std::array<Value, N> slots;
    for (size_t i = 0; i < N; ++i) slots[i] = builder->alloca_array(builder->type(state[i]).element, lanes);
    const auto save = [&](const std::array<Value, N>& values) {
      for (size_t i = 0; i < N; ++i) builder->store(slots[i], builder->index(0), store(values[i]));
    };
    const auto restore = [&] {
      std::array<Value, N> values;
      for (size_t i = 0; i < N; ++i) values[i] = builder->load(slots[i], builder->index(0), lanes);
      return values;
    };
    save(state);
    builder->while_loop([&] { return any(active(restore())); },
                        [&] {
                          const std::array<Value, N> current = restore();
                          save(step(current, active(current)));
                        });
    return restore();
  }
};

}  // namespace

Value apply(Builder& builder, graph::ScalarOp op, ElementType result, std::span<const Value> operands) {
  INVARIANT(!operands.empty());
  Emitter emitter{.builder = &builder};
  for (const Value operand : operands) emitter.lanes = std::max<int>(emitter.lanes, builder.type(operand).lanes);
  return graph::scalar::expand(emitter, op, builder.type(operands.back()).element, result, operands);
}

}  // namespace hotstart::kernel
