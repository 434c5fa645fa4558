#include "kernel/verify.h"

#include <algorithm>
#include <string>
#include <unordered_set>
#include <utility>

#include "base/check_shape.h"
#include "base/gpu_abi.h"
#include "kernel/opcode.h"
#include "kernel/placement.h"
#include "kernel/text.h"

namespace hotstart::kernel {
namespace {

using enum Opcode;
using Types = std::vector<Type>;

constexpr Type kIndex{ElementType::I64};
constexpr Type kCondition{ElementType::Bool};

std::string spell(const Types& types) {
  std::string text;
  for (const Type type : types) text += (text.empty() ? "" : ", ") + to_string(type);
  return '(' + text + ')';
}

class Verifier {
 public:
  Verifier(const Module& module, Blame blame) : module_(module), blame_(blame) {}

  void verify() {
    if (module_.entry >= module_.functions.size()) invalid({}, "the module has no entry");
    std::unordered_set<std::string_view> names;
    for (const Function& function : module_.functions) {
      function_ = &function;
      blame_.enter(function);
      require(names.insert(function.name).second, "another function has this name");
      check_function();
    }
  }

 private:
  enum class State : uint8_t { Undefined, InScope, OutOfScope };

  [[noreturn]] void fail(std::string_view message) const { blame_.fail(message); }
  void require(bool condition, std::string_view message) const { blame_.require(condition, message); }

  Type type(Value value) const { return function_->type(value); }

  Types types(const Function& function, std::span<const Value> values) const {
    Types result;
    result.reserve(values.size());
    for (const Value value : values) {
      require(value.index < function.types.size(), "a value has no type");
      result.push_back(function.type(value));
    }
    return result;
  }

  void expect(std::string_view what, std::span<const Value> values, const Types& expected) const {
    if (std::equal(values.begin(), values.end(), expected.begin(), expected.end(),
                   [&](Value value, Type wanted) { return type(value) == wanted; })) {
      return;
    }
    fail(fmt::format("expected {} {}, found {}", what, spell(expected), spell(types(*function_, values))));
  }

  void expect_count(std::string_view what, size_t found, size_t expected) const {
    if (found != expected) fail(fmt::format("the number of {} must be {}, not {}", what, expected, found));
  }

  void define(const Values& values) {
    for (const Value value : values) {
      require(value.index < states_.size(), "a value has no type");
      require(states_[value.index] == State::Undefined, "a value is defined twice");
      const Type defined = type(value);
      require(defined.lanes >= 1 && defined.lanes <= (defined.pointer ? 1 : kMaxLanes),
              "a type has too many or no lanes");
      states_[value.index] = State::InScope;
    }
  }

  void use(const Values& values) const {
    for (const Value value : values) {
      require(value.index < states_.size() && states_[value.index] == State::InScope,
              "a value is used outside its scope");
    }
  }

  void check_function() {
    const Block& body = function_->body;
    states_.assign(function_->types.size(), State::Undefined);
    check(body);
    if (function_ == &module_.functions[module_.entry]) {
      require(function_->kind == FunctionKind::Host, "the entry must be a host function");
      require(body.yields.empty(), "the entry returns nothing");
      for (const Value parameter : body.parameters) require(type(parameter).pointer, "the entry takes only pointers");
      require(module_.bindings.empty() || module_.bindings.size() == body.parameters.size(),
              "either all of the entry's parameters are `in` or `out`, or none is");
      for (const Binding& binding : module_.bindings) check_shape(binding.dims);
    }
    require(function_->kind != FunctionKind::Kernel || body.yields.empty(), "a kernel returns nothing");
  }

  void check_shape(const std::vector<int64_t>& dims) const {
    if (dims.size() > kMaxRank) fail(fmt::format("an array has over {} dimensions", kMaxRank));
    for (const int64_t extent : dims) require(extent >= 0, "an array has a negative extent");
    if (has_too_many_elements(dims)) fail(fmt::format("an array has over {} elements", kMaxElements));
  }

