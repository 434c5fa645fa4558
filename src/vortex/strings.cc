// The encodings of strings. The host decodes them, and only their codes go on.

#include <algorithm>
#include <array>

#include "vortex/encodings.h"
#include "vortex/evaluate.h"

namespace hotstart::vortex {
namespace {

/// Those of an array's valid rows.
struct Strings {
  std::vector<std::string_view> views;
  std::unique_ptr<char[]> storage;  // Unless they lie in the file.
};

/// `make` is called later, if at all, as Strings(const ValidRows&, Budget&).
template <class F>
Array coded(const Encoded& in, const Expression& validity, const F& make) {
  return on_host(in, validity, [&reading = in.reading, make](const ValidRows& valid, std::span<std::byte> out) {
    reading.budget.spend(valid.count * static_cast<int64_t>(sizeof(std::string_view)));
    const Strings strings = make(valid, reading.budget);
    if (std::ssize(strings.views) != valid.count)
      damaged("it holds {} strings for {} valid rows", strings.views.size(), valid.count);
    reading.coder(strings.views, {reinterpret_cast<int32_t*>(out.data()), strings.views.size()});
  });
}

std::vector<uint64_t> offsets_in(const Expression& x, size_t size, Budget& budget) {
  std::vector offsets = evaluate_as<uint64_t>(x, budget);
  if (!std::ranges::is_sorted(offsets)) damaged("its offsets do not ascend");
  if (offsets.back() > size) damaged("an offset is {}, but the end is at {}", offsets.back(), size);
  return offsets;
}

/// Builds strings of known lengths from tokens.
class Joiner {
 public:
  Joiner(const Expression& lengths, const ValidRows& valid, Budget& budget)
      : lengths_(evaluate_as<uint64_t>(lengths, budget)), valid_(valid) {
    int64_t size = 0;
    for (int64_t row = 0; row < std::ssize(lengths_); ++row) {
      if (valid.contains(row)) size = checked_rows(size + checked_rows(lengths_[row]));
    }
    budget.spend(size);
    strings_.storage = std::make_unique_for_overwrite<char[]>(size);
    strings_.views.reserve(valid.count);
  }

  /// Calls `append_tokens(row)` for each valid row.
  template <class F>
  Strings join(const F& append_tokens) {
    next_ = strings_.storage.get();
    for (int64_t row = 0; row < std::ssize(lengths_); ++row) {
      if (!valid_.contains(row)) continue;
      strings_.views.emplace_back(next_, lengths_[row]);
      end_ = next_ + lengths_[row];
      append_tokens(row);
      if (next_ != end_) damaged("a string is shorter than its stated length");
    }
    return std::move(strings_);
  }

  void append(Bytes token) {
    if (std::ssize(token) > end_ - next_) damaged("a string is longer than its stated length");
    std::memcpy(next_, token.data(), token.size());
    next_ += token.size();
  }

 private:
  std::vector<uint64_t> lengths_;
  const ValidRows& valid_;
  Strings strings_;
  char *next_ = nullptr, *end_ = nullptr;
};

/// Bytes, and where each row starts in them.
struct Rows {
  Bytes bytes;
  Expression offsets, validity;
};

Rows varbin_rows(const Encoded& in) {
  return {in.buffer(0), in.integers(0, in.metadata().number(1), in.rows + 1).values, in.validity(1)};
}

struct Symbols {
  static constexpr size_t kSize = 8, kEscape = 255;

  Bytes bytes, lengths;
};

void expand(const Symbols& symbols, Bytes codes, Joiner& joiner) {
  for (size_t i = 0; i < codes.size(); ++i) {
    const auto code = static_cast<size_t>(codes[i]);
    if (code == Symbols::kEscape) {
      if (++i == codes.size()) damaged("a string ends in an escape");
      joiner.append(codes.subspan(i, 1));
      continue;
    }
    if (code >= symbols.lengths.size()) damaged("a code is {}, of {} symbols", code, symbols.lengths.size());
    const auto length = static_cast<size_t>(symbols.lengths[code]);
    if (length == 0 || length > Symbols::kSize) damaged("a symbol has {} bytes", length);
    joiner.append(symbols.bytes.subspan(code * Symbols::kSize, length));
  }
}

/// As in Arrow. A short string lies in the view itself, from `prefix` on.
struct View {
  static constexpr uint32_t kMaxInline = 12;

