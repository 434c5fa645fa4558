#include "vortex/labels.h"

#include <algorithm>
#include <array>
#include <mutex>

#include "vortex/evaluate.h"
#include "vortex/layouts.h"

namespace hotstart::vortex {
namespace {

/// Codes are I32, and one more stands for null while the labels are sought.
constexpr int64_t kMaxLabels = INT32_MAX - 1;

constexpr int64_t kElementsAtATime = int64_t{1} << 22, kElementsInCache = int64_t{1} << 15;

bool has_one_value(const Expression& x) {
  if (x->kind != Node::Kind::Take && x->kind != Node::Kind::Apply) return x->kind == Node::Kind::Constant;
  return std::ranges::all_of(x->operands, has_one_value);
}

/// A dictionary may hold strings that no valid row has. So every string that is met gets a code from 1 up, and then the
/// column is decoded to see which of those come out.
class Census {
 public:
  void give_codes(std::span<const std::string_view> strings, std::span<int32_t> codes) {
    const std::scoped_lock lock(mutex_);
    met_.add(strings, codes);
    for (int32_t& code : codes) ++code;
    is_used_.resize(met_.size() + 1);
  }

  void count(const Expression& codes, Budget& budget) {
    const int64_t rows = has_one_value(codes) ? 1 : codes.rows;
    std::vector<int32_t> values;
    for (int64_t first = 0; first < rows; first += std::ssize(values)) {
      values.resize(std::min(kElementsInCache, rows - first));
      evaluate(slice(codes, first, std::ssize(values)), std::as_writable_bytes(std::span(values)), budget);
      const std::scoped_lock lock(mutex_);
      for (const int32_t code : values) is_used_[code] = 1;
    }
  }

  std::vector<std::string_view> used() const {
    std::vector<std::string_view> strings;
    for (int64_t number = 0; number < met_.size(); ++number) {
      if (is_used_[number + 1] != 0) strings.push_back(met_[number]);
    }
    return strings;
  }

 private:
  std::mutex mutex_;
  StringSet met_;
  std::vector<uint8_t> is_used_ = {0};
};

/// Sorts by eight bytes at a time, which are kept beside each string so that comparing them misses no cache.
void sort_distinct(std::vector<std::string_view>& strings) {
  struct Keyed {
    uint64_t key = 0;
    std::string_view string;
  };
  struct Range {
    std::span<Keyed> items;
    size_t shared = 0;  // The bytes in which they agree, if zeros follow each.
  };
  std::vector<Keyed> all(strings.size());
  for (size_t i = 0; i < all.size(); ++i) all[i].string = strings[i];
  for (std::vector<Range> pending = {{all}}; !pending.empty();) {
    const auto [items, shared] = pending.back();
    pending.pop_back();
    if (items.size() < 16 || shared >= 256) {
      std::ranges::sort(items, {}, &Keyed::string);
      continue;
    }
    for (Keyed& item : items) {
      std::array<char, 8> bytes{};
      if (shared < item.string.size()) item.string.copy(bytes.data(), bytes.size(), shared);
      item.key = __builtin_bswap64(std::bit_cast<uint64_t>(bytes));
    }
    std::ranges::sort(items, {}, &Keyed::key);
    for (size_t begin = 0, end = 0; begin < items.size(); begin = end) {
      while (end < items.size() && items[end].key == items[begin].key) ++end;
      if (end - begin > 1) pending.push_back({items.subspan(begin, end - begin), shared + 8});
    }
  }
  for (size_t i = 0; i < all.size(); ++i) strings[i] = all[i].string;
}

}  // namespace

std::string_view StringSet::operator[](int64_t number) const {
  return {strings_.bytes.data() + strings_.offsets[number], strings_.bytes.data() + strings_.offsets[number + 1]};
}

/// Hashes a few strings ahead, so that their slots are on the way to the cache.
template <class F>
void StringSet::for_each_hash(std::span<const std::string_view> strings, const F& f) const {
  std::array<uint32_t, 32> hashes{};
  for (size_t first = 0; first < strings.size(); first += hashes.size()) {
    const size_t count = std::min(hashes.size(), strings.size() - first);
    for (size_t i = 0; i < count; ++i) {
      hashes[i] = std::hash<std::string_view>()(strings[first + i]);
      __builtin_prefetch(&slots_[hashes[i] & (slots_.size() - 1)]);
    }
    for (size_t i = 0; i < count; ++i) f(first + i, hashes[i]);
  }
}

size_t StringSet::slot_of(std::string_view string, uint32_t hash) const {
  for (size_t next = hash;; ++next) {
    const size_t position = next & (slots_.size() - 1);
    const Slot& slot = slots_[position];
    if (slot.number < 0 || (slot.hash == hash && (*this)[slot.number] == string)) return position;
  }
}

void StringSet::grow() {
  for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
    if (slot.number < 0) continue;
    size_t next = slot.hash;
    while (slots_[next & (slots_.size() - 1)].number >= 0) ++next;
    slots_[next & (slots_.size() - 1)] = slot;
  }
}

void StringSet::add(std::span<const std::string_view> strings, std::span<int32_t> numbers) {
  for_each_hash(strings, [&](size_t i, uint32_t hash) {
    if (2 * size() >= std::ssize(slots_)) grow();
    Slot& slot = slots_[slot_of(strings[i], hash)];
    if (slot.number < 0) {
      if (size() == kMaxLabels) unsupported("it has more distinct strings than the limit of {}", kMaxLabels);
      strings_.bytes += strings[i];
      strings_.offsets.push_back(std::ssize(strings_.bytes));
      slot = {hash, static_cast<int32_t>(size() - 1)};
    }
    numbers[i] = slot.number;
  });
}

void StringSet::find(std::span<const std::string_view> strings, std::span<int32_t> numbers) const {
  for_each_hash(strings,
                [&](size_t i, uint32_t hash) { numbers[i] = std::max(slots_[slot_of(strings[i], hash)].number, 0); });
}

StringSet find_labels(const Container& container, const Type& type, ThreadPool& pool) {
  Census census;
  Reading reading{container, [&](auto strings, auto codes) { census.give_codes(strings, codes); }};
  const int64_t rows = container.layout.rows;
  const int64_t step = std::max<int64_t>(kElementsAtATime / std::max<int64_t>(type.elements, 1), 1);
  for (int64_t first = 0; first < rows; first += step) {
    const Array batch = read_rows(type, first, std::min(step, rows - first), reading);
    const std::vector<Expression> pieces = pieces_of(batch.cleared, reading.budget);
    pool.parallel_for(std::ssize(pieces), [&](int64_t i) { census.count(pieces[i], reading.budget); });
  }
  std::vector<std::string_view> used = census.used();
  sort_distinct(used);
  StringSet labels;
  std::vector<int32_t> codes(used.size());
  labels.add(used, codes);
  return labels;
}

}  // namespace hotstart::vortex
