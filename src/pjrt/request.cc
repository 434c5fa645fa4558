#include "pjrt/request.h"

#include <functional>
#include <numeric>
#include <optional>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "api/settings.h"
#include "base/error.h"
#include "base/utility.h"
#include "graph/collective.h"
#include "import/bytecode/bytecode.h"

namespace hotstart::pjrt {
namespace {

using protozero::pbf_reader;

/// The version of the wrapper. The program inside has its own.
constexpr std::string_view kMagic = "Hotstart executable 1\n";
enum WrapperField : uint8_t { kProgram = 1, kOptions, kFingerprint };

// The fields that we read of XLA's messages.
enum CompileOptionsField : uint8_t { kBuildOptions = 3, kOverrides = 7 };
enum BuildOptionsField : uint8_t { kReplicas = 4, kPartitions = 5, kDeviceAssignment = 9 };
enum AssignmentField : uint8_t { kComputations = 3 };
enum ComputationField : uint8_t { kDeviceIds = 1 };
enum MapEntryField : uint8_t { kKey = 1, kValue = 2 };
enum OverrideField : uint8_t { kString = 1 };

pbf_reader reader_of(std::string_view message) { return {message.data(), message.size()}; }

/// Moves to the next string or message that has the number `field`.
std::optional<std::string_view> next_bytes(pbf_reader& reader, uint32_t field) {
  if (!reader.next(field, protozero::pbf_wire_type::length_delimited)) return std::nullopt;
  const protozero::data_view view = reader.get_view();
  return std::string_view(view.data(), view.size());
}

/// Empty if the field is absent.
std::string_view bytes_in(std::string_view message, uint32_t field) {
  pbf_reader reader = reader_of(message);
  return next_bytes(reader, field).value_or(std::string_view(""));
}

/// Zero if the field is absent.
uint64_t integer_in(std::string_view message, uint32_t field) {
  pbf_reader reader = reader_of(message);
  return reader.next(field, protozero::pbf_wire_type::varint) ? reader.get_uint64() : 0;
}

void apply_setting(CompileOptions& options, std::string_view name, std::string_view value) {
  if (!api::set_by_name(options, name, value, "hotstart_") && name.starts_with("hotstart")) {
    invalid({},
            "there is no compiler option {}; there are hotstart_dispatch, hotstart_calls, hotstart_subnormals and "
            "hotstart_isa",
            name);
  }
}

}  // namespace

uint64_t fingerprint_of(const Request& request) {
  const std::hash<std::string_view> hash;
  return hash_combine(hash(request.program), hash(request.options));
}

std::string serialize(const Request& request) {
  std::string bytes(kMagic);
  protozero::pbf_writer writer(bytes);
  writer.add_uint64(kFingerprint, fingerprint_of(request));
  writer.add_bytes(kOptions, request.options.data(), request.options.size());
  writer.add_bytes(kProgram, request.program.data(), request.program.size());
  return bytes;
}

Request deserialize(std::string_view bytes) {
  if (import::is_bytecode(bytes)) return {.program = bytes};
  if (!bytes.starts_with(kMagic))
    invalid({}, "the serialized executable is not one that this version of Hotstart wrote");
  bytes.remove_prefix(kMagic.size());
  const auto damaged = [] { return Error(StatusCode::DataLoss, "the serialized executable is damaged"); };
  try {
    const Request request{bytes_in(bytes, kProgram), bytes_in(bytes, kOptions)};
    if (fingerprint_of(request) != integer_in(bytes, kFingerprint)) throw damaged();
    return request;
  } catch (const protozero::exception&) {
    throw damaged();
  }
}

RequestOptions read_options(std::string_view options) try {
  RequestOptions read;
  const std::string_view build = bytes_in(options, kBuildOptions);
  const uint64_t replicas = std::max<uint64_t>(integer_in(build, kReplicas), 1);
  const uint64_t partitions = std::max<uint64_t>(integer_in(build, kPartitions), 1);
  if (replicas > graph::kMaxRanks / partitions) {
    invalid({}, "{} replicas of {} partitions are more ranks than the limit of {}", replicas, partitions,
            graph::kMaxRanks);
  }
  read.replicas = static_cast<int64_t>(replicas);
  read.partitions = static_cast<int64_t>(partitions);
  read.devices.resize(replicas * partitions);
  std::iota(read.devices.begin(), read.devices.end(), 0);
  read.device_assignment = bytes_in(build, kDeviceAssignment);
  pbf_reader computations = reader_of(read.device_assignment);
  for (uint64_t partition = 0; partition < partitions; ++partition) {
    const std::string_view ids = bytes_in(next_bytes(computations, kComputations).value_or(""), kDeviceIds);
    const char* next = ids.data();
    for (uint64_t replica = 0; replica < replicas && next != ids.end(); ++replica) {
      read.devices[replica * partitions + partition] = static_cast<int64_t>(protozero::decode_varint(&next, ids.end()));
    }
  }
  pbf_reader reader = reader_of(options);
  while (const auto entry = next_bytes(reader, kOverrides)) {
    apply_setting(read.compile, bytes_in(*entry, kKey), bytes_in(bytes_in(*entry, kValue), kString));
  }
  return read;
} catch (const protozero::exception& error) {
  invalid({}, "the compile options are damaged: {}", error.what());
}

}  // namespace hotstart::pjrt
