#include <string>

#include "kernel/program.h"
#include "kernel/text.h"
#include "readers/accepted.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace hotstart;
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  kernel::looks_like_module(text);
  kernel::Module module;
  if (!readers::is_accepted([&] { module = kernel::parse(text); })) return 0;
  readers::is_accepted([&] { kernel::check_program(module, {}); });
  const std::string printed = kernel::to_string(module);
  INVARIANT(kernel::to_string(kernel::parse(printed)) == printed);
  return 0;
}
