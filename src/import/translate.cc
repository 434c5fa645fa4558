#include "import/translate.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "import/scanner.h"

namespace hotstart::import {
namespace {

using graph::ScalarOp;
using graph::Value;
using graph::Values;

class Translator {
 public:
  Translator(Operation& op, ModuleBuilder& module, graph::Function& function, graph::Region& region, Values& results)
      : op_(op), module_(module), function_(function), region_(region), results_(results) {}

  void run() {
    expect_count("operands", op_.operands.size(), op_.info->operands);
    expect_count("results", op_.result_types.size(), op_.info->results);
    expect_count("regions", op_.regions.size(), op_.info->regions);
    results_.clear();
    dispatch();
    expect_count("results", op_.result_types.size(), static_cast<int>(results_.size()));
    for (size_t i = 0; i < results_.size(); ++i) expect_type("the result", *op_.result_types[i], type(results_[i]));
  }

 private:
  void dispatch() {
    switch (op_.info->code) {
      case Opcode::Elementwise: return emit(graph::Elementwise{op_.info->scalar});
      case Opcode::Bitcast: return bitcast();
      case Opcode::Broadcast: return broadcast();
      case Opcode::BroadcastInDim: return emit(graph::Broadcast{take<Dims>("broadcast_dimensions")});
      case Opcode::Call: return emit(graph::Call{module_.index_of(take<std::string_view>("callee"), op_.location)});
      case Opcode::Case: return emit(graph::Case{});
      case Opcode::Clamp: return clamp();
      case Opcode::Compare: return compare();
      case Opcode::Concatenate: return emit(graph::Concatenate{take<int64_t>("dimension")});
      case Opcode::Constant: return results_.push_back(constant());
      case Opcode::CustomCall: return emit(find_custom_call(take<std::string_view>("call_target_name"), op_.location));
      case Opcode::Dot: return dot();
      case Opcode::DotGeneral:
        return emit(graph::DotGeneral{field("lhs_batching_dimensions"), field("rhs_batching_dimensions"),
                                      field("lhs_contracting_dimensions"), field("rhs_contracting_dimensions")});
      case Opcode::DynamicSlice: return dynamic_slice();
      case Opcode::DynamicUpdateSlice: return emit(graph::DynamicUpdateSlice{});
      case Opcode::ExpectAlmostEqualConstant: op_.operands.push_back(constant()); [[fallthrough]];
      case Opcode::ExpectAlmostEqual:
        return emit(graph::Check{.kind = graph::Check::Kind::WithinTolerance, .tolerance = take_or("tolerance", 1e-4)});
      case Opcode::ExpectClose:
        return emit(graph::Check{.kind = graph::Check::Kind::WithinUlps,
                                 .min_ulps = take_or<uint64_t>("min_ulp_difference", 0),
                                 .max_ulps = take_or<uint64_t>("max_ulp_difference", 1)});
      case Opcode::ExpectEqualConstant: op_.operands.push_back(constant()); [[fallthrough]];
      case Opcode::ExpectEqual: return emit(graph::Check{});
      case Opcode::Gather:
        return emit(graph::Gather{
            {field("offset_dims"), field("collapsed_slice_dims"), field("operand_batching_dims"),
             field("start_indices_batching_dims"), field("start_index_map"), take_or<int64_t>("index_vector_dim", 0)},
            take<Dims>("slice_sizes")});
      case Opcode::GetDimensionSize: return dimension_size();
      case Opcode::If: return branch();
      case Opcode::Imag: return results_.push_back(splat(type(real_operand()), 0));
      case Opcode::Iota: return emit(graph::Iota{take<int64_t>("iota_dimension")});
      case Opcode::OptimizationBarrier: results_ = op_.operands; return;
      case Opcode::Pad:
        return emit(graph::Pad{take<Dims>("edge_padding_low"), take<Dims>("edge_padding_high"),
                               take<Dims>("interior_padding")});
      case Opcode::Real: return results_.push_back(real_operand());
      case Opcode::Reduce: return reduce();
      case Opcode::ReducePrecision:
        return emit(graph::ReducePrecision{take<int64_t>("exponent_bits"), take<int64_t>("mantissa_bits")});
      case Opcode::Reshape: return emit(graph::Reshape{});
      case Opcode::Return: region_.results = op_.operands; return;
      case Opcode::Reverse: return emit(graph::Reverse{take<Dims>("dimensions")});
      case Opcode::Scatter: return scatter();
      case Opcode::Select:
        op_.operands[0] = spread(op_.operands[0], op_.operands[1]);
        return emit(graph::Elementwise{ScalarOp::Select});
      case Opcode::Slice: return slice();
      case Opcode::Square: op_.operands.push_back(op_.operands[0]); return emit(graph::Elementwise{ScalarOp::Multiply});
      case Opcode::Transpose: return emit(graph::Transpose{take<Dims>("permutation")});
      case Opcode::While: return emit(graph::While{});
    }
  }

