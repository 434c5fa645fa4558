#include <unistd.h>
#include <zip.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <functional>
#include <new>
#include <system_error>

#include "base/spare_bits.h"
#include "base/types.h"
#include "io/npy.h"
#include "io/npy_header.h"

namespace hotstart::io {
namespace {

constexpr uint32_t kMaxHeaderBytes = 1 << 20;
constexpr uint64_t kMaxDeflateRatio = 1032;

/// The rest of a file, or of an archive's member.
struct Input {
  uint64_t left = 0;
  std::function<void(char* to, uint64_t size)> read_exactly;

  void read(void* to, uint64_t size, std::string_view what) {
    if (size > left) invalid({}, "truncated: it ends inside {}", what);
    read_exactly(static_cast<char*>(to), size);
    left -= size;
  }
};

[[noreturn]] void cannot_read(std::error_code cause) {
  StatusCode code = StatusCode::InvalidArgument;
  if (cause == std::errc::no_such_file_or_directory) code = StatusCode::NotFound;
  if (cause == std::errc::permission_denied) code = StatusCode::PermissionDenied;
  throw Error(code, "cannot read: " + cause.message());
}

std::unique_ptr<std::byte[]> allocate(const TensorType& type) {
  // The system may grant more than it has, and kill the process once the pages are used.
  const int64_t memory = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  std::unique_ptr<std::byte[]> storage(type.bytes() <= memory ? new (std::nothrow) std::byte[type.bytes()] : nullptr);
  if (!storage) {
    throw Error(StatusCode::ResourceExhausted,
                fmt::format("not enough memory for {}, which takes {} bytes", to_string(type), type.bytes()));
  }
  return storage;
}

/// Calls `f` with a zero of a plain type as wide as `element`.
template <class F>
void with_word(ElementType element, const F& f) {
  switch (size_of(element)) {
    case 1: return f(uint8_t{});
    case 2: return f(uint16_t{});
    case 4: return f(uint32_t{});
    case 8: return f(uint64_t{});
    default: return f(std::array<uint64_t, 2>{});
  }
}

/// Copies a block of elements between two layouts. Halving its longest side keeps both within the cache.
template <class Word>
void copy_block(const Word* from, const Dims& from_strides, Word* to, const Dims& to_strides, Dims& shape) {
  constexpr int64_t kRun = 32;
  // The last side counts as short while it makes a single run.
  const auto longest = std::max_element(shape.begin(), shape.end() - (shape.back() <= kRun ? 1 : 0));
  if (*longest == 1) {
    for (int64_t i = 0; i < shape.back(); ++i) to[i] = from[i * from_strides.back()];
    return;
  }
  const size_t axis = longest - shape.begin();
  const int64_t extent = *longest;
  const int64_t half = extent / 2;
  *longest = half;
  copy_block(from, from_strides, to, to_strides, shape);
  *longest = extent - half;
  copy_block(from + half * from_strides[axis], from_strides, to + half * to_strides[axis], to_strides, shape);
  *longest = extent;
}

void make_row_major(Array& array) {
  Dims shape = array.type.shape;
  std::erase(shape, 1);
  if (shape.size() < 2 || array.type.elements() == 0) return;
  Dims column_major = row_major_strides(Dims(shape.rbegin(), shape.rend()));
  std::ranges::reverse(column_major);
  auto reordered = allocate(array.type);
  with_word(array.type.element, [&]<class Word>(Word) {
    copy_block(reinterpret_cast<const Word*>(array.storage.get()), column_major,
               reinterpret_cast<Word*>(reordered.get()), row_major_strides(shape), shape);
  });
  array.storage = std::move(reordered);
}

NpyHeader read_header(Input& input, std::optional<ElementType> expected) {
  std::string magic(std::min<uint64_t>(kNpyMagic.size(), input.left), '\0');
  input.read(magic.data(), magic.size(), "the header");
  if (magic.empty()) invalid({}, "it is empty");
  if (!kNpyMagic.starts_with(magic)) invalid({}, "not in NumPy's .npy or .npz format");

  std::array<uint8_t, 2> version{};
  input.read(version.data(), version.size(), "the header");
  if (version[0] < 1 || version[0] > 3 || version[1] != 0) {
    invalid({}, "unsupported .npy version {}.{}; expected 1.0, 2.0 or 3.0", version[0], version[1]);
  }
  std::array<uint8_t, 4> digits{};
  input.read(digits.data(), version[0] == 1 ? 2 : 4, "the header");
  const uint32_t length = digits[0] | digits[1] << 8 | digits[2] << 16 | uint32_t{digits[3]} << 24;
  if (length > kMaxHeaderBytes) invalid({}, "a header of {} bytes is past the limit of {}", length, kMaxHeaderBytes);
  std::string text(length, '\0');
  input.read(text.data(), length, "the header");
  return parse_npy_header(text, expected);
}

Array read_npy(Input input, std::string name, std::optional<ElementType> expected) {
  const NpyHeader header = read_header(input, expected);
  const TensorType& type = header.type;
  const uint64_t size = type.bytes();
  if (size != input.left) {
    invalid({}, "{}: {} takes {} bytes, but {} follow the header", size > input.left ? "truncated" : "trailing data",
            to_string(type), size, input.left);
  }
  Array array{.name = std::move(name), .type = type, .storage = allocate(type)};
  const std::span<std::byte> bytes(array.storage.get(), size);
  input.read(bytes.data(), size, "the elements");

  clear_spare_bits(type.element, bytes);
  if (header.byte_order != std::endian::native) {
    with_word(part_type(type.element), [&]<class Word>(Word) {
      for (size_t i = 0; i < size; i += sizeof(Word)) std::ranges::reverse(bytes.subspan(i, sizeof(Word)));
    });
  }
  if (header.fortran_order) make_row_major(array);
  return array;
}

/// `room` is what the members before it leave of the archive. Members that overlap could fill any memory.
Array read_member(zip_t* archive, const zip_stat_t& entry, uint64_t room, std::optional<ElementType> expected) {
  if (entry.comp_method != ZIP_CM_STORE && entry.comp_method != ZIP_CM_DEFLATE) {
    invalid({}, "unsupported compression method {}; expected stored or deflated", entry.comp_method);
  }
  const uint64_t ratio = entry.comp_method == ZIP_CM_STORE ? 1 : kMaxDeflateRatio;
  if (entry.comp_size > room || entry.size / ratio > entry.comp_size) {
    invalid({}, "corrupt: it claims {} bytes, more than the archive can hold", entry.size);
  }
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(archive, entry.index, 0), zip_fclose);
  if (!file) invalid({}, "cannot read: {}", zip_strerror(archive));

