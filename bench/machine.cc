// Measures what the machine can do on all its cores, as JSON: fused multiply-adds in registers, and the bytes that
// `out = a + b` reads and writes in a second at each size of its three arrays together. Each figure is the best of
// many.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <vector>

#include "base/cpu.h"
#include "base/thread_pool.h"
#include "hal/cpu/memory.h"

namespace hotstart {
namespace {

constexpr int kChains = 12;  // Enough to hide the latency on two pipes.
constexpr int64_t kSteps = 1 << 20;

template <int Lanes>
[[gnu::always_inline]] inline int64_t multiply_add() {
  using Vector = float __attribute__((ext_vector_type(Lanes)));
  volatile float unknown = 0;  // Keeps the compiler from merging the chains, or dropping them.
  const Vector factor = unknown;
  std::array<Vector, kChains> sums{};
  for (Vector& sum : sums) sum = unknown;
  for (int64_t step = 0; step < kSteps; ++step) {
#pragma unroll
    for (Vector& sum : sums) sum = __builtin_elementwise_fma(factor, factor, sum);
  }
  for (const Vector& sum : sums) {
    [[maybe_unused]] const volatile Vector kept = sum;
  }
  return 2 * kSteps * kChains * Lanes;
}

[[gnu::target("avx512f")]] int64_t multiply_add_avx512() { return multiply_add<16>(); }
[[gnu::target("avx2,fma")]] int64_t multiply_add_avx2() { return multiply_add<8>(); }

[[gnu::target_clones("avx512f", "avx2", "default")]] void add(const float* a, const float* b, float* out,
                                                              int64_t count) {
  for (int64_t i = 0; i < count; ++i) out[i] = a[i] + b[i];
}

template <class F>
double best_seconds(const F& f) {
  using Clock = std::chrono::steady_clock;
  Clock::duration best = Clock::duration::max();
  for (const auto end = Clock::now() + std::chrono::milliseconds(400); Clock::now() < end;) {
    const auto begin = Clock::now();
    f();
    best = std::min(best, Clock::now() - begin);
  }
  return std::chrono::duration<double>(best).count();
}

double flops(ThreadPool& pool) {
  const auto run = host_isa() == Isa::Avx512 ? multiply_add_avx512 : multiply_add_avx2;
  return static_cast<double>(run() * pool.threads()) /
         best_seconds([&] { pool.parallel_for(pool.threads(), [&](int64_t) { run(); }); });
}

double bandwidth(ThreadPool& pool, int64_t bytes) {
  hal::cpu::MemoryPool memory(INT64_MAX, 0);
  std::byte* block = memory.take(bytes);
  auto* numbers = reinterpret_cast<float*>(block);
  const int64_t each = bytes / 4 / 3 / pool.threads() / 16 * 16;
  std::fill_n(numbers, bytes / 4, 1.0F);
  const double seconds = best_seconds([&] {
    pool.parallel_for(pool.threads(), [&](int64_t thread) {
      float* own = numbers + 3 * each * thread;
      add(own, own + each, own + 2 * each, each);
    });
  });
  memory.give_back(block, bytes);
  return static_cast<double>(bytes) / seconds;
}

}  // namespace
}  // namespace hotstart

int main() {
  using namespace hotstart;
  if (host_isa() == Isa::Baseline) {
    fmt::print(stderr, "machine_bench needs a CPU with AVX2\n");
    return 1;
  }
  ThreadPool pool(available_cores());
  std::vector<std::string> bandwidths;
  for (int64_t bytes = 1 << 20; bytes <= 1 << 29; bytes *= 2)
    bandwidths.push_back(fmt::format("[{}, {:.4g}]", bytes, bandwidth(pool, bytes)));
  fmt::print("{{\"cores\": {}, \"f32_flops\": {:.4g}, \"bandwidths\": [{}]}}\n", pool.threads(), flops(pool),
             fmt::join(bandwidths, ", "));
}
