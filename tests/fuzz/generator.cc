#include "fuzz/generator.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <random>

#include "passes/dims.h"

namespace hotstart::fuzz {

using namespace graph;
using passes::join;
using passes::other_dims;
using passes::pick;
using passes::sequence;
using enum ScalarOp;
using enum ElementType;

namespace {

class Generator {
 public:
  Generator(uint64_t seed, bool reads_nans) : random_(seed), reads_nans_(reads_nans) {}

  Sample run() {
    // Most programs are small; some are large enough for threads, rows and blocks.
    limit_ = one_of<int64_t>({40, 40, 300, 300, 300, 3000, 3000, 50000});
    grow(between(1, limit_ > 3000 ? 8 : 24));
    Region& body = sample_.function.body;
    body.results = {visible_.back()};
    for (int64_t i = below(4); i > 0; --i) body.results.push_back(one_of(visible_));
    for (size_t i = 0; i < body.parameters.size(); ++i) donate_sometimes(i);
    return std::move(sample_);
  }

 private:
  int64_t below(int64_t count) { return static_cast<int64_t>(random_() % count); }
  int64_t between(int64_t lowest, int64_t highest) { return lowest + below(highest - lowest + 1); }
  bool one_in(int64_t count) { return below(count) == 0; }
  template <class T>
  T one_of(const std::vector<T>& options) {
    return options[below(std::ssize(options))];
  }
  Dims shuffled(Dims dims) {
    for (size_t i = dims.size(); i > 1; --i) std::swap(dims[i - 1], dims[below(static_cast<int64_t>(i))]);
    return dims;
  }
  Dims some_of(Dims dims) {
    std::erase_if(dims, [&](int64_t) { return one_in(2); });
    return dims;
  }
  /// `count` ascending positions below `rank`.
  Dims positions(size_t count, size_t rank) {
    Dims dims = shuffled(sequence(rank));
    dims.resize(count);
    std::sort(dims.begin(), dims.end());
    return dims;
  }

  TensorType type(Value value) const { return sample_.function.type(value); }
  ElementType any_element() {
    return one_of<ElementType>({F32, F32, F32, F32, F64, F64, I32, I32, Bool, I8, I16, I64, U8, U16, U32, U64});
  }
  int64_t any_extent(int64_t most) {
    if (one_in(60)) return 0;
    const int64_t extent =
        one_in(4) ? between(1, most) : one_of<int64_t>({1, 2, 2, 3, 3, 4, 4, 5, 6, 8, 12, 16, 24, 33, 64, 100, 256});
    return extent <= most ? extent : between(1, most);
  }
  Dims any_shape(int64_t rank, int64_t most) {
    Dims shape;
    while (std::ssize(shape) < rank)
      most /= std::max<int64_t>(shape.emplace_back(any_extent(std::max<int64_t>(most, 1))), 1);
    return shuffled(shape);
  }
  int64_t room_beside(const Dims& shape) const {
    return std::max<int64_t>(limit_ / std::max<int64_t>(product(shape), 1), 1);
  }

  Scalar any_scalar(ElementType element) {
    if (element == Bool) return Scalar::of(one_in(2));
    if (!is_float(element)) {
      const int64_t top = int64_t{1} << (bit_width(element) - 2);
      return Scalar::from_int(element, one_in(8)
                                           ? one_of<int64_t>({static_cast<int64_t>(random_()), -2 * top, top - 1 + top})
                                           : between(-3, 12));
    }
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    if (one_in(40))
      return Scalar::from_float(element, one_of<double>({0.0, -0.0, kInfinity, -kInfinity, NAN, 1e-40, 3e-310, 1e30}));
    return Scalar::from_float(
        element, one_in(4) ? static_cast<double>(between(-2, 4)) : static_cast<double>(between(-4000, 4000)) / 997);
  }
  Tensor any_tensor(const TensorType& type) {
    Tensor tensor{type};
    for (int64_t i = 0; i < type.elements(); ++i) tensor.elements.push_back(any_scalar(type.element));
    return tensor;
  }

