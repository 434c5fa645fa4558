#include "library/lu.h"

#include <fmt/format.h>

#include "library/factorisation.h"
#include "library/lu_kernels.h"
#include "library/share.h"

namespace hotstart::library {
namespace {

using namespace factorisation;

template <class T>
void factor(const LuSpec& spec, const Call& call) {
  const auto* a = static_cast<const T*>(call.buffers[0]);
  auto* factors = static_cast<T*>(call.buffers[1]);
  auto* pivots = static_cast<int32_t*>(call.buffers[2]);
  auto* first_zeros = static_cast<int32_t*>(call.buffers[3]);
  const int64_t size = spec.rows * spec.columns;
  const int64_t workers = workers_for(call.pool, work_of(spec), kMinWorkPerThread);
  const int64_t unit = spec.batch >= workers * kBatchLanes ? kBatchLanes : 1;
  share(call.pool, workers, kPartsPerWorker, spec.batch, unit, [&](int64_t begin, int64_t end, int64_t) {
    lu_kernel<T>(call.isa)({spec.element, end - begin, spec.rows, spec.columns}, a + begin * size,
                           factors + begin * size, pivots + begin * spec.steps());
    for (int64_t item = begin; item < end; ++item) {
      int64_t k = 0;
      while (k < spec.steps() && factors[item * size + k * (spec.columns + 1)] != 0) ++k;
      first_zeros[item] = k < spec.steps() ? static_cast<int32_t>(k + 1) : 0;
    }
  });
}

}  // namespace

std::string describe(const LuSpec& spec) {
  return fmt::format("batch={} rows={} columns={}", spec.batch, spec.rows, spec.columns);
}

Buffers buffers_of(const LuSpec& spec) {
  const Buffers::Array matrices{spec.element, spec.batch * spec.rows * spec.columns};
  return {{matrices}, {matrices, {ElementType::I32, spec.batch * spec.steps()}, {ElementType::I32, spec.batch}}};
}

double work_of(const LuSpec& spec) {
  const auto elements = static_cast<double>(spec.batch * spec.rows * spec.columns);
  return elements * (static_cast<double>(spec.steps()) + kWorkPerElement);
}

void run(const LuSpec& spec, const Call& call) {
  spec.element == ElementType::F32 ? factor<float>(spec, call) : factor<double>(spec, call);
}

}  // namespace hotstart::library
