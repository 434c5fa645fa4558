#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>

namespace hotstart {

/// A file that takes the place of `path` whole, or not at all: unless it is committed, nothing of it stays. Its
/// functions throw an Error that names `path`.
class DraftFile {
 public:
  enum class Readers : bool { AsUsual, OwnerOnly };

  explicit DraftFile(std::filesystem::path path, Readers readers = Readers::AsUsual);
  ~DraftFile();
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  /// Waits for the disk, so that not even a power cut leaves half a file.
  void sync();
  /// Ends the writing, for a caller that commits several files only once all are whole.
  void close();
  void commit();

 private:
  [[noreturn]] void fail(int cause) const;

  std::filesystem::path path_, target_, draft_;  // The target is where `path` leads, if it is a link.
  int descriptor_ = -1;
};

}  // namespace hotstart
