#include <algorithm>
#include <vector>

#include "base/types.h"
#include "io/npy.h"
#include "readers/accepted.h"
#include "readers/scratch_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace hotstart;
  const ElementType plain_bytes[] = {ElementType::I4, ElementType::F8E4M3FN, ElementType::F32};
  std::vector<io::Array> arrays;
  readers::is_accepted([&] { arrays = io::read_arrays(readers::scratch_file(data, size), plain_bytes); });
  for (const io::Array& array : arrays) {
    const int bits = std::min(bit_width(array.type.element), 8);
    INVARIANT(std::ranges::all_of(array.bytes(), [&](std::byte byte) { return static_cast<int>(byte) >> bits == 0; }));
  }
  return 0;
}
