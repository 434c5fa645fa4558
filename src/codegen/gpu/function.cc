// One function as C. Each lane of a vector is a variable of its own, since a GPU's threads have no vector registers.

#include "codegen/gpu/function.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "kernel/opcode.h"
#include "kernel/threads_to_loops.h"

namespace hotstart::codegen {
namespace {

using kernel::Block;
using kernel::FunctionKind;
using kernel::Instruction;
using kernel::Opcode;
using kernel::Type;
using kernel::Value;
using kernel::Values;
using Names = std::vector<std::string>;

/// The word is in the host's memory, a microsecond away.
constexpr int kPollPeriod = 1024;
/// Aligning only such shared arrays keeps the padding small.
constexpr int64_t kMinAlignedBytes = 256;

bool returns_value(const kernel::Function& function) {
  return function.body.yields.size() == 1 && function.type(function.body.yields[0]).lanes == 1;
}

bool has_threads(const Instruction& at) {
  return at.opcode == Opcode::Threads ||
         std::ranges::any_of(at.blocks, [](const Block& block) { return kernel::threads_of(block) > 0; });
}

/// By Value: whether it is used as other than the pointer of an access.
std::vector<bool> find_passed_on(const kernel::Function& function) {
  std::vector<bool> is_passed_on(function.types.size());
  const auto mark = [&](std::span<const Value> values) {
    for (const Value value : values) is_passed_on[value.index] = true;
  };
  walk(function.body, [&](const Instruction& at) {
    if (!is_access(at.opcode)) mark(at.operands);
    for (const Block& block : at.blocks) mark(block.yields);
  });
  return is_passed_on;
}

class Printer {
 public:
  Printer(const SourceUnit& unit, const Instance& instance)
      : unit_(unit),
        instance_(instance),
        function_(unit.module.functions[instance.function]),
        dialect_(dialect_of(unit.language)),
        is_host_(function_.kind == FunctionKind::Host),
        spelling_(is_host_ ? GpuLanguage::Hip : unit.language),
        threads_(block_size(function_)),
        is_passed_on_(find_passed_on(function_)),
        lanes_(function_.types.size()),
        spaces_(function_.types.size()),
        is_private_(function_.types.size()),
        is_shared_code_(kernel::threads_of(function_.body) > 0) {}

  FunctionText print(const std::string& name) && {
    const Block& body = function_.body;
    Names parameters;
    for (size_t i = 0; i < body.parameters.size(); ++i) {
      const Value value = body.parameters[i];
      spaces_[value.index] = instance_.spaces[i];
      // OpenCL's kernels take no `bool`.
      const bool as_byte =
          function_.kind == FunctionKind::Kernel && type(value).element == ElementType::Bool && !type(value).pointer;
      for (const std::string& lane : name_lanes(value)) {
        parameters.push_back(fmt::format("{} {}", as_byte ? "u8" : c_type_of(value), lane));
      }
    }
    print(body);
    for (const Value value : body.yields) {
      if (spaces_[value.index] != Space::Global) refuse("return a pointer to shared or private memory");
      for (const std::string& lane : lanes_[value.index]) {
        if (returns_value(function_)) {
          line("return {};", lane);
          continue;
        }
        line("*result{} = {};", parameters.size(), lane);
        parameters.push_back(fmt::format("{}* result{}", c_type_of(value), parameters.size()));
      }
    }
    if (unit_.takes_interrupt[instance_.function]) {
      parameters.push_back("const volatile " + c_pointer_type(unit_.language, ElementType::U32, Space::Global) +
                           " interrupt");
    }
    if (is_host_) parameters.push_back(fmt::format("{}Stream_t stream", dialect_.runtime));
    const std::string result = function_.kind == FunctionKind::Kernel ? ""
                               : returns_value(function_)             ? c_type_of(body.yields[0]) + ' '
                                                                      : "void ";
    if (parameters.empty()) parameters.emplace_back("void");
    return {fmt::format("{}{}({})", result, name, fmt::join(parameters, ", ")), "{\n" + arrays_ + text_ + "}\n"};
  }

