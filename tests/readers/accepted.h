#pragma once

#include "base/error.h"

namespace hotstart::readers {

/// Whether `f` ran without an Error, which is the only failure that a damaged file may cause.
template <class F>
bool is_accepted(const F& f) {
  try {
    f();
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace hotstart::readers
