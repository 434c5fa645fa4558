#include "runtime/gpu/host_function.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <utility>

#include "base/cpu.h"
#include "base/trace.h"
#include "kernel/fold.h"
#include "kernel/opcode.h"
#include "kernel/program.h"
#include "runtime/gpu/kernels_by_function.h"

namespace hotstart::runtime::gpu {
namespace {

using kernel::Block;
using kernel::Instruction;
using kernel::Opcode;
using kernel::Value;

/// Of calls and blocks together, each of which takes some of this thread's stack.
constexpr int kMaxDepth = 1000;
/// A loop of launches waits for the device this often, which bounds the memory of the work that is queued.
constexpr int kMaxQueuedSteps = 4096;

struct Program {
  kernel::Module module;
  hal::gpu::Kernels kernels;  // By function.
  /// Work that once depended on nothing but the addresses always does.
  std::atomic<bool> is_settled = false;
};

/// A binding, or an Alloca, which stays on the host until the device needs it.
struct Array {
  ElementType element = ElementType::Bool;
  int64_t count = 0;
  std::byte* device = nullptr;
  std::vector<std::byte> host;  // Empty until the host touches it.

  int64_t bytes() const { return count * size_of(element); }
};

/// What a Value holds.
struct Datum {
  std::vector<Scalar> lanes;
  Array* array = nullptr;
};
using Data = std::vector<Datum>;

class Interpreter {
 public:
  Interpreter(const Program& program, hal::gpu::Context& context) : program_(program), context_(context) {}

  /// Returns whether the work followed from the addresses alone.
  bool run() && {
    const kernel::Module& module = program_.module;
    std::vector<Array> bindings(module.bindings.size());
    Data arguments;
    for (size_t i = 0; i < bindings.size(); ++i) {
      const TensorType type = type_of_binding(module, i);
      bindings[i] = {type.element, product(type.shape), static_cast<std::byte*>(context_.bindings[i])};
      arguments.push_back({.array = &bindings[i]});
    }
    call(module.entry, std::move(arguments));
    return !has_asked_;
  }

 private:
  struct Frame {
    const kernel::Function* function = nullptr;
    Data values;
  };

  Datum& operator[](Value value) { return frame_.values[value.index]; }
  int64_t integer(Value value) { return (*this)[value].lanes[0].to_int(); }

  Data get(std::span<const Value> values) {
    Data data;
    data.reserve(values.size());
    for (const Value value : values) data.push_back((*this)[value]);
    return data;
  }

  void set(std::span<const Value> values, Data data) {
    for (size_t i = 0; i < values.size(); ++i) (*this)[values[i]] = std::move(data[i]);
  }

  [[noreturn]] void fail(const Instruction& at, std::string_view message) const {
    invalid({}, "{} in @{}: {}", info(at.opcode).name, frame_.function->name, message);
  }

  Data call(size_t callee, Data arguments) {
    const kernel::Function& function = program_.module.functions[callee];
    Frame caller = std::exchange(frame_, {&function, Data(function.types.size())});
    Data results = run(function.body, std::move(arguments));
    frame_ = std::move(caller);
    return results;
  }

  Data run(const Block& block, Data arguments = {}) {
    if (context_.is_interrupted()) throw Error(StatusCode::Cancelled, "the execution was cancelled");
    if (++depth_ > kMaxDepth) {
      throw Error(StatusCode::ResourceExhausted, fmt::format("@{}: the host's calls and blocks nest deeper than {}",
                                                             frame_.function->name, kMaxDepth));
    }
    set(block.parameters, std::move(arguments));
    for (const Instruction& at : block.instructions) set(at.results, run(at));
    --depth_;
    return get(block.yields);
  }

