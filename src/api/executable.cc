#include "runtime/executable.h"

#include <algorithm>

#include "api/communicator_state.h"
#include "api/program_state.h"
#include "api/settings.h"
#include "api/state.h"
#include "api/transfer.h"
#include "ffi/registry.h"
#include "runtime/cost.h"

namespace hotstart {

struct detail::ExecutableState {
  std::shared_ptr<const DeviceState> device;
  Signature signature;
  runtime::Executable compiled;
  int ranks = 1;
};

namespace {

/// If so, all that the former owners did happens before the return.
template <class T>
bool is_last_owner(const std::shared_ptr<T>& owner) {
  // use_count() orders nothing, but dropping a copy acquires.
  return std::shared_ptr<T>(owner).use_count() == 2;
}

/// Whether neither a handle nor a run can read the array again. Each run holds its inputs' allocations until it ends.
bool may_overwrite(const std::shared_ptr<const detail::ArrayState>& array) {
  return !array->is_borrowed && is_last_owner(array) && (!array->lent || is_last_owner(array->buffer.allocation()));
}

/// Finished work needs no semaphore, whose every copy costs two atomic operations.
hal::Timepoint unless_reached(const hal::Timepoint& timepoint) {
  return timepoint.is_reached() ? hal::Timepoint() : timepoint;
}

/// The module of a program that nobody else holds is moved out.
graph::Module take_module(const std::shared_ptr<const detail::ProgramState>& program) {
  const graph::Module& module = program->compilable();
  if (is_last_owner(program)) return std::move(const_cast<graph::Module&>(module));
  return module;
}

}  // namespace

std::shared_ptr<const ffi::UserData> detail::user_data_of(const RunOptions& options) {
  if (options.user_data.empty()) return nullptr;
  auto all = std::make_shared<ffi::UserData>();
  for (const auto& [type, object] : options.user_data) {
    if (!object) invalid({}, "the user data of type '{}' is null", type);
    if (std::ranges::count(options.user_data, type, &RunOptions::UserData::type) > 1) {
      invalid({}, "a run takes only one object of type '{}' as user data", type);
    }
    for (const int64_t id : ffi::ids_of_type(type)) all->emplace_back(id, object);
  }
  return all;
}

Status Execution::wait(std::optional<std::chrono::nanoseconds> timeout) const {
  return detail::wait_for(state_->done, timeout);
}

void Execution::on_ready(ReadyCallback callback) const { detail::when_reached(state_->done, std::move(callback)); }

void Execution::cancel() const { state_->stop.request_stop(); }

Result<Cost> estimate_cost(const Program& program, const CompileOptions& options) {
  const detail::ProgramState& read = *detail::Access::state(program);
  try {
    const auto [flops, transcendentals] = runtime::count_arithmetic(read.compilable());
    return Cost{flops, transcendentals, runtime::count_bytes_accessed(read.compilable(), api::resolve(options))};
  } catch (...) {
    return current_exception_status(*read.source);
  }
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): see take_module.
Result<Executable> Executable::compile(const Device& device, Program program, const CompileOptions& options) try {
  const detail::ProgramState& read = *program.state_;
  const int ranks = program.ranks();
  runtime::CompileOptions resolved = api::resolve(api::with_settings(read.compiled, options), device.state_->is_gpu);
  if (!device.state_->is_gpu) api::use_kernels(read.compiled, read.signature, resolved);
  auto compiled = read.kernels ? runtime::Executable::compile(*read.kernels, *device.state_->hal, resolved)
                               : runtime::Executable::compile(take_module(program.state_), *device.state_->hal,
                                                              *device.state_->pool, resolved, read.source);
  return Executable(std::make_shared<detail::ExecutableState>(
      detail::ExecutableState{device.state_, read.signature, std::move(compiled), ranks}));
} catch (...) {
  return current_exception_status(*program.state_->source);
}

Result<std::vector<Executable>> Executable::compile(std::span<const Device> devices, Program program,
                                                    const CompileOptions& options) try {
  std::vector<Executable> all;
  const bool shares = std::ranges::none_of(devices, [](const Device& device) { return device.state_->is_gpu; });
  for (const Device& device : devices.first(shares ? std::min<size_t>(devices.size(), 1) : devices.size())) {
    // NOLINTNEXTLINE(bugprone-use-after-move): if it is moved, there is no next iteration.
    Result<Executable> own = compile(device, shares ? std::move(program) : program, options);
    if (!own.ok()) return own.status();
    all.push_back(std::move(own).value());
  }
  for (const Device& device : devices.subspan(all.size())) {
    const detail::ExecutableState& first = *all[0].state_;
    all.push_back(Executable(std::make_shared<detail::ExecutableState>(
        detail::ExecutableState{device.state_, first.signature, first.compiled.on(*device.state_->hal), first.ranks})));
  }
  return all;
} catch (...) {
  return current_exception_status();
}

int Executable::ranks() const { return state_->ranks; }

const Signature& Executable::signature() const { return state_->signature; }

int64_t Executable::temporary_bytes() const { return state_->compiled.temporary_bytes(); }

int64_t Executable::aliased_bytes() const { return state_->compiled.aliased_bytes(); }

bool detail::may_block(const Executable& executable) { return Access::state(executable)->compiled.may_block(); }

bool detail::has_collectives(const Executable& executable) {
  return Access::state(executable)->compiled.has_collectives();
}

Execution detail::launch(const Executable& executable, std::span<const Array> inputs, const Start& start) {
  const auto& [device, signature, compiled, ranks] = *Access::state(executable);
  if (compiled.has_collectives() && start.turn == nullptr) {
    if (ranks > 1) invalid({}, "the program is for {} ranks, so each needs a Communicator to run it", ranks);
    const std::vector<Communicator> own = require(Communicator::create(std::array{Access::make<Device>(device)}));
    Turn alone(own[0]);
    return launch(executable, inputs, {start.on_this_thread, start.user_data, &alone, start.after});
  }
  check_input_count(signature, inputs.size());
  std::vector<runtime::Argument> arguments;
  arguments.reserve(inputs.size());
  hal::Timepoint earlier_effects;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto& input = Access::state(inputs[i]);
    if (!input) invalid({}, "input {} has been moved from", i);
    if (input->device != device) invalid({}, "input {} is on another Device than the executable", i);
    check_input_type(signature, i, *input);
    const bool donate = signature.inputs[i].donated && may_overwrite(input);
    input->lent.store(true, std::memory_order_relaxed);
    const bool needs_alignment = input->is_unaligned && compiled.calls_host();
    arguments.push_back(
        {needs_alignment ? api::mirror_of(*input) : input->buffer, unless_reached(input->ready), donate});
    if (signature.inputs[i].is_token) {
      earlier_effects = arguments.back().ready = hal::in_turn(input->ready, earlier_effects);
    }
  }

