#pragma once

// A program with its compiled kernels. All numbers are little-endian.
//
//   8 bytes   "\x89HOTSTRT"
//   4 bytes   the format's version
//   4 bytes   the CRC-32 of all that follows
//   8 bytes   the size of the rest
//   the rest  a protocol buffer, whose fields are listed in compiled_file.cc
//
// A reader skips fields that it does not know. So the version rises only if an older release would misread the program.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hotstart/types.h"

namespace hotstart::io {

/// What a polymorphic program was specialised to.
struct Specialisation {
  std::vector<TensorType> inputs;
  Dims leading_scalars;

  bool operator==(const Specialisation&) const = default;
};

/// Its views point into a file, or into what is to be written.
struct CompiledFile {
  std::string_view name;     // What messages call the program.
  std::string_view program;  // As the user gave it.
  uint32_t first_line = 1;
  std::optional<Specialisation> specialisation;
  /// The settings that were chosen for it, if any were.
  std::optional<Isa> isa;
  std::optional<Subnormals> subnormals;

  /// Names the code generator, the instruction set and the inputs for which alone the kernels are.
  std::string_view compiler;
  std::map<std::string_view, std::string_view> kernels;  // Object files, by the digest of their source.

  bool operator==(const CompiledFile&) const = default;
};

constexpr size_t kCompiledHeaderBytes = 24;

bool is_compiled_file(std::string_view contents);
/// Throws an Error that says what is wrong.
CompiledFile parse_compiled_file(std::string_view contents);
std::string serialize(const CompiledFile& file);
/// A whole file, of the protocol buffer `rest`.
std::string with_compiled_header(std::string_view rest);

}  // namespace hotstart::io
