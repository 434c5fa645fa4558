#include "dispatch/gpu/generic_kernel.h"

#include "base/error.h"
#include "codegen/gpu/dialect.h"
#include "codegen/source.h"
#include "dispatch/gpu/step.h"
#include "kernel/builder.h"
#include "kernel/prune.h"

namespace hotstart::dispatch::gpu {
namespace {

using graph::ScalarOp;
using kernel::Value;

/// Twice the registers, which are most of it. A compiler cannot know what an indirect call needs.
constexpr int64_t kIndirectStackBytes = 2 * kRegisters * sizeof(uint64_t);

/// From three registers to one.
kernel::Function function_for(FunctionId id) {
  const FunctionKey& key = key_of(id);
  const bool converts = key.family == Family::Convert;
  const graph::ScalarOpInfo& op = info(converts ? ScalarOp::Convert : key.op);
  kernel::Function function{name_of(id), kernel::FunctionKind::Device};
  kernel::Builder b(function);
  kernel::Values operands;
  for (int i = 0; i < 3; ++i) {
    const Value bits = b.parameter({ElementType::U64});
    const ElementType type = op.typing == graph::Typing::Select && i == 0 ? ElementType::Bool : key.type;
    if (i >= op.operands) continue;
    operands.push_back(is_float(type) ? b.bitcast(b.convert(bits, unsigned_of_size(size_of(type))), type)
                                      : b.convert(bits, type));
  }
  const ElementType type = converts ? key.to : op.typing == graph::Typing::Predicate ? ElementType::Bool : key.type;
  const Value result = kernel::apply(b, op.op, type, operands);
  function.body.yields = {b.convert(
      type == ElementType::Bool ? result : b.bitcast(result, unsigned_of_size(size_of(type))), ElementType::U64)};
  kernel::prune(function);
  return function;
}

constexpr std::string_view kWalker = R"(
typedef struct {{ u64 address[{addresses}]; }} Table;

#define FIELD(first, bits) ((u32)(step >> (first)) & ((1u << (bits)) - 1))
#define OPERAND(name, i) \
  const u32 name##_field = FIELD({code_bits} + {result_bits} + i * {operand_bits}, {operand_bits}); \
  const u64 name = name##_field < {registers} ? registers[name##_field] : plan[name##_field - {registers}]
#define ACCESSES(T, i) \
  case {load} + i: value = b != 0 ? (({global}T*)table[c])[a] : 0; break; \
  case {load_shared} + i: value = b != 0 ? (({local}T*)(({local}u8*)arrays + c))[a] : 0; break; \
  case {store} + i: (({global}T*)table[c])[a] = (T)b; continue; \
  case {store_shared} + i: (({local}T*)(({local}u8*)arrays + c))[a] = (T)b; continue;

// Returns the place after the next barrier, or 0 at the end.
{walk} u32 walk(const {global}u64* plan, u32 place, u64* registers, const {local}u64* table, {local}u64* arrays,
    u32 thread, u32 block) {{
  for (;;) {{
    const u64 step = plan[place++];
    const u32 code = FIELD(0, {code_bits});
    OPERAND(a, 0);
    OPERAND(b, 1);
    OPERAND(c, 2);
    u64 value;
    switch (code) {{
      case {exit}: return 0;
      case {barrier_code}: return place;
      case {jump_unless}: if (a == 0) place = (u32)c; continue;
      case {leave}: if ((i64)a >= (i64)b) place = (u32)c; continue;
      case {repeat}: value = a + b; place = (u32)c; break;
      case {thread_code}: value = thread; if (value >= a) place = (u32)c; break;
      case {block_code}: value = block; break;
      ACCESSES(u8, 0) ACCESSES(u16, 1) ACCESSES(u32, 2) ACCESSES(u64, 3)
{calls}    }}
    registers[FIELD({code_bits}, {result_bits})] = value;
  }}
}}

{kernel} {name}(const {global}u64* plan, u32 place, const Table given) {{
  {shared} u64 table[{addresses}];
  {shared} u64 arrays[{array_words}];
  u64 registers[{registers}];
  registers[0] = 0;
  if ({thread_id} < {addresses}) table[{thread_id}] = given.address[{thread_id}];
  do {{
    {barrier}
    place = walk(plan, place, registers, table, arrays, (u32){thread_id}, (u32){block_id});
  }} while (place != 0);
}}
)";

}  // namespace

