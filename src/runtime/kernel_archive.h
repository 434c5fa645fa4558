#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/fork.h"

namespace hotstart::runtime {

/// The object files of a program's CPU kernels, on their way into a compiled file or out of one. Each is known by the
/// digest of its kernel IR, so none can be taken for other work, however the passes change. Any thread may call it.
class KernelArchive {
 public:
  using Objects = std::map<std::string, std::string>;

  /// One that keeps each kernel that is compiled with it.
  KernelArchive() : is_filling_(true) {}
  explicit KernelArchive(Objects objects) : objects_(std::move(objects)) {}

  bool is_filling() const { return is_filling_; }
  /// Only while nothing is compiled with it.
  const Objects& objects() const { return objects_; }

  /// Null if there is none. It lasts as long as the archive.
  const std::string* find(const std::string& digest) const {
    const std::scoped_lock lock(mutex_);
    const auto found = objects_.find(digest);
    return found != objects_.end() ? &found->second : nullptr;
  }

  void offer(const std::string& digest, std::string_view object) {
    if (!is_filling_) return;
    const std::scoped_lock lock(mutex_);
    objects_.emplace(digest, object);
  }

 private:
  const bool is_filling_ = false;
  mutable Mutex mutex_;
  Objects objects_;
};

}  // namespace hotstart::runtime
