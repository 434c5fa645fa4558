#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

#include "hotstart/result.h"
#include "hotstart/status.h"

namespace hotstart {

/// A place in the text that a program was read from, counted from 1. Line 0 means no place.
struct Location {
  uint32_t line = 0;
  uint32_t column = 0;

  bool operator==(const Location&) const = default;
};

/// Bad input: the user's to fix.
class Error : public std::runtime_error {
 public:
  Error(StatusCode code, const std::string& message, Location location = {})
      : std::runtime_error(message), code_(code), location_(location) {}

  StatusCode code() const { return code_; }
  Location location() const { return location_; }

 private:
  StatusCode code_;
  Location location_;
};

/// A broken invariant: ours to fix.
class InternalError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

/// Throws an Error with the code InvalidArgument.
template <class... Args>
[[noreturn]] void invalid(Location location, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(StatusCode::InvalidArgument, fmt::format(format, std::forward<Args>(args)...), location);
}

/// Calls `f`, and puts `place` in front of the message of any Error from it.
template <class F>
decltype(auto) within(std::string_view place, const F& f) {
  try {
    return f();
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("{}: {}", place, error.what()));
  }
}

/// Throws "`what`: " and the system's words for the `errno` value `cause`, with the code that fits it.
[[noreturn]] void fail_with_errno(std::string_view what, int cause);

/// These two throw a failure as an Error.
void require(const Status& status);
template <class T>
T require(Result<T> result) {
  require(result.status());
  return std::move(result).value();
}

[[noreturn]] void broken_invariant(const char* condition, const char* file, int line);

/// The exception in flight, as a value that can cross a thread or a C boundary. Call it only in a catch block.
Status current_exception_status() noexcept;

/// It allocates nothing.
Status out_of_memory() noexcept;

}  // namespace hotstart

#define INVARIANT(condition) \
  (__builtin_expect(!!(condition), 1) ? void() : ::hotstart::broken_invariant(#condition, __FILE_NAME__, __LINE__))

#define UNREACHABLE() ::hotstart::broken_invariant("unreachable", __FILE_NAME__, __LINE__)
