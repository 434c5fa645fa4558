// The encodings of numbers that only the host decodes.

#include <zstd.h>

#include <algorithm>
#include <array>
#include <memory>

#include "vortex/encodings.h"
#include "vortex/evaluate.h"
#include "vortex/fastlanes.h"
#include "vortex/pco.h"

namespace hotstart::vortex {
namespace {

ValidRows valid_rows(const Expression& validity, Budget& budget) {
  if (is_constant(validity, 1)) return {.count = validity.rows};
  ValidRows valid{.mask = evaluate_as<uint8_t>(validity, budget)};
  valid.count = std::ranges::count(valid.mask, 1);
  return valid;
}

/// Moves the values at the start of `out` to their rows, and clears the others.
template <class T>
void spread(const ValidRows& valid, std::byte* out) {
  for (int64_t row = std::ssize(valid.mask), left = valid.count; row > left;) {
    const T value = valid.mask[--row] != 0 ? load<T>(out, --left) : T{};
    std::memcpy(out + row * sizeof value, &value, sizeof value);
  }
}

struct PcoChunk {
  Bytes metadata;
  std::vector<PcoPage> pages;
  int64_t count = 0;
};

/// Each lane holds running sums over consecutive values.
void undo_deltas(std::span<const uint64_t> bases, std::span<const uint64_t> deltas, std::span<uint64_t> out) {
  const size_t lanes = bases.size(), fields = kBlock / lanes;
  for (unsigned lane = 0; lane < lanes; ++lane) {
    uint64_t sum = bases[lane];
    for (unsigned field = 0; field < fields; ++field) {
      const unsigned index = 128 * (field % 8) + 16 * reverse_three_bits(field / 8) + lane;
      out[64 * (index % 16) + 8 * reverse_three_bits(index / 16 % 8) + index / 128] = sum += deltas[index];
    }
  }
}

Array decode_zstd(const Encoded& in) {
  if (in.type.kind == Type::kString) return decode_zstd_strings(in);
  return on_host(in, in.validity(0),
                 [frames = ZstdFrames(in)](const ValidRows&, std::span<std::byte> out) { frames.inflate(out); });
}

Array decode_pco(const Encoded& in) {
  const Message metadata = in.metadata();
  const std::vector<Bytes> descriptions = metadata.repeated(2);
  std::vector<PcoChunk> chunks;
  size_t next_page = descriptions.size();
  int64_t count = 0;
  for (const Bytes description : descriptions) {
    PcoChunk chunk{.metadata = in.buffer(chunks.size())};
    for (const Bytes page : Message(description).repeated(1)) {
      chunk.pages.push_back({.bytes = in.buffer(next_page++), .count = Message(page).rows(1)});
      chunk.count = checked_rows(chunk.count + chunk.pages.back().count);
    }
    count = checked_rows(count + chunk.count);
    chunks.push_back(std::move(chunk));
  }
  const ElementType type = in.type.kind == Type::kHalf ? ElementType::F16 : in.type.element;
  return on_host(in, in.validity(0), [=, header = metadata.bytes(1)](const ValidRows& valid, std::span<std::byte> out) {
    if (count != valid.count) damaged("it holds {} numbers for {} valid rows", count, valid.count);
    for (const PcoChunk& chunk : chunks) {
      inflate_pco(header, chunk.metadata, chunk.pages, type, out.first(chunk.count * size_of(type)));
      out = out.subspan(chunk.count * size_of(type));
    }
  });
}

Array decode_delta(const Encoded& in) {
  const Message metadata = in.metadata();
  const int64_t count = metadata.rows(1), offset = metadata.rows(2), lanes = kBlock / bit_width(in.type.element);
  if (offset + in.rows > count) damaged("it has too few differences");
  if (count % kBlock != 0) unsupported("a last block that is not padded is not supported");
  const Expression bases = in.child(0, in.type, count / kBlock * lanes).values;
  const Array deltas = in.child(1, in.type, count);
  if (!is_constant(deltas.validity, 1)) unsupported("nulls among the differences are not supported");
  const auto inflate = [=, &budget = in.reading.budget](std::span<std::byte> out) {
    const std::vector starts = evaluate_as<uint64_t>(bases, budget);
    const std::vector steps = evaluate_as<uint64_t>(deltas.values, budget);
    std::vector<uint64_t> sums(count);
    for (int64_t first = 0; first < count; first += kBlock) {
      undo_deltas(std::span(starts).subspan(first / kBlock * lanes, lanes), std::span(steps).subspan(first),
                  std::span(sums).subspan(first));
    }
    evaluate(listed(bases->type, std::move(sums)), out, budget);
  };
  return with_nulls(slice(inflated(in.type.element, count, inflate), offset, in.rows), in.validity(2));
}

constexpr auto kDecoders = std::to_array<Decoder>({
    {"fastlanes.delta", Type::kInteger, 3, decode_delta},
    {"vortex.pco", kNumbers, 1, decode_pco},
    {"vortex.zstd", kNumbers | Type::kString, 1, decode_zstd},
});

}  // namespace

Array on_host(const Encoded& in, const Expression& validity,
              std::function<void(const ValidRows& valid, std::span<std::byte> out)> inflate) {
  const ElementType type = in.type.element;
  Budget& budget = in.reading.budget;
  budget.spend(in.rows * size_of(type));
  const Expression values =
      inflated(type, in.rows, [=, &budget, id = in.node.id, inflate = std::move(inflate)](std::span<std::byte> out) {
        const ValidRows valid = valid_rows(validity, budget);
        within(id, [&] { inflate(valid, out.first(valid.count * size_of(type))); });
        with_type(type, [&]<class T>(T) { spread<T>(valid, out.data()); });
      });
  return {values, values, validity};
}

ZstdFrames::ZstdFrames(const Encoded& in) {
  const Message metadata = in.metadata();
  size_t next = 0;
  if (metadata.number(1) != 0) dictionary = in.buffer(next++);
  for (const Bytes frame : metadata.repeated(2)) {
    frames.push_back(in.buffer(next++));
    sizes.push_back(Message(frame).rows(1));
    in.reading.budget.spend(sizes.back() + std::ssize(frames.back()) + std::ssize(dictionary));
    size += sizes.back();
  }
}

void ZstdFrames::inflate(std::span<std::byte> out) const {
  if (std::ssize(out) != size) damaged("its frames hold {} bytes, but its rows need {}", size, out.size());
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  if (!context) throw std::bad_alloc();
  for (size_t i = 0; i < frames.size(); ++i) {
    const size_t result = ZSTD_decompress_usingDict(context.get(), out.data(), sizes[i], frames[i].data(),
                                                    frames[i].size(), dictionary.data(), dictionary.size());
    if (ZSTD_isError(result) != 0) damaged("frame {} is damaged: {}", i, ZSTD_getErrorName(result));
    if (std::cmp_not_equal(result, sizes[i])) damaged("frame {} holds {} bytes, not {}", i, result, sizes[i]);
    out = out.subspan(result);
  }
}

std::span<const Decoder> host_decoders() { return kDecoders; }

}  // namespace hotstart::vortex
