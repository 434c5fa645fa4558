#pragma once

// Hotstart's C++ API: load a StableHLO program, compile it for a device, and run it on arrays.
//
// Device, Array, Program, Executable and Execution are handles. Copies are cheap and share one object, which keeps
// alive all that it needs. Any thread may call their const functions. A handle that was moved from may only be
// assigned to or destroyed. Failures are returned, never thrown.

#include <chrono>
#include <complex>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hotstart/result.h"
#include "hotstart/status.h"
#include "hotstart/types.h"

#pragma GCC visibility push(default)
namespace hotstart {
namespace detail {

struct Access;
struct DeviceState;
struct ArrayState;
struct ProgramState;
struct ExecutableState;
struct ExecutionState;

template <class T, class... Ts>
concept OneOf = (std::same_as<T, Ts> || ...);

}  // namespace detail

/// "major.minor.patch".
std::string_view version();

/// Starts the process's trace: passes, compilations, waits, and the launches of programs that are compiled from now on.
Status start_trace();
/// Ends it, and writes a file that Perfetto opens.
Status finish_trace(const std::filesystem::path& path);

struct DeviceInfo {
  std::string name;  // The driver and the ordinal: "cpu:0".
  std::string description;
};

struct DeviceOptions {
  /// From 1 to 1024. By default HOTSTART_THREADS, or else the cores that the process may use.
  std::optional<int> threads;
};

/// Work that still runs is cancelled when the device, its arrays, its executables and their executions are all gone.
class Device {
 public:
  /// The drivers of this build, whether or not the machine has their hardware: "cpu", "cuda", "hip", "opencl".
  static std::vector<std::string> drivers();
  /// The devices of all drivers, which loads the libraries of the GPUs' vendors.
  static Result<std::vector<DeviceInfo>> list();
  /// Those of one driver. If it has none, the failure is Unavailable and says why.
  static Result<std::vector<DeviceInfo>> list(std::string_view driver);
  /// `name` comes from `list`, or is a driver's name and means its first device.
  static Result<Device> open(std::string_view name = "cpu", const DeviceOptions& options = {});

  /// Devices to be the ranks of a Communicator. Those of the CPU share their threads. For a GPU's driver they go round
  /// its GPUs, and for one GPU they are all that one.
  static Result<std::vector<Device>> open_many(std::string_view name, int count, const DeviceOptions& options = {});

  const DeviceInfo& info() const;
  int threads() const;

 private:
  friend class Array;
  friend class Executable;
  friend struct detail::Access;
  explicit Device(std::shared_ptr<const detail::DeviceState> state) : state_(std::move(state)) {}

  std::shared_ptr<const detail::DeviceState> state_;
};

/// The C++ type of an ElementType.
template <class T>
concept Element = detail::OneOf<T, bool, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
                                float, double, std::complex<float>, std::complex<double>>;

struct NamedArray;

/// Called once with Ok or a failure: at once if that is known, or else on the thread that ends the work. It neither
/// blocks nor throws.
using ReadyCallback = std::function<void(const Status&)>;

/// A tensor on a device, whose value never changes. An execution's output is an array from the start: it gets its
/// value, or a failure, later.
class Array {
 public:
  /// These two copy the elements, which are in row-major order.
  template <Element T>
  static Result<Array> from_values(const Device& device, const Dims& shape, std::span<const T> values) {
    return copy_in(device, shape, values);
  }
  static Result<Array> from_bytes(const Device& device, const TensorType& type, std::span<const std::byte> bytes);
  /// Copies elements that lie `byte_strides` apart, forwards or backwards, from the one at `first`. As in NumPy, any
  /// byte but 0 is a true Bool, and bits above a narrow element's are ignored.
  static Result<Array> from_strided(const Device& device, const TensorType& type, const std::byte* first,
                                    std::span<const int64_t> byte_strides);
  /// Uses row-major `bytes` in place, and never writes to them. They are aligned to the element's size, and stay as
  /// they are until some thread calls `release`, which may be empty. After a failure it is not called. A GPU
  /// copies the bytes, and calls `release` before this returns.
  static Result<Array> borrow(const Device& device, const TensorType& type, std::span<const std::byte> bytes,
                              std::function<void()> release);

  /// The array of an .npy file, named by the file's stem; those of an .npz archive in the order they were written; or
  /// those of a safetensors file in the order of their names. The CPU uses a safetensors file's pages in place, so
  /// the file must stay as it is while one of its arrays lives.
  ///
  /// NumPy saves floats of 8 bits or fewer and integers of fewer as plain bytes. If the file's n-th array is one of
  /// those, its element type is `expected[n]`. Other arrays are as the file says.
  static Result<std::vector<NamedArray>> load(const Device& device, const std::filesystem::path& path,
                                              std::span<const ElementType> expected = {});
  /// Waits for the arrays and writes each to `folder`/<name>.npy. After a failure, existing files are still whole.
  static Status save(const std::filesystem::path& folder, std::span<const NamedArray> arrays);

