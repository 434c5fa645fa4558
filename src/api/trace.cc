#include "base/trace.h"

#include "base/error.h"
#include "hotstart/hotstart.h"

namespace hotstart {

Status start_trace() try {
  trace::start();
  return {};
} catch (...) {
  return current_exception_status();
}

Status finish_trace(const std::filesystem::path& path) try {
  trace::finish(path);
  return {};
} catch (...) {
  return current_exception_status();
}

}  // namespace hotstart