  Values add(OpKind kind, Values operands, const std::vector<TensorType>& types, std::vector<Region> regions = {}) {
    Op op{std::move(kind), std::move(operands), {}, std::move(regions)};
    for (const TensorType& result : types) op.results.push_back(sample_.function.add_value(result));
    return region_->ops.emplace_back(std::move(op)).results;
  }
  Value make(OpKind kind, Values operands, const TensorType& result) {
    return add(std::move(kind), std::move(operands), {result})[0];
  }
  Value splat(Scalar value, const Dims& shape = {}) { return make(Constant::splat(value), {}, {value.type, shape}); }
  Value like(Value value, int64_t number) {
    return splat(Scalar::from_int(type(value).element, number), type(value).shape);
  }
  Value apply(ScalarOp op, const Values& operands) {
    const TensorType last = type(operands.back());
    return make(Elementwise{op}, operands, {info(op).typing == Typing::Predicate ? Bool : last.element, last.shape});
  }
  Value convert(Value value, ElementType to) { return make(Elementwise{Convert}, {value}, {to, type(value).shape}); }

  Region region(const std::vector<TensorType>& parameters, const std::function<Values(const Values&)>& body) {
    Region result;
    for (const TensorType& parameter : parameters) result.parameters.push_back(sample_.function.add_value(parameter));
    Region* outer = std::exchange(region_, &result);
    const size_t visible = visible_.size();
    result.results = body(result.parameters);
    visible_.resize(visible);
    region_ = outer;
    return result;
  }

  Value fresh(const TensorType& wanted) {
    if (one_in(8)) return splat(any_scalar(wanted.element), wanted.shape);
    if (one_in(8) && wanted.elements() > 0) {
      return make(Constant{std::make_shared<std::vector<std::byte>>(bytes_of(any_tensor(wanted)))}, {}, wanted);
    }
    if (one_in(10) && wanted.rank() > 0 && wanted.element != Bool) return make(Iota{below(wanted.rank())}, {}, wanted);
    sample_.arguments.push_back(any_tensor(wanted));
    sample_.function.parameters.emplace_back();
    return sample_.function.body.parameters.emplace_back(sample_.function.add_value(wanted));
  }

  /// Mostly a recent value, so that chains form.
  Value any_value() {
    if (visible_.empty() || one_in(12)) {
      return visible_.emplace_back(fresh({any_element(), any_shape(one_in(20) ? 6 : below(5), limit_)}));
    }
    return visible_[visible_.size() - 1 -
                    below(one_in(3) ? std::ssize(visible_) : std::min<int64_t>(std::ssize(visible_), 2))];
  }

  /// Where it can, an existing value that is converted, reshaped or broadcast to fit.
  Value value_of(const TensorType& wanted) {
    for (int tries = 0; tries < 6 && !visible_.empty(); ++tries) {
      Value value = tries < 2 ? visible_[visible_.size() - 1 - below(std::min<int64_t>(std::ssize(visible_), 3))]
                              : one_of(visible_);
      const Dims shape = type(value).shape;
      Dims dimensions;
      for (int64_t dim = 0; dim < wanted.rank() && dimensions.size() < shape.size(); ++dim) {
        if (shape[dimensions.size()] == wanted.shape[dim] || shape[dimensions.size()] == 1) dimensions.push_back(dim);
      }
      const bool reshapes = product(shape) == wanted.elements();
      if (!reshapes && dimensions.size() != shape.size()) continue;
      if (type(value).element != wanted.element) value = convert(value, wanted.element);
      if (shape == wanted.shape) return value;
      return make(reshapes ? OpKind(Reshape{}) : OpKind(Broadcast{dimensions}), {value}, wanted);
    }
    return fresh(wanted);
  }

  /// Small whole numbers, whose sums do not depend on their order.
  Value exact(Value value) {
    if (!is_float(type(value).element)) return value;
    return apply(Floor, {apply(Minimum, {apply(Maximum, {value, like(value, -3)}), like(value, 3)})});
  }
  ElementType any_index_type() { return one_of<ElementType>({I32, I32, I32, I64, U32, I8, U8, U64, I16}); }

  Value elementwise(Value x) {
    const TensorType t = type(x);
    const std::span<const ScalarOpInfo> ops = scalar_ops();
    const ScalarOpInfo& op =
        one_in(2) ? info(one_of<ScalarOp>({Add, Multiply, Subtract, Maximum, Select, Convert, Exp, Divide, Bitcast}))
                  : ops[below(std::ssize(ops))];
    if (!has_type(op.types, t.element) || (op.cost > 60 && t.elements() > 300)) return apply(Add, {x, value_of(t)});
    if (op.op == Convert) return convert(x, any_element());
    if (op.op == Select) return apply(Select, {value_of({Bool, t.shape}), x, value_of(t)});
    if (op.op == Bitcast) return bitcast(x);
    Values operands{x};
    while (std::ssize(operands) < op.operands) operands.push_back(value_of(t));
    if (one_in(2)) std::swap(operands.front(), operands.back());
    return apply(op.op, operands);
  }

