// Runs the spiral classifier through the C++ API. Usage: example_classify examples/spirals

#include <hotstart/hotstart.h>

#include <cstdlib>
#include <iostream>

namespace {

template <class T>
T or_exit(hotstart::Result<T> result) {
  if (!result.ok()) {
    std::cerr << result.status().message() << '\n';
    std::exit(1);
  }
  return std::move(result).value();
}

}  // namespace

int main(int argc, char** argv) {
  const std::filesystem::path folder = argc > 1 ? argv[1] : "examples/spirals";

  const auto device = or_exit(hotstart::Device::open("cpu"));
  const auto program = or_exit(hotstart::Program::load(folder / "model.mlir"));
  const auto model = or_exit(hotstart::Executable::compile(device, program));

  std::vector<hotstart::Array> inputs;
  for (const char* file : {"weights.npz", "points.npz"})
    for (const auto& loaded : or_exit(hotstart::Array::load(device, folder / file))) inputs.push_back(loaded.array);

  // `run` does not wait. Reading an output does, and returns the failure if the run failed.
  const auto execution = or_exit(model.run(inputs));
  const auto spirals = or_exit(execution.outputs()[0].to_values<int32_t>());
  const auto accuracy = or_exit(execution.outputs()[1].to_values<float>());
  std::cout << "the first point is on spiral " << spirals[0] << "; accuracy " << accuracy[0] << '\n';
}
