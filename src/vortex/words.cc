#include "vortex/words.h"

#include <algorithm>
#include <bit>

#include "vortex/directory.h"
#include "vortex/evaluate.h"

namespace hotstart::vortex {
namespace {

constexpr int64_t kAlignment = 64;
/// Less than this is written before another thread would wake.
constexpr int64_t kMinParallelBytes = 256 << 10;

struct Places {
  std::vector<int64_t> addresses;  // Of each region's first byte.
  std::vector<size_t> written;     // The regions that the host writes.
  int64_t written_end = 0;
  int64_t pages_address = 0, pages_offset = 0, pages_size = 0;  // Of the part of the file that is mapped.
  int64_t size = 0;
};

Places place(const Directory& directory, const Source& source) {
  const std::vector<Region>& regions = directory.regions;
  Places places{.addresses = std::vector<int64_t>(regions.size())};
  int64_t next = std::max(std::ssize(directory.entries) * 8, graph::kColumnSlack);
  std::vector<size_t> shared;
  int64_t first_offset = INT64_MAX, end_offset = 0;
  for (size_t i = 0; i < regions.size(); ++i) {
    const Region& region = regions[i];
    const int64_t size = region.end - region.begin;
    if (source.file != nullptr && region.is_in_file && size > 0) {
      const int64_t offset = region.node->data - source.bytes.data() + region.begin;
      if (offset % size_of(region.node->type) == 0) {
        shared.push_back(i);
        places.addresses[i] = offset;
        first_offset = std::min(first_offset, offset);
        end_offset = std::max(end_offset, offset + size);
        continue;
      }
    }
    places.written.push_back(i);
    places.addresses[i] = round_up(next, kAlignment);
    next = std::min(places.addresses[i] + size, kMaxElements);  // No budget allows that many.
  }
  places.written_end = next;
  if (!shared.empty()) {
    places.pages_address = round_up(next, page_size());
    places.pages_offset = first_offset / page_size() * page_size();
    places.pages_size = end_offset - places.pages_offset;
    for (const size_t i : shared) places.addresses[i] += places.pages_address - places.pages_offset;
    next = places.pages_address + places.pages_size;
  }
  next += graph::kColumnSlack;
  // Pages that nobody touches cost nothing, but a copy would be moved to a device whole.
  places.size = source.file != nullptr ? std::bit_ceil(static_cast<uint64_t>(next)) : round_up_coarsely(next);
  return places;
}

void write_region(const Region& region, std::byte* out, Budget& budget) {
  const int64_t size = region.end - region.begin, element = size_of(region.node->type);
  if (region.is_in_file) {
    std::copy_n(region.node->data + region.begin, size, out);
  } else {
    evaluate({region.node, region.begin / element, size / element}, {out, static_cast<size_t>(size)}, budget);
  }
}

void write_directory(Directory& directory, const Places& places, std::byte* out) {
  for (const Relocation& relocation : directory.relocations) {
    const int64_t origin = places.addresses[relocation.region] - directory.regions[relocation.region].begin;
    directory.entries[relocation.entry] += relocation.scale * origin;
  }
  std::ranges::copy(std::as_bytes(std::span(directory.entries)), out);
  for (const graph::Column& level : directory.levels) {
    const uint64_t fingerprint = graph::fingerprint_of(level, places.size / 4);
    std::memcpy(out + level.level * sizeof(graph::ColumnHeader), &fingerprint, sizeof fingerprint);
  }
}

}  // namespace

Words lay_out(const Expression& column, const Source& source, Budget& budget, ThreadPool& pool) {
  Directory directory = make_directory(column, budget);
  const Places places = place(directory, source);
  budget.spend(places.written_end);

  const auto mapping = std::make_shared<Mapping>(places.size);
  std::byte* out = mapping->bytes().data();
  if (places.pages_size > 0)
    mapping->overlay(places.pages_address, *source.file, places.pages_offset, places.pages_size);
  mapping->prepare(places.written_end);
  write_directory(directory, places, out);
  const auto write = [&](int64_t index) {
    const size_t i = places.written[index];
    write_region(directory.regions[i], out + places.addresses[i], budget);
  };
  if (places.written_end >= kMinParallelBytes) {
    pool.parallel_for(std::ssize(places.written), write);
  } else {
    for (int64_t index = 0; index < std::ssize(places.written); ++index) write(index);
  }
  return {.levels = std::move(directory.levels),
          .uses = std::move(directory.uses),
          .words = {reinterpret_cast<const uint32_t*>(out), static_cast<size_t>(places.size / 4)},
          .owner = mapping};
}

}  // namespace hotstart::vortex
