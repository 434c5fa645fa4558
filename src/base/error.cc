#include "base/error.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <system_error>

namespace hotstart {

std::string_view name_of(StatusCode code) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"ok", "cancelled", "unknown", "invalid argument", "deadline exceeded", "not found", "already exists",
       "permission denied", "resource exhausted", "failed precondition", "aborted", "out of range", "unimplemented",
       "internal", "unavailable", "data loss", "unauthenticated"});
  return kNames.at(static_cast<size_t>(code));
}

void fail_with_errno(std::string_view what, int cause) {
  StatusCode code = StatusCode::InvalidArgument;
  if (cause == ENOENT) code = StatusCode::NotFound;
  if (cause == EACCES) code = StatusCode::PermissionDenied;
  if (cause == ENOMEM || cause == EMFILE || cause == ENOSPC) code = StatusCode::ResourceExhausted;
  throw Error(code, fmt::format("{}: {}", what, std::generic_category().message(cause)));
}

void require(const Status& status) {
  if (!status.ok()) throw Error(status.code(), status.message());
}

void detail::abort_without_value(const Status& status) {
  std::fprintf(stderr, "hotstart: took the value of a failed Result: %s\n", status.message().c_str());
  std::abort();
}

void broken_invariant(const char* condition, const char* file, int line) {
  throw InternalError(fmt::format("{}:{}: {}", file, line, condition));
}

Status out_of_memory() noexcept { return Status(StatusCode::ResourceExhausted, "out of memory"); }

Status current_exception_status() noexcept try {
  try {
    throw;
  } catch (const Error& error) {
    return Status(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return out_of_memory();
  } catch (const std::exception& error) {
    return Status(StatusCode::Internal, fmt::format("internal error in Hotstart: {}", error.what()));
  } catch (...) {
    return Status(StatusCode::Unknown, "an exception of unknown type");
  }
} catch (...) {
  return out_of_memory();  // For the message.
}

}  // namespace hotstart