  Value bitcast(Value x) {
    const TensorType t = type(x);
    const ElementType to = any_element();
    if (t.element == Bool || to == Bool) return x;
    if (is_float(t.element) && !reads_nans_) x = apply(Select, {apply(Equal, {x, x}), x, like(x, 1)});
    const int ratio = size_of(t.element) / size_of(to);
    if (ratio == 1) return make(Elementwise{Bitcast}, {x}, {to, t.shape});
    if (ratio > 1) return make(Rebitcast{}, {x}, {to, join({t.shape, {ratio}})});
    if (t.rank() == 0 || t.shape.back() * size_of(t.element) != size_of(to)) return x;
    return make(Rebitcast{}, {x}, {to, Dims(t.shape.begin(), t.shape.end() - 1)});
  }

  Value reshape(Value x) {
    int64_t rest = type(x).elements();
    Dims shape;
    for (int64_t factor : shuffled({1, 2, 2, 3, 4, 5, 8, 16})) {
      if (rest % factor != 0 || shape.size() == 3 || one_in(2)) continue;
      rest /= shape.emplace_back(factor);
    }
    shape.push_back(rest);
    return make(Reshape{}, {x}, {type(x).element, shuffled(shape)});
  }

  Value broadcast(Value x) {
    const TensorType t = type(x);
    if (t.rank() > 4) return x;
    const Dims extra = any_shape(between(1, 2), room_beside(t.shape));
    Dims dimensions = positions(t.rank(), t.rank() + extra.size());
    if (one_in(5)) dimensions = shuffled(dimensions);
    Dims shape(t.rank() + extra.size());
    const Dims places = join({dimensions, other_dims(shape.size(), dimensions)});
    for (size_t i = 0; i < places.size(); ++i) shape[places[i]] = join({t.shape, extra})[i];
    return make(Broadcast{dimensions}, {x}, {t.element, shape});
  }

  Value slice(Value x) {
    TensorType t = type(x);
    Slice k;
    for (int64_t& extent : t.shape) {
      const bool whole = one_in(2) || extent == 0;
      k.start.push_back(whole ? 0 : below(extent));
      k.limit.push_back(whole ? extent : between(k.start.back() + 1, extent));
      k.strides.push_back(whole || !one_in(3) ? 1 : between(2, 5));
      extent = ceil_div(k.limit.back() - k.start.back(), k.strides.back());
    }
    return make(k, {x}, t);
  }

  Value pad(Value x) {
    TensorType t = type(x);
    Pad k;
    for (int64_t& extent : t.shape) {
      const bool none = one_in(2) || t.elements() > 2 * limit_;
      k.interior.push_back(none || !one_in(3) ? 0 : between(1, 2));
      extent += std::max<int64_t>(extent - 1, 0) * k.interior.back();
      extent += k.low.emplace_back(none ? 0 : between(-std::min<int64_t>(extent, 2), 3));
      extent += k.high.emplace_back(none ? 0 : between(-std::min<int64_t>(extent, 2), 3));
    }
    return make(k, {x, value_of({t.element, {}})}, t);
  }

  Value concatenate(Value x) {
    TensorType t = type(x);
    if (t.rank() == 0 || t.elements() > limit_) return x;
    const int64_t dim = below(t.rank());
    Values pieces{x};
    for (int64_t i = one_in(6) ? 5 : between(1, 2); i > 0; --i) {
      TensorType piece = type(x);
      if (one_in(2)) piece.shape[dim] = any_extent(std::max<int64_t>(piece.shape[dim], 3));
      t.shape[dim] += piece.shape[dim];
      pieces.insert(pieces.begin() + below(std::ssize(pieces) + 1), value_of(piece));
    }
    return make(Concatenate{dim}, pieces, t);
  }

  Dims window_in(Dims shape) {
    for (int64_t& extent : shape) extent = extent == 0 || one_in(2) ? extent : one_in(2) ? 1 : between(1, extent);
    return shape;
  }

