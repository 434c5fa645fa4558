#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "collective/seat.h"
#include "hal/semaphore.h"
#include "hotstart/communicator.h"

namespace hotstart::detail {

struct CommunicatorState {
  /// The programs of single collectives, by their text.
  struct Programs {
    std::mutex mutex;
    std::map<std::string, Executable> compiled;
  };

  Device device;
  std::shared_ptr<collective::World> world;
  std::shared_ptr<const collective::Team> team;
  int rank = 0;
  std::shared_ptr<Programs> programs;  // One for each device.
};

/// A rank's turn in the next run of its team. If no execution takes it, the run fails for the ranks that need this one.
class Turn {
 public:
  explicit Turn(const Communicator& communicator);
  Turn(Turn&&) noexcept = default;
  Turn& operator=(Turn&&) = delete;
  ~Turn() {
    if (seat) give_up(hal::status_of(StatusCode::Cancelled, "its run did not start"));
  }

  void give_up(const Status& cause);

  std::shared_ptr<collective::Seat> seat;  // Null once it is taken or given up.
};

}  // namespace hotstart::detail
