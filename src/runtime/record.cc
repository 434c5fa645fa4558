#include "runtime/record.h"

#include <algorithm>
#include <unordered_map>

#include "runtime/check.h"

namespace hotstart::runtime {
namespace {

Status check_failure(const Source* source, Location location, const std::string& mismatch) {
  if (source != nullptr) return Status(StatusCode::FailedPrecondition, describe(*source, location, mismatch));
  return Status(StatusCode::FailedPrecondition, fmt::format("{}:{}: {}", location.line, location.column, mismatch));
}

class Recorder {
 public:
  Recorder(const Schedule& schedule, const SlotLayout& layout, Code code, std::shared_ptr<const Source> source)
      : schedule_(schedule), layout_(layout), code_(std::move(code)), source_(std::move(source)) {}

  std::shared_ptr<const hal::CommandBuffer> record(hal::Device& device) {
    place_constants(device);
    platform_ = device.info().name.substr(0, device.info().name.find(':'));
    hal::Commands commands;
    for (const BufferId output : layout_.outputs) {
      const Buffer& buffer = schedule_.buffer(output);
      if (buffer.storage != Storage::Donated) continue;
      commands.emplace_back(hal::Copy{{hal::Slot{buffer.parameter}, 0, buffer.bytes()}, ref(output)});
    }
    for (const Thunk& thunk : schedule_.thunks) commands.push_back(command_of(thunk));
    return device.record(commands);
  }

 private:
  /// All in one allocation.
  void place_constants(hal::Device& device) {
    int64_t size = 0;
    constant_offsets_.resize(schedule_.buffers.size());
    for (size_t i = 0; i < schedule_.buffers.size(); ++i) {
      if (schedule_.buffers[i].storage != Storage::Constant) continue;
      constant_offsets_[i] = size;
      size += round_up(schedule_.buffers[i].bytes(), hal::kBufferAlignment);
    }
    constants_ = device.allocate(size, hal::Placement::Device);
    std::vector<std::byte> staged(device.toolchain() ? size : 0);
    const std::span<std::byte> memory = staged.empty() ? constants_.map() : staged;
    for (size_t i = 0; i < schedule_.buffers.size(); ++i) {
      const Buffer& buffer = schedule_.buffers[i];
      if (buffer.storage != Storage::Constant) continue;
      // A splat's one element is repeated.
      for (int64_t done = 0; done < buffer.bytes(); done += std::ssize(*buffer.data.bytes)) {
        std::ranges::copy(*buffer.data.bytes, memory.begin() + constant_offsets_[i] + done);
      }
    }
    if (staged.empty()) return;
    const hal::Timepoint done{std::make_shared<hal::Semaphore>()};
    const hal::Copy upload{whole(device.import_host(staged, nullptr)), whole(constants_)};
    device.queue(0).submit({.signals = {done}, .commands = device.record({upload}), .allow_inline = true});
    require(done.semaphore->wait(done.value));
  }

  hal::BufferRef ref(BufferId id) const {
    const Buffer& buffer = schedule_.buffer(id);
    switch (buffer.storage) {
      case Storage::Parameter: return {hal::Slot{buffer.parameter}, 0, buffer.bytes()};
      case Storage::Constant: return {constants_, constant_offsets_[id.index], buffer.bytes()};
      case Storage::Donated:
      case Storage::Result: return {hal::Slot{layout_.slot_of_output(id)}, 0, buffer.bytes()};
      case Storage::Temporary: return {hal::Slot{layout_.arena_slot()}, buffer.offset, buffer.bytes()};
    }
    UNREACHABLE();
  }

  /// The reads and then the writes.
  std::vector<hal::BufferRef> bindings_of(const Thunk& thunk) const {
    const Uses uses = uses_of(thunk);
    std::vector<hal::BufferRef> bindings;
    bindings.reserve(uses.reads.size() + uses.writes.size());
    for (const BufferId buffer : uses.reads) bindings.emplace_back(ref(buffer)).is_read_only = true;
    for (const BufferId buffer : uses.writes) bindings.push_back(ref(buffer));
    return bindings;
  }

