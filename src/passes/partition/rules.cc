#include "passes/partition/rules.h"

#include <algorithm>
#include <numeric>

#include "graph/collective.h"
#include "graph/combiners.h"
#include "graph/custom_call.h"
#include "passes/dims.h"

namespace hotstart::passes::partitioning {
namespace {

using namespace graph;
using enum Factor::Kind;

bool is_still(const Window& window, size_t d) {
  return window.strides[d] == 1 && window.low[d] == 0 && window.high[d] == 0 && window.base_dilation[d] == 1;
}

class RuleMaker {
 public:
  RuleMaker(const Values& operands, const Values& results, const Function& function) : function_(function) {
    rule_.operands = operands.size();
    for (const Values* values : {&operands, &results}) {
      for (const Value value : *values)
        rule_.tensors.push_back({value, std::vector<Dims>(function.type(value).rank())});
    }
  }

  Rule take() && { return std::move(rule_); }

  /// One factor for each dimension of the first tensor, in all tensors of that rank.
  template <class KindOf>
  void by_dimension(const KindOf& kind_of) {
    for (int64_t d = 0; d < rank(0); ++d) {
      Places places;
      for (size_t t = 0; t < rule_.tensors.size(); ++t) {
        if (rank(t) == rank(0)) places.emplace_back(t, d);
      }
      if (const std::optional<Factor::Kind> kind = kind_of(d)) link(places, *kind);
    }
  }
  void alike() {
    by_dimension([](int64_t) { return Parallel; });
  }
  /// All dimensions but the last `whole` are batches.
  void batched(int64_t whole) {
    by_dimension([&](int64_t d) { return d < rank(0) - whole ? Parallel : Whole; });
  }

  void add(const Op& /*op*/, const auto& /*kind*/) {}
  void add(const Op&, const Elementwise&) { alike(); }
  void add(const Op&, const Complex&) { alike(); }
  void add(const Op&, const Imag&) { alike(); }
  void add(const Op&, const ReducePrecision&) { alike(); }
  void add(const Op&, const Barrier&) { alike(); }
  void add(const Op&, const TopK&) {
    by_dimension([&](int64_t d) { return parallel_if(d + 1 < rank(0)); });
  }
  void add(const Op&, const Fft& fft) { batched(std::ssize(fft.lengths)); }
  void add(const Op&, const Cholesky&) { batched(2); }
  void add(const Op&, const TriangularSolve&) {
    by_dimension([&](int64_t d) { return parallel_if(d + 2 < rank(0)); });
  }
  void add(const Op&, const Sort& sort) { whole_in({sort.dimension}); }
  void add(const Op&, const Reverse& reverse) { whole_in(reverse.dimensions); }
  void add(const Op&, const Concatenate& kind) { whole_in({kind.dimension}); }
  void add(const Op&, const Slice&) {
    by_dimension([&](int64_t d) { return shape(0)[d] == shape(1)[d] ? Parallel : Whole; });
  }
  void add(const Op&, const Pad& pad) {
    by_dimension(
        [&](int64_t d) { return pad.low[d] == 0 && pad.high[d] == 0 && pad.interior[d] == 0 ? Parallel : Whole; });
  }
  void add(const Op&, const DynamicSlice&) {
    by_dimension([&](int64_t d) { return parallel_if(shape(0)[d] == shape(rule_.operands)[d]); });
  }
  void add(const Op&, const DynamicUpdateSlice&) {
    by_dimension([&](int64_t d) { return parallel_if(shape(0)[d] == shape(1)[d]); });
  }
  void add(const Op&, const ReduceWindow& kind) {
    by_dimension([&](int64_t d) { return kind.sizes[d] == 1 && is_still(kind.window, d) ? Parallel : Whole; });
  }
  void add(const Op&, const SelectAndScatter& kind) {
    by_dimension([&](int64_t d) { return kind.sizes[d] == 1 && is_still(kind.window, d) ? Parallel : Whole; });
  }

  /// It can be divided only along atoms that its groups do not span.
  void add(const Op& op, const Collective& collective) {
    using enum Exchange::Kind;
    const Exchange::Kind kind = collective.spec->exchanges[0].kind;
    if (op.operands.size() == 1 && (kind == AllReduce || kind == Broadcast || kind == Permute)) alike();
  }

  void add(const Op&, const Rebitcast&) {
    for (int64_t d = 0; d < std::min(rank(0), rank(1)); ++d) link({{0, d}, {1, d}});
  }

  void add(const Op&, const Transpose& transpose) {
    for (int64_t d = 0; d < rank(1); ++d) link({{0, transpose.permutation[d]}, {1, d}});
  }

  void add(const Op&, const Broadcast& broadcast) {
    for (int64_t d = 0; d < rank(1); ++d) {
      const int64_t source = std::ranges::find(broadcast.dimensions, d) - broadcast.dimensions.begin();
      source < rank(0) && shape(0)[source] == shape(1)[d] ? link({{0, source}, {1, d}}) : link({{1, d}});
    }
  }

