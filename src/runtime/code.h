#pragma once

#include <unordered_map>

#include "base/thread_pool.h"
#include "hal/device.h"
#include "runtime/options.h"
#include "runtime/thunk.h"

namespace hotstart::runtime {

/// What runs each thunk that is one dispatch: a Launch, a Matmul, or a While that is one kernel. The bindings are left
/// to the recorder: the thunk's reads and then its writes, or a loop's bound buffers.
using Code = std::unordered_map<const Thunk*, hal::Dispatch>;

/// The one place that decides where a thunk's code comes from. Distinct kernels are compiled side by side on `pool`.
/// The dispatches keep all that they need alive.
Code load_code(const Schedule& schedule, hal::Device& device, ThreadPool& pool, const CompileOptions& options);

}  // namespace hotstart::runtime
