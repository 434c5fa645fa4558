#include "passes/merge_sort.h"
#include "passes/shape_ops.h"

#include <functional>

namespace hotstart::passes {

using namespace graph;
using enum ScalarOp;

namespace {

constexpr ElementType kIndex = ElementType::I64;

/// Works on all rows laid end to end, and moves only their elements' positions.
class MergeSort {
 public:
  MergeSort(Rewriter& r, const Region& comparator, const Values& matrices)
      : r_(r), comparator_(comparator), length_(r.shape(matrices[0])[1]), total_(r.type(matrices[0]).elements()) {
    for (const Value matrix : matrices) vectors_.push_back(r.reshape(matrix, {total_}));
  }

  Values run() {
    const Value unsorted = r_.make(Iota{0}, {}, {kIndex, {total_}});
    const Value order = loop(length_, {index(1), unsorted}, [&](const Values& state) {
      return Values{add(state[0], state[0]), merge_runs(state[1], state[0])};
    })[1];
    const Gather gather{{.collapsed = {0}, .index_map = {0}, .index_vector_dim = 1}, {1}};
    Values sorted = vectors_;
    for (Value& vector : sorted)
      vector = r_.reshape(r_.make(gather, {vector, order}, r_.type(vector)), {total_ / length_, length_});
    return sorted;
  }

 private:
  Value index(int64_t value) { return r_.splat(Scalar::of(value), {}); }
  Value add(Value a, Value b) { return r_.apply(Add, {a, b}); }
  Value subtract(Value a, Value b) { return r_.apply(Subtract, {a, b}); }

  /// Runs `body` while the first of the state is below `bound`.
  Values loop(int64_t bound, const Values& initial, const std::function<Values(const Values&)>& body) {
    std::vector<TensorType> types;
    types.reserve(initial.size());
    for (const Value value : initial) types.push_back(r_.type(value));
    std::vector<Region> regions;
    regions.push_back(
        r_.region(types, [&](const Values& state) { return Values{r_.apply(Less, {state[0], index(bound)})}; }));
    regions.push_back(r_.region(types, body));
    return r_.make(While{}, initial, types, std::move(regions));
  }

  Value precedes(Value a, Value b) {
    Values arguments;
    for (const Value vector : vectors_)
      arguments.insert(arguments.end(), {element_at(r_, vector, a), element_at(r_, vector, b)});
    return r_.inline_region(comparator_, arguments)[0];
  }

  /// Merges each pair of sorted runs of `width` positions, a power of two. The last of a row may be shorter.
  Value merge_runs(Value order, Value width) {
    const Value twice = add(width, width);
    // The state is the place to fill, the next place in the left run, and the merged positions.
    return loop(total_, {index(0), index(0), r_.splat({kIndex}, {total_})}, [&](const Values& state) {
      const Value place = state[0];
      const Value column = r_.apply(Remainder, {place, index(length_)});
      const Value row_end = add(subtract(place, column), index(length_));
      const Value begin = subtract(place, r_.apply(And, {column, subtract(twice, index(1))}));
      const Value middle = r_.apply(Minimum, {add(begin, width), row_end});
      const Value end = r_.apply(Minimum, {add(begin, twice), row_end});
      const Value left = r_.apply(Select, {r_.apply(Equal, {place, begin}), begin, state[1]});
      const Value right = add(middle, subtract(place, left));

      // A run that is used up offers its last position again.
      const Value from_left = element_at(r_, order, r_.apply(Minimum, {left, subtract(middle, index(1))}));
      const Value from_right = element_at(r_, order, r_.apply(Minimum, {right, subtract(end, index(1))}));
      const Value prefers_right = r_.apply(Or, {r_.apply(Equal, {left, middle}), precedes(from_right, from_left)});
      const Value takes_right = r_.apply(And, {r_.apply(Less, {right, end}), prefers_right});
      const Value taken = r_.reshape(r_.apply(Select, {takes_right, from_right, from_left}), {1});
      return Values{add(place, index(1)), r_.apply(Select, {takes_right, left, add(left, index(1))}),
                    r_.make(DynamicUpdateSlice{}, {state[2], taken, place}, r_.type(order))};
    })[2];
  }

  Rewriter& r_;
  const Region& comparator_;
  int64_t length_;
  int64_t total_;
  Values vectors_;
};

}  // namespace

Values merge_sort(Rewriter& r, const Region& comparator, const Values& matrices) {
  return MergeSort(r, comparator, matrices).run();
}

}  // namespace hotstart::passes
