#pragma once

// Columns of Vortex files, which go to a device compressed and are decoded by the kernels that use them.
//
// VortexFile and Column are handles, like those of hotstart.h. Failures are returned, never thrown.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "hotstart/column_schema.h"
#include "hotstart/hotstart.h"

#pragma GCC visibility push(default)
namespace hotstart {
namespace detail {
struct FileState;
}

/// The distinct strings of a whole column, in ascending order of their bytes. A code is a position among them.
class ColumnLabels {
 public:
  int32_t size() const { return static_cast<int32_t>(offsets_.size() - 1); }
  /// `code` is below `size()`. The text lasts as long as this object or a copy of it.
  std::string_view operator[](int32_t code) const {
    return bytes_.substr(offsets_[code], offsets_[code + 1] - offsets_[code]);
  }
  std::optional<int32_t> find(std::string_view label) const;

 private:
  friend class Column;
  ColumnLabels() = default;

  std::shared_ptr<const void> owner_;
  std::span<const int64_t> offsets_;
  std::string_view bytes_;
};

/// Rows of a column on a device, still compressed.
struct CompressedColumn {
  Array words;        // Of U32. On the CPU they lie in the file's own pages.
  std::string trees;  // How to decode them. The text's form may change with any version.
  TensorType type;    // What they decode to.
  std::string name;   // For messages.

  /// Starts to decode them, on their device.
  Result<Array> decode(const CompileOptions& options = {}) const;
};

/// How some rows would be decoded into memory. The texts are for people, and may change with any version.
struct ColumnRoutes {
  struct Tree {
    int level = 0;  // Level 0 makes the values, and each other one the tables that the level before it reads.
    std::string shape;
    int64_t chunks = 0;
    std::string way, reason;
  };

  int64_t stored_bytes = 0;
  int launches = 0;
  std::vector<Tree> trees;
};

/// Consecutive rows of one field. It reads nothing until it is asked to, and keeps its file mapped.
class Column {
 public:
  const ColumnField& field() const;
  int64_t rows() const { return end_ - begin_; }
  TensorType type() const;

  /// The rows from `begin` up to `end`, counted from this column's first.
  Result<Column> slice(int64_t begin, int64_t end) const;
  /// The column of Bool that tells, for each of these rows, whether it is not null.
  Column validity() const;

  /// Starts to decode the values, with zeros for nulls.
  Result<Array> decode(const Device& device, const CompileOptions& options = {}) const;
  Result<Array> valid(const Device& device, const CompileOptions& options = {}) const;
  /// For `bind_columns`.
  Result<CompressedColumn> load(const Device& device) const;
  /// Of a String or Binary field. They are made once, on the threads of `device`.
  Result<ColumnLabels> labels(const Device& device) const;

  /// Each distinct tree of the whole field, also one with an encoding that cannot be read.
  Result<std::vector<ColumnEncodings>> encodings() const;
  /// On the device that `target` names as in `Program::emit`. The threads of `host` inflate what must be.
  Result<ColumnRoutes> routes(const Device& host, const CompileOptions& options = {},
                              std::string_view target = {}) const;

 private:
  friend class VortexFile;
  Column(std::shared_ptr<const detail::FileState> file, size_t field, int64_t rows)
      : file_(std::move(file)), field_(field), end_(rows) {}

  std::shared_ptr<const detail::FileState> file_;
  size_t field_ = 0;
  int64_t begin_ = 0, end_ = 0;
  bool is_validity_ = false;
};

class VortexFile {
 public:
  /// Maps the file and reads its schema. It must not be changed while anything that came from it is in use.
  static Result<VortexFile> open(const std::filesystem::path& path);

  int64_t rows() const;
  int64_t bytes() const;
  const std::vector<ColumnField>& schema() const;
  /// If there is none, the failure lists those with similar names.
  Result<Column> column(std::string_view name) const;
  /// In the order of the schema, in which a name may occur twice.
  std::vector<Column> columns() const;

 private:
  explicit VortexFile(std::shared_ptr<const detail::FileState> state) : state_(std::move(state)) {}

  std::shared_ptr<const detail::FileState> state_;
};

using ProgramInput = std::variant<Array, CompressedColumn>;

struct BoundProgram {
  Program program;
  std::vector<Array> inputs;  // With each column's words in its place.
};

/// Specialises `program` to `inputs`, and makes it take each column's words, which it decodes where it uses the values.
/// It also takes the words of any other column that has the same `trees` and as many words, such as the next batch.
///
/// A program in the kernel IR cannot be changed so, and gets its columns decoded.
Result<BoundProgram> bind_columns(const Program& program, std::span<const ProgramInput> inputs);

}  // namespace hotstart
#pragma GCC visibility pop
