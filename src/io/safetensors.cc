// The format: the size of a header in 8 bytes, the header as JSON, and then the tensors with no gap between them.

#include "io/safetensors.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/check_shape.h"
#include "base/types.h"

namespace hotstart::io {
namespace {

constexpr size_t kSizeBytes = sizeof(uint64_t);
constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.

ElementType element_of(std::string_view dtype) {
  using enum ElementType;
  // clang-format off
  static constexpr auto kTypes = std::to_array<std::pair<std::string_view, ElementType>>({
      {"BOOL", Bool}, {"I8", I8}, {"I16", I16}, {"I32", I32}, {"I64", I64}, {"U8", U8}, {"U16", U16}, {"U32", U32},
      {"U64", U64}, {"F16", F16}, {"BF16", BF16}, {"F32", F32}, {"F64", F64}, {"C64", C64}, {"F8_E4M3", F8E4M3FN},
      {"F8_E5M2", F8E5M2}, {"F8_E8M0", F8E8M0FNU}, {"F8_E4M3FNUZ", F8E4M3FNUZ}, {"F8_E5M2FNUZ", F8E5M2FNUZ}});
  // clang-format on
  for (const auto& [name, element] : kTypes) {
    if (name == dtype) return element;
  }
  throw Error(StatusCode::Unimplemented, fmt::format("the dtype '{:.32}' is not supported", dtype));
}

/// What the header says of one tensor.
struct Entry {
  std::string name;
  std::optional<std::string> dtype;
  std::optional<Dims> shape, offsets;
};

/// Takes the JSON event by event, so that no header costs more memory than its tensors need.
class HeaderReader final : public nlohmann::json::json_sax_t {
 public:
  std::vector<Entry> entries;