  void check(const Block& block) {
    const Blame::Place owner = blame_.here;
    define(block.parameters);
    for (const Instruction& instruction : block.instructions) {
      blame_.enter(instruction);
      use(instruction.operands);
      for (const Block& inner : instruction.blocks) check(inner);
      define(instruction.results);
      check_form(instruction);
      expect("results", instruction.results, results_of(instruction));
    }
    blame_.here = owner;
    use(block.yields);
    for (const Value value : block.parameters) states_[value.index] = State::OutOfScope;
    for (const Instruction& instruction : block.instructions) {
      for (const Value value : instruction.results) states_[value.index] = State::OutOfScope;
    }
  }

  void check_form(const Instruction& at) const {
    const auto is = [&](std::initializer_list<Opcode> opcodes) { return contains(opcodes, at.opcode); };
    expect_count("blocks", at.blocks.size(), is({While, If}) ? 2 : size_t{is({For, Threads, Device})});
    if (is({Constant, Shuffle})) return;
    expect_count("immediates", at.immediates.size(),
                 size_t{is({Alloca, Load, Store, Copy, For, If, Call, Launch, Subroutine, Threads, ThreadAlloca})});
  }

  /// The type of an operand, or of the one result, that must be a scalar or a vector.
  Type data_type(const Values& values, size_t position) const {
    require(position < values.size(),
            &values == &blame_.here.instruction->results ? "it needs a result" : "too few operands");
    require(!type(values[position]).pointer, "expected a scalar or a vector, found a pointer");
    return type(values[position]);
  }

  ElementType pointee(const Values& values) const {
    require(!values.empty() && type(values[0]).pointer, "expected a pointer");
    return type(values[0]).element;
  }

  void expect_block(const Block& block, const Types& parameters, const Types& yields) const {
    expect("block parameters", block.parameters, parameters);
    expect("the block to yield", block.yields, yields);
  }

  /// Checks the operands, and returns the types that the results must have.
  Types results_of(const Instruction& at) const {
    if (is_lanewise(at.opcode)) return {check_lanewise(at)};
    if (is_access(at.opcode)) return check_access(at);
    const auto operands = [&](const Types& expected) { expect("operands", at.operands, expected); };
    switch (at.opcode) {
      case Constant: return {check_constant(at)};
      case Opaque: operands({data_type(at.operands, 0)}); return {type(at.operands[0])};
      case Shuffle: return {check_shuffle(at)};
      case Any: operands({{ElementType::Bool, data_type(at.operands, 0).lanes}}); return {kCondition};
      case Alloca:
      case ThreadAlloca: operands({}); return {check_alloca(at)};
      case Copy:
        operands(Types(2, Type::pointer_to(pointee(at.operands))));
        require(at.immediates[0] >= 0 && at.immediates[0] <= kMaxElements, "the count is out of range");
        return {};
      case For: return check_for(at);
      case While:
        operands({});
        expect_block(at.blocks[0], {}, {kCondition});
        expect_block(at.blocks[1], {}, {});
        return {};
      case If:
        operands({kCondition});
        require(at.immediates[0] == 0 || at.immediates[0] == 1, "the immediate must be 0 or 1");
        for (const Block& arm : at.blocks) expect_block(arm, {}, types(*function_, at.results));
        return types(*function_, at.results);
      case Call: return check_call(at);
      case Launch: check_launch(at); return {};
      case Threads:
        operands({});
        if (at.immediates[0] < 1 || at.immediates[0] > kMaxBlockThreads) {
          fail(fmt::format("a block has 1 to {} threads, not {}", kMaxBlockThreads, at.immediates[0]));
        }
        expect_block(at.blocks[0], {{ElementType::I32}}, {});
        return {};
      case Device:
        operands({kIndex});
        expect_block(at.blocks[0], {kIndex}, {});
        return {};
      case Interrupted: operands({}); return {kCondition};
      case Subroutine: operands({}); return {};
      case BlockId: operands({}); return {kIndex};
      default: UNREACHABLE();
    }
  }

  Type check_constant(const Instruction& at) const {
    expect("operands", at.operands, {});
    const Type result = data_type(at.results, 0);
    if (at.immediates.size() != 1) expect_count("values", at.immediates.size(), result.lanes);
    for (const int64_t bits : at.immediates) {
      require(std::cmp_less_equal(std::bit_width(static_cast<uint64_t>(bits)), bit_width(result.element)),
              "a value does not fit its type");
    }
    return result;
  }

