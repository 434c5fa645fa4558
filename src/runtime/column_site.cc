#include "runtime/column_site.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <new>

#include "base/stream_copy.h"
#include "dispatch/tree_plan.h"
#include "graph/tree_kernels.h"
#include "kernel/lower_column.h"
#include "runtime/column_routes.h"
#include "runtime/compile.h"
#include "runtime/lowering.h"
#include "runtime/routes.h"

namespace hotstart::runtime {
namespace {

using dispatch::Kernel;
using dispatch::Way;
using graph::ColumnChunk;
using graph::ColumnHeader;
using graph::kColumnTile;

constexpr int64_t kBlockRows = 32 * kColumnTile;
constexpr int64_t kMaxBlocks = 256;
constexpr int64_t kTileBytes = 8 * kColumnTile;
constexpr int64_t kStepNanoseconds = 200;

struct alignas(64) TileBuffer {
  std::array<std::byte, kTileBytes> bytes;
};

enum class Destination : uint8_t {
  Window,    // A tile before and a tile after may be overwritten.
  Array,     // Nothing else may.
  Streamed,  // An array that is too large for the cache.
};

std::shared_ptr<Kernel> kernel_for(const graph::EncodingTree& tree, const CompileOptions& options) {
  const Isa isa = isa_of(options);
  if (const KernelEntry entry = dispatch::prebuilt_kernel(tree, isa)) {
    auto kernel = std::make_shared<Kernel>([entry] { return Kernel::Code{entry}; });
    kernel->make();
    return kernel;
  }
  return dispatch::KernelRegistry::of_process().find_or_add(key_of(tree, options), [tree, options] {
    return compile_for_cpu(to_string(tree), options, [&] { return kernel::lower_tree(tree); });
  });
}

std::vector<int> packed_parameters(const graph::EncodingTree& tree) {
  const std::vector<int> firsts = first_parameters(tree);
  std::vector<int> packed;
  for (size_t i = 0; i < tree.size(); ++i) {
    if (tree[i].kind == graph::Encoding::Kind::Packed) packed.push_back(firsts[i]);
  }
  return packed;
}

/// What runs inside a block starts no other threads.
KernelContext serial(KernelContext context) {
  context.launch = [](const KernelContext*, ThreadPool::Task task, const void* arguments, int64_t blocks) {
    for (int64_t block = 0; block < blocks; ++block) task(arguments, block);
  };
  return context;
}

}  // namespace

/// One column in one run.
class ColumnSite::Reader {
 public:
  Reader(const Source& source, const graph::SlotInfo& slot, void* const* bindings, const KernelContext& context)
      : source_(source),
        context_(serial(context)),
        words_(static_cast<std::byte*>(bindings[source.slot.index])),
        sides_(slot.sides.valid() ? bindings[slot.sides.index] : nullptr),
        size_(size_of(slot.column->type)) {
    std::memcpy(&header_, words_ + slot.column->level * sizeof header_, sizeof header_);
    if (header_.fingerprint != source.fingerprint || reinterpret_cast<uintptr_t>(words_) % 8 != 0) {
      invalid({}, "this array is not the words of the column {}", graph::to_string({&*slot.column, 1}));
    }
    chunks_ = {reinterpret_cast<const ColumnChunk*>(words_ + header_.chunks), static_cast<size_t>(header_.chunk_count)};
  }

  int64_t rows() const { return header_.rows; }
  int size() const { return size_; }

  /// The first row of the tile that holds `row`.
  int64_t tile_start(int64_t row) const {
    if (row >= rows()) return rows();
    const ColumnChunk& chunk = *chunk_of(row);
    return std::max(row - (row - chunk.first_row + chunk.phase) % kColumnTile, chunk.first_row);
  }

