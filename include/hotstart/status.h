#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#pragma GCC visibility push(default)
namespace hotstart {

/// Numbered as in PJRT and the XLA FFI, so that a code crosses those boundaries unchanged.
enum class StatusCode : uint8_t {
  Ok,
  Cancelled,
  Unknown,
  InvalidArgument,
  DeadlineExceeded,
  NotFound,
  AlreadyExists,
  PermissionDenied,
  ResourceExhausted,
  FailedPrecondition,
  Aborted,
  OutOfRange,
  Unimplemented,
  Internal,
  Unavailable,
  DataLoss,
  Unauthenticated,
};

std::string_view name_of(StatusCode code);

/// Success, or a failure with its cause.
class [[nodiscard]] Status {
 public:
  Status() = default;
  explicit Status(StatusCode code, std::string message = {}) : code_(code), message_(std::move(message)) {}

  bool ok() const { return code_ == StatusCode::Ok; }
  StatusCode code() const { return code_; }
  const std::string& message() const { return message_; }

  bool operator==(const Status&) const = default;

 private:
  StatusCode code_ = StatusCode::Ok;
  std::string message_;
};

}  // namespace hotstart
#pragma GCC visibility pop