  auto execution = std::make_shared<ExecutionState>();
  runtime::LaunchOptions options{start.on_this_thread, execution->stop.get_token(), start.user_data, start.after};
  if (compiled.has_collectives()) {
    options.seat = start.turn->seat;
    options.is_serial = 2 * options.seat->local_ranks() > device->pool->threads();
  }
  runtime::Execution launched = compiled.launch(arguments, options);
  if (start.turn != nullptr) {
    when_reached(launched.done, [seat = start.turn->seat](const Status& outcome) { seat->leave(outcome); });
    start.turn->seat = nullptr;
  }
  execution->device = device;
  execution->done = unless_reached(launched.done);

  std::vector<Array> outputs;
  outputs.reserve(launched.results.size());
  for (size_t i = 0; i < launched.results.size(); ++i) {
    auto output = std::make_shared<ArrayState>();
    output->device = device;
    output->type = signature.outputs[i].type;
    output->buffer = std::move(launched.results[i]);
    // A run that a failed input cuts short must not let later effects pass earlier ones.
    output->ready = signature.outputs[i].is_token ? hal::in_turn(earlier_effects, execution->done) : execution->done;
    outputs.push_back(Access::make<Array>(std::move(output)));
  }
  return Access::make<Execution>(std::move(execution), std::move(outputs));
}

// NOLINTBEGIN(performance-unnecessary-value-param): a donated input's last handle must die with the call.
Result<Execution> Executable::run(std::vector<Array> inputs, const RunOptions& options) const try {
  return detail::launch(*this, inputs, {.user_data = detail::user_data_of(options)});
} catch (...) {
  return current_exception_status();
}

Result<std::vector<Array>> Executable::call(std::vector<Array> inputs, const RunOptions& options) const try {
  Execution execution = detail::launch(*this, inputs, {true, detail::user_data_of(options)});
  if (Status status = execution.wait(); !status.ok()) return status;
  return execution.take_outputs();
} catch (...) {
  return current_exception_status();
}
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace hotstart
