#pragma once

#include <cstdint>
#include <memory>

namespace hotstart {

/// The one pool that serves kernels and library calls. Workers start on first use, spin briefly between jobs and then
/// sleep.
class ThreadPool {
 public:
  using Task = void (*)(const void* context, int64_t index);

  /// `threads` counts the caller, which always takes part.
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int threads() const;

  /// Runs `task` once for each index in [0, count), in the caller's subnormal mode. Any thread may call it, in a task
  /// too; it never waits for a free worker. The exception of the lowest index comes out, and later indices may not have
  /// run.
  void run(int64_t count, Task task, const void* context);

  template <class F>
  void parallel_for(int64_t count, const F& f) {
    run(count, [](const void* context, int64_t index) { (*static_cast<const F*>(context))(index); }, &f);
  }

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The cores that this process may use.
int available_cores();

}  // namespace hotstart