 private:
  Type type(Value value) const { return function_.type(value); }
  const std::string& scalar(Value value) const { return lanes_[value.index][0]; }

  std::string c_type_of(Value value) const {
    const Type own = type(value);
    return own.pointer ? c_pointer_type(unit_.language, own.element, spaces_[value.index])
                       : std::string(c_type(own.element));
  }

  [[noreturn]] void refuse(std::string_view what) const {
    throw Error(StatusCode::Unimplemented,
                fmt::format("@{}: {} cannot {}", function_.name,
                            unit_.language == GpuLanguage::OpenCl ? "OpenCL" : "a GPU", what));
  }

  template <class... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    text_.append(indent_, ' ');
    fmt::format_to(std::back_inserter(text_), format, std::forward<Arguments>(arguments)...);
    text_ += '\n';
  }

  const Names& name_lanes(Value value) {
    Names& names = lanes_[value.index];
    const int lanes = type(value).lanes;
    for (int i = 0; i < lanes; ++i) {
      names.push_back(lanes == 1 ? fmt::format("v{}", value.index) : fmt::format("v{}_{}", value.index, i));
    }
    return names;
  }

  template <class Lane>
  void define(Value value, const Lane& lane) {
    const Names& names = name_lanes(value);
    for (size_t i = 0; i < names.size(); ++i) line("const {} {} = {};", c_type_of(value), names[i], lane(i));
  }

  void declare(const Values& values) {
    for (const Value value : values) line("{} {};", c_type_of(value), fmt::join(name_lanes(value), ", "));
  }

  /// As if all at once.
  void assign(const Values& to, const Values& from) {
    Names targets;
    for (size_t i = 0; i < to.size(); ++i) {
      if (spaces_[to[i].index] != spaces_[from[i].index])
        refuse("choose between pointers to different kinds of memory");
      for (size_t lane = 0; lane < lanes_[to[i].index].size(); ++lane) {
        const std::string& target = lanes_[to[i].index][lane];
        line("{} const next_{} = {};", c_type_of(to[i]), target, lanes_[from[i].index][lane]);
        targets.push_back(target);
      }
    }
    for (const std::string& target : targets) line("{0} = next_{0};", target);
  }

  void print(const Block& block, const Values& yields_to = {}) {
    indent_ += 2;
    const bool was_around_threads = is_around_threads_;
    for (const Instruction& instruction : block.instructions) {
      is_around_threads_ = is_shared_code_ && has_threads(instruction);
      if (is_around_threads_ && has_open_loads_) print_barrier();
      print(instruction);
    }
    is_around_threads_ = was_around_threads;
    // A loop goes round again, and the other arm of a branch starts afresh.
    if (is_around_threads_ && has_open_loads_) print_barrier();
    if (!yields_to.empty()) assign(yields_to, block.yields);
    if (&block != &function_.body) indent_ -= 2;
  }

  void print(const Instruction& at) {
    using enum Opcode;
    if (is_lanewise(at.opcode)) return print_lanewise(at);
    if (is_access(at.opcode)) return print_access(at);
    switch (at.opcode) {
      case Constant:
        for (size_t i = 0; i < type(at.results[0]).lanes; ++i) {
          lanes_[at.results[0].index].push_back(c_literal(spelling_, lane_of(at, type(at.results[0]).element, i)));
        }
        break;
      case Opaque: print_opaque(at); break;
      case Shuffle: {
        const Names all = flatten(at.operands);
        for (const int64_t lane : at.immediates) lanes_[at.results[0].index].push_back(all[lane]);
        break;
      }
      case Any:
        define(at.results[0], [&](size_t) { return fmt::to_string(fmt::join(flatten(at.operands), " | ")); });
        break;
      case Alloca:
      case ThreadAlloca: print_array(at); break;
      case Copy:
        line(fmt::runtime(is_host_ ? "copy_elements({0}, {1}, {2}, stream);"
                                   : "for (i64 i = 0; i < {2}; ++i) {0}[i] = {1}[i];"),
             scalar(at.operands[0]), scalar(at.operands[1]), at.immediates[0]);
        break;
      case For: print_for(at); break;
      case While: print_while(at); break;
      case If: print_if(at); break;
      case Call: print_call(at); break;
      case Launch: print_launch(at); break;
      case Threads: print_threads(at); break;
      case Interrupted: print_interrupted(at); break;
      case BlockId: define(at.results[0], [&](size_t) { return fmt::format("(i64){}", dialect_.block_id); }); break;
      case Subroutine: refuse("run a subroutine");
      default: UNREACHABLE();
    }
  }

