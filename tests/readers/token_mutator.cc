// Mutations of whole words, numbers and lines, for the readers of text. Nearly all of libFuzzer's own, which change
// bytes, end in a syntax error.

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>
#include <random>
#include <string>
#include <string_view>

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace {

constexpr auto kEdges = std::to_array<std::string_view>(
    {"0", "1", "2", "3", "4", "-1", "-2", "?", "64", "65", "65536", "16777216", "2147483647", "4294967296",
     "140737488355328", "281474976710656", "4611686018427387904", "9223372036854775807", "-9223372036854775808"});

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }
bool is_in_line(char c) { return c != '\n'; }
bool is_in_item(char c) { return std::string_view(",[](){}\n").find(c) == std::string_view::npos; }

class Mutator {
 public:
  Mutator(std::string& text, unsigned seed) : text_(text), random_(seed) {}

  void mutate() {
    const std::string edge(kEdges[below(kEdges.size())]);
    switch (below(8)) {
      case 0: replace(pick(is_digit), edge); break;
      case 1: replace(pick(is_digit), std::to_string(below(5))); break;
      case 2: replace_all(is_digit, edge); break;
      case 3: replace_all(is_word, copy(pick(is_word))); break;
      case 4: replace(pick(is_word), copy(pick(is_word))); break;
      case 5: repeat_or_drop(pick(is_in_item), ','); break;
      case 6: repeat_or_drop(pick(is_in_line), '\n'); break;
      default: replace(pick(is_in_item), copy(pick(is_in_item))); break;
    }
  }

 private:
  using Class = bool (*)(char);
  struct Run {
    size_t start = 0, size = 0;
  };

  size_t below(size_t limit) { return random_() % limit; }
  std::string copy(Run run) const { return text_.substr(run.start, run.size); }
  void replace(Run run, const std::string& with) { text_.replace(run.start, run.size, with); }

  /// The first whole run of characters of a class that ends after `position`. It is empty if there is none.
  Run run_from(size_t position, Class is_member) const {
    while (position < text_.size() && !is_member(text_[position])) ++position;
    size_t end = position;
    while (end < text_.size() && is_member(text_[end])) ++end;
    while (position > 0 && position < end && is_member(text_[position - 1])) --position;
    return {position, end - position};
  }

  Run pick(Class is_member) { return run_from(below(text_.size() + 1), is_member); }

  /// Changes an extent or a name wherever it stands, so that the types still agree.
  void replace_all(Class is_member, const std::string& with) {
    const std::string old = copy(pick(is_member));
    std::string changed;
    size_t done = 0;
    for (Run run = run_from(0, is_member); run.size > 0; run = run_from(done, is_member)) {
      changed += copy({done, run.start - done}) + (copy(run) == old ? with : copy(run));
      done = run.start + run.size;
    }
    text_ = changed + text_.substr(done);
  }

  void repeat_or_drop(Run run, char separator) {
    if (below(2) == 0) return replace({run.start, 0}, copy(run) + separator);
    replace({run.start, run.size + (text_[run.start + run.size] == separator ? 1 : 0)}, "");
  }

  std::string& text_;
  std::minstd_rand random_;
};

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  if (seed % 4 == 0) return LLVMFuzzerMutate(data, size, max_size);
  std::string text(data, data + size);
  Mutator(text, seed).mutate();
  if (text.empty() || text.size() > max_size) return LLVMFuzzerMutate(data, size, max_size);
  std::ranges::copy(text, data);
  return text.size();
}
