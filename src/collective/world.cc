#include "collective/world.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "collective/digest.h"
#include "graph/collective.h"

namespace hotstart::collective {
namespace {

Status out_of_step() {
  return Status(StatusCode::ResourceExhausted,
                "a rank ran out of memory between runs, so the ranks are out of step and need new communicators");
}

}  // namespace

Team::Team(std::vector<int> ranks, uint64_t purpose) : members(std::move(ranks)), id(digest_of(members) + purpose) {}

void Run::deliver(Letter letter) {
  const Letter::Header header = letter.header;
  std::unique_lock lock(mutex_);
  if (header.topic == 0) {
    const auto code = std::min(header.outcome, static_cast<uint32_t>(StatusCode::Unauthenticated));
    ends_.emplace(header.sender, Status(static_cast<StatusCode>(code), std::move(letter.note)));
  } else {
    letters_[{header.topic, header.sender}].push_back(std::move(letter));
  }
  lock.unlock();
  ring();
}

bool Run::has_letter(uint64_t topic, int sender) {
  const std::scoped_lock lock(mutex_);
  const auto found = letters_.find({topic, sender});
  return found != letters_.end() && !found->second.empty();
}

Letter Run::take_letter(uint64_t topic, int sender) {
  const std::scoped_lock lock(mutex_);
  std::deque<Letter>& line = letters_.at({topic, sender});
  Letter letter = std::move(line.front());
  line.pop_front();
  return letter;
}

std::optional<Status> Run::end_of(int rank) {
  const std::scoped_lock lock(mutex_);
  const auto found = ends_.find(rank);
  return found != ends_.end() ? std::optional(found->second) : std::nullopt;
}

Meeting& Run::meeting(uint64_t topic, size_t members) {
  const std::scoped_lock lock(mutex_);
  return meetings_.try_emplace(topic, members).first->second;
}

World::World(int own_ranks, const Rendezvous& rendezvous, const Options& options)
    : options_(options), process_(rendezvous.process) {
  if (process_ < 0 || process_ >= rendezvous.processes || rendezvous.processes > graph::kMaxRanks) {
    invalid({}, "there is no process {} among {}, or those are more than {}", process_, rendezvous.processes,
            graph::kMaxRanks);
  }
  std::vector<int> counts{own_ranks};
  if (rendezvous.processes > 1) {
    if (!rendezvous.store.put || !rendezvous.store.get) invalid({}, "a rendezvous of several processes needs a store");
    transport_ = std::make_unique<Transport>(rendezvous, own_ranks, options.timeout);
    counts = transport_->ranks();
  }
  for (int process = 0; process < std::ssize(counts); ++process) {
    if (counts[process] > graph::kMaxRanks - size()) invalid({}, "there are more than {} ranks", graph::kMaxRanks);
    processes_.insert(processes_.end(), counts[process], process);
  }
  if (!transport_) return;
  transport_->start({.deliver = [this](Letter letter) { deliver(std::move(letter)); },
                     .lose =
                         [this](int process, const std::string& cause) {
                           const std::scoped_lock lock(mutex_);
                           losses_.emplace(process, cause);
                         }});
}

std::string World::name_of(int rank) const {
  return transport_ ? fmt::format("rank {} (process {})", rank, process_of(rank)) : fmt::format("rank {}", rank);
}

World::Opened World::open(const Team& team, int rank) {
  if (generation_ != process_generation())
    throw Error(StatusCode::FailedPrecondition, "a forked process cannot run a program on several devices");
  if (is_out_of_step_) require(out_of_step());
  const std::scoped_lock lock(mutex_);
  Ledger& ledger = ledgers_[team.id];
  const uint64_t number = ledger.next_by_rank[rank]++;
  ledger.opened = std::max(ledger.opened, number + 1);
  return {number, ledger.runs[number].run};
}

void World::close(const Team& team, int rank, const Opened& opened, const Status& outcome) {
  const Letter notice{
      {.team = team.id, .run = opened.number, .sender = rank, .outcome = static_cast<uint32_t>(outcome.code())},
      outcome.message()};
  opened.run->deliver(notice);
  int locals = 0;
  std::set<int> others;
  for (const int member : team.members) is_local(member) ? void(++locals) : void(others.insert(process_of(member)));
  for (const int process : others) transport_->send(process, notice);

  const std::scoped_lock lock(mutex_);
  std::map<uint64_t, Entry>& runs = ledgers_[team.id].runs;
  if (++runs[opened.number].closed == locals) runs.erase(opened.number);
}

void World::send(int process, Letter letter, std::function<void()> on_gone) {
  transport_->send(process, std::move(letter), std::move(on_gone));
}

Status World::loss_of(int rank) {
  if (is_out_of_step_) return out_of_step();
  const std::scoped_lock lock(mutex_);
  const auto found = losses_.find(process_of(rank));
  if (found == losses_.end()) return {};
  return Status(StatusCode::Unavailable, fmt::format("{} is lost: {}", name_of(rank), found->second));
}

void World::deliver(Letter letter) {
  std::unique_lock lock(mutex_);
  Ledger& ledger = ledgers_[letter.header.team];
  if (letter.header.run < ledger.opened && !ledger.runs.contains(letter.header.run)) return;
  const std::shared_ptr<Run> run = ledger.runs[letter.header.run].run;
  lock.unlock();
  run->deliver(std::move(letter));
}

}  // namespace hotstart::collective
