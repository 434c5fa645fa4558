#pragma once

#include <functional>

namespace hotstart::pjrt {

/// For memory whose owner must not be told on one of our threads: it may take Python's lock, whose holder may be
/// waiting for that thread. `run_releases` calls those that are due, and belongs on a thread of jaxlib's.
void defer_release(std::function<void()> release);
void run_releases();

}  // namespace hotstart::pjrt
