#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/fork.h"

namespace hotstart::ffi {

/// One spelling for each platform, whatever the case: "cpu" for "Host", "cuda" for "gpu", "rocm" for "hip".
std::string canonical_platform(std::string_view platform);
/// Whether its targets work on the host's memory.
bool is_host(std::string_view platform);

/// Asked for a target that a program names, and that is not registered. It may register that, and any other. It is
/// called on the thread that compiles, with no lock held.
using Finder = std::function<void(std::string_view target)>;

/// Those with a lower rank are asked first.
void add_finder(Finder finder, int rank = 0);
std::vector<Finder> finders();

/// "; the nearest names are ...", or nothing if none of `names` is near.
std::string near_misses(std::string_view wanted, const std::vector<std::string>& names);

/// "no ... is registered", with the near misses among the loaded libraries and `known`, which holds platforms and
/// names.
std::string describe_miss(std::string_view what, std::string_view platform, std::string_view target,
                          const std::vector<std::pair<std::string, std::string>>& known);

/// Entries by platform and name. One for "hotstart" stands before one for "cpu", and one for "hotstart_cuda" before one
/// for "cuda". The CPU's serve a platform that has none of its own. Any thread may call it.
template <class Entry>
class TargetTable {
 public:
  /// `what` names an entry in messages.
  explicit TargetTable(std::string_view what) : what_(what) {}

  /// Returns the entry that was there before, if any, and then changes nothing.
  std::optional<Entry> add(std::string_view platform, std::string_view target, Entry entry) {
    const std::scoped_lock lock(mutex_);
    const auto [place, is_new] = entries_.try_emplace({canonical_platform(platform), std::string(target)}, entry);
    return is_new ? std::nullopt : std::optional(place->second);
  }

  std::optional<Entry> peek(std::string_view platform, std::string_view target) const {
    const std::string canonical = canonical_platform(platform);
    const std::string own = canonical == "cpu" ? "hotstart" : "hotstart_" + canonical;
    const std::scoped_lock lock(mutex_);
    for (const std::string_view key : std::initializer_list<std::string_view>{own, canonical, "hotstart", "cpu"}) {
      if (const auto found = entries_.find({std::string(key), std::string(target)}); found != entries_.end())
        return found->second;
    }
    return std::nullopt;
  }

  /// Asks the finders too, also before it settles for the CPU's. Throws NotFound.
  Entry find(std::string_view platform, std::string_view target) const {
    std::optional<Entry> found = peek(platform, target);
    if (found && found->is_for_host == is_host(platform)) return *found;
    for (const Finder& finder : finders()) {
      finder(target);
      if (found = peek(platform, target); found) break;
    }
    if (found) return *found;
    const std::scoped_lock lock(mutex_);
    std::vector<Key> known;
    known.reserve(entries_.size());
    for (const auto& [key, entry] : entries_) known.push_back(key);
    throw Error(StatusCode::NotFound, describe_miss(what_, canonical_platform(platform), target, known));
  }

 private:
  using Key = std::pair<std::string, std::string>;

  std::string_view what_;
  mutable Mutex mutex_;
  std::map<Key, Entry> entries_;
};

}  // namespace hotstart::ffi
