// Runs the cases in files/. A line of `// -----` parts two cases. In refused.kir and not_programs.kir, a comment `//
// error: message` marks the line that must be blamed. In split.kir, `// becomes` parts a module from its printed form
// after the split.

#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "kernel/split.h"
#include "kernel/text.h"
#include "kernel/threads_to_loops.h"
#include "kernel/verify.h"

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

Module as_program(std::string_view text) { return parse_program(text); }

/// "line:column: message", or nothing if the text is accepted.
std::string refusal_of(std::string_view text, Module (*read)(std::string_view) = parse) {
  try {
    read(text);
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
    verify_split(module);
    EXPECT_EQ(to_string(module), halves[1]);
    EXPECT_EQ(to_string(parse(halves[1])), halves[1]);
  }
}

void expect_refusals(const std::string& file, Module (*read)(std::string_view)) {
  for (const std::string& text : cases_in(file)) {
    const std::vector<std::string> halves = cut(text, "// error: ");
    ASSERT_EQ(halves.size(), 2U) << text;
    const auto line = std::count(halves[0].begin(), halves[0].end(), '\n') + 1;
    const std::string refusal = refusal_of(text, read);
    EXPECT_TRUE(refusal.starts_with(fmt::format("{}:", line))) << text << refusal;
    EXPECT_TRUE(refusal.ends_with(": " + cut(halves[1], "\n")[0])) << text << refusal;
  }
}

TEST(KernelFiles, Refused) { expect_refusals("refused.kir", parse); }

TEST(KernelFiles, RefusedAsPrograms) { expect_refusals("not_programs.kir", as_program); }

TEST(KernelFiles, RefusedAfterTheSplit) {
  const auto read = [](std::string_view text) {
    Module module = parse(text);
    verify_split(module);
    return module;
  };
  EXPECT_EQ(refusal_of("entry host @main() {}\nhost @h() {}\nkernel @k() { call @h }", read),
            "0:0: call in @k: @h is a host function, which device code cannot call");
  EXPECT_EQ(refusal_of(cut(cases_in("split.kir")[0], "// becomes")[0], read),
            "0:0: device in @main: the module has not been split");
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

TEST(KernelFiles, AProgramWithALineMissingIsSplitOrRefusedWithAPlace) {
  for (const char* name : {"../programs/threads.kir", "../programs/host.kir"}) {
    const std::string text = cases_in(name)[0];
    ASSERT_EQ(refusal_of(text, as_program), "");
    for (size_t at = 0; at < text.size(); at = text.find('\n', at) + 1) {
      const std::string rest = std::string(text).erase(at, text.find('\n', at) - at);
      if (const std::string refusal = refusal_of(rest, as_program); !refusal.empty()) {
        EXPECT_FALSE(refusal.starts_with("0:")) << rest;
        continue;
      }
      Module module = parse_program(rest);
      split_host_device(module);
      threads_to_loops(module);
      EXPECT_NO_THROW(verify_split(module)) << rest;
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
