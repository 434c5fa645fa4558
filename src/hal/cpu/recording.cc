#include "hal/cpu/recording.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "base/error.h"
#include "base/types.h"

namespace hotstart::hal::cpu {
namespace {

constexpr int64_t kTransferChunk = int64_t{128} << 10;

std::vector<std::string> names_in(const CpuCode& code) {
  std::vector<std::string> names;
  names.reserve(code.entries.size());
  for (const CpuEntry& entry : code.entries) {
    if (entry.function == nullptr) invalid({}, "the entry point '{}' has no function", entry.name);
    names.push_back(entry.name);
  }
  return names;
}

/// Calls `transfer(offset, length)` on pieces of a range, on all cores if it is long.
template <class Transfer>
void in_chunks(ThreadPool& pool, int64_t length, const Transfer& transfer) {
  if (length < 4 * kTransferChunk) return transfer(0, length);
  pool.parallel_for(ceil_div(length, kTransferChunk), [&](int64_t chunk) {
    transfer(chunk * kTransferChunk, std::min(kTransferChunk, length - chunk * kTransferChunk));
  });
}

void fill_bytes(std::byte* target, int64_t length, uint64_t pattern) {
  if (pattern == std::rotl(pattern, 8)) {
    std::memset(target, static_cast<uint8_t>(pattern), length);
    return;
  }
  const std::byte* end = target + length;
  for (; end - target >= 8; target += 8) std::memcpy(target, &pattern, 8);
  std::memcpy(target, &pattern, end - target);
}

void fill(ThreadPool& pool, void* target, int64_t length, uint64_t pattern) {
  in_chunks(pool, length,
            [=](int64_t offset, int64_t size) { fill_bytes(static_cast<std::byte*>(target) + offset, size, pattern); });
}

void copy(ThreadPool& pool, void* target, const void* source, int64_t length) {
  if (target == source) return;
  const auto transfer = [=](int64_t offset, int64_t size) {
    std::memmove(static_cast<std::byte*>(target) + offset, static_cast<const std::byte*>(source) + offset, size);
  };
  const bool overlaps = std::abs(reinterpret_cast<intptr_t>(target) - reinterpret_cast<intptr_t>(source)) < length;
  if (overlaps) return transfer(0, length);
  in_chunks(pool, length, transfer);
}

void launch(const KernelContext* context, ThreadPool::Task kernel, const void* arguments, int64_t blocks) {
  if (blocks == 1) return kernel(arguments, 0);
  context->pool->run(blocks, kernel, arguments);
}

}  // namespace

LoadedCode::LoadedCode(CpuCode code) : Executable(names_in(code)), code_(std::move(code)) {}

/// A visitor of commands. Transfers of no bytes leave no step, so that no step meets a null address.
class Recording::Builder {
 public:
  explicit Builder(Recording& recording) : out_(recording) {}

  void add(const Commands& commands) {
    for (const Command& command : commands) std::visit(*this, command);
  }

  void operator()(const Fill& fill) {
    if (fill.target.length == 0) return;
    uint64_t pattern = fill.pattern & (UINT64_MAX >> (64 - 8 * fill.pattern_bytes));
    for (int bits = 8 * fill.pattern_bytes; bits < 64; bits *= 2) pattern |= pattern << bits;
    emit({Kind::Fill, use(fill.target), fill.target.length, pattern});
  }

  void operator()(const Update& update) {
    if (update.target.length != 0) emit({Kind::Update, use(update.target), update.target.length, store(update.data)});
  }

  void operator()(const Copy& copy) {
    if (copy.target.length == 0) return;
    emit({Kind::Copy, use(copy.source), copy.target.length});
    use(copy.target);
  }

  void operator()(const Dispatch& dispatch) {
    const auto* code = dynamic_cast<const LoadedCode*>(dispatch.executable.get());
    if (code == nullptr) invalid({}, "the CPU cannot dispatch an executable of another driver");
    if (out_.executables_.empty() || out_.executables_.back() != dispatch.executable) {
      out_.executables_.push_back(dispatch.executable);
    }
    emit({Kind::Dispatch, use_all(dispatch.bindings), 0, store(dispatch.constants), code->function(dispatch.entry)});
  }

  void operator()(const HostCall& call) {
    emit({Kind::HostCall, use_all(call.bindings), std::ssize(call.bindings), out_.host_functions_.size()});
    out_.host_functions_.push_back(call.function);
    out_.max_host_bindings_ = std::max(out_.max_host_bindings_, call.bindings.size());
  }

