#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <unordered_map>
#include <vector>

#include "base/error.h"
#include "collective/call.h"
#include "collective/world.h"

namespace hotstart::collective {

/// A group, as one of its members sees it. Members are counted in the group's order.
struct Circle {
  /// The members that share a process.
  struct Part {
    int process = 0;
    int leader = 0;  // The lowest of their ranks, which speaks for them.
    std::vector<int> members;
  };

  std::vector<int> ranks;  // In the world.
  int self = 0;
  std::vector<Part> parts;  // By their first members.
  std::vector<int> part_of;
  uint64_t topic = 0;  // The same for any order of the same ranks.
  uint64_t order = 0;
  Meeting* meeting = nullptr;
  std::vector<Meeting::Desk*> desks;  // Null for a member in another process.
  std::vector<int> neighbours;        // The other members in this one.

  int size() const { return static_cast<int>(ranks.size()); }
  const Part& own_part() const { return parts[part_of[self]]; }
};

/// One rank's part in one run. It belongs to the thread that runs the commands, and afterwards to the one that calls
/// `leave`.
class Seat {
 public:
  /// Takes the rank's next run in the team. `position` is its rank as the program counts.
  Seat(std::shared_ptr<World> world, std::shared_ptr<const Team> team, int position);
  Seat(const Seat&) = delete;
  Seat& operator=(const Seat&) = delete;

  /// Called once. Ranks that wait for this one, or will, then fail.
  void leave(const Status& outcome) noexcept;

  /// A failure of this rank, in the words in which the others report it.
  Status as_told(const Status& outcome) const noexcept;

  int position() const { return position_; }
  int rank() const { return team_->members[position_]; }
  /// Of the team, in this process.
  int local_ranks() const { return local_ranks_; }
  World& world() const { return *world_; }
  const Team& team() const { return *team_; }
  Run& run() const { return *opened_.run; }
  const std::shared_ptr<Run>& shared_run() const { return opened_.run; }

  /// Null if the rank is in none of the call's groups.
  const Circle* circle_for(const Call& call);
  Letter::Header header_for(uint64_t topic, uint64_t fingerprint) const;

  struct Wait {
    const Call& call;
    const std::function<bool()>& is_interrupted;
    /// Whether a rank has done what is waited for. It must stay true, and whoever makes it so rings.
    std::function<bool(int rank)> is_done;
    std::vector<int> ranks;
    /// Off, those ranks are at work, and their own waits are limited.
    bool is_limited = true;
    const Meeting* meeting = nullptr;  // The wait also ends if this breaks.
  };
  /// Sleeps until all are done. Throws an Error that names a rank which has ended, is lost or is late.
  void await(const Wait& wait);
  /// How to poll before that.
  Yields yields() const { return yields_; }

  /// For a failure that all ranks should report in the same words.
  [[noreturn]] void fail(const Status& status);
  [[noreturn]] void fail_on_mismatch(int a, std::string_view a_calls, int b, std::string_view b_calls);

 private:
  Circle make_circle(const Dims& group) const;
  /// Ok if the wait may go on.
  Status verdict(const Wait& wait, std::chrono::steady_clock::time_point deadline) const;

  std::shared_ptr<World> world_;
  std::shared_ptr<const Team> team_;
  int position_;
  int local_ranks_;
  Yields yields_;
  World::Opened opened_;
  std::unordered_map<uint64_t, Circle> circles_;
  std::pair<uint64_t, const Circle*> last_{};
  Status shared_failure_;
};

}  // namespace hotstart::collective
