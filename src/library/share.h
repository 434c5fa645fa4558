#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "base/thread_pool.h"
#include "base/types.h"

namespace hotstart::library {

/// How many of the pool's threads have at least `work_per_thread` to do.
inline int64_t workers_for(const ThreadPool& pool, double work, double work_per_thread) {
  return static_cast<int64_t>(std::clamp<double>(work / work_per_thread, 1, pool.threads()));
}

/// Cuts [0, count) at multiples of `unit` into up to `parts_per_worker` parts for each worker, and calls
/// f(begin, end, worker) on each. Calls that run at the same time have different values of `worker`, which is below
/// `workers` and can therefore pick scratch memory.
template <class F>
void share(ThreadPool& pool, int64_t workers, int64_t parts_per_worker, int64_t count, int64_t unit, const F& f) {
  const int64_t units = ceil_div(count, unit);
  if (workers <= 1 || units <= 1) {
    if (count > 0) f(int64_t{0}, count, int64_t{0});
    return;
  }
  const int64_t parts = std::min(units, workers * parts_per_worker);
  const auto start_of = [&](int64_t part) { return std::min(count, ceil_div(units * part, parts) * unit); };
  std::atomic<int64_t> next = 0;
  pool.parallel_for(std::min(workers, parts), [&](int64_t worker) {
    for (int64_t part = next++; part < parts; part = next++) f(start_of(part), start_of(part + 1), worker);
  });
}

}  // namespace hotstart::library
