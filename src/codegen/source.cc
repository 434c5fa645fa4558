#include "codegen/source.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "base/error.h"
#include "codegen/gpu/function.h"
#include "kernel/opcode.h"

namespace hotstart::codegen {
namespace {

using kernel::Function;
using kernel::FunctionKind;
using kernel::Instruction;
using kernel::Module;
using kernel::Opcode;

/// No compiler can bound a recursion. Every resident thread gets this much, so it cannot be generous.
constexpr int64_t kRecursionStackBytes = 8 << 10;
/// A function of more instructions gains little from inlining.
constexpr size_t kMaxInlinedValues = 150;
/// Of one function, for the kinds of memory that its pointers are into.
constexpr int kMaxInstances = 81;

/// Who calls or launches each function.
std::vector<std::vector<size_t>> callers_of(const Module& module) {
  std::vector<std::vector<size_t>> callers(module.functions.size());
  for (size_t i = 0; i < callers.size(); ++i) {
    walk(module.functions[i].body, [&](const Instruction& at) {
      if (at.opcode == Opcode::Call || at.opcode == Opcode::Launch) callers[at.immediates[0]].push_back(i);
    });
  }
  return callers;
}

std::vector<bool> find_pollers(const Module& module, const std::vector<std::vector<size_t>>& callers) {
  std::vector<bool> polls(callers.size());
  std::vector<size_t> pending;
  for (size_t i = 0; i < callers.size(); ++i) {
    walk(module.functions[i].body, [&](const Instruction& at) {
      if (at.opcode == Opcode::Interrupted) pending.push_back(i);
    });
  }
  while (!pending.empty()) {
    const size_t function = pending.back();
    pending.pop_back();
    if (polls[function]) continue;
    polls[function] = true;
    pending.insert(pending.end(), callers[function].begin(), callers[function].end());
  }
  return polls;
}

/// A device function whose calls lead into a cycle, or null.
const Function* find_recursion(const Module& module, const std::vector<std::vector<size_t>>& callers) {
  std::vector<size_t> open_calls(callers.size());
  for (const std::vector<size_t>& some : callers) {
    for (const size_t caller : some) ++open_calls[caller];
  }
  std::vector<size_t> leaves;
  for (size_t i = 0; i < callers.size(); ++i) {
    if (open_calls[i] == 0) leaves.push_back(i);
  }
  for (size_t next = 0; next < leaves.size(); ++next) {
    for (const size_t caller : callers[leaves[next]]) {
      if (--open_calls[caller] == 0) leaves.push_back(caller);
    }
  }
  for (size_t i = 0; i < callers.size(); ++i) {
    if (open_calls[i] > 0 && module.functions[i].kind == FunctionKind::Device) return &module.functions[i];
  }
  return nullptr;
}

GpuKernelInfo info_of(const Module& module, size_t position, bool takes_interrupt) {
  const Function& function = module.functions[position];
  GpuKernelInfo info{symbol_of(module, position), block_size(function), {}, takes_interrupt};
  for (const kernel::Value value : function.body.parameters) {
    const kernel::Type type = function.type(value);
    info.parameters.insert(
        info.parameters.end(), type.lanes,
        type.pointer ? GpuParameter() : GpuParameter{GpuParameter::Kind::Scalar, size_of(type.element)});
  }
  if (takes_interrupt) info.parameters.emplace_back();
  if (info.parameters.size() > kMaxKernelParameters) {
    invalid({}, "@{} takes {} values, but a GPU's kernel takes at most {}", function.name, info.parameters.size(),
            kMaxKernelParameters);
  }
  return info;
}

}  // namespace

std::string symbol_of(const Module& module, size_t function) {
  // The prefix keeps it from being a keyword or a macro, and the number from being another function's.
  std::string name = module.functions[function].name;
  std::ranges::replace_if(name, [](unsigned char c) { return c > 127 || std::isalnum(c) == 0; }, '_');
  return fmt::format("hs{}_{}", function, name);
}

GpuSource emit_source(const Module& module, GpuLanguage language, const SourceOptions& options) {
  const Dialect& dialect = dialect_of(language);
  const auto callers = callers_of(module);
  GpuSource source;
  if (const Function* recursive = find_recursion(module, callers)) {
    if (language == GpuLanguage::OpenCl) {
      throw Error(StatusCode::Unimplemented, fmt::format("@{}: OpenCL has no recursion", recursive->name));
    }
    source.stack_bytes = kRecursionStackBytes;
  }

  std::map<Instance, std::string> names;
  std::vector<const std::pair<const Instance, std::string>*> line;
  std::vector<int> copies(module.functions.size());
  SourceUnit unit{module, language, find_pollers(module, callers)};
  unit.require = [&](const Instance& instance) {
    const auto [found, is_new] = names.try_emplace(instance);
    if (!is_new) return found->second;
    const int copy = copies[instance.function]++;
    if (copy == kMaxInstances) {
      invalid({}, "@{} is called with over {} mixes of global, shared and private pointers",
              module.functions[instance.function].name, kMaxInstances);
    }
    line.push_back(&*found);
    return found->second = (copy > 0 ? fmt::format("copy{}_", copy) : "") + symbol_of(module, instance.function);
  };
  for (size_t i = 0; i < module.functions.size(); ++i) {
    const Function& function = module.functions[i];
    if (function.kind == FunctionKind::Kernel) source.kernels.push_back(info_of(module, i, unit.takes_interrupt[i]));
    const bool is_wanted = function.kind == FunctionKind::Host     ? !dialect.has_host.empty()
                           : function.kind == FunctionKind::Device ? callers[i].empty()
                                                                   : true;
    if (is_wanted) unit.require({i, std::vector(function.body.parameters.size(), Space::Global)});
  }

  // All prototypes precede all bodies, so the order of definition is free.
  struct Side {
    std::string prototypes, bodies;
  } device, host;
  for (size_t next = 0; next < line.size(); ++next) {  // NOLINT(modernize-loop-convert): printing lengthens the line.
    const auto& [instance, name] = *line[next];
    const Function& function = module.functions[instance.function];
    const FunctionText text = print_function(unit, instance, name);
    std::string head;
    switch (function.kind) {
      case FunctionKind::Host: head = R"(extern "C")"; break;
      case FunctionKind::Kernel: head = fmt::format(fmt::runtime(dialect.kernel), block_size(function)); break;
      case FunctionKind::Device:
        head = options.outlines && function.types.size() > kMaxInlinedValues ? dialect.out_of_line : dialect.device;
        break;
    }
    Side& side = function.kind == FunctionKind::Host ? host : device;
    if (function.kind != FunctionKind::Kernel) side.prototypes += fmt::format("{} {};\n", head, text.declarator);
    side.bodies += fmt::format("\n{} {} {}", head, text.declarator, text.body);
  }
  source.text = fmt::format("{}\n{}{}", dialect.prelude, device.prototypes, device.bodies);
  if (!host.bodies.empty()) {
    source.text +=
        fmt::format("\n#if {}\n{}{}{}#endif\n", dialect.has_host, host_prelude(dialect), host.prototypes, host.bodies);
  }
  return source;
}

}  // namespace hotstart::codegen
