#pragma once

// What all clients in a process share: the devices, and the work that is under way on them.
//
// A wait here ends early if a signal handler runs that asks for no restart. Python's are such, so Ctrl-C gets back to
// the interpreter. It cancels nothing.

#include "hotstart/hotstart.h"

namespace hotstart::pjrt {

/// Opened on first use, which starts its threads. Throws an Error for a bad setting, each time.
/// Each `index` is another device of the same hardware.
const Device& shared_device(const std::string& name, int index = 0);

/// Keeps track of a run that has not ended, and holds the caller back while too many others have not either. A loop
/// that feeds the device faster than it computes would otherwise fill the memory with inputs.
void admit(const Execution& execution);

/// Each run that has not ended stops at its next launch or iteration.
void cancel_runs();

/// False if it was interrupted.
bool wait_interruptibly(const Array& array);

/// Makes the process's exit cancel the runs that have not ended. Starts no thread.
void guard_exit();

/// Whether this is a copy of the process that loaded the plugin. It has none of the threads.
bool is_forked_child();

}  // namespace hotstart::pjrt