  Names flatten(std::span<const Value> values) const {
    Names all;
    for (const Value value : values) all.insert(all.end(), lanes_[value.index].begin(), lanes_[value.index].end());
    return all;
  }

  void print_lanewise(const Instruction& at) {
    Names operands(at.operands.size());
    define(at.results[0], [&](size_t lane) {
      for (size_t i = 0; i < operands.size(); ++i) operands[i] = lanes_[at.operands[i].index][lane];
      return c_expression(spelling_, at.opcode, type(at.operands.back()).element, type(at.results[0]).element,
                          operands);
    });
  }

  void print_opaque(const Instruction& at) {
    define(at.results[0], [&](size_t lane) {
      std::string hidden = fmt::format("hidden{}_{}", at.results[0].index, lane);
      line("HS_OPAQUE {} {} = {};", c_type_of(at.results[0]), hidden, lanes_[at.operands[0].index][lane]);
      return hidden;
    });
  }

  std::string shared() const { return fmt::format("{} ", dialect_.shared); }

  void print_array(const Instruction& at) {
    const Value pointer = at.results[0];
    const bool is_shared = is_shared_code_ && at.opcode == Opcode::Alloca;
    if (unit_.language == GpuLanguage::OpenCl) spaces_[pointer.index] = is_shared ? Space::Shared : Space::Private;
    const std::string_view element = c_memory_type(type(pointer).element);
    const std::string& name = name_lanes(pointer)[0];
    const int64_t count = std::max<int64_t>(at.immediates[0], 1);
    if (is_host_ && is_passed_on_[pointer.index]) {
      arrays_ += fmt::format("  const DeviceArray array_{0}({2} * sizeof({1}), stream);\n", name, element, count);
      arrays_ += fmt::format("  {1}* const {0} = ({1}*)array_{0}.data;\n", name, element);
      return;
    }
    // A wide access needs it.
    const bool aligns = is_shared && dialect_.has_packs && count * size_of(type(pointer).element) >= kMinAlignedBytes;
    arrays_ += fmt::format("  {}{} {}[{}]{};\n", is_shared ? shared() : "", element, name, count,
                           aligns ? " __attribute__((aligned(16)))" : "");
    is_private_[pointer.index] = !is_shared;
  }