  template <class... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) const {
    invalid(op_.location, "{}: {}", op_.info->name, fmt::format(format, std::forward<Args>(args)...));
  }

  void expect_count(std::string_view what, size_t found, int expected) const {
    if (expected == OpInfo::kAny || std::cmp_equal(found, expected)) return;
    fail("expected the number of {} to be {}, found {}", what, expected, found);
  }

  void expect_type(std::string_view what, const TensorType& found, const TensorType& expected) const {
    if (found != expected) fail("expected {} to be {}, found {}", what, to_string(expected), to_string(found));
  }

  /// The reference lasts until the next op is added.
  const TensorType& type(Value value) const { return function_.type(value); }

  template <class T>
  T* find(std::string_view name) {
    T* value = nullptr;
    for (Attribute& attribute : op_.attributes) {
      if (attribute.name != name) continue;
      if (value != nullptr) fail("the attribute '{}' is given twice", name);
      value = &std::get<T>(attribute.value);
    }
    return value;
  }

  template <class T>
  T take(std::string_view name) {
    T* value = find<T>(name);
    if (value == nullptr) fail("expected the attribute '{}'", name);
    return std::move(*value);
  }

  template <class T>
  T take_or(std::string_view name, T otherwise) {
    T* value = find<T>(name);
    return std::move(value != nullptr ? *value : otherwise);
  }

  /// Printers leave out the empty fields of dimension numbers.
  Dims field(std::string_view name) { return take_or<Dims>(name, {}); }

  /// Appends the op itself, with its operands, regions and result types as they stand.
  void emit(graph::OpKind kind) {
    for (const TensorType* result : op_.result_types) results_.push_back(function_.add_value(*result));
    region_.ops.push_back({std::move(kind), op_.operands, results_, std::move(op_.regions), op_.location});
  }

  /// Appends a helper op.
  Value add(graph::OpKind kind, Values operands, TensorType result) {
    const Value value = function_.add_value(std::move(result));
    region_.ops.push_back({std::move(kind), std::move(operands), {value}, {}, op_.location});
    return value;
  }

  Value apply(ScalarOp op, Values operands, ElementType element) {
    TensorType result{element, type(operands.back()).shape};
    return add(graph::Elementwise{op}, std::move(operands), std::move(result));
  }

  Value splat(TensorType result, int64_t value) {
    const Scalar scalar = Scalar::from_int(result.element, value);
    return add(graph::Constant::splat(scalar), {}, std::move(result));
  }

  Value constant() {
    auto elements = take<Elements>("value");
    return add(std::move(elements.constant), {}, *elements.type);
  }

  /// `value` in the shape of `like`, if it is a scalar.
  Value spread(Value value, Value like) {
    if (type(value).rank() != 0 || type(like).rank() == 0) return value;
    return add(graph::Broadcast{}, {value}, {type(value).element, type(like).shape});
  }

  Value real_operand() const {
    const Value operand = op_.operands[0];
    if (!is_float(type(operand).element)) fail("expected an operand of floats, found {}", to_string(type(operand)));
    return operand;
  }

  void bitcast() {
    if (bit_width(type(op_.operands[0]).element) == bit_width(op_.result_types[0]->element)) {
      emit(graph::Elementwise{ScalarOp::Bitcast});
    } else {
      emit(graph::Rebitcast{});
    }
  }

  void broadcast() {
    TensorType result = type(op_.operands[0]);
    const auto sizes = take<Dims>("broadcast_sizes");
    Dims dimensions(result.shape.size());
    std::iota(dimensions.begin(), dimensions.end(), std::ssize(sizes));
    result.shape.insert(result.shape.begin(), sizes.begin(), sizes.end());
    results_.push_back(add(graph::Broadcast{std::move(dimensions)}, op_.operands, std::move(result)));
  }

  void clamp() {
    const Value operand = op_.operands[1];
    const Value low = spread(op_.operands[0], operand);
    const Value high = spread(op_.operands[2], operand);
    expect_type("min", type(low), type(operand));
    expect_type("max", type(high), type(operand));
    op_.operands = {apply(ScalarOp::Maximum, {operand, low}, type(operand).element), high};
    emit(graph::Elementwise{ScalarOp::Minimum});
  }

  /// Signed integers that order as the floats do in IEEE 754's total order.
  Value total_order_key(Value floats) {
    const ElementType element = signed_of_size(size_of(type(floats).element));
    const Value bits = apply(ScalarOp::Bitcast, {floats}, element);
    const Value magnitude = splat(type(bits), std::numeric_limits<int64_t>::max() >> (64 - bit_width(element)));
    const Value negative = apply(ScalarOp::Less, {bits, splat(type(bits), 0)}, ElementType::Bool);
    return apply(ScalarOp::Select, {negative, apply(ScalarOp::Xor, {bits, magnitude}, element), bits}, element);
  }