  /// Walks both shapes from the major end. Where neither extent divides the other, the rest of that run is whole.
  void add(const Op&, const Reshape&) {
    if (product(shape(0)) == 0) return;
    std::array<int64_t, 2> at{-1, -1}, left{1, 1};
    for (int64_t before = 1; before < product(shape(0));) {
      for (size_t t = 0; t < 2; ++t) {
        while (left[t] == 1) left[t] = shape(t)[++at[t]];
      }
      if (const int64_t common = std::gcd(left[0], left[1]); common > 1) {
        add_factor({{0, at[0]}, {1, at[1]}}, {common});
        left = {left[0] / common, left[1] / common};
        before *= common;
        continue;
      }
      while (left[0] != left[1]) {
        const size_t t = left[0] < left[1] ? 0 : 1;
        left[t] *= shape(t)[++at[t]];
      }
      before *= left[0];
      left = {1, 1};
    }
  }

  void add(const Op& op, const Reduce& reduce) {
    const size_t inputs = op.results.size();
    const std::optional<ScalarOp> monoid = monoid_of(op.regions[0]);
    const bool divides =
        monoid ? can_reduce(*monoid, function_.type(op.results[0]).element) : extremum_of(op.regions[0]).has_value();
    for (int64_t d = 0, kept = 0; d < rank(0); ++d) {
      const bool is_reduced = contains(reduce.dimensions, d);
      Places places;
      for (size_t t = 0; t < inputs; ++t) {
        places.emplace_back(t, d);
        if (!is_reduced) places.emplace_back(2 * inputs + t, kept);
      }
      link(places, !is_reduced ? Parallel : divides ? Reduced : Whole);
      kept += is_reduced ? 0 : 1;
    }
  }

  void add(const Op& op, const DotGeneral& dot) {
    int64_t next = 0;
    for (size_t i = 0; i < dot.lhs_batching.size(); ++i)
      link({{0, dot.lhs_batching[i]}, {1, dot.rhs_batching[i]}, {2, next++}});
    for (const int64_t d : other_dims(rank(0), join({dot.lhs_batching, dot.lhs_contracting})))
      link({{0, d}, {2, next++}});
    for (const int64_t d : other_dims(rank(1), join({dot.rhs_batching, dot.rhs_contracting})))
      link({{1, d}, {2, next++}});
    for (size_t i = 0; i < dot.lhs_contracting.size(); ++i)
      link({{0, dot.lhs_contracting[i]}, {1, dot.rhs_contracting[i]}}, summed(op));
  }

  void add(const Op& op, const Convolution& convolution) {
    const int64_t last = rank(0) - 1;
    const bool has_batch_groups = convolution.batch_groups != 1;
    if (!has_batch_groups) link({{0, 0}, {2, 0}});
    for (int64_t d = 1; d < last; ++d) link({{0, d}, {2, d}}, Whole);
    const int64_t groups = convolution.batch_groups * convolution.feature_groups;
    if (groups == 1) link({{1, last}, {2, last}});
    add_factor({{0, has_batch_groups ? 0 : last}, {1, last}, {2, last}}, {groups});
    if (convolution.feature_groups == 1) link({{0, last}, {1, last - 1}}, summed(op));
  }

  void add(const Op& op, const Gather& gather) {
    indexing(gather.dims, {0}, 1, {2}, Parallel);
    // Each rank gives zeros for the rows that it lacks.
    if (summed(op) != Reduced || function_.type(op.results[0]).element == ElementType::F8E8M0FNU) return;
    for (const int64_t d : gather.dims.index_map) {
      if (gather.slice_sizes[d] == 1 && can_shift(1, d)) link({{0, d}}, Reduced);
    }
  }

  void add(const Op& op, const Scatter& scatter) {
    const size_t inputs = op.results.size();
    const std::optional<ScalarOp> monoid = monoid_of(op.regions[0]);
    const bool is_extremum = monoid == ScalarOp::Maximum || monoid == ScalarOp::Minimum;
    const bool divides = is_extremum ? can_reduce(*monoid, function_.type(op.results[0]).element)
                                     : monoid == ScalarOp::Add && summed(op) == Reduced;
    const Dims tables = join({sequence(inputs), sequence(inputs, 2 * inputs + 1)});
    const IndexingDims& dims = scatter.dims;
    indexing(dims, tables, inputs, sequence(inputs, inputs + 1), divides ? Reduced : Whole);
    // Each rank drops the updates of the rows that it lacks.
    const Dims windowed = windowed_dims(dims, rank(0));
    for (const int64_t d : dims.index_map) {
      const size_t i = std::ranges::find(windowed, d) - windowed.begin();
      if ((i == windowed.size() || shape(inputs + 1)[dims.window[i]] == 1) && can_shift(inputs, d))
        link(places(tables, d));
    }
  }

  void add(const Op&, const CustomCall& call) {
    for (int64_t d = 0; d < call.spec->batch_rank; ++d) link(places(sequence(rule_.tensors.size()), d));
  }