  void print_access(const Instruction& at) {
    const kernel::Access access = access_of(at);
    const Value moved = access.stored.valid() ? access.stored : at.results[0];
    const auto [element, lanes, is_pointer] = type(moved);
    const std::string_view stored_type = c_memory_type(element);
    const bool is_private = is_private_[access.pointer.index];
    const bool is_remote = is_host_ && !is_private;
    has_open_loads_ |= is_shared_code_;
    // A private array stays in registers only if its address is not looked at.
    if ((lanes == 2 || lanes == 4) && lanes * size_of(element) <= 16 && access.stride == 1 && !access.mask.valid() &&
        dialect_.has_packs && !is_host_ && !is_private) {
      const std::string address = fmt::format("{} + {}", scalar(access.pointer), scalar(access.base));
      if (access.stored.valid()) {
        return line("HS_STORE({0}, {1}, {2}, ({0}){3});", stored_type, lanes, address,
                    fmt::join(lanes_[moved.index], fmt::format(", ({})", stored_type)));
      }
      line("HS_LOAD({}, {}, pack{}, {});", stored_type, lanes, moved.index, address);
      return define(moved, [&](size_t lane) { return fmt::format("pack{}.lane[{}]", moved.index, lane); });
    }
    const auto place = [&](size_t lane) {
      const auto step = static_cast<int64_t>(static_cast<uint64_t>(access.stride) * lane);
      const std::string offset = access.offsets.valid() ? " + " + lanes_[access.offsets.index][lane]
                                 : step != 0            ? " + " + c_literal(spelling_, Scalar::of(step))
                                                        : "";
      return fmt::format("{}[{}{}]", scalar(access.pointer), scalar(access.base), offset);
    };
    const auto mask = [&](size_t lane) { return lanes_[access.mask.index][type(access.mask).lanes > 1 ? lane : 0]; };
    if (!access.stored.valid()) {
      return define(moved, [&](size_t lane) {
        std::string loaded = is_remote ? fmt::format("load_element(&{}, stream)", place(lane)) : place(lane);
        return access.mask.valid() ? fmt::format("{} ? {} : 0", mask(lane), loaded) : loaded;
      });
    }
    for (size_t lane = 0; lane < lanes; ++lane) {
      line(fmt::runtime(is_remote ? "{}store_element(&{}, {}, stream);" : "{}{} = {};"),
           access.mask.valid() ? fmt::format("if ({}) ", mask(lane)) : "", place(lane), lanes_[moved.index][lane]);
    }
  }

  void print_for(const Instruction& at) {
    const Block& body = at.blocks[0];
    const Values initial(at.operands.begin() + 2, at.operands.end());
    for (size_t i = 0; i < initial.size(); ++i) {
      const Value result = at.results[i];
      const Value current = body.parameters[i + 1];
      spaces_[result.index] = spaces_[current.index] = spaces_[initial[i].index];
      const Names& names = lanes_[current.index] = name_lanes(result);
      for (size_t lane = 0; lane < names.size(); ++lane) {
        line("{} {} = {};", c_type_of(result), names[lane], lanes_[initial[i].index][lane]);
      }
    }
    line("for (i64 {0} = {1}; {0} < {2}; {0} += {3}) {{", name_lanes(body.parameters[0])[0], scalar(at.operands[0]),
         scalar(at.operands[1]), at.immediates[0]);
    print(body, at.results);
    line("}}");
  }

  void print_while(const Instruction& at) {
    line("for (;;) {{");
    print(at.blocks[0]);
    line("  if (!{}) break;", scalar(at.blocks[0].yields[0]));
    print(at.blocks[1]);
    line("}}");
  }

  /// The first arm comes first, as it tells what the results point into.
  void print_if(const Instruction& at) {
    std::string before = std::exchange(text_, {});
    print(at.blocks[0]);
    std::swap(before, text_);
    for (size_t i = 0; i < at.results.size(); ++i) spaces_[at.results[i].index] = spaces_[at.blocks[0].yields[i].index];
    declare(at.results);
    line("if ({}) {{", scalar(at.operands[0]));
    text_ += before;
    indent_ += 2;
    assign(at.results, at.blocks[0].yields);
    indent_ -= 2;
    if (!at.results.empty() || !at.blocks[1].instructions.empty()) {
      line("}} else {{");
      print(at.blocks[1], at.results);
    }
    line("}}");
  }

  Instance instance_for(const Instruction& at, std::span<const Value> arguments) const {
    Instance callee{static_cast<size_t>(at.immediates[0])};
    for (const Value argument : arguments) callee.spaces.push_back(spaces_[argument.index]);
    return callee;
  }

