#pragma once

#include <optional>

#include "base/fork.h"
#include "hotstart/hotstart.h"
#include "pjrt/c_api.h"

namespace hotstart::pjrt {

/// An array that can be deleted or donated, from any thread.
struct Buffer {
 public:
  Buffer(Array array, Memory& memory) : type(array.type()), memory(&memory), array_(std::move(array)) {}

  const TensorType type;
  Memory* const memory;

  /// Throws an Error once the buffer is deleted.
  Array array() const;
  bool is_deleted() const;
  void remove();

  /// Deletes the buffer, so that a handle from `array` can be the last. It does nothing, and returns false, while the
  /// memory is exported.
  bool donate();
  /// Undoes a donation to a run that never started.
  void restore(Array array);

  /// Between these two, NumPy or the like reads the memory, which outlasts a deletion. They nest.
  void begin_export(Array array);
  void end_export();
  /// As `array`, but an export serves too.
  Array exported_array() const;

 private:
  mutable Mutex mutex_;
  std::optional<Array> array_;  // Empty once it is deleted and not exported.
  bool is_deleted_ = false;
  int exports_ = 0;
};

void add_buffer_functions(Api& api);

}  // namespace hotstart::pjrt