  const auto read_some = [&](char* to, uint64_t size) {
    constexpr uint64_t kMaxRead = 1 << 30;  // zlib counts in 32 bits.
    const int64_t count = zip_fread(file.get(), to, std::min(size, kMaxRead));
    if (count < 0) invalid({}, "corrupt: {}", zip_file_strerror(file.get()));
    return static_cast<uint64_t>(count);
  };
  const auto read_exactly = [&](char* to, uint64_t size) {
    for (uint64_t done = 0; done < size;) {
      const uint64_t count = read_some(to + done, size - done);
      if (count == 0) invalid({}, "truncated: it is shorter than the archive says");
      done += count;
    }
  };
  std::string_view name = entry.name;
  if (name.ends_with(".npy")) name.remove_suffix(4);
  Array array = read_npy({entry.size, read_exactly}, std::string(name), expected);
  // Only a read at the end makes libzip compare the checksum.
  if (char extra = 0; read_some(&extra, 1) != 0) invalid({}, "trailing data: it is longer than the archive says");
  return array;
}

std::optional<ElementType> nth(std::span<const ElementType> expected, size_t index) {
  return index < expected.size() ? std::optional(expected[index]) : std::nullopt;
}

std::vector<Array> read_npz(const std::filesystem::path& path, uint64_t size, std::span<const ElementType> expected) {
  int code = 0;
  const std::unique_ptr<zip_t, decltype(&zip_discard)> archive(
      zip_open(path.c_str(), ZIP_RDONLY | ZIP_CHECKCONS, &code), zip_discard);
  if (code == ZIP_ER_INCONS) invalid({}, "the .npz archive is corrupt or has trailing data");
  if (!archive) {
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    const std::string cause = zip_error_strerror(&error);
    zip_error_fini(&error);
    invalid({}, "a truncated or corrupt .npz archive: {}", cause);
  }
  std::vector<Array> arrays;
  const int64_t count = zip_get_num_entries(archive.get(), 0);
  for (int64_t i = 0; i < count; ++i) {
    zip_stat_t entry;
    if (zip_stat_index(archive.get(), i, 0, &entry) != 0) invalid({}, "corrupt: {}", zip_strerror(archive.get()));
    arrays.push_back(within(entry.name, [&] { return read_member(archive.get(), entry, size, nth(expected, i)); }));
    size -= entry.comp_size;
  }
  return arrays;
}

std::vector<Array> read_file(const std::filesystem::path& path, std::span<const ElementType> expected) {
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(path, error);
  if (error == std::errc::not_supported) invalid({}, "cannot read: not a regular file");
  if (error) cannot_read(error);
  std::ifstream file(path, std::ios::binary);
  if (!file) cannot_read({errno, std::generic_category()});
  const auto read_exactly = [&](char* to, uint64_t count) {
    if (!file.read(to, static_cast<std::streamsize>(count))) cannot_read(std::make_error_code(std::errc::io_error));
  };

  std::string start(std::min<uint64_t>(2, size), '\0');
  read_exactly(start.data(), start.size());
  if (start == "PK") return read_npz(path, size, expected);
  file.seekg(0);
  std::vector<Array> arrays;
  arrays.push_back(read_npy({size, read_exactly}, path.stem().string(), nth(expected, 0)));
  return arrays;
}

}  // namespace

std::span<const std::byte> Array::bytes() const { return {storage.get(), static_cast<size_t>(type.bytes())}; }

std::vector<Array> read_arrays(const std::filesystem::path& path, std::span<const ElementType> expected) {
  return within(path.native(), [&] { return read_file(path, expected); });
}

}  // namespace hotstart::io
