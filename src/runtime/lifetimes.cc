#include "runtime/lifetimes.h"

#include <algorithm>

namespace hotstart::runtime {
namespace {

class Clock {
 public:
  Lifetimes run(const Schedule& schedule) && {
    out_.buffers.resize(schedule.buffers.size());
    visit(schedule.thunks);
    return std::move(out_);
  }

 private:
  struct OpenLoop {
    uint32_t first;
    BufferIds outer_buffers;  // Those for which this is the outermost loop to start after their first use.
  };

  void touch(BufferId buffer) {
    Lifetime& lifetime = out_.buffers[buffer.index];
    lifetime.first = std::min(lifetime.first, now_);
    lifetime.last = now_;
    const auto loop = std::ranges::upper_bound(loops_, lifetime.first, {}, &OpenLoop::first);
    if (loop != loops_.end()) loop->outer_buffers.push_back(buffer);
  }

  void visit(const While& loop) {
    loops_.push_back({.first = now_});
    visit(loop.condition);
    ++now_;
    touch(loop.predicate);
    visit(loop.body);
    ++now_;
    for (const BufferId buffer : loops_.back().outer_buffers) out_.buffers[buffer.index].last = now_;
    out_.loops[&loop] = {loops_.back().first, now_};
    loops_.pop_back();
  }

  void visit(const Thunks& thunks) {
    for (const Thunk& thunk : thunks) {
      ++now_;
      if (const auto* loop = thunk.as<While>()) {
        visit(*loop);
        continue;
      }
      const Uses uses = uses_of(thunk);
      for (const BufferId buffer : uses.reads) touch(buffer);
      for (const BufferId buffer : uses.writes) touch(buffer);
      for_each_region(thunk, [&](const Thunks& region) { visit(region); });
    }
  }

  Lifetimes out_;
  std::vector<OpenLoop> loops_;  // From the outermost.
  uint32_t now_ = 0;
};

}  // namespace

Lifetimes lifetimes_of(const Schedule& schedule) { return Clock().run(schedule); }

}  // namespace hotstart::runtime
