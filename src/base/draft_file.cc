#include "base/draft_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <utility>

#include "base/error.h"

namespace hotstart {

namespace fs = std::filesystem;

constexpr int kMaxLinks = 40;  // As in Linux.

DraftFile::DraftFile(fs::path path, Readers readers) : path_(std::move(path)), target_(path_) {
  std::error_code ignored;
  const fs::file_status old = fs::status(path_, ignored);
  if (is_directory(old)) fail(EISDIR);
  if (exists(old) && !is_regular_file(old)) invalid({}, "{}: cannot write: it is no regular file", path_.native());
  for (int links = 0; is_symlink(target_, ignored); ++links) {
    if (links == kMaxLinks) fail(ELOOP);
    target_ = target_.parent_path() / read_symlink(target_, ignored);
  }
  static std::atomic<uint64_t> drafts = 0;
  do {  // Beside its target, since a rename cannot leave its file system.
    draft_ = target_.parent_path() / fmt::format(".hotstart-{}-{}", getpid(), drafts++);
    descriptor_ =
        open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, readers == Readers::OwnerOnly ? 0600 : 0666);
  } while (descriptor_ < 0 && errno == EEXIST);
  if (descriptor_ < 0) fail(errno);
  if (exists(old) && readers == Readers::AsUsual)
    fchmod(descriptor_, static_cast<mode_t>(old.permissions() & fs::perms::all));
}

DraftFile::~DraftFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!draft_.empty()) unlink(draft_.c_str());
}

void DraftFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail(errno);
    if (count > 0) bytes = bytes.subspan(count);
  }
}

void DraftFile::sync() {
  if (fsync(descriptor_) != 0) fail(errno);
}

void DraftFile::close() {
  if (descriptor_ >= 0 && ::close(std::exchange(descriptor_, -1)) != 0) fail(errno);
}

void DraftFile::commit() {
  close();
  if (std::rename(draft_.c_str(), target_.c_str()) != 0) fail(errno);
  draft_.clear();
}

void DraftFile::fail(int cause) const { fail_with_errno(path_.native() + ": cannot write", cause); }

}  // namespace hotstart
