#include "dispatch/gpu/plan.h"

#include <algorithm>
#include <array>
#include <bit>
#include <unordered_map>

#include "base/error.h"
#include "dispatch/gpu/generic_kernel.h"
#include "dispatch/gpu/step.h"
#include "kernel/lower_grids.h"
#include "kernel/opcode.h"
#include "kernel/prune.h"

namespace hotstart::dispatch::gpu {
namespace {

using graph::ScalarOp;
using kernel::Block;
using kernel::Instruction;
using kernel::Opcode;
using kernel::Value;
using kernel::Values;

uint32_t code_for(ScalarOp op, ElementType operand, ElementType result) {
  return code_of(key_for(op, operand, result));
}

Value call_function(kernel::Builder& builder, ScalarOp op, ElementType result, std::span<const Value> operands) {
  if (op == ScalarOp::Bitcast) return builder.bitcast(operands[0], result);
  return builder.call(code_for(op, builder.type(operands.back()).element, result), {operands.begin(), operands.end()},
                      {result});
}

/// For the few instructions of a schedule's own.
ScalarOp op_for(Opcode opcode) {
  switch (opcode) {
    case Opcode::Add: return ScalarOp::Add;
    case Opcode::Sub: return ScalarOp::Subtract;
    case Opcode::Mul: return ScalarOp::Multiply;
    case Opcode::Div: return ScalarOp::Divide;
    case Opcode::Rem: return ScalarOp::Remainder;
    case Opcode::Fma: return ScalarOp::Fma;
    case Opcode::Min: return ScalarOp::Minimum;
    case Opcode::And: return ScalarOp::And;
    case Opcode::Or: return ScalarOp::Or;
    case Opcode::Not: return ScalarOp::Not;
    case Opcode::Shl: return ScalarOp::ShiftLeft;
    case Opcode::Shr: return ScalarOp::ShiftRightLogical;
    case Opcode::Clz: return ScalarOp::CountLeadingZeros;
    case Opcode::Eq: return ScalarOp::Equal;
    case Opcode::Ne: return ScalarOp::NotEqual;
    case Opcode::Lt: return ScalarOp::Less;
    case Opcode::Le: return ScalarOp::LessEqual;
    case Opcode::Select: return ScalarOp::Select;
    case Opcode::Convert: return ScalarOp::Convert;
    default: UNREACHABLE();
  }
}

/// Before registers and places are known.
struct Source {
  enum class Kind : uint8_t { None, Variable, Constant, Place };

  Kind kind = Kind::None;
  uint64_t number = 0;

  bool operator==(const Source&) const = default;
};

Source constant(uint64_t bits) { return {Source::Kind::Constant, bits}; }

struct Draft {
  uint32_t code = kExit;
  Source result;
  std::array<Source, 3> operands;
};

class Encoder {
 public:
  explicit Encoder(const kernel::Function& function) : function_(function), sources_(function.types.size()) {}

  std::optional<Plan> encode() && {
    for (const Instruction& at : function_.body.instructions) encode(at);
    const std::optional<std::vector<uint32_t>> registers = assign_registers();
    if (!fits_ || !registers) return std::nullopt;

    // No step is at the place 0, which stands for the end.
    std::vector<uint64_t>& words = plan_.words = {0};
    std::unordered_map<uint64_t, uint64_t> constants{{0, 0}};
    std::vector<size_t> places;
    const auto field = [&](const Source& source) -> uint64_t {
      if (source.kind == Source::Kind::None) return 0;
      if (source.kind == Source::Kind::Variable) return (*registers)[source.number];
      if (source.kind == Source::Kind::Place) {
        places.push_back(words.size());
      } else if (const auto [found, is_new] = constants.try_emplace(source.number, words.size()); !is_new) {
        return kRegisters + found->second;
      }
      words.push_back(source.number);
      return kRegisters + words.size() - 1;
    };
    std::vector<uint64_t> steps;
    for (const Draft& draft : drafts_) {
      uint64_t& step = steps.emplace_back(draft.code | field(draft.result) << kCodeBits);
      for (int i = 0; i < 3; ++i) step |= field(draft.operands[i]) << (kCodeBits + kResultBits + i * kOperandBits);
    }
    if (kRegisters + words.size() > 1U << kOperandBits) return std::nullopt;
    for (const size_t place : places) words[place] += words.size();
    for (Plan::Launch& launch : plan_.launches) launch.place += words.size();
    words.insert(words.end(), steps.begin(), steps.end());
    return std::move(plan_);
  }