  /// The outer tensor's dimensions start with a factor for the manual axes.
  void add(const Shard& shard, const Grid& grid) {
    if (shard.kind == Shard::Kind::Constraint) return alike();
    const size_t outer = shard.kind == Shard::Kind::Enter ? 0 : 1;
    const AtomSet manual = set_of(grid.atoms_of(shard.sharding->manual));
    for (int64_t d = 0; d < rank(0); ++d) {
      Atoms atoms = grid.atoms_of(shard.sharding->dimensions[d].axes);
      std::erase_if(atoms, [&](Atom atom) { return (manual & bit(atom)) == 0; });
      add_factor({{outer, d}}, {grid.size(atoms)});
      add_factor({{0, d}, {1, d}}, {shape(1 - outer)[d]});
    }
  }

 private:
  /// Tensors, each with one of its dimensions.
  using Places = std::vector<std::pair<size_t, int64_t>>;

  const Dims& shape(size_t tensor) const { return function_.type(rule_.tensors[tensor].value).shape; }
  int64_t rank(size_t tensor) const { return std::ssize(shape(tensor)); }
  static std::optional<Factor::Kind> parallel_if(bool is) { return is ? std::optional(Parallel) : std::nullopt; }
  Factor::Kind summed(const Op& op) const {
    return function_.type(op.results[0]).element == ElementType::Bool ? Whole : Reduced;
  }

  static Places places(const Dims& tensors, int64_t d, Places more = {}) {
    for (const int64_t tensor : tensors) more.emplace_back(tensor, d);
    return more;
  }

  /// Whether the type of these indices holds them when they count from any place in dimension `d` of the table.
  bool can_shift(size_t indices, int64_t d) const {
    const ElementType index = function_.type(rule_.tensors[indices].value).element;
    return index == ElementType::I64 || (index == ElementType::I32 && shape(0)[d] <= INT32_MAX);
  }

  void whole_in(const Dims& dimensions) {
    by_dimension([&](int64_t d) { return contains(dimensions, d) ? Whole : Parallel; });
  }

  void add_factor(const Places& places, Factor factor) {
    if (factor.size <= 1) return;
    for (const auto& [tensor, d] : places) rule_.tensors[tensor].dimensions[d].push_back(std::ssize(rule_.factors));
    rule_.factors.push_back(factor);
  }

  void link(const Places& places, Factor::Kind kind = Parallel) {
    int64_t size = 0;
    for (const auto& [tensor, d] : places) size = std::gcd(size, shape(tensor)[d]);
    add_factor(places, {size, kind});
  }

  /// `tables` are indexed, and `slices` are what is read from them or written to them. `lookups` is the kind of a
  /// dimension of the indices that the tables lack.
  void indexing(const IndexingDims& dims, const Dims& tables, size_t indices, const Dims& slices,
                Factor::Kind lookups) {
    const Dims batches = other_dims(rank(slices[0]), dims.window);
    const Dims index_batches = other_dims(rank(indices), {dims.index_vector_dim});
    for (size_t i = 0; i < batches.size(); ++i) {
      const Places linked = places(slices, batches[i], {{indices, index_batches[i]}});
      const size_t k = std::ranges::find(dims.indices_batching, index_batches[i]) - dims.indices_batching.begin();
      k < dims.indices_batching.size() ? link(places(tables, dims.operand_batching[k], linked)) : link(linked, lookups);
    }
    const Dims windowed = windowed_dims(dims, rank(tables[0]));
    for (size_t i = 0; i < windowed.size(); ++i) {
      if (contains(dims.index_map, windowed[i]) || shape(tables[0])[windowed[i]] != shape(slices[0])[dims.window[i]])
        continue;
      link(places(tables, windowed[i], places(slices, dims.window[i])));
    }
  }

  const Function& function_;
  Rule rule_;
};

}  // namespace

Rule rule_for(const Op& op, const Function& function) {
  RuleMaker maker(op.operands, op.results, function);
  std::visit([&](const auto& kind) { maker.add(op, kind); }, op.kind);
  return std::move(maker).take();
}

Rule rule_for(const Op& op, const Function& function, const Grid& grid) {
  const auto* shard = op.as<Shard>();
  if (shard == nullptr) return rule_for(op, function);
  RuleMaker maker(op.operands, op.results, function);
  maker.add(*shard, grid);
  return std::move(maker).take();
}

void shorten(OpKind& kind, const Dims& shape) {
  const auto limit = [&](Dims& ends) { std::ranges::transform(ends, shape, ends.begin(), std::ranges::min); };
  if (auto* slice = std::get_if<Slice>(&kind)) limit(slice->limit);
  if (auto* gather = std::get_if<Gather>(&kind)) limit(gather->slice_sizes);
}

Rule rule_for_alike(const Values& values, const Function& function) {
  RuleMaker maker(values, {}, function);
  maker.alike();
  return std::move(maker).take();
}

}  // namespace hotstart::passes::partitioning
