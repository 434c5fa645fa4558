#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "base/source.h"
#include "base/thread_pool.h"
#include "graph/graph.h"
#include "hal/device.h"
#include "runtime/options.h"

namespace hotstart::kernel {
struct Module;
}

namespace hotstart::runtime {

/// Many safetensors files start their data at an odd byte. No kernel or library call reads an input with an instruction
/// that x86 wants aligned.
#if defined(__x86_64__) && !__has_feature(undefined_behavior_sanitizer)
constexpr bool kKernelsReadUnaligned = true;
#else
constexpr bool kKernelsReadUnaligned = false;
#endif

struct Argument {
  /// Exactly the parameter's bytes. They are aligned to its element size, unless only kernels that can do without read
  /// them.
  hal::Buffer buffer;
  /// When the bytes are there. With no semaphore, they are already.
  hal::Timepoint ready;
  /// The caller gives the buffer up, and no other work still reads it after `ready`. If the program marks the parameter
  /// as donated, it may be overwritten and come back as a result. Otherwise it is only read.
  bool donate = false;
};

struct LaunchOptions {
  /// If the arguments are ready, runs on the calling thread however long that takes. Short programs do so unasked:
  /// those that are small, and those whose loops are all counted and whose last run was quick.
  bool run_inline = false;
  /// A stop request fails the execution with Cancelled.
  std::stop_token stop;
  /// For the handlers of this execution. May be null.
  std::shared_ptr<const ffi::UserData> user_data;
  /// The execution also waits for this.
  hal::Timepoint after;
  /// A program that has collectives needs one. The caller leaves it once the execution is done.
  std::shared_ptr<collective::Seat> seat;
  /// As in hal::Submission.
  bool is_serial = false;
};

struct Execution {
  /// No two share memory, and none shares it with an argument that was not donated.
  std::vector<hal::Buffer> results;
  /// On a semaphore of the execution's own. It fails if an argument failed, a check failed or memory ran out.
  hal::Timepoint done;
};

/// A program compiled for one device. It never changes, so any number of threads may launch it at once, and it may be
/// destroyed while its executions run.
class Executable {
 public:
  /// `module` is verified. `device` outlives the last `launch`; `pool` serves only this call, to compile kernels side
  /// by side. `source`, if there is one, lets a failed check quote its line. Throws an Error.
  static Executable compile(graph::Module module, hal::Device& device, ThreadPool& pool,
                            const CompileOptions& options = {}, std::shared_ptr<const Source> source = nullptr);
  /// The same for what `kernel::parse_program` gave. It is compiled now, whatever the dispatch mode.
  static Executable compile(const kernel::Module& program, hal::Device& device, const CompileOptions& options = {});

  /// The same program for another device of the CPU, which shares its code and constants.
  Executable on(hal::Device& device) const;

  /// Names, and which parameters the program marks as donated.
  const std::vector<graph::Parameter>& parameters() const { return parameters_; }
  const std::vector<TensorType>& parameter_types() const { return parameter_types_; }
  const std::vector<TensorType>& result_types() const { return result_types_; }
  bool calls_host() const { return commands_->calls_host(); }
  bool may_block() const { return commands_->may_block(); }
  bool has_collectives() const { return has_collectives_; }
  /// What one execution needs beside its arguments and results.
  int64_t temporary_bytes() const { return temporary_bytes_; }
  /// Of the results that can take a donated argument's memory.
  int64_t aliased_bytes() const;

  /// Submits one execution. Throws an Error, and submits nothing, if the arguments' number or sizes are wrong, or if
  /// they are ready and the results do not fit in memory. Every later failure goes to `done`. The results of work that
  /// must wait get their memory when it starts, so a long chain needs no more than its links that are alive.
  Execution launch(std::span<const Argument> arguments, const LaunchOptions& options = {}) const;

 private:
  /// Memory that an execution writes outside its arena: a result, a donated parameter, or both.
  struct Output {
    int64_t bytes = 0;
    std::optional<uint32_t> donor;
  };

  Executable() = default;
  void check_arguments(std::span<const Argument> arguments) const;
  bool is_short() const;

  std::vector<graph::Parameter> parameters_;
  std::vector<TensorType> parameter_types_;
  std::vector<TensorType> result_types_;

  hal::Device* device_ = nullptr;
  std::shared_ptr<const hal::CommandBuffer> commands_;  // Its slots: the parameters, the outputs, the arena.
  std::vector<Output> outputs_;
  std::vector<uint32_t> result_slots_;
  int64_t temporary_bytes_ = 0;
  Subnormals subnormals_ = Subnormals::Flush;
  bool is_small_ = false;
  bool has_collectives_ = false;
  /// Null unless the program is neither small nor able to run for long.
  std::shared_ptr<std::atomic<int64_t>> last_nanoseconds_;
};

/// Only makes the kernels that Executable::compile would, for `options.archive`. So it needs no target of a custom
/// call.
void compile_kernels(graph::Module module, hal::Device& device, ThreadPool& pool, const CompileOptions& options);

}  // namespace hotstart::runtime
