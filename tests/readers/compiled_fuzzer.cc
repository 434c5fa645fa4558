#include <string>

#include "hotstart/hotstart.h"
#include "io/compiled_file.h"
#include "readers/accepted.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace hotstart;
  const std::string_view given(reinterpret_cast<const char*>(data), size);
  readers::is_accepted([&] { io::parse_compiled_file(given); });
  if (size < io::kCompiledHeaderBytes) return 0;

  // Again with a header whose size and checksum are right.
  const std::string repaired = io::with_compiled_header(given.substr(io::kCompiledHeaderBytes));
  io::CompiledFile file;
  if (!readers::is_accepted([&] { file = io::parse_compiled_file(repaired); })) return 0;
  INVARIANT(io::parse_compiled_file(serialize(file)) == file);
  const Result<Program> program = Program::parse(repaired, "program");
  if (!program.ok() && program.status().code() == StatusCode::Internal) throw InternalError(program.status().message());
  return 0;
}