  hal::Command dispatch_of(const Thunk& thunk) {
    ThunkCode& code = code_.at(&thunk);
    if (code.on_host.function) {
      code.on_host.bindings = bindings_of(thunk);
      return std::move(code.on_host);
    }
    hal::Dispatch dispatch = std::move(code.dispatch);
    const auto* loop = thunk.as<While>();
    if (loop == nullptr || !loop->kernel) {
      dispatch.bindings = bindings_of(thunk);
      return dispatch;
    }
    for (const LoopBuffer& use : *loop->kernel) {
      if (use.is_bound()) dispatch.bindings.push_back(ref(use.buffer));
    }
    walk(thunk, [&](const Thunk& inner) {
      if (is_subroutine(inner)) dispatch.subroutines.push_back({command_of(inner)});
    });
    return dispatch;
  }

  hal::Command host_call_of(const Check& check, const Thunk& thunk) const {
    auto compare = [check, location = thunk.location, source = source_](std::span<const std::span<std::byte>> tensors) {
      const std::optional<std::string> mismatch = find_mismatch(check.check, check.type, tensors[0], tensors[1]);
      return mismatch ? check_failure(source.get(), location, *mismatch) : Status();
    };
    return hal::HostCall{std::move(compare), bindings_of(thunk)};
  }

  hal::Command loop_of(const Thunk& thunk, const While& loop) {
    const auto code = code_.find(&thunk);
    if (code != code_.end() && !code->second.is_ready) return dispatch_of(thunk);
    hal::While command{commands_of(loop.condition), ref(loop.predicate), commands_of(loop.body)};
    if (code != code_.end()) {
      command.hands_over = std::move(code->second.is_ready);
      command.rest.push_back(dispatch_of(thunk));
    }
    return command;
  }

  /// A subroutine is also part of its loop's plans, and of the loops around that, yet is only one call site.
  hal::Command command_of(const Thunk& thunk) {
    if (!is_subroutine(thunk)) return make_command(thunk);
    auto found = subroutines_.find(&thunk);
    if (found == subroutines_.end()) found = subroutines_.emplace(&thunk, make_command(thunk)).first;
    return found->second;
  }

  hal::Command make_command(const Thunk& thunk) {
    using hal::Command;
    const auto custom_call = [&](const auto& call) {
      return Command(command_for(call, bindings_of(thunk), platform_, thunk.location, source_));
    };
    return std::visit(
        Overloaded{
            [&](const Launch&) { return dispatch_of(thunk); },
            [&](const LibraryCall&) { return dispatch_of(thunk); },
            [&](const Collective&) { return dispatch_of(thunk); },
            [&](const FfiCall& t) { return custom_call(t); },
            [&](const LegacyCall& t) { return custom_call(t); },
            [&](const Copy& t) { return Command(hal::Copy{ref(t.from), ref(t.to)}); },
            [&](const Fill& t) { return Command(hal::Fill{ref(t.to), t.value.bits, size_of(t.value.type)}); },
            [&](const Check& t) { return host_call_of(t, thunk); },
            [&](const While& t) { return loop_of(thunk, t); },
            [&](const Case& t) {
              hal::Case choice{ref(t.index)};
              for (const Thunks& branch : t.branches) choice.branches.push_back(commands_of(branch));
              return Command(std::move(choice));
            },
        },
        thunk.kind);
  }

  hal::Commands commands_of(const Thunks& thunks) {
    hal::Commands commands;
    commands.reserve(thunks.size());
    for (const Thunk& thunk : thunks) commands.push_back(command_of(thunk));
    return commands;
  }

  const Schedule& schedule_;
  const SlotLayout& layout_;
  Code code_;
  std::shared_ptr<const Source> source_;
  std::string platform_;
  std::unordered_map<const Thunk*, hal::Command> subroutines_;
  hal::Buffer constants_;
  std::vector<int64_t> constant_offsets_;  // By buffer.
};

}  // namespace

SlotLayout::SlotLayout(const Schedule& schedule, size_t parameter_count)
    : parameters(static_cast<uint32_t>(parameter_count)) {
  for (size_t i = 0; i < schedule.buffers.size(); ++i) {
    const Storage storage = schedule.buffers[i].storage;
    if (storage == Storage::Donated || storage == Storage::Result) outputs.emplace_back(i);
  }
}

uint32_t SlotLayout::slot_of_output(BufferId output) const {
  return parameters + static_cast<uint32_t>(std::ranges::lower_bound(outputs, output) - outputs.begin());
}

std::shared_ptr<const hal::CommandBuffer> record(const Schedule& schedule, const SlotLayout& layout, Code code,
                                                 hal::Device& device, std::shared_ptr<const Source> source) {
  return Recorder(schedule, layout, std::move(code), std::move(source)).record(device);
}

}  // namespace hotstart::runtime
