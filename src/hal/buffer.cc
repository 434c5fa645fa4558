#include "hal/buffer.h"

#include "base/error.h"

namespace hotstart::hal {

Buffer Buffer::slice(int64_t offset, int64_t length) const {
  if (offset < 0 || length < 0 || length > size_ - offset) {
    throw Error(StatusCode::OutOfRange,
                fmt::format("{} bytes at offset {} do not lie in a buffer of {} bytes", length, offset, size_));
  }
  Buffer part(allocation_, length);
  part.offset_ = offset_ + offset;
  return part;
}

void Buffer::refuse_map() const {
  throw Error(StatusCode::FailedPrecondition,
              fmt::format("a buffer of {} bytes has no memory that the host can reach", size_));
}

}  // namespace hotstart::hal