  bool start_object(size_t) override { return enter(depth_ <= 1); }
  bool start_array(size_t) override { return enter(depth_ == 2 && list_ != nullptr); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool key(std::string& key) override {
    if (depth_ == 1) {
      field_.clear();
      is_ignored_ = key == "__metadata__";
      in_metadata_ = is_ignored_;
      if (!in_metadata_) entries.push_back({std::move(key)});
    } else if (depth_ == 2 && !in_metadata_) {
      Entry& entry = entries.back();
      field_ = std::move(key);
      list_ = field_ == "shape" ? &entry.shape : field_ == "data_offsets" ? &entry.offsets : nullptr;
      is_ignored_ = list_ == nullptr && field_ != "dtype";
      if (list_ != nullptr ? list_->has_value() : !is_ignored_ && entry.dtype) refuse("is given twice");
      if (list_ != nullptr) list_->emplace();
    }
    return true;
  }

  bool string(std::string& text) override {
    if (depth_ == 2 && field_ == "dtype") entries.back().dtype = std::move(text);
    return expect(depth_ == 2 && field_ == "dtype");
  }

  bool number_unsigned(uint64_t number) override {
    if (is_ignored_) return true;
    expect(depth_ == 3 && number <= INT64_MAX);
    Dims& list = list_->value();
    if (list.size() == kMaxRank) refuse(fmt::format("has more numbers than the limit of {}", kMaxRank));
    list.push_back(static_cast<int64_t>(number));
    return true;
  }

  bool null() override { return expect(false); }
  bool boolean(bool) override { return expect(false); }
  bool number_integer(int64_t) override { return expect(false); }
  bool number_float(double, const std::string&) override { return expect(false); }
  bool binary(binary_t&) override { return expect(false); }

  bool parse_error(size_t position, const std::string&, const nlohmann::json::exception&) override {
    invalid({}, "the header is not valid JSON, at its byte {}", position);
  }

 private:
  [[noreturn]] void refuse(std::string_view complaint) const {
    if (entries.empty()) invalid({}, "the header is no JSON object");
    if (field_.empty()) invalid({}, "'{}' is not described by a JSON object", entries.back().name);
    invalid({}, "the {} of '{}' {}", field_, entries.back().name, complaint);
  }

  bool expect(bool is_in_place) const {
    if (is_in_place || is_ignored_) return true;
    refuse(field_ == "dtype" ? "must be a string" : "must be a list of whole numbers that are not negative");
  }

  bool enter(bool is_in_place) {
    expect(is_in_place);
    ++depth_;
    return true;
  }

  bool leave() {
    --depth_;
    return true;
  }

  int64_t depth_ = 0;  // 1 among the tensors, 2 among one's fields, 3 in a list.
  std::string field_;
  std::optional<Dims>* list_ = nullptr;
  bool in_metadata_ = false, is_ignored_ = false;
};

ArrayView locate(const Entry& entry, std::span<const std::byte> data) {
  if (!entry.dtype || !entry.shape || !entry.offsets) invalid({}, "it needs a dtype, a shape and data_offsets");
  const TensorType type{element_of(*entry.dtype), *entry.shape};
  check_shape(type);
  const Dims& offsets = *entry.offsets;
  if (offsets.size() != 2 || offsets[1] - offsets[0] != type.bytes())
    invalid({}, "its data_offsets do not span the {} bytes of {}", type.bytes(), to_string(type));
  if (offsets[1] > std::ssize(data))
    invalid({}, "truncated: it ends at byte {} of the data, which has {}", offsets[1], data.size());
  return {entry.name, type, data.subspan(offsets[0], type.bytes())};
}

void check_cover(std::vector<ArrayView>& arrays, std::span<const std::byte> data) {
  std::ranges::sort(arrays, {},
                    [](const ArrayView& array) { return std::pair(array.bytes.data(), array.bytes.size()); });
  const std::byte* next = data.data();
  for (const ArrayView& array : arrays) {
    if (array.bytes.data() < next) invalid({}, "'{}' overlaps another tensor", array.name);
    if (array.bytes.data() > next) invalid({}, "there is a gap before '{}'", array.name);
    next += array.bytes.size();
  }
  if (next != data.data() + data.size())
    invalid({}, "trailing data: {} bytes follow the last tensor", data.data() + data.size() - next);
}

}  // namespace

bool is_safetensors(const std::filesystem::path& path) {
  if (path.extension() == ".safetensors") return true;
  if (std::error_code ignored; !is_regular_file(path, ignored)) return false;
  std::array<char, kSizeBytes + 1> start{};
  std::ifstream(path, std::ios::binary).read(start.data(), start.size());
  return std::string_view(start.data(), start.size()).ends_with(std::string_view("\0\0\0\0{", 5));
}

std::vector<ArrayView> parse_safetensors(std::span<const std::byte> file) {
  if (file.size() < kSizeBytes) invalid({}, "truncated: it ends inside the size of its header");
  const uint64_t size = Scalar::load(ElementType::U64, file.data(), 0).bits;
  if (size > kMaxHeaderBytes) {
    invalid({}, "not in the safetensors format: it would have a header of {} bytes, past the limit of {}", size,
            kMaxHeaderBytes);
  }
  if (size > file.size() - kSizeBytes) invalid({}, "truncated: it ends inside its header of {} bytes", size);
  HeaderReader header;
  nlohmann::json::sax_parse(std::string_view(reinterpret_cast<const char*>(file.data()) + kSizeBytes, size), &header);

  const std::span<const std::byte> data = file.subspan(kSizeBytes + size);
  std::vector<ArrayView> arrays;
  arrays.reserve(header.entries.size());
  for (const Entry& entry : header.entries)
    arrays.push_back(within(fmt::format("'{}'", entry.name), [&] { return locate(entry, data); }));
  check_cover(arrays, data);
  for (const ArrayView& array : arrays) {
    const auto is_no_bool = [](std::byte byte) { return byte > std::byte{1}; };
    if (array.type.element == ElementType::Bool && std::ranges::any_of(array.bytes, is_no_bool))
      invalid({}, "'{}': each byte of a BOOL must be 0 or 1", array.name);
  }
  std::ranges::sort(arrays, {}, &ArrayView::name);
  if (const auto twice = std::ranges::adjacent_find(arrays, {}, &ArrayView::name); twice != arrays.end())
    invalid({}, "two tensors are named '{}'", twice->name);
  return arrays;
}

}  // namespace hotstart::io