  const TensorType& type() const;

  /// Ok, the failure of the work that makes this array, or DeadlineExceeded. A timeout cancels nothing.
  Status wait(std::optional<std::chrono::nanoseconds> timeout = std::nullopt) const;
  void on_ready(ReadyCallback callback) const;

  /// Waits, and gives the elements, which last as long as this handle. A GPU makes one copy per array, and the CPU
  /// none unless a file has the array unaligned.
  Result<std::span<const std::byte>> view() const;
  /// Starts a copy into memory of its own, which gets this array's value or its failure.
  Result<Array> copy_to(const Device& device) const;

  /// These two wait, and copy the elements out. `T` is the element type; `bytes` has the array's size.
  template <Element T>
  Result<std::vector<T>> to_values() const {
    return copy_out<T>();
  }
  Status to_bytes(std::span<std::byte> bytes) const;

 private:
  friend class Program;
  friend class Executable;
  friend struct detail::Access;
  explicit Array(std::shared_ptr<const detail::ArrayState> state) : state_(std::move(state)) {}

  // Compilers disagree on the symbol of a constrained template, so the library holds these.
  template <class T>
  static Result<Array> copy_in(const Device& device, const Dims& shape, std::span<const T> values);
  template <class T>
  Result<std::vector<T>> copy_out() const;

  std::shared_ptr<const detail::ArrayState> state_;
};

struct NamedArray {
  std::string name;
  Array array;
};

struct Signature {
  struct Input {
    std::string name;  // Empty unless the program has debug information.
    TensorType type;
    /// The program may reuse this input's memory; see Executable::run.
    bool donated = false;
    /// The output that the program wants in that memory.
    std::optional<size_t> aliased_output;
    std::string memory_kind;  // As JAX names it, if the program does: "device", "pinned_host".
    /// A token is an empty array of Bool. The run waits for the work that makes it, but does not share its failure.
    bool is_token = false;
    /// In a program of several ranks, `type` is that of one rank's tile.
    Distribution distribution;
  };
  struct Output {
    TensorType type;
    std::string memory_kind;
    bool is_token = false;
    Distribution distribution;
  };

  std::vector<Input> inputs;
  std::vector<Output> outputs;
};

struct CompileOptions {
  /// A cap on the CPU's instruction set. By default HOTSTART_ISA, or else none.
  std::optional<Isa> isa;
  /// By default HOTSTART_SUBNORMALS, or else Flush on the CPU and Keep on a GPU.
  std::optional<Subnormals> subnormals;
  /// Off, arithmetic on constants runs on the device, which is what a test of the device needs.
  bool fold_constants = true;
  /// By default HOTSTART_DISPATCH, or else Auto.
  std::optional<DispatchMode> dispatch;
  /// By default HOTSTART_CALLS, or else Indirect on the CPU and Direct on a GPU.
  std::optional<Calls> calls;
  /// For testing the swap in Auto: once plans have spent this long on some work, the run waits for its kernel and goes
  /// on in that.
  std::optional<std::chrono::nanoseconds> swap_after;
};

/// The forms that a program takes on its way to machine code, in order.
enum class Stage : uint8_t { Graph, Fused, Thunks, Plan, Kernel, Split, Llvm, Cuda, Hip, OpenCl };

/// A StableHLO module that has been read and verified: text, a portable artifact, a serialized `jax.export` or a
/// compiled file. An op or a type that is valid but not supported fails with the code Unimplemented.
///
/// Its entry is @main, or else the only public function, or else the only function. A module of several functions with
/// no entry loads, with an empty signature, but does not compile. Tuples in the signature are flat.
class Program {
 public:
  static Result<Program> load(const std::filesystem::path& path);
  /// The same, but from a compiled file it also takes the machine code, which `load` and `parse` ignore. So trust the
  /// file as you would a shared library.
  static Result<Program> load_compiled(const std::filesystem::path& path);
  /// `name` stands for the file in messages.
  static Result<Program> parse(std::string_view contents, std::string_view name = "<text>");
  /// The modules of a text that separates them with `// -----` lines. Each may fail on its own.
  static Result<std::vector<Result<Program>>> load_all(const std::filesystem::path& path);

