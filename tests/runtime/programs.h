#pragma once

#include <gtest/gtest.h>

#include <fstream>
#include <iterator>
#include <string>

namespace hotstart::runtime {

/// The text of tests/runtime/programs/<name>.mlir.
inline std::string program(const std::string& name) {
  std::ifstream file(HOTSTART_TESTS_DIR "/runtime/programs/" + name + ".mlir");
  EXPECT_TRUE(file.is_open()) << name;
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace hotstart::runtime