  uint32_t length, prefix, buffer, offset;
};

std::string_view viewed(const std::byte* at, std::span<const Bytes> buffers) {
  const auto view = load<View>(at);
  if (view.length <= View::kMaxInline) return text_of({at + offsetof(View, prefix), view.length});
  if (view.buffer >= buffers.size() || uint64_t{view.offset} + view.length > buffers[view.buffer].size())
    damaged("a string lies outside its buffer");
  return text_of(buffers[view.buffer].subspan(view.offset, view.length));
}

Array decode_varbin(const Encoded& in) {
  const Rows rows = varbin_rows(in);
  return coded(in, rows.validity, [rows](const ValidRows& valid, Budget& budget) {
    budget.spend(std::ssize(rows.bytes));
    const std::vector offsets = offsets_in(rows.offsets, rows.bytes.size(), budget);
    Strings strings;
    for (int64_t row = 0; row < rows.validity.rows; ++row) {
      if (valid.contains(row))
        strings.views.push_back(text_of(rows.bytes).substr(offsets[row], offsets[row + 1] - offsets[row]));
    }
    return strings;
  });
}

Array decode_varbin_view(const Encoded& in) {
  const size_t last = std::max<size_t>(in.node.buffers.size(), 1) - 1;
  const Bytes views = in.buffer(last, in.rows * static_cast<int64_t>(sizeof(View)));
  return coded(in, in.validity(0),
               [=, rows = in.rows, buffers = in.node.buffers](const ValidRows& valid, Budget& budget) {
                 Strings strings;
                 int64_t size = 0;
                 for (int64_t row = 0; row < rows; ++row) {
                   if (!valid.contains(row)) continue;
                   strings.views.push_back(viewed(&views[row * sizeof(View)], std::span(buffers).first(last)));
                   size += std::ssize(strings.views.back());
                 }
                 budget.spend(size);  // Views may share their bytes.
                 return strings;
               });
}

Array decode_fsst(const Encoded& in) {
  const Message metadata = in.metadata();
  const Symbols symbols{in.buffer(0, std::ssize(in.buffer(1)) * Symbols::kSize), in.buffer(1)};
  const bool is_old = in.node.buffers.size() == 2;
  const Expression lengths = in.integers(is_old ? 1 : 0, metadata.number(1), in.rows).values;
  if (is_old && in.node.children[0].id != "vortex.varbin") damaged("its codes are in {}", in.node.children[0].id);
  const Rows codes = is_old
                         ? varbin_rows({in.node.children[0], in.type, in.rows, in.reading})
                         : Rows{in.buffer(2), in.integers(1, metadata.number(2), in.rows + 1).values, in.validity(2)};
  return coded(in, codes.validity, [=](const ValidRows& valid, Budget& budget) {
    const std::vector offsets = offsets_in(codes.offsets, codes.bytes.size(), budget);
    Joiner joiner(lengths, valid, budget);
    return joiner.join([&](int64_t row) {
      expand(symbols, codes.bytes.subspan(offsets[row], offsets[row + 1] - offsets[row]), joiner);
    });
  });
}

Array decode_onpair(const Encoded& in) {
  const Message metadata = in.metadata();
  const Bytes tokens = in.buffer(0);
  const Expression token_offsets = in.integers(0, metadata.number(5), metadata.rows(3) + 1).values;
  const Expression all_codes = in.integers(1, metadata.number(6), metadata.rows(4)).values;
  const Expression row_offsets = in.integers(2, metadata.number(7), in.rows + 1).values;
  const Expression lengths = in.integers(3, metadata.number(1), in.rows).values;
  return coded(in, in.validity(4), [=](const ValidRows& valid, Budget& budget) {
    const std::vector starts = offsets_in(token_offsets, tokens.size(), budget);
    const std::vector codes = evaluate_as<uint32_t>(all_codes, budget);
    const std::vector offsets = offsets_in(row_offsets, codes.size(), budget);
    Joiner joiner(lengths, valid, budget);
    return joiner.join([&](int64_t row) {
      for (const size_t code : std::span(codes).subspan(offsets[row], offsets[row + 1] - offsets[row])) {
        if (code + 1 >= starts.size()) damaged("a code is {}, of {} tokens", code, starts.size() - 1);
        joiner.append(tokens.subspan(starts[code], starts[code + 1] - starts[code]));
      }
    });
  });
}

constexpr auto kDecoders = std::to_array<Decoder>({
    {"vortex.fsst", Type::kString, 3, decode_fsst},
    {"vortex.onpair", Type::kString, 5, decode_onpair},
    {"vortex.varbin", Type::kString, 2, decode_varbin},
    {"vortex.varbinview", Type::kString, 1, decode_varbin_view},
});

}  // namespace

Array decode_zstd_strings(const Encoded& in) {
  return coded(in, in.validity(0), [frames = ZstdFrames(in)](const ValidRows& valid, Budget&) {
    Strings strings{.storage = std::make_unique_for_overwrite<char[]>(frames.size)};
    const std::span all = std::as_writable_bytes(std::span(strings.storage.get(), frames.size));
    frames.inflate(all);
    for (Bytes rest = all; !rest.empty();) {
      if (std::ssize(strings.views) == valid.count) damaged("it holds more strings than its valid rows");
      if (rest.size() < sizeof(uint32_t) || load<uint32_t>(rest.data()) > rest.size() - sizeof(uint32_t))
        damaged("a string runs past the end of its frame");
      strings.views.push_back(text_of(rest.subspan(sizeof(uint32_t), load<uint32_t>(rest.data()))));
      rest = rest.subspan(sizeof(uint32_t) + strings.views.back().size());
    }
    return strings;
  });
}

std::span<const Decoder> string_decoders() { return kDecoders; }

}  // namespace hotstart::vortex