  /// Writes those rows from `first` to `end` that exist, where `out` is the place of `first`.
  void fill(std::byte* out, int64_t first, int64_t end, Destination destination) const {
    const bool has_slack = destination == Destination::Window, streams = destination == Destination::Streamed;
    const int64_t begin = std::max<int64_t>(first, 0);
    end = std::min(end, rows());
    if (begin >= end) return;
    TileBuffer spare;
    int64_t position = 0;
    std::array<void*, graph::kTreeBindings> bindings{&position};
    std::fill_n(&bindings[graph::kWordsBinding], 4, words_);
    std::fill_n(&bindings[graph::kSidesBinding], 4, sides_);
    int64_t row = begin;
    for (auto chunk = chunk_of(begin); row < end; ++chunk) {
      const int64_t stop = chunk + 1 == chunks_.end() ? end : std::min(chunk[1].first_row, end);
      bindings[graph::kParametersBinding] = words_ + chunk->parameters;
      while (row < stop) {
        position = row - chunk->first_row + chunk->phase;
        const int64_t skipped = position % kColumnTile;
        const int64_t count = std::min(kColumnTile - skipped, stop - row);
        const bool is_direct = (count == kColumnTile && !streams) || (has_slack && (skipped == 0 || row == begin));
        std::byte* to = out + (row - first) * size_;
        position -= skipped;
        bindings[graph::kTileBinding] = is_direct ? to - skipped * size_ : spare.bytes.data();
        source_.trees[chunk->tree].run(bindings.data(), context_);
        prefetch_tile(*chunk, position + kColumnTile);
        if (streams) {
          stream_copy(to, &spare.bytes[skipped * size_], count * size_);
        } else if (!is_direct) {
          std::memcpy(to, &spare.bytes[skipped * size_], count * size_);
        }
        row += count;
      }
    }
    if (streams) finish_streaming();
  }

 private:
  std::span<const ColumnChunk>::iterator chunk_of(int64_t row) const {
    return std::ranges::upper_bound(chunks_, row, {}, &ColumnChunk::first_row) - 1;
  }

  /// The processor's own prefetcher stops at the end of each page.
  void prefetch_tile(const ColumnChunk& chunk, int64_t position) const {
    const auto* parameters = reinterpret_cast<const int64_t*>(words_ + chunk.parameters);
    for (const int first : source_.packed[chunk.tree]) {
      const int64_t width = parameters[first + 1];
      const std::byte* block = words_ + parameters[first] + position / 8 * width;
      for (int64_t line = 0; line < kColumnTile / 8 * width; line += 64) __builtin_prefetch(block + line, 0, 2);
    }
  }

