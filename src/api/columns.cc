#include "hotstart/columns.h"

#include <algorithm>

#include "api/settings.h"
#include "api/state.h"
#include "runtime/column_routes.h"
#include "vortex/file.h"

namespace hotstart {

struct detail::FileState {
  std::string path;
  std::shared_ptr<const vortex::File> file;
};

namespace {

vortex::Part part_for(bool is_validity) { return is_validity ? vortex::Part::Validity : vortex::Part::Values; }

}  // namespace

std::optional<int32_t> ColumnLabels::find(std::string_view label) const {
  const auto starts = offsets_.first(size());
  const auto label_at = [&](const int64_t& start) { return (*this)[&start - starts.data()]; };
  const auto found = std::ranges::lower_bound(starts, label, {}, label_at);
  if (found == starts.end() || label_at(*found) != label) return std::nullopt;
  return found - starts.begin();
}

const ColumnField& Column::field() const { return file_->file->fields()[field_]; }

TensorType Column::type() const {
  if (is_validity_) return {ElementType::Bool, {rows()}};
  TensorType type{field().element, field().inner_shape};
  type.shape.insert(type.shape.begin(), rows());
  return type;
}

Result<Column> Column::slice(int64_t begin, int64_t end) const {
  if (begin < 0 || begin > end || end > rows()) {
    return Status(StatusCode::OutOfRange, fmt::format("{}: column '{}' has {} rows, so it has no slice from {} to {}",
                                                      file_->path, field().name, rows(), begin, end));
  }
  Column part = *this;
  part.begin_ = begin_ + begin;
  part.end_ = begin_ + end;
  return part;
}

Column Column::validity() const {
  Column mask = *this;
  mask.is_validity_ = true;
  return mask;
}

Result<CompressedColumn> Column::load(const Device& device) const try {
  const detail::DeviceState& state = *detail::Access::state(device);
  const vortex::Words read =
      file_->file->read(field_, part_for(is_validity_), begin_, end_,
                        state.is_gpu ? vortex::Placement::Copied : vortex::Placement::Mapped, *state.pool);
  Result<Array> words = Array::borrow(device, {ElementType::U32, {std::ssize(read.words)}}, std::as_bytes(read.words),
                                      [owner = read.owner] {});
  if (!words.ok()) return words.status();
  return CompressedColumn{std::move(words).value(), graph::to_string(read.levels), type(),
                          fmt::format("{}{}:{}", is_validity_ ? "the validity of " : "", file_->path, field().name)};
} catch (...) {
  return current_exception_status();
}

Result<Array> Column::decode(const Device& device, const CompileOptions& options) const {
  const Result<CompressedColumn> loaded = load(device);
  if (!loaded.ok()) return loaded.status();
  return loaded->decode(options);
}

Result<Array> Column::valid(const Device& device, const CompileOptions& options) const {
  return validity().decode(device, options);
}

Result<ColumnLabels> Column::labels(const Device& device) const try {
  if (field().kind != ColumnField::Kind::String && field().kind != ColumnField::Kind::Binary)
    invalid({}, "{}: column '{}' is {}, so it has no labels", file_->path, field().name, field().description);
  const auto made = file_->file->labels(field_, *detail::Access::state(device)->pool);
  ColumnLabels labels;
  labels.owner_ = made;
  labels.offsets_ = made->offsets;
  labels.bytes_ = made->bytes;
  return labels;
} catch (...) {
  return current_exception_status();
}

Result<std::vector<ColumnEncodings>> Column::encodings() const try {
  return file_->file->encodings(field_);
} catch (...) {
  return current_exception_status();
}

Result<ColumnRoutes> Column::routes(const Device& host, const CompileOptions& options, std::string_view target) const
    try {
  const runtime::CompileOptions resolved = api::resolve(options, Stage::Plan, target);
  const vortex::Words read = file_->file->read(field_, part_for(is_validity_), begin_, end_, vortex::Placement::Mapped,
                                               *detail::Access::state(host)->pool);
  ColumnRoutes routes{.stored_bytes = read.stored_bytes};
  if (type().elements() == 0) return routes;
  for (const graph::Column& level : read.levels) {
    for (size_t tree = 0; tree < level.trees.size(); ++tree) {
      const dispatch::Route route = runtime::route_of(level, tree, resolved);
      routes.trees.push_back({routes.launches, graph::to_string(level.trees[tree]), read.uses[level.level][tree].chunks,
                              std::string(name_of(route.way)), std::string(route.reason)});
    }
    ++routes.launches;
  }
  return routes;
} catch (...) {
  return current_exception_status();
}

Result<VortexFile> VortexFile::open(const std::filesystem::path& path) try {
  return VortexFile(std::make_shared<detail::FileState>(detail::FileState{path.string(), vortex::File::open(path)}));
} catch (...) {
  return current_exception_status();
}

int64_t VortexFile::rows() const { return state_->file->rows(); }

int64_t VortexFile::bytes() const { return state_->file->size(); }

const std::vector<ColumnField>& VortexFile::schema() const { return state_->file->fields(); }

std::vector<Column> VortexFile::columns() const {
  std::vector<Column> all;
  all.reserve(schema().size());
  for (size_t field = 0; field < schema().size(); ++field) all.push_back(Column(state_, field, rows()));
  return all;
}

Result<Column> VortexFile::column(std::string_view name) const try {
  return Column(state_, state_->file->find(name), rows());
} catch (...) {
  return current_exception_status();
}

}  // namespace hotstart