  /// "file:line" of the entry function, or only the file if it is not text.
  const std::string& place() const;
  bool has_entry() const;
  const Signature& signature() const;
  /// How many devices run it together; see communicator.h. A polymorphic program says 1 until it is specialised.
  int ranks() const;
  /// Whether an input has an extent of kDynamicExtent. Such a program must be specialised before it is compiled.
  bool is_polymorphic() const;
  /// The program for inputs of these types, which are checked against the signature and the shape assertions.
  Result<Program> specialise(std::span<const TensorType> inputs) const;
  /// The same for these inputs. It also serves programs that take their dimensions as leading integer scalars.
  Result<Program> specialise(std::span<const Array> inputs) const;
  /// Whether the entry function, or one that it calls, holds an op of the `check` dialect.
  bool has_assertions() const;

  /// Refuses inputs of the wrong number or types, as a run would, but with no wait for a compiler.
  Status check_inputs(std::span<const Array> inputs) const;

  /// Compiles the kernels for `device`, which is the CPU, and writes them with the program to a compiled file. That
  /// replaces `path` whole or not at all. The file keeps the `isa` and `subnormals` that were chosen, as its defaults.
  Status save_compiled(const Device& device, const std::filesystem::path& path,
                       const CompileOptions& options = {}) const;

  /// Text for people to read. Its form may change with any version. `device` is a name as Device::open takes it, but is
  /// not opened. By default it is the one whose code the stage shows, or else the CPU.
  Result<std::string> emit(Stage stage, const CompileOptions& options = {}, std::string_view device = {}) const;

 private:
  friend class Executable;
  friend struct detail::Access;
  explicit Program(std::shared_ptr<const detail::ProgramState> state) : state_(std::move(state)) {}

  std::shared_ptr<const detail::ProgramState> state_;
};

/// One run of an executable. Its outputs are ready together, or fail together. Dropping it cancels nothing.
class Execution {
 public:
  const std::vector<Array>& outputs() const& { return outputs_; }
  /// Moves the outputs out, so that they can be donated. `wait` and `cancel` still work.
  std::vector<Array> take_outputs() { return std::move(outputs_); }

  /// As Array::wait.
  Status wait(std::optional<std::chrono::nanoseconds> timeout = std::nullopt) const;
  void on_ready(ReadyCallback callback) const;
  /// Unless the run ends first, its outputs and all that depends on them fail with Cancelled.
  void cancel() const;

 private:
  friend struct detail::Access;
  Execution(std::shared_ptr<detail::ExecutionState> state, std::vector<Array> outputs)
      : state_(std::move(state)), outputs_(std::move(outputs)) {}

  std::shared_ptr<detail::ExecutionState> state_;
  std::vector<Array> outputs_;
};

/// What one run does, with each loop's body counted once and the dearest branch of each choice.
struct Cost {
  /// Arithmetic as the program writes it, where a multiplication and an addition are two.
  double flops = 0;
  /// Exponentials, roots and the like, which are not among the flops.
  double transcendentals = 0;
  /// Read and written by all launches, after fusion.
  double bytes_accessed = 0;
};

Result<Cost> estimate_cost(const Program& program, const CompileOptions& options = {});

struct RunOptions {
  struct UserData {
    std::string type;  // The name of a registered FFI type; see custom_calls.h.
    std::shared_ptr<void> object;
  };

  /// For the FFI handlers of this run, which lets go of it before its outputs are ready. One object for each type.
  std::vector<UserData> user_data;
};

/// A program compiled for one device. Any number of its runs may be under way at once.
class Executable {
 public:
  /// Moving in a program's last handle saves a copy of it.
  static Result<Executable> compile(const Device& device, Program program, const CompileOptions& options = {});

  /// The same for each device. The CPU's share one copy of the code.
  static Result<std::vector<Executable>> compile(std::span<const Device> devices, Program program,
                                                 const CompileOptions& options = {});

  const Signature& signature() const;
  /// If there are several, Communicator::run starts each one's part.
  int ranks() const;
  /// The memory that one run needs beside its inputs and outputs.
  int64_t temporary_bytes() const;
  /// The bytes of the outputs that take the memory of donated inputs.
  int64_t aliased_bytes() const;

  /// Starts a run, which waits for inputs that are not ready. It fails at once if the inputs do not match the
  /// signature, or if they are ready and the outputs do not fit in memory. Any later failure, an input's included, goes
  /// to the outputs.
  ///
  /// To donate an input, move its last handle in. If the program marks it as donated, the run then updates its memory
  /// in place. An array that anyone can still see is never overwritten.
  Result<Execution> run(std::vector<Array> inputs, const RunOptions& options = {}) const;

  /// Runs and waits. The calling thread does its share of the work, which saves a hand-over.
  Result<std::vector<Array>> call(std::vector<Array> inputs, const RunOptions& options = {}) const;

 private:
  friend struct detail::Access;
  explicit Executable(std::shared_ptr<const detail::ExecutableState> state) : state_(std::move(state)) {}

  std::shared_ptr<const detail::ExecutableState> state_;
};

}  // namespace hotstart
#pragma GCC visibility pop