  Value dynamic_window(Value x, bool updates) {
    const TensorType t = type(x);
    const TensorType window{t.element, window_in(t.shape)};
    const ElementType index = any_index_type();
    Values starts;
    for (int i = 0; i < t.rank(); ++i) starts.push_back(value_of({index, {}}));
    const auto with_starts = [&](Values values) {
      values.insert(values.end(), starts.begin(), starts.end());
      return values;
    };
    if (!updates || one_in(3)) visible_.push_back(make(DynamicSlice{}, with_starts({x}), window));
    return updates ? make(DynamicUpdateSlice{}, with_starts({x, value_of(window)}), t) : visible_.back();
  }

  struct Indexing {
    IndexingDims dims;
    Dims sizes, slices;
    Value indices;
  };

  Indexing indexing(const Dims& shape) {
    Indexing result{.sizes = window_in(shape)};
    IndexingDims& dims = result.dims;
    Dims batch;
    Dims window;
    for (int64_t dim = 0; dim < std::ssize(shape); ++dim) {
      const int64_t role = below(6);
      if (role == 0) {
        dims.operand_batching.push_back(dim);
        batch.push_back(shape[dim]);
      } else if (role < 4) {
        dims.index_map.push_back(dim);
      }
      if (role == 1 || role == 2) dims.collapsed.push_back(dim);
      if (role < 3) result.sizes[dim] = 1;
      if (role >= 3) window.push_back(result.sizes[dim]);
    }
    dims.index_map = shuffled(dims.index_map);
    batch = join({batch, any_shape(below(3), room_beside(join({batch, window})))});
    const Dims order = shuffled(sequence(batch.size()));
    batch = pick(batch, order);

    Dims indices = batch;
    const bool implicit = dims.index_map.size() == 1 && one_in(3);
    dims.index_vector_dim = implicit || one_in(2) ? std::ssize(batch) : below(std::ssize(batch) + 1);
    if (!implicit) indices.insert(indices.begin() + dims.index_vector_dim, std::ssize(dims.index_map));
    for (int64_t i = 0; i < std::ssize(dims.operand_batching); ++i) {
      const int64_t place = std::find(order.begin(), order.end(), i) - order.begin();
      dims.indices_batching.push_back(place + (place >= dims.index_vector_dim ? 1 : 0));
    }
    const size_t rank = batch.size() + window.size();
    dims.window = one_in(2) ? sequence(window.size(), batch.size()) : positions(window.size(), rank);
    result.slices.resize(rank);
    const Dims places = join({dims.window, other_dims(rank, dims.window)});
    for (size_t i = 0; i < rank; ++i) result.slices[places[i]] = join({window, batch})[i];
    result.indices = value_of({any_index_type(), indices});
    return result;
  }

  /// Now and then it reads a value from outside, and branches.
  Region combiner(ElementType element, const std::function<Value(const Values&)>& body) {
    const Value outside = one_in(12) ? value_of({I32, {}}) : Value();
    return region({{element, {}}, {element, {}}}, [&](const Values& two) {
      if (!outside.valid()) return Values{body(two)};
      const Region first = region({}, [&](const Values&) { return Values{body(two)}; });
      const Region second = region({}, [&](const Values&) { return Values{body({two[1], two[0]})}; });
      return add(Case{}, {outside}, {{element, {}}}, {first, second});
    });
  }

  Value gather_or_scatter(Value x, bool scatters) {
    const TensorType t = type(x);
    if (t.elements() == 0) return x;
    const Indexing k = indexing(t.shape);
    if (!scatters) return make(Gather{k.dims, k.sizes}, {x, k.indices}, {t.element, k.slices});
    const Value updates = value_of({t.element, k.slices});
    const Region combine = combiner(t.element, [&](const Values& two) {
      return one_in(3) ? two[1] : apply(one_of<ScalarOp>({Add, Add, Multiply, Maximum}), two);
    });
    return add(Scatter{k.dims}, {x, k.indices, updates}, {t}, {combine})[0];
  }

  /// Zeros but for a few whole numbers, as in the gradient of indexing.
  Value sparse(const TensorType& t) {
    const Value zeros = splat({t.element}, t.shape);
    if (t.elements() == 0) return zeros;
    if (one_in(2)) {
      Values operands{zeros, exact(value_of({t.element, window_in(t.shape)}))};
      for (int i = 0; i < t.rank(); ++i) operands.push_back(value_of({I32, {}}));
      return make(DynamicUpdateSlice{}, operands, t);
    }
    const Indexing k = indexing(t.shape);
    const Value updates = exact(value_of({t.element, k.slices}));
    const Region sum = combiner(t.element, [&](const Values& two) { return apply(Add, two); });
    return add(Scatter{k.dims}, {zeros, k.indices, updates}, {t}, {sum})[0];
  }