  void compare() {
    expect_type("rhs", type(op_.operands[1]), type(op_.operands[0]));
    const ElementType element = type(op_.operands[0]).element;
    const std::string_view integral = is_signed(element) ? "SIGNED" : "UNSIGNED";
    const std::string_view natural = is_float(element) ? "FLOAT" : integral;
    const std::string_view order = take_or("compare_type", natural);
    if (order == "TOTALORDER" && is_float(element)) {
      for (Value& operand : op_.operands) operand = total_order_key(operand);
    } else if (order != natural && order != "NOTYPE") {
      fail("expected the comparison type {} for {}, found {}", natural, name_of(element), abbreviate(order));
    }

    const auto direction = take<std::string_view>("comparison_direction");
    if (direction == "GT" || direction == "GE") std::swap(op_.operands[0], op_.operands[1]);
    if (direction == "EQ") return emit(graph::Elementwise{ScalarOp::Equal});
    if (direction == "NE") return emit(graph::Elementwise{ScalarOp::NotEqual});
    if (direction == "LT" || direction == "GT") return emit(graph::Elementwise{ScalarOp::Less});
    if (direction == "LE" || direction == "GE") return emit(graph::Elementwise{ScalarOp::LessEqual});
    fail("expected the direction EQ, NE, LT, LE, GT or GE, found {}", abbreviate(direction));
  }

  void dot() {
    for (const Value operand : op_.operands) {
      const int rank = type(operand).rank();
      if (rank != 1 && rank != 2) fail("expected a vector or a matrix, found {}", to_string(type(operand)));
    }
    emit(graph::DotGeneral{.lhs_contracting = {type(op_.operands[0]).rank() - 1}, .rhs_contracting = {0}});
  }

  void dynamic_slice() {
    const TensorType& result = *op_.result_types[0];
    expect_type("the result", result, {result.element, take<Dims>("slice_sizes")});
    emit(graph::DynamicSlice{});
  }

  void slice() {
    graph::Slice kind{take<Dims>("start_indices"), take<Dims>("limit_indices"), take<Dims>("strides")};
    // Every stride past the extent takes one element, and a huge one would overflow offsets.
    const Dims& shape = type(op_.operands[0]).shape;
    for (size_t i = 0; i < std::min(shape.size(), kind.strides.size()); ++i) {
      kind.strides[i] = std::min(kind.strides[i], std::max<int64_t>(shape[i], 1));
    }
    emit(std::move(kind));
  }

  void dimension_size() {
    const TensorType& operand = type(op_.operands[0]);
    const auto dimension = take<int64_t>("dimension");
    if (dimension < 0 || dimension >= operand.rank()) {
      fail("expected a dimension of {}, found {}", to_string(operand), dimension);
    }
    const int64_t extent = operand.shape[dimension];
    if (!std::in_range<int32_t>(extent)) fail("the size {} does not fit in an i32", extent);
    results_.push_back(splat({ElementType::I32}, extent));
  }

  void branch() {
    expect_type("the predicate", type(op_.operands[0]), {ElementType::Bool});
    op_.operands[0] = apply(ScalarOp::Convert, op_.operands, ElementType::I32);
    std::swap(op_.regions[0], op_.regions[1]);
    emit(graph::Case{});
  }

  /// Converts input i, and operand `second` + i, to the type in which the region combines them, if that is a wider
  /// one of their kind. Whatever else does not fit is left for the verifier to report.
  void promote(size_t inputs, size_t second) {
    const Values& parameters = op_.regions[0].parameters;
    if (parameters.size() != 2 * inputs || op_.operands.size() != second + inputs) return;
    for (size_t i = 0; i < inputs; ++i) {
      const ElementType from = type(op_.operands[i]).element;
      const ElementType to = type(parameters[i]).element;
      const bool same_kind = is_float(from) == is_float(to) && is_integer(from) == is_integer(to);
      if (from == to || !same_kind || size_of(from) > size_of(to)) continue;
      if (type(op_.operands[second + i]).element != from) continue;
      for (const size_t k : {i, second + i}) op_.operands[k] = apply(ScalarOp::Convert, {op_.operands[k]}, to);
    }
  }

  void reduce() {
    auto dimensions = take<Dims>("dimensions");
    std::ranges::sort(dimensions);
    const size_t inputs = op_.operands.size() / 2;
    promote(inputs, inputs);
    emit(graph::Reduce{std::move(dimensions)});
  }

  void scatter() {
    const size_t inputs = op_.operands.size() / 2;
    promote(inputs, inputs + 1);
    emit(graph::Scatter{{field("update_window_dims"), field("inserted_window_dims"), field("input_batching_dims"),
                         field("scatter_indices_batching_dims"), field("scatter_dims_to_operand_dims"),
                         take_or<int64_t>("index_vector_dim", 0)}});
  }

  Operation& op_;
  ModuleBuilder& module_;
  graph::Function& function_;
  graph::Region& region_;
  Values& results_;
};

}  // namespace

void translate(Operation& op, ModuleBuilder& module, graph::Function& function, graph::Region& region,
               graph::Values& results) {
  Translator(op, module, function, region, results).run();
}

}  // namespace hotstart::import
