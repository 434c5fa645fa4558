#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

/// GPT-2's byte-pair encoding. Its functions throw a std::exception.
class Tokenizer {
 public:
  /// Reads vocab.json and merges.txt.
  explicit Tokenizer(const std::filesystem::path& folder);

  /// `text` is UTF-8.
  std::vector<int32_t> encode(std::string_view text) const;
  /// A token's bytes may end inside a character.
  const std::string& decode(int32_t token) const { return bytes_.at(token); }

 private:
  void encode_word(std::string_view word, std::vector<int32_t>& tokens) const;

  std::unordered_map<int32_t, std::string> bytes_;
  std::unordered_map<std::string, int32_t> tokens_;  // By their spelling in the files.
  std::unordered_map<std::string, size_t> merges_;   // The rank of "left right".
};
