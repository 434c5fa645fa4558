#include <cstddef>
#include <cstdint>

#include "vortex/exercise.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static hotstart::ThreadPool pool(1);
  hotstart::vortex::exercise(std::as_bytes(std::span(data, size)), pool);
  return 0;
}
