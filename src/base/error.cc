#include "base/error.h"

#include <array>
#include <new>

namespace hotstart {

std::string_view name_of(StatusCode code) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"ok", "cancelled", "unknown", "invalid argument", "deadline exceeded", "not found", "already exists",
       "permission denied", "resource exhausted", "failed precondition", "aborted", "out of range", "unimplemented",
       "internal", "unavailable", "data loss", "unauthenticated"});
  return kNames.at(static_cast<size_t>(code));
}

void broken_invariant(const char* condition, const char* file, int line) {
  throw InternalError(fmt::format("{}:{}: {}", file, line, condition));
}

Status current_exception_status() {
  try {
    throw;
  } catch (const Error& error) {
    return Status(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return Status(StatusCode::ResourceExhausted, "out of memory");
  } catch (const std::exception& error) {
    return Status(StatusCode::Internal, fmt::format("internal error in Hotstart: {}", error.what()));
  } catch (...) {
    return Status(StatusCode::Unknown, "an exception of unknown type");
  }
}

}  // namespace hotstart
