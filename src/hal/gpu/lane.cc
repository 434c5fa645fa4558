#include "hal/gpu/lane.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <iterator>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/types.h"

namespace hotstart::hal::gpu {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int64_t kMaxKeptScratch = 32 << 20;
// A loop in an entry point may add any amount of work, and flush any number of times.
constexpr size_t kMaxSteps = 1024;
constexpr size_t kMaxQueued = 64;
constexpr int kMaxGraphsOfCommand = 8;

/// A sleep lasts 50 microseconds longer than it should, so work is watched until that is a small part of its time.
constexpr auto kPatienceForSpinning = 2ms;

bool is_open_ended(const Step& step) {
  if (const auto* launch = std::get_if<Launch>(&step)) return launch->kernel->info().takes_interrupt;
  return std::holds_alternative<Loop>(step);
}

bool is_control(const Step& step) { return std::holds_alternative<Loop>(step) || std::holds_alternative<Switch>(step); }

void write_word(Stream& stream, void* to, bool is_set) {
  static constexpr std::array<uint32_t, 2> kWords{0, 1};
  stream.upload(to, std::as_bytes(std::span(kWords).subspan(is_set ? 1 : 0, 1)));
}

}  // namespace

Lane::Lane(Resources& resources)
    : resources_(resources),
      word_(resources.pool(Side::Host)->take(sizeof(uint32_t))),
      stream_(resources.backend->make_stream()) {
  if (word_.device == nullptr) word_ = resources.pool(Side::Device)->take(sizeof(uint32_t));
}

void Lane::begin(Graphs& graphs, const std::stop_token& stop) {
  graphs_ = &graphs;
  stop_ = stop;
  const bool is_clear = std::exchange(is_word_clear_, true);
  if (word_.host != nullptr) {
    if (!is_clear) *reinterpret_cast<volatile uint32_t*>(word_.host) = 0;
    // Our thread may be stuck in the driver, behind another's call that waits for the very loop that has to stop.
    on_stop_.emplace(stop, [this] { raise_interrupt(); });
  } else if (!is_clear) {
    // An interrupt comes through another stream, and must not be overtaken by this.
    write_word(*stream_, word_.device, false);
    stream_->drain();
  }
}

void Lane::begin_command(const Command& command) {
  throw_if_interrupted();
  command_ = &command;
  flushes_ = 0;
  scratch_used_ = 0;
  std::ranges::move(borrowed_, std::back_inserter(retired_));
  borrowed_.clear();
}

void Lane::end() {
  synchronise();
  on_stop_.reset();
  throw_if_interrupted();  // A lane whose word is raised must serve nobody else.
  borrowed_.clear();
  if (scratch_.size > kMaxKeptScratch) scratch_ = {};
}

void Lane::abandon() noexcept {
  on_stop_.reset();
  try {
    if (is_busy_) raise_interrupt();
  } catch (...) {  // NOLINT(bugprone-empty-catch): a device that takes no more work runs no more loops.
  }
  stream_->drain();
}

void Lane::add(Step step) {
  if (work_.empty() && !is_collecting()) first_command_ = command_;
  has_open_ended_work_ |= is_open_ended(step);
  work_.push_back(std::move(step));
  if (work_.size() < kMaxSteps || is_collecting()) return;
  if (queued_.size() < kMaxQueued) return flush();
  synchronise();
}

Work Lane::collect(const std::function<void()>& commands) {
  Work outer = std::exchange(work_, {});
  ++depth_;
  commands();
  --depth_;
  return std::exchange(work_, std::move(outer));
}

void Lane::flush() {
  INVARIANT(!is_collecting());
  if (work_.empty()) return;
  is_busy_ = true;
  std::unique_ptr<Graph>& graph = (*graphs_)[{first_command_, command_, flushes_}];
  flushes_ = (flushes_ + 1) % kMaxGraphsOfCommand;
  run(queued_.emplace_back(std::exchange(work_, {})), graph);
}

/// It takes the place of a graph that the vendor has refused, so the vendor is asked only once.
struct Lane::Parts final : Graph {
  std::map<size_t, std::unique_ptr<Graph>> graphs;
};

