// Continues a text with GPT-2, from the folder that gpt2.py has filled. Usage: generate FOLDER PROMPT [TOKENS]

#include <hotstart/hotstart.h>

#include <chrono>
#include <iostream>
#include <map>
#include <stdexcept>

#include "tokenizer.h"

namespace {

using hotstart::Array;
using Clock = std::chrono::steady_clock;

template <class T>
T or_throw(hotstart::Result<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().message());
  return std::move(result).value();
}

/// The program takes the weights, the cache, some tokens and the position of the first. It gives the next token and
/// the cache.
class Model {
 public:
  Model(const std::filesystem::path& folder, int64_t context)
      : device_(or_throw(hotstart::Device::open("cpu"))),
        program_(or_throw(hotstart::Program::load(folder / "step.export"))) {
    std::map<std::string, Array> weights;  // The file's own pages: nothing is copied.
    for (const auto& [name, array] : or_throw(Array::load(device_, folder / "model.safetensors")))
      weights.emplace("weights['" + name + "']", array);

    for (const hotstart::Signature::Input& input : program_.signature().inputs) {
      if (input.name.starts_with("weights")) {
        if (!weights.contains(input.name)) throw std::runtime_error("model.safetensors has nothing for " + input.name);
        weights_.push_back(weights.at(input.name));
      } else if (input.name.starts_with("cache")) {
        const hotstart::Dims shape{input.type.shape[0], context, input.type.shape[2]};
        const std::vector<float> zeros(shape[0] * shape[1] * shape[2]);
        cache_.push_back(or_throw(Array::from_values<float>(device_, shape, zeros)));
      }
    }
  }

  int32_t next_after(const std::vector<int32_t>& tokens) {
    std::vector<Array> inputs = weights_;
    // Moving in an array's last handle donates it, so the cache is updated in place.
    inputs.insert(inputs.end(), std::move_iterator(cache_.begin()), std::move_iterator(cache_.end()));
    inputs.push_back(or_throw(Array::from_values<int32_t>(device_, {std::ssize(tokens)}, tokens)));
    inputs.push_back(or_throw(Array::from_values<int32_t>(device_, {}, {&position_, 1})));

    if (!steps_.contains(tokens.size()))
      steps_.emplace(tokens.size(),
                     or_throw(hotstart::Executable::compile(device_, or_throw(program_.specialise(inputs)))));
    std::vector<Array> outputs = or_throw(steps_.at(tokens.size()).call(std::move(inputs)));

    cache_.assign(std::move_iterator(outputs.begin() + 1), std::move_iterator(outputs.end()));
    position_ += static_cast<int32_t>(tokens.size());
    return or_throw(outputs[0].to_values<int32_t>())[0];
  }

 private:
  hotstart::Device device_;
  hotstart::Program program_;
  std::map<size_t, hotstart::Executable> steps_;  // By how many tokens they read.
  std::vector<Array> weights_, cache_;
  int32_t position_ = 0;
};

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

void generate(const std::filesystem::path& folder, std::string_view prompt, int count) {
  const Tokenizer tokenizer(folder);
  std::vector<int32_t> tokens = tokenizer.encode(prompt);
  if (tokens.empty() || count < 1) throw std::runtime_error("it takes a prompt, and a number of tokens above 0");

  const Clock::time_point start = Clock::now();
  Model model(folder, std::ssize(tokens) + count);
  double first = 0;
  for (int i = 0; i < count; ++i) {
    tokens = {model.next_after(tokens)};
    if (i == 0) first = milliseconds_since(start);
    std::cout << (i == 0 ? prompt : "") << tokenizer.decode(tokens[0]) << std::flush;
  }
  std::cout << '\n';
  std::cerr << "the first token took " << first << " ms";
  if (count > 1) std::cerr << ", and each of the others " << (milliseconds_since(start) - first) / (count - 1) << " ms";
  std::cerr << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3 && argc != 4) throw std::runtime_error("usage: generate FOLDER PROMPT [TOKENS]");
  generate(argv[1], argv[2], argc > 3 ? std::stoi(argv[3]) : 64);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
