// Compiled scalar ops give the bits of `evaluate`.

#include "codegen/map_kernel.h"
#include "codegen/run_kernel.h"
#include "graph/scalar_samples.h"

namespace hotstart::codegen {
namespace {

using graph::ScalarOp;

constexpr int kRandomSamples = 300;
constexpr int kVectorLanes = 16;

class Array {
 public:
  Array(ElementType type, size_t count) : type_(type), bytes_(count * size_of(type)) {}

  void* data() { return bytes_.data(); }
  void set(size_t i, Scalar value) { std::memcpy(&bytes_[i * size_of(type_)], &value.bits, size_of(type_)); }
  Scalar get(size_t i) const {
    Scalar value{type_};
    std::memcpy(&value.bits, &bytes_[i * size_of(type_)], size_of(type_));
    return value;
  }

 private:
  ElementType type_;
  std::vector<std::byte> bytes_;
};

/// Shuffled, so that rare cases share vectors with usual ones.
std::vector<Array> sample_arrays(ScalarOp op, ElementType type, int64_t& count) {
  return with_type(type, [&]<class T>(T) {
    auto samples = graph::sample_operands<T>(info(op).operands, kRandomSamples);
    std::ranges::shuffle(samples, std::mt19937_64(1));
    count = round_up(std::ssize(samples), kVectorLanes);
    std::vector<Array> arrays;
    for (int k = 0; k < info(op).operands; ++k) {
      const bool is_mask = op == ScalarOp::Select && k == 0;
      Array& array = arrays.emplace_back(is_mask ? ElementType::Bool : type, count);
      for (size_t i = 0; i < samples.size(); ++i) {
        array.set(i, is_mask ? Scalar::of(i % 3 == 0) : Scalar::of(samples[i][k]));
      }
    }
    return arrays;
  });
}

std::vector<ElementType> result_types(const graph::ScalarOpInfo& op, ElementType type) {
  if (!has_type(op.types, type)) return {};
  if (op.typing != graph::Typing::Cast) return {op.typing == graph::Typing::Predicate ? ElementType::Bool : type};
  std::vector<ElementType> results;
  for (const ElementType to : graph::kElementTypes) {
    if (op.op == ScalarOp::Convert || bit_width(to) == bit_width(type)) results.push_back(to);
  }
  return results;
}

/// `arrays` holds the operands and then the result.
void expect_evaluated(const Map& map, const std::vector<Array>& arrays) {
  std::vector<Scalar> operands(arrays.size() - 1);
  for (int64_t i = 0; i < map.count; ++i) {
    for (size_t k = 0; k < operands.size(); ++k) operands[k] = arrays[k].get(i);
    const Scalar expected = graph::evaluate(map.op, map.result, operands);
    const Scalar result = arrays.back().get(i);
    ASSERT_TRUE(graph::same_result(result, expected))
        << graph::describe(map.op, operands)
        << fmt::format(" gives {}:{:#x}, not {:#x}", name_of(map.result), result.bits, expected.bits);
  }
}

class ScalarOps : public IsaTest {
 protected:
  static void check_every_op(ElementType type, int lanes) {
    std::vector<Map> maps;
    std::vector<std::vector<Array>> arrays;
    std::vector<void*> bindings;
    for (const graph::ScalarOpInfo& op : graph::scalar_ops()) {
      for (const ElementType result : result_types(op, type)) {
        Map& map = maps.emplace_back(Map{.op = op.op, .type = type, .result = result});
        arrays.push_back(sample_arrays(op.op, type, map.count));
        arrays.back().emplace_back(result, map.count);
        for (Array& array : arrays.back()) bindings.push_back(array.data());
      }
    }
    const CompiledKernel kernel = compile(map_kernel(maps, lanes), GetParam());
    ASSERT_NE(kernel.entry, nullptr);
    if (!can_run()) return;
    for (const Subnormals mode : {Subnormals::Keep, Subnormals::Flush}) {
      SCOPED_TRACE(mode == Subnormals::Keep ? "keep" : "flush");
      const ScopedSubnormals scoped(mode);
      run_kernel(kernel, bindings);
      for (size_t i = 0; i < maps.size(); ++i) expect_evaluated(maps[i], arrays[i]);
    }
  }
};

TEST_P(ScalarOps, OnScalars) {
  for (const ElementType type : graph::kElementTypes) check_every_op(type, 1);
}

TEST_P(ScalarOps, OnVectors) {
  for (const ElementType type : graph::kElementTypes) {
    check_every_op(type, std::min(kVectorLanes, vector_bytes(GetParam()) / size_of(type)));
  }
}

INSTANTIATE_TEST_SUITE_P(Isas, ScalarOps, every_isa(), isa_name);

/// The opcodes, constants aside, of `op` on a vector and a known integer.
std::vector<kernel::Opcode> opcodes_with_constant(ScalarOp op, int32_t constant) {
  kernel::Module module;
  {
    kernel::Builder builder(module.functions.emplace_back(kernel::Function{.name = "f"}));
    const kernel::Value pointer = builder.parameter(kernel::Type::pointer_to(ElementType::I32));
    const std::array operands{builder.load(pointer, builder.index(0), 8), builder.data(Scalar::of(constant))};
    builder.store(pointer, builder.index(0), kernel::apply(builder, op, ElementType::I32, operands));
  }
  kernel::split_host_device(module);
  std::vector<kernel::Opcode> opcodes;
  for (const kernel::Instruction& instruction : module.functions[0].body.instructions) {
    if (instruction.opcode != kernel::Opcode::Constant) opcodes.push_back(instruction.opcode);
  }
  return opcodes;
}

TEST(ScalarOpsOnConstants, NeedNoGuardsOrLoops) {
  using enum kernel::Opcode;
  EXPECT_EQ(opcodes_with_constant(ScalarOp::ShiftLeft, 3), (std::vector{Load, Shl, Store}));
  EXPECT_EQ(opcodes_with_constant(ScalarOp::ShiftRightArithmetic, 3), (std::vector{Load, Shr, Store}));
  EXPECT_EQ(opcodes_with_constant(ScalarOp::Divide, 7), (std::vector{Load, Div, Store}));
  EXPECT_EQ(opcodes_with_constant(ScalarOp::Remainder, 7), (std::vector{Load, Rem, Store}));
  EXPECT_EQ(opcodes_with_constant(ScalarOp::Power, 3), (std::vector{Load, Mul, Mul, Store}));
}

}  // namespace
}  // namespace hotstart::codegen