  void operator()(const While& loop) {
    const size_t top = out_.steps_.size();
    if (loop.hands_over) {
      emit({.kind = Kind::JumpIfAsked, .length = std::ssize(out_.questions_)});
      out_.questions_.push_back(loop.hands_over);
    }
    add(loop.condition);
    const size_t exit = emit({Kind::JumpIfZero, use(loop.predicate)});
    add(loop.body);
    emit({.kind = Kind::Jump, .operand = top});
    if (loop.hands_over) {
      land(top);
      add(loop.rest);
    }
    land(exit);
  }

  void operator()(const Case& choice) {
    size_t entry = emit({Kind::Switch, use(choice.index), std::ssize(choice.branches)});
    out_.steps_.resize(out_.steps_.size() + choice.branches.size(), {Kind::Jump});
    std::vector<size_t> exits;
    for (const Commands& branch : choice.branches) {
      land(++entry);
      add(branch);
      exits.push_back(emit({Kind::Jump}));
    }
    for (const size_t exit : exits) land(exit);
  }

 private:
  using Kind = Step::Kind;

  size_t emit(const Step& step) {
    out_.steps_.push_back(step);
    return out_.steps_.size() - 1;
  }

  /// Points a jump at the next step to be emitted.
  void land(size_t jump) { out_.steps_[jump].operand = out_.steps_.size(); }

  uint32_t use(const BufferRef& ref) {
    if (const auto* fixed = std::get_if<Buffer>(&ref.buffer)) {
      out_.uses_.push_back({true, static_cast<uint32_t>(out_.fixed_.size()), ref.offset, ref.length});
      out_.fixed_.push_back(*fixed);
    } else {
      out_.uses_.push_back({false, std::get<Slot>(ref.buffer).index, ref.offset, ref.length});
    }
    return out_.uses_.size() - 1;
  }

  uint32_t use_all(const std::vector<BufferRef>& refs) {
    const uint32_t first = out_.uses_.size();
    for (const BufferRef& ref : refs) use(ref);
    return first;
  }

  size_t store(const std::vector<std::byte>& bytes) {
    const size_t first = out_.data_.size();
    out_.data_.resize(first + ceil_div(std::ssize(bytes), sizeof(DataUnit)));
    if (!bytes.empty()) std::memcpy(&out_.data_[first], bytes.data(), bytes.size());
    return first;
  }

  Recording& out_;
};

Recording::Recording(const Commands& commands) : CommandBuffer(commands) { Builder(*this).add(commands); }

Status Recording::replay(std::span<const Buffer> bindings, ThreadPool& pool,
                         const std::atomic<uint32_t>& interrupt) const {
  const auto addresses = std::make_unique_for_overwrite<void*[]>(uses_.size());
  for (size_t i = 0; i < uses_.size(); ++i) {
    const Use& use = uses_[i];
    std::byte* base = (use.is_fixed ? fixed_[use.buffer] : bindings[use.buffer]).map().data();
    addresses[i] = base + use.offset;
  }
  std::vector<std::span<std::byte>> spans(max_host_bindings_);
  const KernelContext context{launch, &interrupt, &pool};

  const std::span<const Step> steps = steps_;
  for (size_t next = 0; next < steps.size() && interrupt.load(std::memory_order_relaxed) == 0;) {
    const Step& step = steps[next++];
    void* const* operands = addresses.get() + step.first_use;
    switch (step.kind) {
      case Step::Kind::Fill: fill(pool, operands[0], step.length, step.operand); break;
      case Step::Kind::Update: copy(pool, operands[0], data_.data() + step.operand, step.length); break;
      case Step::Kind::Copy: copy(pool, operands[1], operands[0], step.length); break;
      case Step::Kind::Dispatch: step.function(operands, data_.data() + step.operand, &context); break;
      case Step::Kind::HostCall: {
        for (int64_t i = 0; i < step.length; ++i) {
          spans[i] = {static_cast<std::byte*>(operands[i]), static_cast<size_t>(uses_[step.first_use + i].length)};
        }
        Status status = host_functions_[step.operand](std::span(spans).first(step.length));
        if (!status.ok()) return status;
        break;
      }
      case Step::Kind::Jump: next = step.operand; break;
      case Step::Kind::JumpIfZero:
        if (*static_cast<const uint8_t*>(operands[0]) == 0) next = step.operand;
        break;
      case Step::Kind::JumpIfAsked:
        if (questions_[step.length]()) next = step.operand;
        break;
      case Step::Kind::Switch: {
        uint32_t index = 0;  // A negative one reads as too large.
        std::memcpy(&index, operands[0], sizeof index);
        next = steps[next + std::min<int64_t>(index, step.length - 1)].operand;
        break;
      }
    }
  }
  return {};
}

}  // namespace hotstart::hal::cpu
