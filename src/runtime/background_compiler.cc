#include "runtime/background_compiler.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/fork.h"
#include "base/waiting.h"

namespace hotstart::runtime {
namespace {

using dispatch::Kernel;

void warn_once() noexcept {
  static std::atomic<bool> warned = false;
  if (warned.exchange(true)) return;
  const auto warn = [](const char* cause) {
    std::fprintf(stderr, "hotstart: warning: a kernel could not be compiled, so its work runs more slowly: %s\n",
                 cause);
  };
  try {
    throw;
  } catch (const std::exception& error) {
    warn(error.what());
  } catch (...) {
    warn("an exception of unknown type");
  }
}

class Compiler {
 public:
  /// Never destroyed, since its thread is detached.
  static Compiler& get() {
    static auto* const compiler = new Compiler;
    return *compiler;
  }

  void add(const std::shared_ptr<Kernel>& kernel) {
    const std::scoped_lock lock(mutex_);
    if (is_closed_) return;
    queue_.emplace_back(kernel);
    // A forked child has none of its parent's threads.
    if (running_in_ == process_generation()) return;
    std::thread([this] { work(); }).detach();
    running_in_ = process_generation();
  }

  void wait(bool close) {
    std::unique_lock lock(mutex_);
    if (close) {
      is_closed_ = true;
      queue_.clear();
    }
    lock.unlock();
    for (const uint32_t here = process_generation(); running_in_ == here;) sleep_while_equal(running_in_, here);
  }

 private:
  Compiler() {
    std::atexit([] { get().wait(/*close=*/true); });
  }

  /// With the lock held.
  std::shared_ptr<Kernel> take_hottest() {
    std::shared_ptr<Kernel> hottest;
    for (const std::weak_ptr<Kernel>& queued : queue_) {
      std::shared_ptr<Kernel> kernel = queued.lock();
      if (kernel && (!hottest || kernel->heat() > hottest->heat())) hottest = std::move(kernel);
    }
    std::erase_if(queue_,
                  [&](const std::weak_ptr<Kernel>& queued) { return queued.expired() || queued.lock() == hottest; });
    return hottest;
  }

  void work() {
    pthread_setname_np(pthread_self(), "hotstart-jit");
    std::unique_lock lock(mutex_);
    while (std::shared_ptr<Kernel> kernel = take_hottest()) {
      lock.unlock();
      make_or_warn(*kernel);
      kernel.reset();
      lock.lock();
    }
    running_in_ = 0;
    wake_all(running_in_);
  }

  Mutex mutex_;
  std::vector<std::weak_ptr<Kernel>> queue_;
  std::atomic<uint32_t> running_in_ = 0;  // The generation of the process in which the thread runs, if it does.
  bool is_closed_ = false;
};

/// `exit` destroys LLVM's statics, so it must first drop the queue and let the kernel in hand finish. A handler from
/// `atexit` alone runs too late for statics made after it, but the main thread's own objects are destroyed before any.
struct ExitGuard {
  ExitGuard() = default;
  ExitGuard(const ExitGuard&) = delete;
  ExitGuard& operator=(const ExitGuard&) = delete;
  ~ExitGuard() { Compiler::get().wait(/*close=*/true); }
};

[[gnu::constructor]] void guard_exit() {
  if (gettid() != getpid()) return;
  thread_local const ExitGuard guard;
}

}  // namespace

void make_in_background(const std::shared_ptr<Kernel>& kernel) noexcept {
  try {
    Compiler::get().add(kernel);
  } catch (...) {
    warn_once();
  }
}

void make_or_warn(Kernel& kernel) noexcept {
  try {
    kernel.make();
  } catch (...) {
    warn_once();
  }
}

void make_all(std::span<Kernel* const> kernels, ThreadPool& pool) {
  pool.parallel_for(std::ssize(kernels), [&](int64_t i) { kernels[i]->make(); });
}

void wait_for_background() { Compiler::get().wait(/*close=*/false); }

}  // namespace hotstart::runtime