void check_calls(GpuLanguage language, Calls calls) {
  if (language == GpuLanguage::OpenCl && calls == Calls::Indirect) {
    throw Error(StatusCode::Unimplemented,
                "OpenCL has no function pointers, so calls must be 'direct', not 'indirect'");
  }
}

GpuSource generic_kernel_outline(Calls calls) {
  using enum GpuParameter::Kind;
  return {.kernels = {{calls == Calls::Direct ? "generic_direct" : "generic_indirect",
                       kMaxBlockThreads,
                       {{Address, 8}, {Scalar, 4}, {Table, 8 * kTableAddresses}}}},
          .stack_bytes = calls == Calls::Indirect ? kIndirectStackBytes : 0};
}

GpuSource generic_kernel_source(GpuLanguage language, Calls calls) {
  check_calls(language, calls);
  kernel::Module module;
  std::string cases;
  std::string table;
  for (size_t number = 0; number < function_count(); ++number) {
    const auto id = static_cast<FunctionId>(number);
    const FunctionKey& key = key_of(id);
    if ((key.family != Family::Apply && key.family != Family::Convert) || serving_key(key) != key) {
      table += "  nullptr,\n";
      continue;
    }
    module.functions.push_back(function_for(id));
    const std::string symbol = codegen::symbol_of(module, module.functions.size() - 1);
    cases += fmt::format("      case {}: value = {}(a, b, c); break;\n", code_of(key), symbol);
    table += fmt::format("  {},\n", symbol);
  }

  const bool is_direct = calls == Calls::Direct;
  const bool is_opencl = language == GpuLanguage::OpenCl;
  const codegen::Dialect& dialect = codegen::dialect_of(language);
  GpuSource source = generic_kernel_outline(calls);
  source.text = codegen::emit_source(module, language, {.outlines = is_direct}).text;
  if (is_direct) {
    cases += "      default: value = a;\n";
  } else {
    source.text +=
        fmt::format("\ntypedef u64 (*Function)(u64, u64, u64);\n__device__ Function functions[] = {{\n{}}};\n", table);
    cases = fmt::format("      case {}: value = a; break;\n      default: value = functions[code - {}](a, b, c);\n",
                        +kMove, +kFirstFunction);
  }
  using fmt::arg;
  source.text += fmt::format(
      kWalker, arg("addresses", kTableAddresses), arg("array_words", kPlanSharedBytes / 8),
      arg("registers", kRegisters), arg("code_bits", kCodeBits), arg("result_bits", kResultBits),
      arg("operand_bits", kOperandBits), arg("exit", +kExit), arg("barrier_code", +kBarrier),
      arg("jump_unless", +kJumpUnless), arg("leave", +kLeave), arg("repeat", +kRepeat), arg("thread_code", +kThread),
      arg("block_code", +kBlock), arg("load", +kLoad), arg("load_shared", +kLoadShared), arg("store", +kStore),
      arg("store_shared", +kStoreShared), arg("calls", cases), arg("name", source.kernels[0].name),
      arg("kernel", fmt::format(fmt::runtime(dialect.kernel), kMaxBlockThreads)),
      // Inlined, it lets a GPU's compiler see which memory is shared. One for a CPU would copy it for each barrier.
      arg("walk", is_opencl ? dialect.out_of_line : "static __device__ __forceinline__"),
      arg("global", is_opencl ? "__global " : ""), arg("local", is_opencl ? "__local " : ""),
      arg("shared", dialect.shared), arg("barrier", dialect.barrier), arg("thread_id", dialect.thread_id),
      arg("block_id", dialect.block_id));
  return source;
}

}  // namespace hotstart::dispatch::gpu
