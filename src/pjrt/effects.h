#pragma once

// The runs that may print or call back, which JAX's barrier and Python's exit wait for.

#include <chrono>

#include "hal/semaphore.h"
#include "hotstart/hotstart.h"

namespace hotstart::pjrt {

/// As `admit`, for such a run. Returns the point at which it and the thread's earlier such runs have ended,
/// since JAX's barrier looks only at the last. It waits a moment for that: XLA:CPU makes such a run on the calling
/// thread, so scripts expect their effects at once, and a callback would otherwise compete for Python's lock.
hal::Timepoint admit_effects(const Execution& execution);
/// Whether all of the calling thread's such runs have ended, after a wait of at most `patience`.
bool settle_effects(std::chrono::nanoseconds patience);
/// The same for the runs of all threads.
bool settle_all_effects(std::chrono::nanoseconds patience);
/// Whether the calling thread's last such run has failed, and the thread has asked for none of its results, as
/// `note_read` tells.
bool has_unseen_failure();
void note_read(const Array& array);

}  // namespace hotstart::pjrt