  Value reduce(Value x) {
    const TensorType t = type(x);
    const Dims dims = t.rank() > 0 && one_in(2) ? Dims{t.rank() - 1} : some_of(sequence(t.rank()));
    const Dims kept = other_dims(t.rank(), dims);
    const TensorType result{t.element, pick(t.shape, kept)};
    const ScalarOp op = one_of(is_float(t.element) ? std::vector{Add, Add, Maximum, Minimum}
                                                   : std::vector{Add, Multiply, Maximum, Minimum, And, Or, Xor});
    const bool in_order = one_in(6) && t.element != Bool;
    const Value input = op == Add && !in_order ? exact(x) : x;
    const Value initial = one_in(4) ? exact(value_of({t.element, {}})) : splat(*identity_of(op, t.element));
    const Region combine = combiner(t.element, [&](const Values& two) {
      return in_order ? apply(Subtract, {apply(op, {two[1], like(two[0], 1)}), two[0]}) : apply(op, two);
    });
    const Value reduced = add(Reduce{dims}, {input, initial}, {result}, {combine})[0];
    if (one_in(2)) return reduced;
    visible_.push_back(reduced);
    return apply(t.element == Bool ? Xor : Subtract, {x, make(Broadcast{kept}, {reduced}, t)});
  }

  /// As JAX writes argmax and argmin.
  Value arg_extremum(Value x) {
    const TensorType t = type(x);
    if (t.rank() == 0) return x;
    const int64_t dim = below(t.rank());
    const bool largest = one_in(2);
    const Region combine = region({{t.element, {}}, {I32, {}}, {t.element, {}}, {I32, {}}}, [&](const Values& p) {
      const Value wins =
          apply(Or, {apply(Less, largest ? Values{p[2], p[0]} : Values{p[0], p[2]}), apply(NotEqual, {p[0], p[0]})});
      const Value ties = apply(And, {apply(Equal, {p[0], p[2]}), apply(Less, {p[1], p[3]})});
      return Values{apply(Select, {wins, p[0], p[2]}), apply(Select, {apply(Or, {wins, ties}), p[1], p[3]})};
    });
    const Dims shape = pick(t.shape, other_dims(t.rank(), {dim}));
    const Values results = add(Reduce{{dim}},
                               {x, make(Iota{dim}, {}, {I32, t.shape}),
                                splat(*identity_of(largest ? Maximum : Minimum, t.element)), splat({I32})},
                               {{t.element, shape}, {I32, shape}}, {combine});
    if (one_in(4)) visible_.push_back(results[0]);
    return results[1];
  }

  Value dot(Value x) {
    const TensorType t = type(x);
    DotGeneral k;
    Dims free;
    for (const int64_t dim : shuffled(sequence(t.rank())))
      one_of<Dims*>({&k.lhs_batching, &k.lhs_contracting, &k.lhs_contracting, &free, &free})->push_back(dim);
    std::sort(free.begin(), free.end());
    const Dims shared = pick(t.shape, join({k.lhs_batching, k.lhs_contracting}));
    const int64_t room = std::min({room_beside(pick(t.shape, join({k.lhs_batching, free}))), 40 * room_beside(t.shape),
                                   int64_t{200000} / std::max<int64_t>(t.elements(), 1)});
    const Dims extents = join({shared, any_shape(t.rank() > 4 ? 0 : below(3), room)});
    const Dims places = shuffled(sequence(extents.size()));
    Dims right(extents.size());
    for (size_t i = 0; i < places.size(); ++i) right[places[i]] = extents[i];
    k.rhs_batching = pick(places, sequence(k.lhs_batching.size()));
    k.rhs_contracting = pick(places, sequence(k.lhs_contracting.size(), k.lhs_batching.size()));
    const Dims shape = join({pick(t.shape, join({k.lhs_batching, free})),
                             pick(right, other_dims(right.size(), join({k.rhs_batching, k.rhs_contracting})))});
    // A transpose between the rounding and the product lets the product read through it.
    const Dims order = shuffled(sequence(right.size()));
    Dims source(right.size());
    for (size_t i = 0; i < order.size(); ++i) source[order[i]] = right[i];
    const Value rhs = make(Transpose{order}, {exact(value_of({t.element, source}))}, {t.element, right});
    return make(k, {exact(x), rhs}, {t.element, shape});
  }

