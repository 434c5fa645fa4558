#include "readers/program.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return hotstart::readers::fuzz_program(data, size, hotstart::readers::Format::Text);
}
