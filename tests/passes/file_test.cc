// Runs the modules in files/, which lines of `// -----` separate. A comment `// graph 2: text` or `// fused 2: text`
// says on how many lines of the printed function the text is found, after `optimise` or after `fuse`.

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "graph/print.h"
#include "graph/verify.h"
#include "import/graph_of.h"
#include "passes/pipeline.h"

namespace hotstart::passes {
namespace {

int count_lines_with(const std::string& text, const std::string& wanted) {
  std::istringstream lines(text);
  int count = 0;
  for (std::string line; std::getline(lines, line);) count += line.find(wanted) != std::string::npos ? 1 : 0;
  return count;
}

void run_case(const import::TextPart& part) {
  const Options options{.after_pass = [](std::string_view, const graph::Function& function) { verify(function); }};
  graph::Function function = optimise(import::graph_of(part.text, part.first_line), options);
  const std::string optimised = to_string(function);
  fuse(function, options);
  const std::string fused = to_string(function);

  std::istringstream lines{std::string(part.text)};
  int expectations = 0;
  for (std::string line; std::getline(lines, line);) {
    const bool is_fused = line.starts_with("// fused ");
    if (!is_fused && !line.starts_with("// graph ")) continue;
    const std::string& text = is_fused ? fused : optimised;
    EXPECT_EQ(count_lines_with(text, line.substr(line.find(": ") + 2)), std::stoi(line.substr(9))) << line << '\n'
                                                                                                   << text;
    ++expectations;
  }
  EXPECT_GT(expectations, 0);
}

class PassFiles : public testing::TestWithParam<const char*> {};

TEST_P(PassFiles, PrintWhatTheirCommentsSay) {
  std::ostringstream contents;
  contents << std::ifstream(std::filesystem::path(HOTSTART_TESTS_DIR) / "passes/files" / GetParam()).rdbuf();
  const std::string text = contents.str();
  for (const import::TextPart& part : import::split_text(text)) {
    SCOPED_TRACE(fmt::format("{}:{}", GetParam(), part.first_line));
    run_case(part);
  }
}

INSTANTIATE_TEST_SUITE_P(, PassFiles,
                         testing::Values("simplify.mlir", "control_flow.mlir", "decompose.mlir", "fuse.mlir",
                                         "convolutions.mlir", "windows.mlir", "dots.mlir", "sorts.mlir", "tiles.mlir",
                                         "linear_algebra.mlir"));

}  // namespace
}  // namespace hotstart::passes
