// Writes the files of samples.h into a folder.

#include <cstdio>
#include <filesystem>
#include <fstream>

#include "vortex/samples.h"

int main(int argc, char** argv) {
  using namespace hotstart::vortex::writer;
  if (argc != 2) {
    std::fputs("usage: vortex_seeds FOLDER\n", stderr);
    return 2;
  }
  const std::filesystem::path folder = argv[1];
  std::filesystem::create_directories(folder);
  for (const Sample& sample : samples()) {
    std::ofstream file(folder / (sample.name + ".vortex"), std::ios::binary);
    if (!(file << write_file(sample.type, sample.layout) << std::flush)) return 1;
  }
}
