#include "collective/seat.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/thread_pool.h"
#include "collective/digest.h"

namespace hotstart::collective {
namespace {

using Clock = std::chrono::steady_clock;

/// Nobody rings for an interrupt or for a lost process.
constexpr auto kLookAroundEvery = std::chrono::milliseconds(10);

}  // namespace

Seat::Seat(std::shared_ptr<World> world, std::shared_ptr<const Team> team, int position)
    : world_(std::move(world)),
      team_(std::move(team)),
      position_(position),
      local_ranks_(static_cast<int>(std::ranges::count_if(team_->members, [&](int r) { return world_->is_local(r); }))),
      opened_(world_->open(*team_, rank())) {
  static const int cores = available_cores();
  yields_ = local_ranks_ > cores ? Yields::AtOnce : Yields::NowAndThen;
}

void Seat::leave(const Status& outcome) noexcept try {
  world_->close(*team_, rank(), opened_, as_told(outcome));
} catch (...) {
  world_->lose_step();
}

Status Seat::as_told(const Status& outcome) const noexcept try {
  if (outcome.ok()) return outcome;
  if (!shared_failure_.ok()) return shared_failure_;
  return Status(outcome.code(), fmt::format("{} failed: {}", world_->name_of(rank()), outcome.message()));
} catch (...) {
  return Status(outcome.code());
}

void Seat::fail(const Status& status) {
  shared_failure_ = status;
  throw Error(status.code(), status.message());
}

void Seat::fail_on_mismatch(int a, std::string_view a_calls, int b, std::string_view b_calls) {
  if (a > b) {
    std::swap(a, b);
    std::swap(a_calls, b_calls);
  }
  fail(Status(StatusCode::InvalidArgument, fmt::format("the ranks disagree: {} calls {}, but {} calls {}",
                                                       world_->name_of(a), a_calls, world_->name_of(b), b_calls)));
}

const Circle* Seat::circle_for(const Call& call) {
  const int group = call.group_of(position_);
  if (group < 0) return nullptr;
  const uint64_t id = call.group_ids[group];
  if (last_.second == nullptr || last_.first != id) {
    auto found = circles_.find(id);
    if (found == circles_.end()) found = circles_.emplace(id, make_circle(call.spec->groups[group])).first;
    last_ = {id, &found->second};
  }
  return last_.second;
}

Circle Seat::make_circle(const Dims& group) const {
  Circle circle;
  for (const int64_t position : group) {
    const int member = circle.size();
    const int rank = circle.ranks.emplace_back(team_->members[position]);
    const int process = world_->process_of(rank);
    auto part = std::ranges::find(circle.parts, process, &Circle::Part::process);
    if (part == circle.parts.end()) part = circle.parts.insert(part, {process, rank});
    part->leader = std::min(part->leader, rank);
    part->members.push_back(member);
    circle.part_of.push_back(static_cast<int>(part - circle.parts.begin()));
    if (position == position_) {
      circle.self = member;
    } else if (world_->is_local(rank)) {
      circle.neighbours.push_back(member);
    }
  }
  // Members that disagree on the order must still meet, to find that out.
  std::vector<int> ascending = circle.ranks;
  std::ranges::sort(ascending);
  circle.topic = digest_of(ascending) | 1;
  circle.order = digest_of(circle.ranks);
  std::vector<int> locals = circle.own_part().members;
  std::ranges::sort(locals, {}, [&](int member) { return circle.ranks[member]; });
  circle.meeting = &run().meeting(circle.topic, locals.size());
  circle.desks.resize(circle.ranks.size());
  for (size_t i = 0; i < locals.size(); ++i) circle.desks[locals[i]] = &circle.meeting->desks[i];
  return circle;
}

Letter::Header Seat::header_for(uint64_t topic, uint64_t fingerprint) const {
  return {.team = team_->id, .run = opened_.number, .topic = topic, .fingerprint = fingerprint, .sender = rank()};
}

Status Seat::verdict(const Wait& wait, Clock::time_point deadline) const {
  if (wait.meeting != nullptr && wait.meeting->is_broken.load()) return wait.meeting->failure;
  std::vector<std::string> late;
  Status absence;
  for (const int other : wait.ranks) {
    // In this order: whatever a rank has done can be seen before its end, and its end before the loss of its process.
    const Status loss = world_->loss_of(other);
    const std::optional<Status> end = run().end_of(other);
    if (wait.is_done(other)) continue;
    if (const Status& cause = end ? *end : loss; !cause.ok()) return cause;
    late.push_back(world_->name_of(other));
    if (!end) continue;
    absence =
        Status(StatusCode::InvalidArgument, fmt::format("the ranks disagree: {} calls {}, but {} has ended its run",
                                                        world_->name_of(rank()), describe(wait.call), late.back()));
  }
  if (!absence.ok() || late.empty() || !wait.is_limited || Clock::now() < deadline) return absence;
  return Status(
      StatusCode::DeadlineExceeded,
      fmt::format("{} did not come to {}, where {} waited for {:g} s", fmt::join(late, " and "), describe(wait.call),
                  world_->name_of(rank()), std::chrono::duration<double>(world_->options().timeout).count()));
}

void Seat::await(const Wait& wait) {
  const Clock::time_point deadline = Clock::now() + world_->options().timeout;
  const auto is_over = [&] { return std::ranges::all_of(wait.ranks, wait.is_done); };
  while (!is_over()) {
    if (wait.is_interrupted()) throw Error(StatusCode::Cancelled, "the work was cancelled");
    if (const Status status = verdict(wait, deadline); !status.ok()) fail(status);
    run().sleep_unless(is_over, kLookAroundEvery);
  }
}

}  // namespace hotstart::collective
