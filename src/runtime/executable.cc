#include "runtime/executable.h"

#include <algorithm>

#include "base/fork.h"
#include "base/trace.h"
#include "graph/fusion.h"
#include "library/routine.h"
#include "runtime/code.h"
#include "runtime/cost.h"
#include "runtime/lowering.h"
#include "runtime/record.h"

namespace hotstart::runtime {
namespace {

/// In the units of graph::work_of. Less work than this takes about as long as waking another thread and being woken.
constexpr double kMaxSmallWork = 2e6;
/// Up to this time a hand-over costs more than the caller could gain by going on meanwhile.
constexpr int64_t kMaxShortNanoseconds = 1'000'000;
/// A quick run may have skipped a branch. This bounds how long the next one can hold up its caller.
constexpr double kMaxTimedWork = 1e10;

/// With every thunk run once.
double work_of(const Schedule& schedule) {
  constexpr double kWorkPerThunk = 200;
  const auto elements = [&](BufferId id) { return static_cast<double>(schedule.buffer(id).elements); };
  const Overloaded own_work{
      [](const Launch& t) { return static_cast<double>(graph::work_of(*t.fusion)); },
      [](const LibraryCall& t) { return library::work_of(*t.routine); },
      [](const FfiCall&) { return kMaxSmallWork; },  // Only the clock can tell.
      [](const LegacyCall&) { return kMaxSmallWork; },
      [](const Collective&) { return 0.0; },
      [&](const Copy& t) { return elements(t.to); },
      [&](const Fill& t) { return elements(t.to); },
      [&](const Check& t) { return elements(t.actual) * kWorkPerThunk; },
      [](const While&) { return 0.0; },
      [](const Case&) { return 0.0; },
  };
  double work = 0;
  for (const Thunk& outer : schedule.thunks) {
    walk(outer, [&](const Thunk& thunk) { work += kWorkPerThunk + std::visit(own_work, thunk.kind); });
  }
  return work;
}

std::vector<TensorType> types_of(const graph::Function& function, const graph::Values& values) {
  std::vector<TensorType> types;
  types.reserve(values.size());
  for (const graph::Value value : values) types.push_back(function.type(value));
  return types;
}

/// Tells which arguments may be overwritten: one that is donated must not also be passed in another place.
class Donations {
 public:
  explicit Donations(std::span<const Argument> arguments) {
    if (std::ranges::none_of(arguments, &Argument::donate)) return;
    allocations_.reserve(arguments.size());
    for (const Argument& argument : arguments) allocations_.push_back(argument.buffer.allocation().get());
    std::ranges::sort(allocations_);
  }

  bool may_overwrite(const Argument& argument) const {
    return argument.donate && std::ranges::equal_range(allocations_, argument.buffer.allocation().get()).size() == 1;
  }

