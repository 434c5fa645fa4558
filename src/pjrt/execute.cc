#include <mutex>
#include <unordered_set>

#include "api/communicator_state.h"
#include "api/state.h"
#include "base/fork.h"
#include "pjrt/boundary.h"
#include "pjrt/buffer.h"
#include "pjrt/client.h"
#include "pjrt/compiled.h"
#include "pjrt/effects.h"
#include "pjrt/event.h"
#include "pjrt/process.h"

namespace hotstart::pjrt {
namespace {

/// A GPU's program works in the GPU's memory, so what JAX keeps in the host's is copied in and out.
Array as_input(const Buffer& buffer) {
  if (!buffer.memory->is_offloaded()) return buffer.array();
  return require(buffer.array().copy_to(buffer.memory->device->open()));
}

Buffer* new_output(Array array, Memory& memory) {
  if (memory.is_offloaded()) array = require(array.copy_to(memory.holder()));
  return new Buffer(std::move(array), memory);
}

/// Takes the donated inputs from their buffers, and gives them back if the run does not start. A buffer that is passed
/// twice leaves two handles, so the run works on a copy.
Execution launch(const Executable& executable, std::span<Buffer* const> buffers, std::span<const int64_t> not_donated,
                 const detail::Start& start) {
  const Signature& signature = executable.signature();
  detail::check_input_count(signature, buffers.size());
  std::vector<Array> inputs;
  inputs.reserve(buffers.size());
  for (const Buffer* buffer : buffers) inputs.push_back(as_input(*buffer));

  std::vector<bool> kept(not_donated.empty() ? 0 : buffers.size());
  for (const int64_t index : not_donated) {
    if (index >= 0 && index < std::ssize(kept)) kept[index] = true;
  }
  std::vector<size_t> donated;
  std::vector<Buffer*> offloaded;  // Donated too, but the run has only a copy that it could give back.
  try {
    for (size_t i = 0; i < buffers.size(); ++i) {
      if (!signature.inputs[i].donated || (!kept.empty() && kept[i])) continue;
      donated.reserve(buffers.size());
      if (buffers[i]->memory->is_offloaded()) {
        offloaded.push_back(buffers[i]);
      } else if (buffers[i]->donate()) {
        donated.push_back(i);
      }
    }
    Execution execution = detail::launch(executable, inputs, start);
    for (Buffer* buffer : offloaded) buffer->donate();
    return execution;
  } catch (...) {
    for (const size_t i : donated) buffers[i]->restore(std::move(inputs[i]));
    throw;
  }
}

/// When the inputs of all ranks are there or have failed. A rank that started sooner would spend its timeout, and its
/// core, on waiting for the others.
hal::Timepoint when_all_can_start(const ExecuteArgs& args) {
  hal::Timepoint all;
  std::unordered_set<const hal::Semaphore*> seen;
  for (Buffer* const* inputs : std::span(args.inputs, args.device_count)) {
    for (const Buffer* input : std::span(inputs, args.input_count)) {
      const hal::Timepoint ready = detail::Access::state(input->array())->ready;
      if (ready.is_pending() && seen.insert(ready.semaphore.get()).second) all = hal::in_turn(ready, all);
    }
  }
  return all;
}

/// All at once, so that two threads' runs come in the same order on every rank.
std::vector<detail::Turn> take_turns(std::span<const Compilation::Part> parts) {
  if (parts.empty() || !parts[0].communicator) return {};
  static Mutex mutex;
  const std::scoped_lock lock(mutex);
  std::vector<detail::Turn> turns;
  for (const Compilation::Part& part : parts) turns.emplace_back(*part.communicator);
  return turns;
}

/// No rank is admitted before all have started, since that may wait for it.
std::vector<Execution> launch_all(const ExecuteArgs& args) {
  const std::vector<Compilation::Part>& parts = args.executable->compilation->parts;
  const auto not_donated = args.options != nullptr ? args.options->not_donated.span() : std::span<const int64_t>();
  std::vector<detail::Turn> turns = take_turns(parts);

  std::vector<Execution> executions;
  executions.reserve(parts.size());
  try {
    detail::Start start{.after = turns.size() > 1 ? when_all_can_start(args) : hal::Timepoint()};
    for (size_t i = 0; i < parts.size(); ++i) {
      if (!turns.empty()) start.turn = &turns[i];
      executions.push_back(launch(parts[i].executable, {args.inputs[i], args.input_count}, not_donated, start));
    }
  } catch (...) {
    for (detail::Turn& turn : turns) turn.give_up(current_exception_status());
    throw;
  }
  return executions;
}

void execute(ExecuteArgs& args) {
  const Compiled& compiled = *args.executable;
  if (compiled.is_deleted.load(std::memory_order_relaxed)) invalid({}, "the executable has been deleted");
  if (args.device_count != compiled->parts.size()) {
    invalid({}, "the program runs on {} of this process's devices, not {}", compiled->parts.size(), args.device_count);
  }
  std::vector<Execution> executions = launch_all(args);
  const size_t count = compiled->output_memories.size();
  size_t made = 0;
  try {
    for (size_t i = 0; i < executions.size(); ++i) {
      std::vector<Array> outputs = executions[i].take_outputs();
      hal::Timepoint done = detail::Access::state(executions[i])->done;
      if (detail::may_block(compiled->executable)) {
        done = admit_effects(executions[i]);
      } else {
        admit(executions[i]);
      }
      for (size_t k = 0; k < count; ++k, ++made) {
        args.outputs[i][k] = new_output(std::move(outputs[k]), *compiled->parts[i].output_memories[k]);
      }
      if (args.done != nullptr) args.done[i] = new_event(done);
    }
  } catch (...) {
    for (size_t k = 0; k < made; ++k) delete args.outputs[k / count][k % count];
    throw;
  }
}

}  // namespace

void add_execute_function(Api& api) { api[Slot::LoadedExecute] = serve<execute>; }

}  // namespace hotstart::pjrt
