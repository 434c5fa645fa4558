#include "hotstart/communicator.h"

#include <algorithm>
#include <numeric>

#include "api/collective_text.h"
#include "api/communicator_state.h"
#include "api/program_state.h"
#include "api/settings.h"
#include "api/state.h"

namespace hotstart {
namespace {

using api::CollectiveText;
using detail::Access;
using detail::CommunicatorState;
using Kind = CollectiveText::Kind;

/// A caller whose shapes keep changing must not fill the memory with programs.
constexpr size_t kMaxPrograms = 256;
/// Tells the team of a sender and its receiver from a subgroup of the two.
constexpr uint64_t kTransfers = 1;

bool have_peer_access(std::span<const Device> devices) {
  const auto hal_of = [](const Device& device) -> hal::Device& { return *Access::state(device)->hal; };
  return std::ranges::all_of(devices, [&](const Device& a) {
    return std::ranges::all_of(devices, [&](const Device& b) { return hal_of(a).reach(hal_of(b)); });
  });
}

Communicator regrouped(const CommunicatorState& state, std::span<const int> ranks, uint64_t purpose) {
  const std::vector<int>& all = state.team->members;
  std::vector<int> members;
  for (const int rank : ranks) {
    if (rank < 0 || rank >= std::ssize(all)) invalid({}, "there is no rank {} among {}", rank, all.size());
    if (contains(members, all[rank])) invalid({}, "a group cannot have rank {} twice", rank);
    members.push_back(all[rank]);
  }
  auto group = std::make_shared<CommunicatorState>(state);
  group->rank = static_cast<int>(std::ranges::find(ranks, state.rank) - ranks.begin());
  if (group->rank == std::ssize(ranks)) invalid({}, "rank {} is not in the group", state.rank);
  group->team = std::make_shared<const collective::Team>(std::move(members), purpose);
  return Access::make<Communicator>(std::move(group));
}

/// The operands are `%operand` and, for a ragged one, the four that follow it.
std::string program_text(const CollectiveText& call) {
  const std::string result = call.kind == Kind::Send ? "" : to_string(call.result());
  const std::string donated = " {tf.aliasing_output = 0 : i32}";
  std::string parameters = call.kind == Kind::Receive ? "" : "%operand: " + to_string(call.operand);
  if (call.kind == Kind::AllReduce || call.kind == Kind::Broadcast) parameters += donated;
  if (call.kind == Kind::RaggedAllToAll) {
    parameters += fmt::format(", %output: {0}{1}, %starts: {2}, %sizes: {2}, %places: {2}", result, donated,
                              to_string(call.runs));
  }
  return api::module_text(call.ranks,
                          fmt::format("func.func @main({}) -> ({}) {{\n{}return {}\n}}\n", parameters, result,
                                      call.ops("result"), result.empty() ? "" : "%result : " + result));
}

Executable compiled(const CommunicatorState& state, const CollectiveText& call) {
  const std::string text = program_text(call);
  auto& [mutex, programs] = *state.programs;
  const std::scoped_lock lock(mutex);
  if (const auto found = programs.find(text); found != programs.end()) return found->second;
  Executable executable = require(Executable::compile(state.device, require(Program::parse(text, ""))));
  if (programs.size() == kMaxPrograms) programs.clear();
  return programs.emplace(text, std::move(executable)).first->second;
}

/// The exception in flight, from a call that has not taken its turn.
Status failure_before_turn(const CommunicatorState& state) {
  Status status = current_exception_status();
  if (status.code() == StatusCode::ResourceExhausted) state.world->lose_step();
  return status;
}

/// A refusal here is also a failure on the other ranks.
Result<Execution> start(const Communicator& communicator, CollectiveText call, std::vector<Array> inputs) {
  std::optional<detail::Turn> turn;
  try {
    if (communicator.size() > 1 || call.kind == Kind::RaggedAllToAll) turn.emplace(communicator);
    for (const Array& input : inputs) {
      if (!Access::state(input)) invalid({}, "the array has been moved from");
    }
    call.ranks = communicator.size();
    if (!inputs.empty()) call.operand = inputs[0].type();
    if (call.kind == Kind::RaggedAllToAll) {
      call.output = inputs[1].type();
      call.runs = inputs[2].type();
    }
    if (!call.sources.empty() && std::ssize(call.sources) != call.ranks) {
      invalid({}, "expected a source for each of {} ranks, found {}", call.ranks, call.sources.size());
    }
    return detail::launch(compiled(*Access::state(communicator), call), inputs, {.turn = turn ? &*turn : nullptr});
  } catch (...) {
    Status status = current_exception_status();
    if (turn) turn->give_up(status);
    return status;
  }
}

/// The arrays die with the call, so that their memory may be used in place.
template <class... Arrays>
Result<Array> result_of(const Communicator& communicator, CollectiveText call, Arrays&&... arrays) try {
  std::vector<Array> inputs;
  (inputs.push_back(std::forward<Arrays>(arrays)), ...);
  Result<Execution> execution = start(communicator, std::move(call), std::move(inputs));
  if (!execution.ok()) return hal::status_of(execution.status().code(), execution.status().message());
  return std::move(execution->take_outputs()[0]);
} catch (...) {
  return failure_before_turn(*Access::state(communicator));
}

}  // namespace

detail::Turn::Turn(const Communicator& communicator) {
  const CommunicatorState& state = *Access::state(communicator);
  try {
    seat = std::make_shared<collective::Seat>(state.world, state.team, state.rank);
  } catch (const std::bad_alloc&) {
    state.world->lose_step();
    throw;
  }
}

void detail::Turn::give_up(const Status& cause) {
  if (seat) std::exchange(seat, nullptr)->leave(cause);
}

Result<std::vector<Communicator>> Communicator::create(std::span<const Device> devices, const Rendezvous& rendezvous,
                                                       const CommunicatorOptions& options) try {
  if (devices.empty()) invalid({}, "a process needs at least one device");
  for (size_t i = 0; i < devices.size(); ++i) {
    const auto is_same = [&](const Device& other) { return Access::state(other) == Access::state(devices[i]); };
    if (std::ranges::any_of(devices.first(i), is_same))
      invalid({}, "device {} is given twice; see Device::open_many", i);
  }
  const auto world = std::make_shared<collective::World>(
      static_cast<int>(devices.size()), rendezvous,
      collective::World::Options{api::resolve_timeout(options.timeout), have_peer_access(devices)});
  std::vector<int> all(world->size());
  std::iota(all.begin(), all.end(), 0);
  const auto team = std::make_shared<const collective::Team>(all);
  std::vector<Communicator> own;
  for (const int rank : all) {
    if (!world->is_local(rank)) continue;
    own.push_back(Communicator(std::make_shared<CommunicatorState>(
        CommunicatorState{devices[own.size()], world, team, rank, std::make_shared<CommunicatorState::Programs>()})));
  }
  return own;
} catch (...) {
  return current_exception_status();
}

int Communicator::rank() const { return state_->rank; }

int Communicator::size() const { return static_cast<int>(state_->team->members.size()); }

const Device& Communicator::device() const { return state_->device; }

int Communicator::process_of(int rank) const { return state_->world->process_of(state_->team->members[rank]); }

Result<Communicator> Communicator::subgroup(std::span<const int> ranks) const try {
  return regrouped(*state_, ranks, 0);
} catch (...) {
  return current_exception_status();
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a donated input's last handle must die with the call.
Result<Execution> Communicator::run(const Executable& executable, std::vector<Array> inputs,
                                    const RunOptions& options) const {
  std::optional<detail::Turn> turn;
  try {
    if (detail::has_collectives(executable)) turn.emplace(*this);
    if (executable.ranks() != size())
      invalid({}, "the program is for {} ranks, but there are {}", executable.ranks(), size());
    return detail::launch(executable, inputs,
                          {.user_data = detail::user_data_of(options), .turn = turn ? &*turn : nullptr});
  } catch (...) {
    Status status = current_exception_status();
    if (turn) turn->give_up(status);
    return status;
  }
}

Result<Array> Communicator::all_reduce(Array array, Reduction reduction) const {
  return result_of(*this, {.kind = Kind::AllReduce, .reduction = reduction}, std::move(array));
}

Result<Array> Communicator::reduce_scatter(Array array, Reduction reduction) const {
  return result_of(*this, {.kind = Kind::ReduceScatter, .reduction = reduction}, std::move(array));
}

Result<Array> Communicator::reduce(Array array, int root, Reduction reduction) const {
  return result_of(*this, {.kind = Kind::Reduce, .reduction = reduction, .root = root}, std::move(array));
}

Result<Array> Communicator::all_gather(Array array) const {
  return result_of(*this, {Kind::AllGather}, std::move(array));
}

Result<Array> Communicator::all_to_all(Array array) const {
  return result_of(*this, {Kind::AllToAll}, std::move(array));
}

Result<Array> Communicator::ragged_all_to_all(Array array, Array output, Array starts, Array sizes,
                                              Array places) const {
  return result_of(*this, {Kind::RaggedAllToAll}, std::move(array), std::move(output), std::move(starts),
                   std::move(sizes), std::move(places));
}

Result<Array> Communicator::broadcast(Array array, int root) const {
  return result_of(*this, {.kind = Kind::Broadcast, .root = root}, std::move(array));
}

Result<Array> Communicator::permute(Array array, std::span<const int> sources) const try {
  return result_of(*this, {.kind = Kind::Permute, .sources = {sources.begin(), sources.end()}}, std::move(array));
} catch (...) {
  return failure_before_turn(*state_);
}

Result<Execution> Communicator::send(Array array, int target) const try {
  return start(regrouped(*state_, std::array{rank(), target}, kTransfers), {.kind = Kind::Send, .sources = {-1, 0}},
               {std::move(array)});
} catch (...) {
  return failure_before_turn(*state_);
}

Result<Array> Communicator::receive(const TensorType& type, int source) const try {
  return result_of(regrouped(*state_, std::array{source, rank()}, kTransfers),
                   {.kind = Kind::Receive, .operand = type, .sources = {-1, 0}});
} catch (...) {
  return failure_before_turn(*state_);
}

}  // namespace hotstart
