#pragma once

#include <optional>
#include <utility>

#include "hotstart/status.h"

#pragma GCC visibility push(default)
namespace hotstart {
namespace detail {
[[noreturn]] void abort_without_value(const Status& status);
}

/// A value, or the failure that took its place. Taking the value of a failure is a bug in the caller: it prints the
/// failure and aborts.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}
  /// `failure` is not Ok.
  Result(Status failure) : status_(std::move(failure)) {}

  bool ok() const { return value_.has_value(); }
  const Status& status() const { return status_; }

  T& value() & {
    require_value();
    return *value_;
  }
  const T& value() const& {
    require_value();
    return *value_;
  }
  /// By value, so that a loop over `f().value()` does not dangle.
  T value() && { return std::move(value()); }

  T* operator->() { return &value(); }
  const T* operator->() const { return &value(); }

 private:
  void require_value() const {
    if (!ok()) detail::abort_without_value(status_);
  }

  Status status_;
  std::optional<T> value_;
};

}  // namespace hotstart
#pragma GCC visibility pop
