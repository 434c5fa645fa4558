#include "tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <memory>
#include <nlohmann/json.hpp>
#include <stdexcept>

namespace {

constexpr std::string_view kWord = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// The files spell each byte as a printable character: itself in Latin-1, or else the next one from U+0100.
std::array<std::string, 256> make_spellings() {
  std::array<std::string, 256> spellings;
  for (int byte = 0, spare = 256; byte < 256; ++byte) {
    const bool is_printable = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    const int code = is_printable ? byte : spare++;
    spellings[byte] = code < 0x80
                          ? std::string{static_cast<char>(code)}
                          : std::string{static_cast<char>(0xc0 | code >> 6), static_cast<char>(0x80 | (code & 0x3f))};
  }
  return spellings;
}

const std::array<std::string, 256>& spellings() {
  static const std::array<std::string, 256> table = make_spellings();
  return table;
}

std::ifstream open_file(const std::filesystem::path& path) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  return file;
}

}  // namespace

Tokenizer::Tokenizer(const std::filesystem::path& folder)
    : tokens_(nlohmann::json::parse(open_file(folder / "vocab.json")).get<decltype(tokens_)>()) {
  std::unordered_map<std::string_view, char> byte_of;
  for (const std::string& spelling : spellings()) byte_of.emplace(spelling, static_cast<char>(byte_of.size()));
  for (const auto& [spelling, token] : tokens_) {
    for (std::string_view rest = spelling; !rest.empty();) {
      const std::string_view character = rest.substr(0, (rest[0] & 0x80) != 0 ? 2 : 1);
      bytes_[token] += byte_of.at(character);
      rest.remove_prefix(character.size());
    }
  }
  std::ifstream merges = open_file(folder / "merges.txt");
  for (std::string line; std::getline(merges, line);) merges_.emplace(line, merges_.size());
}

std::vector<int32_t> Tokenizer::encode(std::string_view text) const {
  const auto units = [](std::string_view bytes) { return reinterpret_cast<PCRE2_SPTR>(bytes.data()); };
  int error = 0;
  size_t place = 0;
  const std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> word(
      pcre2_compile(units(kWord), kWord.size(), PCRE2_UTF | PCRE2_UCP, &error, &place, nullptr), pcre2_code_free);
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(pcre2_match_data_create(1, nullptr),
                                                                                  pcre2_match_data_free);
  std::vector<int32_t> tokens;
  for (size_t begin = 0; begin < text.size();) {
    const uint32_t flags = PCRE2_ANCHORED | (begin > 0 ? PCRE2_NO_UTF_CHECK : 0);
    if (pcre2_match(word.get(), units(text), text.size(), begin, flags, match.get(), nullptr) < 0)
      throw std::runtime_error("the prompt is not UTF-8");
    const size_t end = pcre2_get_ovector_pointer(match.get())[1];
    encode_word(text.substr(begin, end - begin), tokens);
    begin = end;
  }
  return tokens;
}

void Tokenizer::encode_word(std::string_view word, std::vector<int32_t>& tokens) const {
  std::vector<std::string> parts;
  for (const char byte : word) parts.push_back(spellings()[static_cast<uint8_t>(byte)]);
  for (;;) {
    size_t best = 0, best_rank = SIZE_MAX;
    for (size_t i = 1; i < parts.size(); ++i) {
      const auto merge = merges_.find(parts[i - 1] + ' ' + parts[i]);
      if (merge != merges_.end() && merge->second < best_rank) std::tie(best, best_rank) = std::pair(i, merge->second);
    }
    if (best == 0) break;
    parts[best - 1] += parts[best];
    parts.erase(parts.begin() + static_cast<ptrdiff_t>(best));
  }
  for (const std::string& part : parts) tokens.push_back(tokens_.at(part));
}
