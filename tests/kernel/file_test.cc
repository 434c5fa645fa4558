// Runs the cases in files/. A line of `// -----` parts two cases. In refused.kir, a comment `// error: message` marks
// the line that must be blamed. In split.kir, `// becomes` parts a module from its printed form after the split.

#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "kernel/split.h"
#include "kernel/text.h"

namespace hotstart::kernel {
namespace {

std::vector<std::string> cut(const std::string& text, std::string_view separator) {
  std::vector<std::string> pieces;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    pieces.push_back(text.substr(start, end - start));
    start = end + separator.size();
  }
  return pieces;
}

std::vector<std::string> cases_in(const std::string& name) {
  std::ostringstream text;
  text << std::ifstream(HOTSTART_TESTS_DIR "/kernel/files/" + name).rdbuf();
  return cut(text.str(), "// -----\n");
}

/// "line:column: message", or nothing if the text is accepted.
std::string refusal_of(std::string_view text) {
  try {
    parse(text);
    return "";
  } catch (const Error& error) {
    return fmt::format("{}:{}: {}", error.location().line, error.location().column, error.what());
  }
}

TEST(KernelFiles, Split) {
  for (const std::string& text : cases_in("split.kir")) {
    const std::vector<std::string> halves = cut(text, "// becomes\n");
    ASSERT_EQ(halves.size(), 2U) << text;
    Module module = parse(halves[0]);
    split_host_device(module);
    EXPECT_EQ(to_string(module), halves[1]);
    EXPECT_EQ(to_string(parse(halves[1])), halves[1]);
  }
}

TEST(KernelFiles, Refused) {
  for (const std::string& text : cases_in("refused.kir")) {
    const std::vector<std::string> halves = cut(text, "// error: ");
    ASSERT_EQ(halves.size(), 2U) << text;
    const auto line = std::count(halves[0].begin(), halves[0].end(), '\n') + 1;
    const std::string refusal = refusal_of(text);
    EXPECT_TRUE(refusal.starts_with(fmt::format("{}:", line))) << text << refusal;
    EXPECT_TRUE(refusal.ends_with(": " + cut(halves[1], "\n")[0])) << text << refusal;
  }
}

TEST(KernelFiles, EveryFormRoundTrips) {
  const std::string text = cases_in("round_trip.kir")[0];
  EXPECT_EQ(to_string(parse(text)), text);
  std::string windows = "\xEF\xBB\xBF";
  for (const std::string& line : cut(text, "\n")) windows += line + "\r\n";
  EXPECT_EQ(to_string(parse(windows)), text);
}

TEST(KernelFiles, TextWithAPieceMissingIsReadOrRefusedWithAPlace) {
  const std::string text = cases_in("round_trip.kir")[0];
  for (size_t at = 0; at < text.size(); ++at) {
    for (const size_t length : {size_t{1}, size_t{4}, text.size()}) {
      EXPECT_FALSE(refusal_of(std::string(text).erase(at, length)).starts_with("0:")) << at;
    }
  }
}

TEST(KernelText, ErrorsGiveTheColumn) {
  EXPECT_EQ(refusal_of("entry host @main() {\n  %x: f33 = constant [0]\n}"), "2:7: expected a type, found 'f33'");
  EXPECT_EQ(refusal_of(""), "1:1: no function is marked as the entry");
}

TEST(KernelText, DeepNestingIsRefused) {
  std::string text = "entry host @main() {\n";
  for (int depth = 0; depth < 100000; ++depth) text += "while {\n";
  EXPECT_EQ(refusal_of(text), "258:7: blocks nest deeper than 256");
}

}  // namespace
}  // namespace hotstart::kernel