  const Source& source_;
  KernelContext context_;
  std::byte* words_;
  void* sides_;
  int size_;
  ColumnHeader header_;
  std::span<const ColumnChunk> chunks_;
};

ColumnSite::ColumnSite(std::shared_ptr<const graph::Fusion> fusion, const std::string& name,
                       const CompileOptions& options, std::vector<Kernel*>& needed)
    : fusion_(std::move(fusion)) {
  const auto promote = [&](PlanSite& site, Way way, std::shared_ptr<Kernel> kernel) {
    if (way == Way::Standalone && !kernel->is_made()) needed.push_back(kernel.get());
    site.promotion = {std::move(kernel), options.tiering};
  };
  for (uint32_t i = 0; i < fusion_->inputs; ++i) {
    const graph::SlotInfo& slot = fusion_->slots[i];
    if (!slot.column) continue;
    Source& source = sources_.emplace_back(Source{graph::Slot(i), fingerprint_of(*slot.column, slot.elements)});
    for (const graph::EncodingTree& tree : slot.column->trees) {
      const Way way = route_of(*slot.column, source.trees.size(), options).way;
      PlanSite& site = source.trees.emplace_back(
          PlanSite{dispatch::make_plan(tree), dispatch::walker_for(isa_of(options), options.calls)});
      site.nanoseconds = kStepNanoseconds * (std::ssize(site.plan.steps) - 1);
      if (way != Way::Plan) promote(site, way, kernel_for(tree, options));
      source.packed.push_back(packed_parameters(tree));
    }
  }
  if (only_decodes(*fusion_)) return;

  slabs_ = slabs_of(*fusion_);
  std::vector<int64_t> extents{slabs_->last_extent};
  if (slabs_->count > 1 && slabs_->extent != slabs_->last_extent) extents.insert(extents.begin(), slabs_->extent);
  for (const int64_t extent : extents) {
    const auto slab = std::make_shared<const graph::Fusion>(slab_fusion(*fusion_, *slabs_, extent));
    const Way way = choose_route(options.dispatch, dispatch::KernelRegistry::of_process(), key_of(slab, options)).way;
    PlanSite& site = slab_sites_.emplace_back(make_plan_site(*slab, options));
    if (slabs_->is_parallel && slabs_->count > 1) site.plan.blocks = 1;
    if (way != Way::Plan) promote(site, way, cpu_kernel_for(slab, name, options));
  }
}

bool ColumnSite::is_standalone() const {
  const auto are_compiled = [](const std::vector<PlanSite>& sites) {
    return std::ranges::all_of(
        sites, [](const PlanSite& site) { return site.promotion.kernel && site.promotion.kernel->is_made(); });
  };
  return are_compiled(slab_sites_) && std::ranges::all_of(sources_, are_compiled, &Source::trees);
}

void ColumnSite::store(const Reader& reader, void* out, const KernelContext& context) const {
  const int64_t blocks = std::clamp<int64_t>(reader.rows() / kBlockRows, 1, kMaxBlocks);
  const Destination destination =
      reader.rows() * reader.size() < kMinStreamedBytes ? Destination::Array : Destination::Streamed;
  context.pool->parallel_for(blocks, [&](int64_t block) {
    const int64_t first = reader.tile_start(reader.rows() * block / blocks);
    reader.fill(static_cast<std::byte*>(out) + first * reader.size(), first,
                reader.tile_start(reader.rows() * (block + 1) / blocks), destination);
  });
}

void ColumnSite::run_slabs(const std::vector<Reader>& readers, void* const* bindings, int64_t begin, int64_t end,
                           const KernelContext& context) const {
  const graph::Slabs& slabs = *slabs_;
  const auto tiles_of = [&](size_t i) {
    const int64_t rows = slabs.windows[i].rows(end == slabs.count ? slabs.last_extent : slabs.extent);
    return ceil_div(rows * readers[i].size(), kTileBytes) + 2;
  };
  size_t tiles = 0;
  for (size_t i = 0; i < readers.size(); ++i) tiles += tiles_of(i);
  // The thread keeps them for its next slab, and so in its cache.
  thread_local std::vector<TileBuffer> windows;
  if (windows.size() < tiles) windows = std::vector<TileBuffer>(tiles);

  int64_t start = 0;
  std::vector<void*> own(bindings, bindings + fusion_->inputs + fusion_->outputs);
  own.insert(own.begin() + fusion_->inputs, &start);
  for (size_t i = 0, next = 0; i < readers.size(); next += tiles_of(i++)) {
    own[slabs.windows[i].slot.index] = &windows[next + 1];
  }
  for (int64_t slab = begin; slab < end; ++slab) {
    const bool is_last = slab + 1 == slabs.count;
    start = slab * slabs.extent;
    for (size_t i = 0; i < readers.size(); ++i) {
      const graph::Slabs::Window& window = slabs.windows[i];
      if (window.stride == 0 && slab > begin) continue;
      const int64_t first = window.first + start * window.stride;
      readers[i].fill(static_cast<std::byte*>(own[window.slot.index]), first,
                      first + window.rows(is_last ? slabs.last_extent : slabs.extent), Destination::Window);
    }
    (is_last ? slab_sites_.back() : slab_sites_.front()).run(own.data(), context);
  }
}

void ColumnSite::run(void* const* bindings, const KernelContext& context) const {
  std::vector<Reader> readers;
  readers.reserve(sources_.size());
  for (const Source& source : sources_)
    readers.emplace_back(source, fusion_->slots[source.slot.index], bindings, context);
  if (!slabs_) return store(readers[0], bindings[fusion_->inputs], context);
  const int64_t count = slabs_->count;
  if (!slabs_->is_parallel || count == 1) return run_slabs(readers, bindings, 0, count, context);
  const int64_t blocks = std::min(count, kMaxBlocks);
  context.pool->parallel_for(blocks, [&](int64_t block) {
    run_slabs(readers, bindings, count * block / blocks, count * (block + 1) / blocks, serial(context));
  });
}

void run_column_site(void* const* bindings, const void* constants, const KernelContext* context) {
  site_at<ColumnSite>(constants).run(bindings, *context);
}

}  // namespace hotstart::runtime
