#include "ffi/target_table.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <set>

#include "base/fork.h"
#include "ffi/libraries.h"

namespace hotstart::ffi {
namespace {

constexpr size_t kMaxComparedLength = 128;
constexpr size_t kMaxNearMisses = 4;

struct Finders {
  Mutex mutex;
  std::multimap<int, Finder> by_rank;
};

/// Never destroyed: a thread may compile during the exit.
Finders& all_finders() {
  static auto* const instance = new Finders;
  return *instance;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter == b[j - 1] ? 0 : 1)}));
    }
  }
  return row.back();
}

}  // namespace

std::string canonical_platform(std::string_view platform) {
  std::string name = lower_case(platform);
  if (name == "host") return "cpu";
  if (name == "gpu") return "cuda";
  if (name == "hip") return "rocm";
  return name == "hotstart_hip" ? "hotstart_rocm" : name;
}

bool is_host(std::string_view platform) {
  const std::string name = canonical_platform(platform);
  return name == "cpu" || name == "hotstart";
}

void add_finder(Finder finder, int rank) {
  const std::scoped_lock lock(all_finders().mutex);
  all_finders().by_rank.emplace(rank, std::move(finder));
}

std::vector<Finder> finders() {
  const std::scoped_lock lock(all_finders().mutex);
  std::vector<Finder> copy;
  copy.reserve(all_finders().by_rank.size());
  for (const auto& [rank, finder] : all_finders().by_rank) copy.push_back(finder);
  return copy;
}

std::string near_misses(std::string_view wanted, const std::vector<std::string>& names) {
  const std::string a = lower_case(wanted.substr(0, kMaxComparedLength));
  std::set<std::pair<size_t, std::string_view>> near;
  for (const std::string_view name : names) {
    const std::string b = lower_case(name.substr(0, kMaxComparedLength));
    const size_t distance = edit_distance(a, b);
    const bool is_part =
        std::min(a.size(), b.size()) >= 4 && (b.find(a) != std::string::npos || a.find(b) != std::string::npos);
    if (name != wanted && (is_part || distance <= std::max<size_t>(2, a.size() / 4))) near.emplace(distance, name);
  }
  std::string text;
  size_t listed = 0;
  for (auto miss = near.begin(); miss != near.end() && listed < kMaxNearMisses; ++miss, ++listed) {
    text += fmt::format("{}'{}'", listed == 0 ? "; the nearest names are " : ", ", miss->second);
  }
  return text;
}

std::string describe_miss(std::string_view what, std::string_view platform, std::string_view target,
                          const std::vector<std::pair<std::string, std::string>>& known) {
  std::vector<std::string> names = exported_function_names();
  std::vector<std::string_view> elsewhere;
  for (const auto& [other_platform, name] : known) {
    names.push_back(name);
    if (name == target) elsewhere.push_back(other_platform);
  }
  std::string message =
      fmt::format("no {} named '{}' is registered for {}", what, target.substr(0, kMaxComparedLength), platform);
  if (!is_host(platform)) message += " or cpu";
  if (!elsewhere.empty()) message += fmt::format(", only for {}", fmt::join(elsewhere, ", "));
  return message + near_misses(target, names);
}

}  // namespace hotstart::ffi