void Lane::run(const Work& work, std::unique_ptr<Graph>& graph) {
  if (work.empty()) return;
  if (dynamic_cast<Parts*>(graph.get()) == nullptr) {
    if (stream_->run(work, graph)) return;
    graph = std::make_unique<Parts>();
  }
  auto& parts = static_cast<Parts&>(*graph);
  if (work.size() == 1 && is_control(work[0])) return drive(work[0], parts);
  run_in_parts(work, parts);
}

/// Each loop and switch gets a chance of its own.
void Lane::run_in_parts(const Work& work, Parts& parts) {
  for (auto first = work.begin(), last = first; first != work.end(); first = last) {
    last = is_control(*first) ? first + 1 : std::find_if(first, work.end(), is_control);
    run(Work(first, last), parts.graphs[first - work.begin()]);
  }
}

void Lane::drive(const Step& control, Parts& parts) {
  if (const auto* choice = std::get_if<Switch>(&control)) {
    const size_t branch = std::min<size_t>(fetch(choice->index, sizeof(int32_t)), choice->branches.size() - 1);
    return run(choice->branches[branch], parts.graphs[branch]);
  }
  const auto& loop = std::get<Loop>(control);
  for (run(loop.condition, parts.graphs[0]); fetch(loop.predicate, 1) != 0; run(loop.condition, parts.graphs[0])) {
    run(loop.body, parts.graphs[1]);
  }
}

uint32_t Lane::fetch(const void* address, size_t bytes) {
  uint32_t value = 0;
  if (!fetched_.owner) fetched_ = resources_.pool(Side::Host)->take(sizeof value);
  stream_->download({fetched_.host, bytes}, address);
  wait();
  throw_if_interrupted();
  std::memcpy(&value, fetched_.host, bytes);
  return value;
}

Stream& Lane::stream() {
  flush();
  is_busy_ = true;
  return *stream_;
}

void Lane::synchronise() {
  flush();
  if (is_busy_) wait();
  is_busy_ = has_open_ended_work_ = false;
  queued_.clear();
  retired_.clear();
  throw_if_interrupted();
}

/// The vendors' own waits would not see an interrupt.
void Lane::wait() {
  stream_->mark();
  for (const Clock::time_point start = Clock::now(); !stream_->is_reached();) {
    if (is_interrupted()) raise_interrupt();  // For a word that only a stream can write.
    if (const Clock::duration waited = Clock::now() - start; waited < kPatienceForSpinning) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min<Clock::duration>(waited / 64, 1ms));
    }
  }
}

void Lane::throw_if_interrupted() const {
  if (is_interrupted()) throw Error(StatusCode::Cancelled, "the work was cancelled");
}

void Lane::raise_interrupt() {
  if (is_word_raised_) return;
  if (word_.host != nullptr) {
    is_word_raised_ = true;
    std::atomic_ref(*reinterpret_cast<uint32_t*>(word_.host)).store(1);
    return;
  }
  const std::unique_ptr<Stream> beside = resources_.backend->make_stream();
  write_word(*beside, word_.device, true);
  beside->drain();
  is_word_raised_ = true;
}

std::byte* Lane::scratch(int64_t size) {
  if (size < 0) invalid({}, "scratch memory cannot have {} bytes", size);
  if (size > scratch_.size - scratch_used_) {
    // It grows to hold all that this command has asked for, so the addresses settle by the second replay.
    const int64_t needed = scratch_used_ + std::min(size, INT64_MAX - scratch_used_);
    const int64_t grown = std::max(needed, std::min(2 * scratch_.size, kMaxKeptScratch));
    Memory memory = resources_.pool(Side::Device)->take(grown);
    borrowed_.push_back(scratch_.memory.owner);
    scratch_ = {std::move(memory), round_up(grown, kMemoryAlignment)};
  }
  return scratch_.memory.device + std::exchange(scratch_used_, scratch_used_ + round_up(size, kMemoryAlignment));
}

Place Lane::borrow(Side side, int64_t size) {
  const Memory memory = resources_.pool(side)->take(size);
  borrowed_.push_back(memory.owner);
  return start_of(memory);
}

std::byte* Lane::chunk(int which, int64_t size) {
  Block& block = chunks_[which];
  if (size > block.size) block = {resources_.pool(Side::Host)->take(size), size};
  return block.memory.host;
}

}  // namespace hotstart::hal::gpu
