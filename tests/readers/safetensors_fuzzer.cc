#include <cstring>
#include <string_view>
#include <vector>

#include "io/safetensors.h"
#include "readers/accepted.h"

namespace hotstart::readers {
namespace {

void read_tensors(std::span<const std::byte> file) {
  std::vector<io::ArrayView> arrays;
  is_accepted([&] { arrays = io::parse_safetensors(file); });
  for (const io::ArrayView& array : arrays) {
    INVARIANT(std::ssize(array.bytes) == array.type.bytes());
    INVARIANT(array.bytes.data() >= file.data() &&
              array.bytes.data() + array.bytes.size() <= file.data() + file.size());
  }
}

}  // namespace
}  // namespace hotstart::readers

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::span given = std::as_bytes(std::span(data, size));
  hotstart::readers::read_tensors(given);

  // Again with the header's size repaired, which most changes to the JSON make wrong.
  const size_t end = std::string_view(reinterpret_cast<const char*>(data), size).rfind('}') + 1;
  if (end <= sizeof(uint64_t)) return 0;
  std::vector<std::byte> repaired(given.begin(), given.end());
  const uint64_t header = end - sizeof header;
  std::memcpy(repaired.data(), &header, sizeof header);
  hotstart::readers::read_tensors(repaired);
  return 0;
}
