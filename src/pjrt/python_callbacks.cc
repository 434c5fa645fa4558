// The FFI handler that calls Python. It knows nothing of arrays: python/hotstart/_callbacks.py is its other half.

#include <cxxabi.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "base/cpu.h"
#include "base/error.h"
#include "ffi/host.h"
#include "ffi/registry.h"
#include "pjrt/effects.h"
#include "pjrt/process.h"
#include "pjrt/releases.h"

// From Python's stable ABI. They are weak, since the plugin also serves programs that have no Python.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
struct PyObject;
[[gnu::weak]] int PyGILState_Ensure();
[[gnu::weak]] void PyGILState_Release(int state);
[[gnu::weak]] void* PyGILState_GetThisThreadState();
[[gnu::weak]] PyObject* PyObject_CallObject(PyObject* callable, PyObject* arguments);
[[gnu::weak]] PyObject* PyTuple_New(ssize_t size);
[[gnu::weak]] int PyTuple_SetItem(PyObject* tuple, ssize_t position, PyObject* item);
[[gnu::weak]] PyObject* PyLong_FromVoidPtr(void* address);
[[gnu::weak]] int PyCallable_Check(PyObject* object);
[[gnu::weak]] int PyObject_IsTrue(PyObject* object);
[[gnu::weak]] char* PyBytes_AsString(PyObject* bytes);
[[gnu::weak]] PyObject* PyThreadState_GetDict();
[[gnu::weak]] void PyDict_Clear(PyObject* dictionary);
[[gnu::weak]] void PyErr_Clear();
[[gnu::weak]] void Py_DecRef(PyObject* object);
}
// NOLINTEND(readability-identifier-naming)

namespace hotstart::pjrt {
namespace {

namespace c = ffi::c;

std::atomic<bool> is_closed = false;
std::atomic<int> threads_inside = 0;
int64_t site_type = 0;

/// Runs `work` with Python's lock, unless the interpreter is about to end.
template <class Work>
bool in_python(const Work& work) {
  ++threads_inside;
  const bool may_enter = !is_closed;
  if (may_enter) {
    try {
      const int state = PyGILState_Ensure();
      work();
      PyGILState_Release(state);
    } catch (const abi::__forced_unwind&) {
      // A callback that was given up has woken during the exit, and Python is ending its thread. Our callers cannot be
      // unwound.
      while (true) pause();
    }
  }
  --threads_inside;
  return may_enter;
}

/// A hold on Python's state of one of our threads, from call to call. Making that state, and JAX's beside it, costs
/// more than a call. Empty on a thread of Python's own.
std::optional<int> hold_thread_state() {
  std::optional<int> hold;
  if (PyGILState_GetThisThreadState() == nullptr) in_python([&] { hold = PyGILState_Ensure(); });
  return hold;
}

struct ThreadEnd {
  std::optional<int> hold;