 private:
  std::vector<hal::Allocation*> allocations_;
};

}  // namespace

Executable Executable::compile(graph::Module module, hal::Device& device, ThreadPool& pool, const CompileOptions& given,
                               std::shared_ptr<const Source> source) {
  const CompileOptions options = for_device(given, device);
  std::optional<NoFork> no_fork(std::in_place);
  graph::Function function = passes::optimise(std::move(module), pass_options(options));
  const double repeats = most_repeats(function);
  passes::fuse(function, pass_options(options));
  // A loop that is compiled later keeps it alive until then.
  const auto shared_schedule = std::make_shared<const Schedule>(make_schedule(function, options));
  no_fork.reset();
  const Schedule& schedule = *shared_schedule;
  const trace::Span span("pass", "load-and-record");
  const SlotLayout layout(schedule, function.parameters.size());

  Executable executable;
  executable.parameters_ = function.parameters;
  executable.parameter_types_ = types_of(function, function.body.parameters);
  executable.result_types_ = types_of(function, function.body.results);
  executable.device_ = &device;
  Code code = load_code(shared_schedule, device, pool, options, source);
  executable.commands_ = record(schedule, layout, std::move(code), device, std::move(source));
  for (const BufferId id : layout.outputs) {
    const Buffer& buffer = schedule.buffer(id);
    executable.outputs_.push_back({.bytes = buffer.bytes()});
    if (buffer.storage == Storage::Donated) executable.outputs_.back().donor = buffer.parameter;
  }
  for (const BufferId result : schedule.results) executable.result_slots_.push_back(layout.slot_of_output(result));
  executable.temporary_bytes_ = schedule.arena_bytes;
  executable.subnormals_ = options.subnormals;
  bool waits = false;
  for (const Thunk& outer : schedule.thunks) {
    walk(outer, [&](const Thunk& thunk) {
      const auto* collective = thunk.as<Collective>();
      executable.has_collectives_ |= collective != nullptr;
      waits |= collective != nullptr && graph::Collective{collective->spec}.involves_others();
    });
  }
  // The caller may be about to start the ranks that this one waits for.
  const double most_work = waits ? kMaxTimedWork : work_of(schedule) * repeats;
  executable.is_small_ = most_work < kMaxSmallWork;
  if (!executable.is_small_ && most_work < kMaxTimedWork && !executable.commands_->may_block()) {
    executable.last_nanoseconds_ = std::make_shared<std::atomic<int64_t>>(INT64_MAX);
  }
  return executable;
}

void compile_kernels(graph::Module module, hal::Device& device, ThreadPool& pool, const CompileOptions& options) {
  const graph::Function function = optimise_and_fuse(std::move(module), options);
  load_code(std::make_shared<const Schedule>(make_schedule(function, options)), device, pool, options);
}

Executable Executable::on(hal::Device& device) const {
  INVARIANT(!device.toolchain());
  Executable copy = *this;
  copy.device_ = &device;
  return copy;
}

int64_t Executable::aliased_bytes() const {
  int64_t bytes = 0;
  for (const uint32_t slot : result_slots_) {
    const Output& output = outputs_[slot - parameters_.size()];
    if (output.donor) bytes += output.bytes;
  }
  return bytes;
}

bool Executable::is_short() const {
  return is_small_ || (last_nanoseconds_ && last_nanoseconds_->load(std::memory_order_relaxed) < kMaxShortNanoseconds);
}

void Executable::check_arguments(std::span<const Argument> arguments) const {
  if (arguments.size() != parameter_types_.size()) {
    invalid({}, "the program takes {} arguments, but was given {}", parameter_types_.size(), arguments.size());
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const TensorType& type = parameter_types_[i];
    if (arguments[i].buffer.size() != type.bytes()) {
      invalid({}, "argument {} has {} bytes, but {} takes {}", i, arguments[i].buffer.size(), to_string(type),
              type.bytes());
    }
  }
}

Execution Executable::launch(std::span<const Argument> arguments, const LaunchOptions& options) const {
  check_arguments(arguments);
  Execution execution{.done = {std::make_shared<hal::Semaphore>()}};
  hal::Submission submission{.signals = {execution.done},
                             .commands = commands_,
                             .subnormals = subnormals_,
                             .allow_inline = options.run_inline || is_short(),
                             .stop = options.stop,
                             .user_data = options.user_data,
                             .seat = options.seat,
                             .is_serial = options.is_serial,
                             .nanoseconds = last_nanoseconds_};
  if (!options.after.is_reached()) submission.waits.push_back(options.after);

  std::vector<hal::Buffer>& bindings = submission.bindings;
  bindings.reserve(arguments.size() + outputs_.size() + 1);
  for (const Argument& argument : arguments) {
    bindings.push_back(argument.buffer);
    if (!argument.ready.is_reached()) submission.waits.push_back(argument.ready);
  }
  const Donations donations(arguments);
  const auto reserve = [&](int64_t bytes) { return submission.commit.emplace_back(device_->reserve(bytes)); };
  for (const Output& output : outputs_) {
    if (output.donor && donations.may_overwrite(arguments[*output.donor])) {
      bindings.push_back(arguments[*output.donor].buffer);
    } else if (submission.waits.empty()) {
      bindings.push_back(device_->allocate(output.bytes, hal::Placement::Device));
    } else {
      bindings.push_back(reserve(output.bytes));
    }
  }
  bindings.push_back(temporary_bytes_ > 0 ? reserve(temporary_bytes_) : hal::Buffer());
  if (temporary_bytes_ > 0) submission.release.push_back(bindings.back());

  execution.results.reserve(result_slots_.size());
  for (const uint32_t slot : result_slots_) execution.results.push_back(bindings[slot]);
  device_->queue(0).submit(std::move(submission));
  return execution;
}

}  // namespace hotstart::runtime
