#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <tuple>
#include <vector>

#include "hal/gpu/backend.h"
#include "hal/gpu/memory.h"
#include "hal/gpu/resources.h"

namespace hotstart::hal {
struct Command;
}

namespace hotstart::hal::gpu {

/// One for each distinct run of work between flushes: by its first and last command, and by how often the last one had
/// flushed before.
using Graphs = std::map<std::tuple<const Command*, const Command*, int>, std::unique_ptr<Graph>>;

/// A stream, and the memory that goes with it, which serve one replay at a time. It collects work until the host needs
/// a result. After an exception, it is good only to be abandoned.
class Lane {
 public:
  explicit Lane(Resources& resources);

  /// `graphs` lasts until `end` or `abandon`. A stop request is the one source of interrupts.
  void begin(Graphs& graphs, const std::stop_token& stop);
  /// Throws Cancelled after an interrupt.
  void begin_command(const Command& command);
  void end();
  /// Stops the device's loops and waits until it touches no more memory.
  void abandon() noexcept;

  void add(Step step);
  /// Returns what `commands` adds, for the body of a Loop or a Switch. It must not need the stream.
  Work collect(const std::function<void()>& commands);
  bool is_collecting() const { return depth_ > 0; }
  /// Whether work that an interrupt would leave unfinished has been added since the last wait.
  bool has_open_ended_work() const { return has_open_ended_work_; }

  /// To queue something behind all the work so far.
  Stream& stream();
  /// Waits for all the work so far. Throws Cancelled after an interrupt, since the results may then be unfinished.
  void synchronise();

  bool has_conditionals() const { return stream_->has_conditionals(); }
  Tracer* tracer() const { return stream_->tracer(); }
  /// The device address of the word that asks open-ended loops to leave.
  const void* interrupt_word() const { return word_.device; }
  bool is_interrupted() const { return stop_.stop_requested(); }

  /// Device memory for the work of this command. The next command gets the same bytes.
  std::byte* scratch(int64_t size);
  /// Memory that lasts until the work of this command has run.
  Place borrow(Side side, int64_t size);
  /// One of two blocks of pinned memory, for a transfer that the caller waits for before it asks for that block again.
  std::byte* chunk(int which, int64_t size);
  /// Whether the vendor copies from and to pinned memory any faster.
  bool has_pinned_memory() const { return word_.host != nullptr; }

  const Resources& resources() const { return resources_; }

 private:
  struct Parts;
  struct Block {
    Memory memory;
    int64_t size = 0;
  };

  void flush();
  /// Gives the stream as much of `work` as it takes, and drives the rest from the host.
  void run(const Work& work, std::unique_ptr<Graph>& graph);
  void run_in_parts(const Work& work, Parts& parts);
  void drive(const Step& control, Parts& parts);
  /// The number of up to four bytes at a device address, after all that is queued.
  uint32_t fetch(const void* address, size_t bytes);
  void wait();
  void throw_if_interrupted() const;
  void raise_interrupt();

  Resources& resources_;
  Memory word_;  // Pinned if the device can reach that.
  bool is_word_clear_ = false;
  std::atomic<bool> is_word_raised_ = false;
  std::optional<std::stop_callback<std::function<void()>>> on_stop_;
  Block scratch_;
  int64_t scratch_used_ = 0;
  std::array<Block, 2> chunks_;
  Memory fetched_;

  Graphs* graphs_ = nullptr;
  std::stop_token stop_;
  const Command* command_ = nullptr;
  const Command* first_command_ = nullptr;  // Of `work_`.
  int flushes_ = 0;                         // Of `command_`.
  int depth_ = 0;
  Work work_;
  bool has_open_ended_work_ = false;

  bool is_busy_ = false;
  std::vector<Work> queued_;                     // It keeps alive what the stream's work names.
  std::vector<std::shared_ptr<void>> borrowed_;  // By `command_`.
  std::vector<std::shared_ptr<void>> retired_;   // By earlier ones, until the next wait.
  std::unique_ptr<Stream> stream_;
};

}  // namespace hotstart::hal::gpu