  Data run(const Instruction& at) {
    using enum Opcode;
    if (at.opcode <= Any) return {{compute(at)}};
    if (is_access(at.opcode)) return {{access(at)}};
    switch (at.opcode) {
      case Alloca: return {{.array = &allocate(at)}};
      case Copy: copy(at); return {};
      case For: return run_for(at);
      case While:
        while (run(at.blocks[0])[0].lanes[0].bits != 0) run(at.blocks[1]);
        return {};
      case If: return run(at.blocks[integer(at.operands[0]) != 0 ? 0 : 1]);
      case Call: return call(static_cast<size_t>(at.immediates[0]), get(at.operands));
      case Interrupted: has_asked_ = true; return {{{Scalar::of(context_.is_interrupted())}}};
      case Launch: launch(at); return {};
      default: UNREACHABLE();
    }
  }

  Data run_for(const Instruction& loop) {
    Data carried = get(std::span(loop.operands).subspan(2));
    const int64_t end = integer(loop.operands[1]);
    for (int64_t i = integer(loop.operands[0]); i < end;) {
      carried.insert(carried.begin(), Datum{{Scalar::of(i)}});
      carried = run(loop.blocks[0], std::move(carried));
      if (__builtin_add_overflow(i, loop.immediates[0], &i)) break;
    }
    return carried;
  }

  std::vector<Scalar> lanes_of(std::span<const Value> values) {
    std::vector<Scalar> all;
    for (const Value value : values) all.insert(all.end(), (*this)[value].lanes.begin(), (*this)[value].lanes.end());
    return all;
  }

  std::vector<Scalar> compute(const Instruction& at) {
    const kernel::Type type = frame_.function->type(at.results[0]);
    const std::vector<Scalar> given = lanes_of(at.operands);
    const auto lane = [&](size_t i) {
      switch (at.opcode) {
        case Opcode::Constant: return lane_of(at, type.element, i);
        case Opcode::Opaque: return given[i];
        case Opcode::Shuffle: return given[at.immediates[i]];
        case Opcode::Any: return Scalar::of(contains(given, Scalar::of(true)));
        default: break;
      }
      std::vector<Scalar> operands;
      for (size_t next = i; next < given.size(); next += type.lanes) operands.push_back(given[next]);
      const std::optional<Scalar> result = evaluate(at.opcode, type.element, operands);
      if (!result) fail(at, "the divisor is zero");
      return *result;
    };
    std::vector<Scalar> lanes(type.lanes);
    for (size_t i = 0; i < lanes.size(); ++i) lanes[i] = lane(i);
    return lanes;
  }

  /// As on a stack, the next visit at this depth gets the same memory. The device's work is in order, so that is safe.
  Array& allocate(const Instruction& at) {
    const Array fresh{frame_.function->type(at.results[0]).element, at.immediates[0]};
    return allocas_.try_emplace({&at, depth_}, fresh).first->second;
  }

  std::byte* on_device(Array& array) {
    if (array.device != nullptr) return array.device;
    array.device = static_cast<std::byte*>(context_.scratch(std::max<int64_t>(array.bytes(), 1)));
    if (!array.host.empty()) waiting().write(array.device, array.host);
    return array.device;
  }

  static std::byte* on_host(Array& array) {
    array.host.resize(static_cast<size_t>(array.bytes()));
    return array.host.data();
  }

  hal::gpu::Context& waiting() {
    has_asked_ = true;
    queued_ = 0;
    return context_;
  }

  void add(hal::gpu::Step step) {
    context_.add(std::move(step));
    if (++queued_ == kMaxQueuedSteps) waiting().synchronise();
  }

  void check_index(const Instruction& at, const Array& array, int64_t index) const {
    if (index < 0 || index >= array.count) fail(at, fmt::format("{} is outside an array of {}", index, array.count));
  }

