#include "runtime/arena.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <tuple>

#include "hal/buffer.h"
#include "runtime/lifetimes.h"

namespace hotstart::runtime {
namespace {

/// Far above any memory, and far enough below the range of int64_t that adding a tensor cannot overflow.
constexpr int64_t kMaxArenaBytes = int64_t{1} << 56;

/// Large arrays whose addresses agree in the low 12 bits compete for the same cache sets, and their loads wait for
/// each other's stores. An odd number of cache lines between them moves each to other sets.
int64_t footprint(const Buffer& buffer) {
  constexpr int64_t kPageBytes = 4096;
  constexpr int64_t kMinStaggeredBytes = 8 * kPageBytes;
  constexpr int64_t kStaggerBytes = 17 * hal::kBufferAlignment;
  const int64_t bytes = round_up(buffer.bytes(), hal::kBufferAlignment);
  return bytes >= kMinStaggeredBytes && bytes % kPageBytes == 0 ? bytes + kStaggerBytes : bytes;
}

/// Best fit. Among equal gaps it takes the one freed last, which is the likeliest to be in the cache.
class Allocator {
 public:
  int64_t size() const { return size_; }

  int64_t allocate(int64_t bytes) {
    const auto fit = by_size_.lower_bound({bytes, INT64_MIN, 0});
    if (fit != by_size_.end()) {
      const int64_t offset = std::get<2>(*fit);
      const Gap gap = remove(gaps_.find(offset));
      if (gap.bytes > bytes) add(offset + bytes, {gap.bytes - bytes, gap.freed});
      return offset;
    }
    const int64_t offset = size_ - take_gap_before(size_);
    size_ = offset + bytes;
    if (size_ > kMaxArenaBytes) {
      throw Error(StatusCode::ResourceExhausted,
                  fmt::format("the program needs more than {} bytes of temporary memory", kMaxArenaBytes));
    }
    return offset;
  }

  void release(int64_t offset, int64_t bytes) {
    if (const auto after = gaps_.find(offset + bytes); after != gaps_.end()) bytes += remove(after).bytes;
    const int64_t before = take_gap_before(offset);
    add(offset - before, {before + bytes, ++releases_});
  }

 private:
  struct Gap {
    int64_t bytes, freed;
  };
  using Gaps = std::map<int64_t, Gap>;

  void add(int64_t offset, Gap gap) {
    gaps_.emplace(offset, gap);
    by_size_.emplace(gap.bytes, -gap.freed, offset);
  }

  Gap remove(Gaps::iterator position) {
    const auto [offset, gap] = *position;
    by_size_.erase({gap.bytes, -gap.freed, offset});
    gaps_.erase(position);
    return gap;
  }

  /// Removes the gap that ends at `end`, and gives its size, or zero if there is none.
  int64_t take_gap_before(int64_t end) {
    const auto next = gaps_.lower_bound(end);
    if (next == gaps_.begin()) return 0;
    const auto gap = std::prev(next);
    return gap->first + gap->second.bytes == end ? remove(gap).bytes : 0;
  }

  Gaps gaps_;  // By offset; no two touch.
  std::set<std::tuple<int64_t, int64_t, int64_t>> by_size_;
  int64_t size_ = 0;
  int64_t releases_ = 0;
};

}  // namespace

void pack_arena(Schedule& schedule) {
  struct Event {
    uint32_t tick;
    bool is_end;  // At one tick, buffers begin before others end.
    uint32_t buffer;
    auto operator<=>(const Event&) const = default;
  };

  const Lifetimes lifetimes = lifetimes_of(schedule);
  std::vector<Event> events;
  for (uint32_t i = 0; i < schedule.buffers.size(); ++i) {
    if (schedule.buffers[i].storage != Storage::Temporary || schedule.buffers[i].elements == 0) continue;
    events.push_back({lifetimes.buffers[i].first, false, i});
    events.push_back({lifetimes.buffers[i].last, true, i});
  }
  std::ranges::sort(events);

  Allocator allocator;
  for (const Event& event : events) {
    Buffer& buffer = schedule.buffers[event.buffer];
    if (event.is_end) {
      allocator.release(buffer.offset, footprint(buffer));
    } else {
      buffer.offset = allocator.allocate(footprint(buffer));
    }
  }
  schedule.arena_bytes = allocator.size();
}

}  // namespace hotstart::runtime
