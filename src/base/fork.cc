#include "base/fork.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace hotstart {
namespace {

constexpr uint32_t kWanted = uint32_t{1} << 31;  // A fork is waiting or under way.
constexpr uint32_t kClosed = uint32_t{1} << 30;  // It is under way.

/// Those two bits, and how many threads hold a fork back.
std::atomic<uint32_t> gate = 0;
std::atomic<uint32_t> generation = 1;
thread_local int depth = 0;

void pause() { std::this_thread::sleep_for(std::chrono::microseconds(50)); }

/// Adds `amount` to the gate, once none of the bits `barred` is set.
void add_when_clear(uint32_t barred, uint32_t amount) {
  uint32_t seen = gate.load(std::memory_order_relaxed) & ~barred;
  while (!gate.compare_exchange_weak(seen, seen + amount, std::memory_order_acquire)) {
    if ((seen & barred) != 0) pause();
    seen &= ~barred;
  }
}

void enter(uint32_t barred) {
  if (depth++ == 0) add_when_clear(barred, 1);
}

void leave() {
  if (--depth == 0) gate.fetch_sub(1, std::memory_order_release);
}

// A vendor's library may fork to run a program while it is being opened. That fork cannot wait for its own thread.
void before_fork() {
  if (depth > 0) return;
  add_when_clear(kWanted, kWanted);
  add_when_clear(~kWanted, kClosed);
}

void in_parent() {
  if (depth == 0) gate.store(0, std::memory_order_release);
}

void in_child() {
  ++generation;
  gate.store(depth > 0 ? 1 : 0);
}

[[gnu::constructor]] void watch_forks() { pthread_atfork(before_fork, in_parent, in_child); }

}  // namespace

uint32_t process_generation() { return generation.load(std::memory_order_relaxed); }

void Mutex::lock() {
  enter(kClosed);
  mutex_.lock();
}

void Mutex::unlock() {
  mutex_.unlock();
  leave();
}

NoFork::NoFork() { enter(kWanted); }

NoFork::~NoFork() { leave(); }

}  // namespace hotstart
