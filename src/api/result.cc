#include "hotstart/result.h"

#include <cstdio>
#include <cstdlib>

namespace hotstart::detail {

void abort_without_value(const Status& status) {
  std::fprintf(stderr, "hotstart: took the value of a failed Result: %s\n", status.message().c_str());
  std::abort();
}

}  // namespace hotstart::detail