  Type check_lanewise(const Instruction& at) const {
    const OpcodeInfo& op = info(at.opcode);
    expect_count("operands", at.operands.size(), static_cast<size_t>(op.operands));
    const Type last = data_type(at.operands, at.operands.size() - 1);
    if (!graph::has_type(op.types, last.element)) fail(fmt::format("it is not defined for {}", name_of(last.element)));
    const Type mask{ElementType::Bool, last.lanes};
    Types operands(at.operands.size(), last);
    if (at.opcode == Select) operands[0] = mask;
    expect("operands", at.operands, operands);
    if (at.opcode != Convert && at.opcode != Bitcast) return is_comparison(at.opcode) ? mask : last;
    const ElementType to = data_type(at.results, 0).element;
    require(at.opcode == Convert || bit_width(to) == bit_width(last.element), "the types differ in width");
    return {to, last.lanes};
  }

  Type check_shuffle(const Instruction& at) const {
    const ElementType element = data_type(at.operands, 0).element;
    int64_t lanes = 0;
    for (size_t i = 0; i < at.operands.size(); ++i) {
      const Type part = data_type(at.operands, i);
      require(part.element == element, "the parts differ in element type");
      lanes += part.lanes;
    }
    for (const int64_t lane : at.immediates) {
      if (lane < 0 || lane >= lanes) fail(fmt::format("lane {} is not among the {} of the parts", lane, lanes));
    }
    const uint16_t result_lanes = data_type(at.results, 0).lanes;
    expect_count("lanes", at.immediates.size(), result_lanes);
    return {element, result_lanes};
  }

  Type check_alloca(const Instruction& at) const {
    const ElementType element = pointee(at.results);
    require(at.immediates[0] >= 0 && at.immediates[0] <= kMaxElements, "the count is out of range");
    return Type::pointer_to(element);
  }

  Types check_access(const Instruction& at) const {
    const ElementType element = pointee(at.operands);
    const bool stores = at.opcode == Store || at.opcode == Scatter;
    Types operands = {Type::pointer_to(element), kIndex};
    const Type moved{element, (at.opcode == Load ? data_type(at.results, 0) : data_type(at.operands, 2)).lanes};
    if (at.opcode == Gather || at.opcode == Scatter) {
      const bool narrow = type(at.operands[2]).element == ElementType::I32;
      operands.push_back({narrow ? ElementType::I32 : ElementType::I64, moved.lanes});
    }
    if (stores) operands.push_back(moved);
    if (at.operands.size() > operands.size()) {
      operands.push_back(type(at.operands.back()).lanes == 1 ? kCondition : Type{ElementType::Bool, moved.lanes});
    }
    expect("operands", at.operands, operands);
    return stores ? Types() : Types{moved};
  }

  Types check_for(const Instruction& at) const {
    require(at.immediates[0] > 0, "the step must be positive");
    Types carried = types(*function_, at.results);
    Types with_counter = carried;
    with_counter.insert(with_counter.begin(), kIndex);
    expect_block(at.blocks[0], with_counter, carried);
    with_counter.insert(with_counter.begin(), kIndex);
    expect("operands", at.operands, with_counter);
    return carried;
  }

  const Function& callee(const Instruction& at) const {
    require(at.immediates[0] >= 0 && at.immediates[0] < std::ssize(module_.functions), "there is no such function");
    return module_.functions[static_cast<size_t>(at.immediates[0])];
  }

  Types check_call(const Instruction& at) const {
    const Function& target = callee(at);
    expect("operands", at.operands, types(target, target.body.parameters));
    return types(target, target.body.yields);
  }

  void check_launch(const Instruction& at) const {
    const Function& target = callee(at);
    Types operands = types(target, target.body.parameters);
    operands.insert(operands.begin(), kIndex);
    expect("operands", at.operands, operands);
  }

  const Module& module_;
  Blame blame_;
  const Function* function_ = nullptr;
  std::vector<State> states_;  // By Value.
};

}  // namespace

void verify(const Module& module, std::span<const Location> locations) {
  Verifier(module, Blame(locations)).verify();
  check_placement(module, Blame(locations), false);
}

void verify_split(const Module& module) {
  Verifier(module, Blame({})).verify();
  check_placement(module, Blame({}), true);
}

}  // namespace hotstart::kernel
