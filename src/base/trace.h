#pragma once

// The process's one trace, in the Trace Event format that Perfetto opens. Any thread may call these.

#include <chrono>
#include <filesystem>
#include <string>
#include <string_view>

namespace hotstart::trace {

using Clock = std::chrono::steady_clock;

/// Drops what was recorded, and starts recording.
void start();
bool enabled();

/// Stops recording and writes the file. Throws an Error if that fails.
void finish(const std::filesystem::path& path);

/// Records that the calling thread did something from `begin` until now. `category` and `tier` are literals.
void record(std::string_view category, std::string_view name, Clock::time_point begin, std::string_view tier = {},
            std::string_view source = {});

/// Records its own lifetime. The texts outlive it.
class Span {
 public:
  Span(std::string_view category, std::string_view name)
      : category_(category), name_(name), begin_(enabled() ? Clock::now() : Clock::time_point()) {}
  ~Span() {
    if (begin_ != Clock::time_point()) record(category_, name_, begin_);
  }
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;

 private:
  std::string_view category_, name_;
  Clock::time_point begin_;
};

}  // namespace hotstart::trace
