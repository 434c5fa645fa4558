#pragma once

// The ranks that can work together, in this process and in others. The n-th run that a rank starts in a team is matched
// with the n-th of each other member. Runs share nothing, so any number may be under way, and one's failure is its own.

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/fork.h"
#include "collective/meeting.h"
#include "collective/transport.h"

namespace hotstart::collective {

/// Some of a world's ranks. A program's rank i is `members[i]`.
struct Team {
  /// Teams of the same members are one team, unless `purpose` tells them apart.
  explicit Team(std::vector<int> ranks, uint64_t purpose = 0);

  std::vector<int> members;
  uint64_t id = 0;
};

/// What this process's ranks share of one run. Any thread may call it.
class Run {
 public:
  void deliver(Letter letter);
  bool has_letter(uint64_t topic, int sender);
  /// The oldest.
  Letter take_letter(uint64_t topic, int sender);
  /// Empty until the rank's part has ended. All its letters are there before that.
  std::optional<Status> end_of(int rank);
  /// It lasts as long as the run.
  Meeting& meeting(uint64_t topic, size_t members);

  /// Whoever changes what a rank may be waiting for calls this afterwards.
  void ring() {
    if (sleepers_.load() == 0) return;
    ++rings_;
    wake_all(rings_);
  }
  /// Sleeps until the next ring or for `limit`, unless `is_over()`.
  template <class Condition>
  void sleep_unless(const Condition& is_over, std::chrono::nanoseconds limit) {
    const uint32_t seen = rings_.load();
    ++sleepers_;
    if (!is_over()) sleep_while_equal(rings_, seen, limit);
    --sleepers_;
  }

 private:
  std::mutex mutex_;
  std::map<std::pair<uint64_t, int>, std::deque<Letter>> letters_;
  std::map<int, Status> ends_;
  std::map<uint64_t, Meeting> meetings_;
  alignas(kLinePair) std::atomic<uint32_t> sleepers_ = 0;
  std::atomic<uint32_t> rings_ = 0;
};

/// Ranks are numbered by process. Any thread may call it.
class World {
 public:
  struct Options {
    /// The longest wait for another rank.
    std::chrono::nanoseconds timeout{};
    /// Whether this process's devices are GPUs that reach each other's memory.
    bool has_peer_access = false;
  };
  struct Opened {
    uint64_t number = 0;
    std::shared_ptr<Run> run;
  };

  /// Throws an Error if the other processes cannot be reached.
  World(int own_ranks, const Rendezvous& rendezvous, const Options& options);

  const Options& options() const { return options_; }
  int size() const { return static_cast<int>(processes_.size()); }
  int process_of(int rank) const { return processes_[rank]; }
  bool is_local(int rank) const { return process_of(rank) == process_; }
  /// "rank 2", or "rank 2 (process 1)".
  std::string name_of(int rank) const;

  /// For a local rank that had no memory to start or to end a run. Its later runs would meet the wrong ones of the
  /// others, so every wait fails from now on, and no run starts.
  void lose_step() noexcept { is_out_of_step_ = true; }

  /// The next run of a local rank. Throws an Error in a forked child, or once the ranks are out of step.
  Opened open(const Team& team, int rank);
  /// Tells all members how the rank's part has ended. It does not block.
  void close(const Team& team, int rank, const Opened& opened, const Status& outcome);
  void send(int process, Letter letter, std::function<void()> on_gone);
  /// Ok, or why nothing more will come from the rank's process.
  Status loss_of(int rank);

 private:
  struct Entry {
    std::shared_ptr<Run> run = std::make_shared<Run>();
    int closed = 0;
  };
  struct Ledger {
    std::map<int, uint64_t> next_by_rank;
    uint64_t opened = 0;  // A run below this that has no entry is over.
    std::map<uint64_t, Entry> runs;
  };

  void deliver(Letter letter);

  Options options_;
  const uint32_t generation_ = process_generation();
  std::atomic<bool> is_out_of_step_ = false;
  int process_;
  std::vector<int> processes_;  // By rank.
  std::mutex mutex_;
  std::map<uint64_t, Ledger> ledgers_;  // By team.
  std::map<int, std::string> losses_;   // By process.
  std::unique_ptr<Transport> transport_;
};

}  // namespace hotstart::collective