  Value control_flow(bool loops) {
    Values state;
    std::vector<TensorType> types;
    for (int64_t i = between(1, 3); i > 0; --i) types.push_back(type(state.emplace_back(any_value())));
    const auto next_state = [&](const Values& old) {
      ++depth_;
      visible_.insert(visible_.end(), old.begin(), old.end());
      grow(below(6));
      --depth_;
      Values next;
      for (size_t i = 0; i < old.size(); ++i) {
        const Value other = value_of(types[i]);
        next.push_back(
            one_of<Value>({old[i], other, other, apply(Add, {old[i], other}), dynamic_window(old[i], true)}));
      }
      return next;
    };
    Values results;
    if (loops) {
      const Value trips = one_in(2) ? splat(Scalar::of(one_of<int32_t>({0, 1, 2, 3, limit_ > 300 ? 2 : 9})))
                                    : apply(And, {value_of({I32, {}}), splat(Scalar::of(3))});
      state.push_back(splat({I32}));
      types.push_back({I32, {}});
      const Region test = region(types, [&](const Values& p) { return Values{apply(Less, {p.back(), trips})}; });
      const Region body = region(types, [&](const Values& p) {
        visible_.push_back(p.back());
        Values next = next_state(Values(p.begin(), p.end() - 1));
        next.push_back(apply(Add, {p.back(), like(p.back(), 1)}));
        return next;
      });
      results = add(While{}, state, types, {test, body});
    } else {
      std::vector<Region> branches;
      for (int64_t i = between(1, 3); i > 0; --i)
        branches.push_back(region({}, [&](const Values&) { return next_state(state); }));
      results = add(Case{}, {value_of({I32, {}})}, types, branches);
    }
    visible_.insert(visible_.end(), results.begin(), results.end());
    return results[0];
  }

  Value step() {
    const Value x = any_value();
    const TensorType t = type(x);
    switch (below(26)) {
      case 0: return reshape(x);
      case 1: return broadcast(x);
      case 2: {
        const Dims permutation = shuffled(sequence(t.rank()));
        return make(Transpose{permutation}, {x}, {t.element, pick(t.shape, permutation)});
      }
      case 3: return make(Reverse{some_of(sequence(t.rank()))}, {x}, t);
      case 4: return slice(x);
      case 5: return pad(x);
      case 6: return concatenate(x);
      case 7: return dynamic_window(x, false);
      case 8: return dynamic_window(x, true);
      case 9: return gather_or_scatter(x, false);
      case 10: return gather_or_scatter(x, true);
      case 11:
      case 12:
      case 13: return reduce(x);
      case 14: return one_in(2) ? arg_extremum(x) : reshape(x);
      case 15: return dot(x);
      case 17:
        if (one_in(2)) return elementwise(x);
        return apply(Add, {exact(x), sparse(t)});
      case 16: return depth_ < 2 ? control_flow(!one_in(3)) : x;
      default: return elementwise(x);
    }
  }

  void grow(int64_t steps) {
    for (; steps > 0; --steps) {
      const Value value = step();
      if (type(value).elements() <= 4 * limit_ && type(value).rank() <= 7) visible_.push_back(value);
    }
  }

  void donate_sometimes(size_t position) {
    Function& function = sample_.function;
    if (!one_in(3)) return;
    function.parameters[position].donated = true;
    const auto result = static_cast<uint32_t>(below(std::ssize(function.body.results)));
    const auto takes = [&](const Parameter& other) { return other.aliased_result == result; };
    if (type(function.body.results[result]) == type(function.body.parameters[position]) &&
        std::none_of(function.parameters.begin(), function.parameters.end(), takes)) {
      function.parameters[position].aliased_result = result;
    }
  }

  std::mt19937_64 random_;
  bool reads_nans_;
  Sample sample_{.function = {.name = "main"}};
  Region* region_ = &sample_.function.body;
  Values visible_;
  int64_t limit_ = 0;  // Roughly the most elements in a tensor.
  int depth_ = 0;
};

}  // namespace

Sample generate(uint64_t seed, bool reads_nans) { return Generator(seed, reads_nans).run(); }

}  // namespace hotstart::fuzz