  /// Returns the lanes that were loaded or stored.
  std::vector<Scalar> access(const Instruction& at) {
    const kernel::Access access = access_of(at);
    Array& array = *(*this)[access.pointer].array;
    const bool stores = access.stored.valid();
    std::vector<Scalar> lanes = stores ? (*this)[access.stored].lanes
                                       : std::vector(frame_.function->type(at.results[0]).lanes, Scalar{array.element});
    for (size_t i = 0; i < lanes.size(); ++i) {
      if (access.mask.valid()) {
        const std::vector<Scalar>& mask = (*this)[access.mask].lanes;
        if (mask[i % mask.size()].bits == 0) continue;
      }
      const uint64_t offset = access.offsets.valid() ? static_cast<uint64_t>((*this)[access.offsets].lanes[i].to_int())
                                                     : i * static_cast<uint64_t>(access.stride);
      const auto index = static_cast<int64_t>(static_cast<uint64_t>(integer(access.base)) + offset);
      check_index(at, array, index);
      move_element(array, index, lanes[i], stores);
    }
    return lanes;
  }

  void move_element(Array& array, int64_t index, Scalar& lane, bool stores) {
    const auto bytes = std::as_writable_bytes(std::span(&lane.bits, 1)).first(size_of(array.element));
    std::byte* place = (array.device != nullptr ? array.device : on_host(array)) + index * std::ssize(bytes);
    if (array.device == nullptr) {
      std::memcpy(stores ? place : bytes.data(), stores ? bytes.data() : place, bytes.size());
    } else if (stores) {
      waiting().write(place, bytes);
    } else {
      waiting().read(bytes, place);
    }
    if (array.element == ElementType::Bool) lane = Scalar::of(lane.bits != 0);
  }

  void copy(const Instruction& at) {
    Array& to = *(*this)[at.operands[0]].array;
    Array& from = *(*this)[at.operands[1]].array;
    const int64_t bytes = at.immediates[0] * size_of(to.element);
    if (bytes == 0 || &to == &from) return;
    check_index(at, to, at.immediates[0] - 1);
    check_index(at, from, at.immediates[0] - 1);
    if (to.device == nullptr && from.device == nullptr) {
      std::memcpy(on_host(to), on_host(from), static_cast<size_t>(bytes));
    } else {
      add(hal::gpu::Transfer{on_device(to), on_device(from), bytes});
    }
  }

  void launch(const Instruction& at) {
    hal::gpu::Launch launch{program_.kernels[at.immediates[0]], integer(at.operands[0])};
    if (launch.blocks <= 0) return;
    if (launch.blocks > INT32_MAX)
      fail(at, fmt::format("{} blocks are more than a GPU's {}", launch.blocks, INT32_MAX));
    for (const Datum& argument : get(std::span(at.operands).subspan(1))) {
      if (argument.array != nullptr) launch.words.push_back(hal::gpu::word_of(on_device(*argument.array)));
      for (const Scalar lane : argument.lanes) launch.words.push_back(lane.bits);
    }
    if (launch.kernel->info().takes_interrupt) launch.words.push_back(hal::gpu::word_of(context_.interrupt));
    add(std::move(launch));
  }

  const Program& program_;
  hal::gpu::Context& context_;
  Frame frame_;
  int depth_ = 0;
  std::map<std::pair<const Instruction*, int>, Array> allocas_;
  int queued_ = 0;
  bool has_asked_ = false;  // Whether it has waited for the device, or looked for an interrupt.
};

}  // namespace

hal::gpu::Entry host_function_entry(kernel::Module program, const hal::gpu::Kernels& kernels) {
  const auto shared = std::make_shared<Program>();
  shared->module = std::move(program);
  shared->kernels = kernels_by_function(shared->module, kernels);
  const std::string& name = shared->module.functions[shared->module.entry].name;
  return {.name = name,
          .run =
              [shared, name](hal::gpu::Context& context) {
                const ScopedSubnormals mode(context.subnormals);
                const trace::Clock::time_point begin = trace::Clock::now();
                if (Interpreter(*shared, context).run()) shared->is_settled = true;
                if (trace::enabled()) trace::record("launch", name, begin, "standalone", "");
              },
          .is_settled = [shared] { return shared->is_settled.load(); }};
}

}  // namespace hotstart::runtime::gpu
