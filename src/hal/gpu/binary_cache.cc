#include "hal/gpu/binary_cache.h"

#include <fmt/core.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "base/draft_file.h"
#include "base/error.h"
#include "base/utility.h"

namespace hotstart::hal::gpu {
namespace {

namespace fs = std::filesystem;

uint64_t hash_of(std::string_view bytes) {
  uint64_t hash = bytes.size();
  for (size_t at = 0; at < bytes.size(); at += sizeof hash) {
    uint64_t word = 0;
    bytes.copy(reinterpret_cast<char*>(&word), sizeof word, at);
    hash = hash_combine(hash, word);
  }
  return hash;
}

/// A file holds the whole key, since two keys may have one hash, then this, and then the binary.
std::string checksum_of(std::string_view binary) { return fmt::format("{:016x}", hash_of(binary)); }
constexpr size_t kChecksumBytes = 16;

fs::path cache_folder() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return fs::path(value != nullptr ? value : "");
  };
  if (fs::path own = variable("HOTSTART_CACHE_DIR"); !own.empty()) return own;
  if (const fs::path cache = variable("XDG_CACHE_HOME"); cache.is_absolute()) return cache / "hotstart";
  const fs::path home = variable("HOME");
  return home.empty() ? home : home / ".cache" / "hotstart";
}

}  // namespace

CachedBinary::CachedBinary(std::initializer_list<std::string_view> key) {
  for (const std::string_view part : key) key_ += fmt::format("{}\n{}\n", part.size(), part);
  if (const fs::path folder = cache_folder(); !folder.empty()) {
    path_ = folder / fmt::format("{:016x}.bin", hash_of(key_));
  }
}

std::vector<std::byte> CachedBinary::read() const {
  std::ostringstream contents;
  contents << std::ifstream(path_, std::ios::binary).rdbuf();
  const std::string_view file = contents.view();
  if (!file.starts_with(key_) || file.size() < key_.size() + kChecksumBytes) return {};
  const std::string_view binary = file.substr(key_.size() + kChecksumBytes);
  if (file.substr(key_.size(), kChecksumBytes) != checksum_of(binary)) return {};
  const auto bytes = std::as_bytes(std::span(binary));
  return {bytes.begin(), bytes.end()};
}

void CachedBinary::write(std::span<const std::byte> binary) const {
  if (path_.empty()) return;
  std::error_code ignored;
  fs::create_directories(fs::path(path_).parent_path(), ignored);
  try {
    DraftFile file(path_, DraftFile::Readers::OwnerOnly);
    file.write(key_ + checksum_of({reinterpret_cast<const char*>(binary.data()), binary.size()}));
    file.write(binary);
    file.commit();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next process compiles it again.
  }
}

}  // namespace hotstart::hal::gpu