 private:
  struct Lifetime {
    size_t first, last;
  };
  struct OpenLoop {
    size_t begin;
    std::vector<uint64_t> carried;  // The variables from before it that it reads.
  };

  Source source(Value value) const { return sources_[value.index]; }

  Source variable() {
    lifetimes_.push_back({drafts_.size(), drafts_.size()});
    return {Source::Kind::Variable, lifetimes_.size() - 1};
  }

  /// Returns its position.
  size_t add(uint32_t code, Source result = {}, Source a = {}, Source b = {}, Source c = {}) {
    for (const Source& used : {result, a, b, c}) {
      if (used.kind != Source::Kind::Variable) continue;
      Lifetime& lifetime = lifetimes_[used.number];
      lifetime.last = drafts_.size();
      const auto loop = std::ranges::find_if(loops_, [&](const OpenLoop& open) { return open.begin > lifetime.first; });
      if (loop != loops_.end()) loop->carried.push_back(used.number);
    }
    drafts_.push_back({code, result, {a, b, c}});
    return drafts_.size() - 1;
  }

  Source compute(uint32_t code, Source a = {}, Source b = {}, Source c = {}) {
    const Source result = variable();
    add(code, result, a, b, c);
    return result;
  }

  void land(size_t jump) { drafts_[jump].operands[2] = {Source::Kind::Place, drafts_.size()}; }

  void encode(const Block& block) {
    for (const Instruction& at : block.instructions) encode(at);
  }

  void encode(const Instruction& at) {
    using enum Opcode;
    const auto define = [&](Source value) { sources_[at.results[0].index] = value; };
    std::array<Source, 3> in;
    for (size_t i = 0; i < std::min<size_t>(at.operands.size(), 3); ++i) in[i] = source(at.operands[i]);
    switch (at.opcode) {
      case Constant: return define(constant(at.immediates[0]));
      case Opaque:
      case Bitcast: return define(in[0]);
      case Call: return define(compute(at.immediates[0], in[0], in[1], in[2]));
      case Alloca:
        define(constant(shared_bytes_));
        shared_bytes_ += round_up(at.immediates[0] * size_of(function_.type(at.results[0]).element), 8);
        fits_ &= shared_bytes_ <= kPlanSharedBytes;
        return;
      case Load:
      case Store: return encode_access(at);
      case For: return encode_for(at);
      case If: return encode_if(at);
      case Threads: {
        sources_[at.blocks[0].parameters[0].index] = compute(kThread, constant(at.immediates[0]));
        const size_t skip = drafts_.size() - 1;
        encode(at.blocks[0]);
        land(skip);
        add(kBarrier);
        return;
      }
      case Device: return encode_launch(at);
      default: return encode_lanewise(at, in);
    }
  }

  void encode_lanewise(const Instruction& at, const std::array<Source, 3>& in) {
    const Value result = at.results[0];
    const ElementType from = function_.type(at.operands.back()).element;
    const ElementType to = function_.type(result).element;
    const uint32_t code = code_for(op_for(at.opcode), from, to);
    // An index that is used is not negative, so its register holds it widened already.
    const bool widens_index = at.opcode == Opcode::Convert && from == ElementType::I32 && !is_data_[result.index];
    sources_[result.index] = widens_index ? in[0] : compute(code, in[0], in[1], in[2]);
  }

  static std::vector<bool> find_data(const kernel::Function& function) {
    std::vector<bool> is_data(function.types.size());
    walk(function.body, [&](const Instruction& at) {
      for (size_t i = 0; i < at.operands.size(); ++i) {
        if (i != 1 || !is_access(at.opcode)) is_data[at.operands[i].index] = true;
      }
      for (const Block& block : at.blocks) {
        for (const Value value : block.yields) is_data[value.index] = true;
      }
    });
    return is_data;
  }

  void encode_access(const Instruction& at) {
    const kernel::Access access = access_of(at);
    Source array = source(access.pointer);
    const bool is_shared = array.kind != Source::Kind::None;
    if (!is_shared) {
      const Values& parameters = function_.body.parameters;
      const auto position =
          static_cast<uint32_t>(std::ranges::lower_bound(parameters, access.pointer) - parameters.begin());
      std::vector<uint32_t>& table = plan_.launches.back().addresses;
      if (!contains(table, position)) table.push_back(position);
      INVARIANT(table.size() <= kTableAddresses);
      array = constant(std::ranges::find(table, position) - table.begin());
    }
    const int width = std::countr_zero(static_cast<unsigned>(size_of(function_.type(access.pointer).element)));
    if (access.stored.valid()) {
      INVARIANT(!access.mask.valid());
      add((is_shared ? kStoreShared : kStore) + width, {}, source(access.base), source(access.stored), array);
    } else {
      sources_[at.results[0].index] = compute((is_shared ? kLoadShared : kLoad) + width, source(access.base),
                                              access.mask.valid() ? source(access.mask) : constant(1), array);
    }
  }

