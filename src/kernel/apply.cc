// The scalar ops as kernel IR.

#include <algorithm>

#include "graph/scalar/expand.h"
#include "kernel/builder.h"

namespace hotstart::kernel {
namespace {

using graph::scalar::Primitive;

/// An op that costs this much is a call wherever it can be, since the call then adds little.
constexpr int kCalledCost = 100;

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
  /// If this is not null, rare paths are left out, and the masks of the lanes that needed one are gathered here.
  Values* skipped = nullptr;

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
    if constexpr (P == Primitive::Convert && std::is_same_v<Result, float>) {
      // A compiler would drop a round trip through f64, which flushes a subnormal.
      const Value from(operands...);
      const bool narrows = builder->type(from).element == ElementType::F64;
      return builder->convert(narrows ? builder->op(Opcode::Opaque, {from}) : from, ElementType::F32);
    } else if constexpr (P == Primitive::Convert) {
      return builder->convert(operands..., element_type_of<Result>());
    } else if constexpr (P == Primitive::Bitcast) {
      return builder->bitcast(operands..., element_type_of<Result>());
    } else {
      return builder->op(opcode_of(P), {operands...});
    }
  }

  Value any(Value mask) const { return builder->type(mask).lanes == 1 ? mask : builder->any(mask); }

  Value if_any(Value mask, Value usual, const std::function<Value()>& make) const {
    if (skipped != nullptr) {
      skipped->push_back(mask);
      return usual;
    }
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
  const ElementType type = builder.type(operands.back()).element;
  if (!builder.can_call()) return graph::scalar::expand(emitter, op, type, result, operands);

  // Rare paths are most of an op's code, so one function holds the whole op for all its uses.
  const auto call_whole_op = [&] {
    Values arguments;
    for (const Value operand : operands) arguments.push_back(builder.splat(operand, emitter.lanes));
    return Values{
        builder.call(fmt::format("{}_{}x{}", info(op).name, name_of(type), emitter.lanes), arguments,
                     [&](Builder& inner, const Values& parameters) { return apply(inner, op, result, parameters); })};
  };
  if (info(op).cost >= kCalledCost) return call_whole_op()[0];
  Values skipped;
  emitter.skipped = &skipped;
  const Value usual = graph::scalar::expand(emitter, op, type, result, operands);
  if (skipped.empty()) return usual;
  Value rare = skipped[0];
  for (const Value mask : skipped) rare = builder.op(Opcode::Or, {rare, mask});
  return builder.if_else(emitter.any(rare), call_whole_op, [&] { return Values{usual}; }, /*seldom=*/true)[0];
}

}  // namespace hotstart::kernel