  void print_call(const Instruction& at) {
    const Instance callee = instance_for(at, at.operands);
    const bool is_direct = returns_value(unit_.module.functions[callee.function]);
    Names arguments = flatten(at.operands);
    declare(at.results);
    if (!is_direct) {
      for (const std::string& lane : flatten(at.results)) arguments.push_back('&' + lane);
    }
    if (unit_.takes_interrupt[callee.function]) arguments.emplace_back("interrupt");
    if (is_host_) arguments.emplace_back("stream");
    line("{}{}({});", is_direct ? scalar(at.results[0]) + " = " : "", unit_.require(callee),
         fmt::join(arguments, ", "));
  }

  void print_launch(const Instruction& at) {
    const auto operands = std::span(at.operands).subspan(1);
    const Instance callee = instance_for(at, operands);
    Names arguments = flatten(operands);
    if (unit_.takes_interrupt[callee.function]) arguments.emplace_back("interrupt");
    line("if ({0} > 0) {1}<<<grid_of({0}), {2}, 0, stream>>>({3});", scalar(at.operands[0]), unit_.require(callee),
         block_size(unit_.module.functions[callee.function]), fmt::join(arguments, ", "));
  }

  void print_threads(const Instruction& at) {
    const std::string& thread = name_lanes(at.blocks[0].parameters[0])[0];
    if (at.immediates[0] < threads_) {
      line("if ({} < {}) {{", dialect_.thread_id, at.immediates[0]);
    } else {
      line("{{");
    }
    line("  const i32 {} = (i32){};", thread, dialect_.thread_id);
    is_shared_code_ = false;
    print(at.blocks[0]);
    is_shared_code_ = true;
    line("}}");
    if (&at != &function_.body.instructions.back()) print_barrier();
  }

  void print_barrier() {
    line("{}", dialect_.barrier);
    has_open_loads_ = false;
  }

  void print_interrupted(const Instruction& at) {
    const std::string word = is_host_ ? "load_element((const u32*)interrupt, stream)" : "*interrupt";
    const std::string_view id = is_shared_code_ ? "_by_block" : "";
    if (!std::exchange(is_shared_code_ ? block_polls_ : thread_polls_, true)) {
      arrays_ += fmt::format("  u32 polls{0} = 0;\n  {1}u8 asked{0};\n", id, is_shared_code_ ? shared() : "");
    }
    line("if (polls{}++ % {} == 0) {{", id, kPollPeriod);
    indent_ += 2;
    if (is_shared_code_) {
      // Threads that each read the word could disagree, and miss a barrier.
      line("{}", dialect_.barrier);
      line("if ({} == 0) asked{} = {} != 0;", dialect_.thread_id, id, word);
      line("{}", dialect_.barrier);
    } else {
      line("asked{} = {} != 0;", id, word);
    }
    indent_ -= 2;
    line("}}");
    define(at.results[0], [&](size_t) { return fmt::format("asked{}", id); });
  }

  const SourceUnit& unit_;
  const Instance& instance_;
  const kernel::Function& function_;
  const Dialect& dialect_;
  const bool is_host_;
  const GpuLanguage spelling_;
  const int threads_;
  const std::vector<bool> is_passed_on_;
  std::vector<Names> lanes_;      // By Value: a name or a literal for each lane.
  std::vector<Space> spaces_;     // By Value.
  std::vector<bool> is_private_;  // By Value: whether it is an array on the stack.
  std::string arrays_, text_;
  size_t indent_ = 0;
  bool is_shared_code_;             // In a kernel that has Threads, and outside them.
  bool is_around_threads_ = false;  // Whether the instruction being printed has Threads.
  /// Whether shared code has loaded since the last barrier. No thread may overwrite what a slower one has yet to load.
  bool has_open_loads_ = false;
  bool block_polls_ = false, thread_polls_ = false;  // Whether their variables have been declared.
};

}  // namespace

int block_size(const kernel::Function& function) {
  return static_cast<int>(std::max<int64_t>(kernel::threads_of(function.body), 1));
}

FunctionText print_function(const SourceUnit& unit, const Instance& instance, const std::string& name) {
  return Printer(unit, instance).print(name);
}

}  // namespace hotstart::codegen