  ~ThreadEnd() {
    if (!hold) return;
    in_python([&] {
      // The last release would do this, but before Python 3.13 it crashes if a destructor asks for the lock.
      if (PyObject* locals = PyThreadState_GetDict()) PyDict_Clear(locals);
      PyGILState_Release(*hold);
    });
  }
};

/// Null after an exception.
PyObject* call_with_addresses(PyObject* function, std::span<void* const> addresses) {
  PyObject* arguments = PyTuple_New(std::ssize(addresses));
  bool is_whole = arguments != nullptr;
  for (ssize_t i = 0; is_whole && i < std::ssize(addresses); ++i) {
    PyObject* address = PyLong_FromVoidPtr(addresses[i]);
    is_whole = address != nullptr && PyTuple_SetItem(arguments, i, address) == 0;
  }
  PyObject* result = is_whole ? PyObject_CallObject(function, arguments) : nullptr;
  Py_DecRef(arguments);
  return result;
}

/// `function` answers a failure with its message, as bytes. An answer that can be called goes to `answer`.
c::Error* call(PyObject* function, std::span<void* const> addresses, PyObject** answer) {
  const ScopedSubnormals mode(Subnormals::Keep);  // As on Python's own threads.
  c::Error* error = nullptr;
  const bool ran = in_python([&] {
    PyObject* result = call_with_addresses(function, addresses);
    if (result == nullptr) {
      PyErr_Clear();
      error = new c::Error{Status(StatusCode::Cancelled, "the callback was interrupted")};
    } else if (answer != nullptr && PyCallable_Check(result) != 0) {
      *answer = result;
    } else {
      if (PyObject_IsTrue(result) != 0) error = new c::Error{Status(StatusCode::Internal, PyBytes_AsString(result))};
      Py_DecRef(result);
    }
  });
  return ran ? error : new c::Error{Status(StatusCode::Cancelled, "Python is exiting")};
}

/// For callbacks on arrays, and for those on buffers.
PyObject* binders[2];

template <int kKind>
c::Error* instantiate(c::CallFrame* frame) {
  PyObject* site = nullptr;
  void* const address = frame;
  if (c::Error* error = call(binders[kKind], {&address, 1}, &site)) return error;
  const auto release = [](void* object) {
    defer_release([object] { in_python([&] { Py_DecRef(static_cast<PyObject*>(object)); }); });
  };
  *frame->context->states[0] = {site_type, std::shared_ptr<void>(site, release)};
  return nullptr;
}

c::Error* execute(c::CallFrame* frame) {
  if (ffi::answer_metadata(*frame)) return nullptr;
  thread_local const std::optional<int> hold = hold_thread_state();
  std::vector<void*> addresses;
  addresses.reserve(frame->operands.size + frame->results.size);
  for (const c::Buffers* side : {&frame->operands, &frame->results}) {
    for (const c::Buffer* buffer : std::span(side->buffers, side->size)) addresses.push_back(buffer->data);
  }
  c::Error* error = call(static_cast<PyObject*>(frame->context->states[0]->object.get()), addresses, nullptr);
  // Made after jaxlib's objects of this thread, so that they are still there when Python's are destroyed.
  thread_local const ThreadEnd end{hold};
  return error;
}

}  // namespace
}  // namespace hotstart::pjrt

extern "C" {

/// Serves the targets that JAX lowers callbacks to. When a call is compiled, one of the two functions gets the address
/// of its frame, and returns the function that gets the buffers' addresses in each execution. They must live as long as
/// the interpreter. False if a target is taken.
bool hotstart_serve_callbacks(PyObject* bind_arrays, PyObject* bind_buffers) try {
  using namespace hotstart;
  using namespace hotstart::pjrt;
  binders[0] = bind_arrays;
  binders[1] = bind_buffers;
  ffi::register_type("hotstart.python_callback", site_type, nullptr);
  const auto serve = [](std::string_view target, c::Handler* bind) {
    ffi::register_handler("hotstart", target, {bind, nullptr, nullptr, execute}, ffi::kMayBlock);
  };
  serve("xla_ffi_python_cpu_callback", instantiate<0>);
  serve("xla_ffi_partitioned_python_cpu_callback", instantiate<0>);
  serve("xla_buffer_python_cpu_callback", instantiate<1>);
  return true;
} catch (...) {
  return false;
}

/// No thread enters Python from now on. Returns whether those that are inside have left within `milliseconds`.
bool hotstart_close_callbacks(int milliseconds) {
  using namespace hotstart::pjrt;
  is_closed = true;
  for (int waited = 0; threads_inside != 0 && waited < milliseconds; ++waited) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return threads_inside == 0;
}

// These three are described in pjrt/effects.h and pjrt/process.h.

bool hotstart_settle_effects(int milliseconds, int of_all_threads) {
  const std::chrono::milliseconds patience(milliseconds);
  return of_all_threads != 0 ? hotstart::pjrt::settle_all_effects(patience) : hotstart::pjrt::settle_effects(patience);
}

bool hotstart_has_unseen_failure() { return hotstart::pjrt::has_unseen_failure(); }

void hotstart_cancel_runs() { hotstart::pjrt::cancel_runs(); }
}
