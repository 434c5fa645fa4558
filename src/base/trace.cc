#include "base/trace.h"

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <system_error>
#include <vector>

#include "base/error.h"
#include "base/fork.h"

namespace hotstart::trace {
namespace {

/// For each category, so that the launches of a long loop do not crowd out the compilation that ends it.
constexpr int64_t kMaxEvents = 200'000;

struct Event {
  std::string_view category, name, tier, source;
  Clock::time_point begin, end;
  int thread = 0;
};

struct Recording {
  Clock::time_point origin;
  std::vector<Event> events;
  std::set<std::string, std::less<>> texts;  // What the events' names and sources point to.
  std::map<std::pair<std::string_view, std::string_view>, int64_t> counts;  // By category and tier.
  std::map<int, std::string> threads;
  int64_t dropped = 0;

  std::string_view keep(std::string_view text) {
    const auto found = texts.find(text);
    return found != texts.end() ? *found : *texts.emplace(text).first;
  }
};

struct Shared {
  Mutex mutex;
  Recording recording;
};

/// Never destroyed: threads may still record while the process exits.
Shared& shared() {
  static auto* const instance = new Shared;
  return *instance;
}

std::atomic<bool> is_recording = false;

std::string name_of_this_thread() {
  std::array<char, 16> name{};
  pthread_getname_np(pthread_self(), name.data(), name.size());
  return name.data();
}

/// A file's name need not be valid UTF-8.
std::string text_of(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

void start() {
  const std::scoped_lock lock(shared().mutex);
  shared().recording = {.origin = Clock::now()};
  is_recording = true;
}

bool enabled() { return is_recording.load(std::memory_order_relaxed); }

void record(std::string_view category, std::string_view name, Clock::time_point begin, std::string_view tier,
            std::string_view source) {
  if (!enabled()) return;
  const Clock::time_point end = Clock::now();
  thread_local const int thread = gettid();
  const std::scoped_lock lock(shared().mutex);
  Recording& recording = shared().recording;
  try {
    if (++recording.counts[{category, tier}] > kMaxEvents) {
      ++recording.dropped;
      return;
    }
    if (!recording.threads.contains(thread)) recording.threads[thread] = name_of_this_thread();
    recording.events.push_back({category, recording.keep(name), tier, recording.keep(source), begin, end, thread});
  } catch (const std::bad_alloc&) {
    ++recording.dropped;
  }
}

void finish(const std::filesystem::path& path) {
  std::unique_lock lock(shared().mutex);
  is_recording = false;
  const Recording recording = std::exchange(shared().recording, {});
  lock.unlock();

  const int process = getpid();
  const auto microseconds = [](Clock::duration time) {
    return std::chrono::duration<double, std::micro>(time).count();
  };
  std::ofstream file(path);
  const auto write_name = [&](std::string_view kind, int thread, std::string_view name) {
    file << text_of({{"ph", "M"}, {"name", kind}, {"pid", process}, {"tid", thread}, {"args", {{"name", name}}}});
  };
  file << R"({"droppedEvents": )" << recording.dropped << ", \"traceEvents\": [\n";
  write_name("process_name", process, "hotstart");
  for (const auto& [thread, name] : recording.threads) {
    file << ",\n";
    write_name("thread_name", thread, name);
  }
  for (const Event& event : recording.events) {
    nlohmann::json json = {{"ph", "X"},
                           {"cat", event.category},
                           {"name", event.name},
                           {"pid", process},
                           {"tid", event.thread},
                           {"ts", microseconds(event.begin - recording.origin)},
                           {"dur", microseconds(event.end - event.begin)}};
    if (!event.tier.empty()) json["args"] = {{"tier", event.tier}, {"source", event.source}};
    file << ",\n" << text_of(json);
  }
  file << "\n]}\n";
  file.close();
  if (!file) {
    throw Error(StatusCode::DataLoss,
                fmt::format("cannot write the trace {}: {}", path.string(), std::generic_category().message(errno)));
  }
}

}  // namespace hotstart::trace