  void encode_if(const Instruction& at) {
    for (const Value result : at.results) sources_[result.index] = variable();
    const auto arm = [&](const Block& block) {
      encode(block);
      for (size_t i = 0; i < block.yields.size(); ++i) add(kMove, source(at.results[i]), source(block.yields[i]));
    };
    const size_t to_second = add(kJumpUnless, {}, source(at.operands[0]));
    arm(at.blocks[0]);
    if (at.results.empty() && at.blocks[1].instructions.empty()) return land(to_second);
    const size_t to_end = add(kJumpUnless, {}, constant(0));
    land(to_second);
    arm(at.blocks[1]);
    land(to_end);
  }

  void encode_for(const Instruction& at) {
    const Block& body = at.blocks[0];
    std::vector<Source> state;  // The counter, and what is carried.
    for (size_t i = 0; i < body.parameters.size(); ++i) {
      state.push_back(sources_[body.parameters[i].index] = compute(kMove, source(at.operands[i == 0 ? 0 : i + 1])));
      if (i > 0) sources_[at.results[i - 1].index] = state.back();
    }
    loops_.push_back({drafts_.size()});
    const size_t top = add(kLeave, {}, state[0], source(at.operands[1]));
    encode(body);
    std::vector<Source> next;
    for (const Value value : body.yields) {
      next.push_back(contains(state, source(value)) ? compute(kMove, source(value)) : source(value));
    }
    for (size_t i = 0; i < next.size(); ++i) add(kMove, state[i + 1], next[i]);
    const size_t end = add(kRepeat, state[0], state[0], constant(at.immediates[0]), {Source::Kind::Place, top});
    land(top);
    // One step longer, since a result may take the register of an operand that ends with its step.
    for (const uint64_t carried : loops_.back().carried) lifetimes_[carried].last = end + 1;
    loops_.pop_back();
  }

  void encode_launch(const Instruction& at) {
    plan_.launches.push_back(
        {static_cast<uint32_t>(drafts_.size()), static_cast<int64_t>(source(at.operands[0]).number)});
    shared_bytes_ = 0;
    const Block& body = at.blocks[0];
    sources_[body.parameters[0].index] = compute(kBlock);
    encode(body);
    if (!body.instructions.empty() && body.instructions.back().opcode == Opcode::Threads) drafts_.pop_back();
    add(kExit);
  }

  /// By variable, which are in the order of their first steps.
  std::optional<std::vector<uint32_t>> assign_registers() const {
    std::vector<uint32_t> registers;
    std::vector<size_t> free_from;  // By register.
    for (const Lifetime& lifetime : lifetimes_) {
      const auto found = std::ranges::find_if(free_from, [&](size_t from) { return from <= lifetime.first; });
      registers.push_back(found - free_from.begin());
      if (registers.back() == kRegisters) return std::nullopt;
      (found == free_from.end() ? free_from.emplace_back() : *found) = lifetime.last;
    }
    return registers;
  }

  const kernel::Function& function_;
  const std::vector<bool> is_data_ = find_data(function_);  // By Value: whether it is used as other than an index.
  std::vector<Source> sources_;                             // By Value. A bound pointer has none.
  std::vector<Draft> drafts_;
  std::vector<Lifetime> lifetimes_;  // By variable.
  std::vector<OpenLoop> loops_;
  int64_t shared_bytes_ = 0;
  bool fits_ = true;
  Plan plan_;
};

}  // namespace

std::optional<Plan> make_plan(const graph::Fusion& fusion) {
  kernel::GridModule lowered = kernel::lower_grids(fusion, call_function);
  kernel::Function& entry = lowered.module.functions[lowered.module.entry];
  kernel::prune(entry);
  std::optional<Plan> plan = Encoder(entry).encode();
  if (plan) plan->scratch_bytes = std::move(lowered.scratch_bytes);
  return plan;
}

}  // namespace hotstart::dispatch::gpu
