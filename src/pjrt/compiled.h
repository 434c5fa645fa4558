#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "base/fork.h"
#include "base/source.h"
#include "hotstart/communicator.h"
#include "pjrt/c_api.h"
#include "pjrt/request.h"
#include "pjrt/shardings.h"

namespace hotstart::pjrt {

/// A compiled program, and the answers that jaxlib reads from it by pointer.
struct Compilation {
  /// One of this process's ranks.
  struct Part {
    Executable executable;
    std::optional<Communicator> communicator;  // If it needs one.
    std::vector<Memory*> output_memories;
  };

  explicit Compilation(Executable compiled) : executable(std::move(compiled)) {}

  /// Answers for all ranks. If this process has none of them, it is compiled for its first device.
  Executable executable;
  const DeviceEntry* device = nullptr;
  std::vector<Memory*> input_memories, output_memories;

  std::vector<Part> parts;
  std::vector<DeviceEntry*> devices;  // One for each part.
  size_t replicas = 1, partitions = 1;
  ShardingList input_shardings, output_shardings;  // Empty for one partition.

  /// The request. Its graph is not kept, since few callers ask what it could tell.
  std::shared_ptr<const Source> source;
  std::string options;

  std::string name;
  std::string fingerprint;
  std::vector<const Layout*> input_layouts, output_layouts;
  std::vector<BufferType> output_elements;
  std::vector<int64_t> output_extents;
  std::vector<size_t> output_ranks;
  std::vector<const char*> output_kinds;
  std::vector<size_t> output_kind_sizes;

  /// Made on demand.
  Mutex mutex;
  std::string listing;
  std::vector<NamedValue> cost;

  Request request() const { return {source->text, options}; }
};

/// PJRT's executable and its loaded executable alike.
struct Compiled {
  std::shared_ptr<Compilation> compilation;
  std::atomic<bool> is_deleted = false;

  Compilation* operator->() const { return compilation.get(); }
};

/// Compiling, loading and deleting.
void add_executable_functions(Api& api);
void add_execute_function(Api& api);
/// Questions about a program.
void add_inspection_functions(Api& api);

}  // namespace hotstart::pjrt
