#pragma once

// Several devices, in one process or in many, that run programs together. Each is a rank, and has a Communicator.
//
// The n-th run with collectives that one rank starts is matched with the n-th of each other rank. Nothing here waits: a
// result is an array at once, and gets its value or a failure later. It fails, with a message that names the rank, if a
// rank that it needs calls something else, fails, is lost or is later than the timeout. Other runs go on.

#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "hotstart/hotstart.h"
#include "hotstart/rendezvous.h"

#pragma GCC visibility push(default)
namespace hotstart {
namespace detail {
struct CommunicatorState;
}

/// Average is the sum, divided by the number of ranks as its type divides.
enum class Reduction : uint8_t { Sum, Product, Minimum, Maximum, Average, And, Or, Xor };

struct CommunicatorOptions {
  /// The longest wait for another rank, in a collective or at the rendezvous. By default HOTSTART_TIMEOUT seconds, or
  /// else 300.
  std::optional<std::chrono::nanoseconds> timeout;
};

/// A handle, like those of hotstart.h.
class Communicator {
 public:
  /// One for each of this process's devices. Ranks are numbered by process, and then as `devices` are. It waits for the
  /// other processes, if there are any.
  static Result<std::vector<Communicator>> create(std::span<const Device> devices, const Rendezvous& rendezvous = {},
                                                  const CommunicatorOptions& options = {});

  int rank() const;
  int size() const;
  const Device& device() const;
  /// Of a rank below `size()`.
  int process_of(int rank) const;

  /// For some of the ranks, this one among them, in a new order. It involves no other rank. Messages still call ranks
  /// by their first numbers.
  Result<Communicator> subgroup(std::span<const int> ranks) const;

  /// As Executable::run, for this rank's part of a program for `size()` ranks.
  Result<Execution> run(const Executable& executable, std::vector<Array> inputs, const RunOptions& options = {}) const;

  // Each of these is a run of one collective. A block is one of `size()` equal parts of the first dimension.

  /// Every rank gets the same bits. To reduce in place, move the array's last handle in.
  Result<Array> all_reduce(Array array, Reduction reduction = Reduction::Sum) const;
  /// Rank i gets block i of the reduction.
  Result<Array> reduce_scatter(Array array, Reduction reduction = Reduction::Sum) const;
  /// The other ranks get zeros.
  Result<Array> reduce(Array array, int root, Reduction reduction = Reduction::Sum) const;
  /// Block i is the array of rank i.
  Result<Array> all_gather(Array array) const;
  /// Block i is this rank's block of the array of rank i.
  Result<Array> all_to_all(Array array) const;
  /// The three vectors of integers have a block for each rank: where runs of rows start in `array`, how long they are,
  /// and where they go in that rank's result, which starts as its `output`.
  Result<Array> ragged_all_to_all(Array array, Array output, Array starts, Array sizes, Array places) const;
  Result<Array> broadcast(Array array, int root) const;
  /// Rank i gets the array of the rank `sources[i]`, or zeros for -1. No rank is named twice.
  Result<Array> permute(Array array, std::span<const int> sources) const;

  // These two involve no third rank. What one rank sends another arrives in order.

  /// The run ends when a copy has left, whether or not `target` has asked for it.
  Result<Execution> send(Array array, int target) const;
  Result<Array> receive(const TensorType& type, int source) const;

 private:
  friend struct detail::Access;
  explicit Communicator(std::shared_ptr<const detail::CommunicatorState> state) : state_(std::move(state)) {}

  std::shared_ptr<const detail::CommunicatorState> state_;
};

}  // namespace hotstart
#pragma GCC visibility pop
