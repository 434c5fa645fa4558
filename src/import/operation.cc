#include "import/operation.h"

#include <array>
#include <string>
#include <unordered_map>

#include "import/scanner.h"

namespace hotstart::import {
namespace {

using graph::ScalarOp;
constexpr int kAny = OpInfo::kAny;

constexpr OpInfo unary(std::string_view name, ScalarOp op) { return {.name = name, .scalar = op}; }
constexpr OpInfo binary(std::string_view name, ScalarOp op) { return {.name = name, .operands = 2, .scalar = op}; }

// The name, the opcode, and the numbers of operands, results and regions.
constexpr auto kOps = std::to_array<OpInfo>({
    {"stablehlo.bitcast_convert", Opcode::Bitcast},
    {"stablehlo.broadcast", Opcode::Broadcast},
    {"stablehlo.broadcast_in_dim", Opcode::BroadcastInDim},
    {"stablehlo.case", Opcode::Case, 1, kAny, kAny},
    {"stablehlo.clamp", Opcode::Clamp, 3},
    {"stablehlo.compare", Opcode::Compare, 2},
    {"stablehlo.concatenate", Opcode::Concatenate, kAny},
    {"stablehlo.constant", Opcode::Constant, 0},
    {"stablehlo.custom_call", Opcode::CustomCall, kAny, kAny},
    {"stablehlo.dot", Opcode::Dot, 2},
    {"stablehlo.dot_general", Opcode::DotGeneral, 2},
    {"stablehlo.dynamic_slice", Opcode::DynamicSlice, kAny},
    {"stablehlo.dynamic_update_slice", Opcode::DynamicUpdateSlice, kAny},
    {"stablehlo.gather", Opcode::Gather, 2},
    {"stablehlo.get_dimension_size", Opcode::GetDimensionSize},
    {"stablehlo.if", Opcode::If, 1, kAny, 2},
    {"stablehlo.imag", Opcode::Imag},
    {"stablehlo.iota", Opcode::Iota, 0},
    {"stablehlo.optimization_barrier", Opcode::OptimizationBarrier, kAny, kAny},
    {"stablehlo.pad", Opcode::Pad, 2},
    {"stablehlo.real", Opcode::Real},
    {"stablehlo.reduce", Opcode::Reduce, kAny, kAny, 1},
    {"stablehlo.reduce_precision", Opcode::ReducePrecision},
    {"stablehlo.reshape", Opcode::Reshape},
    {"stablehlo.return", Opcode::Return, kAny, 0},
    {"stablehlo.reverse", Opcode::Reverse},
    {"stablehlo.scatter", Opcode::Scatter, kAny, kAny, 1},
    {"stablehlo.select", Opcode::Select, 3},
    {"stablehlo.slice", Opcode::Slice},
    {"stablehlo.transpose", Opcode::Transpose},
    {"stablehlo.while", Opcode::While, kAny, kAny, 2},
    {"chlo.conj", Opcode::Real},
    {"chlo.constant", Opcode::Constant, 0},
    {"chlo.square", Opcode::Square},
    {"func.call", Opcode::Call, kAny, kAny},
    {"call", Opcode::Call, kAny, kAny},
    {"func.return", Opcode::Return, kAny, 0},
    {"return", Opcode::Return, kAny, 0},
    {"check.expect_almost_eq", Opcode::ExpectAlmostEqual, 2, 0},
    {"check.expect_almost_eq_const", Opcode::ExpectAlmostEqualConstant, 1, 0},
    {"check.expect_close", Opcode::ExpectClose, 2, 0},
    {"check.expect_eq", Opcode::ExpectEqual, 2, 0},
    {"check.expect_eq_const", Opcode::ExpectEqualConstant, 1, 0},
    unary("stablehlo.abs", ScalarOp::Abs),
    binary("stablehlo.add", ScalarOp::Add),
    binary("stablehlo.and", ScalarOp::And),
    binary("stablehlo.atan2", ScalarOp::Atan2),
    unary("stablehlo.cbrt", ScalarOp::Cbrt),
    unary("stablehlo.ceil", ScalarOp::Ceil),
    unary("stablehlo.convert", ScalarOp::Convert),
    unary("stablehlo.cosine", ScalarOp::Cos),
    unary("stablehlo.count_leading_zeros", ScalarOp::CountLeadingZeros),
    binary("stablehlo.divide", ScalarOp::Divide),
    unary("stablehlo.exponential", ScalarOp::Exp),
    unary("stablehlo.exponential_minus_one", ScalarOp::Expm1),
    unary("stablehlo.floor", ScalarOp::Floor),
    unary("stablehlo.is_finite", ScalarOp::IsFinite),
    unary("stablehlo.log", ScalarOp::Log),
    unary("stablehlo.log_plus_one", ScalarOp::Log1p),
    unary("stablehlo.logistic", ScalarOp::Logistic),
    binary("stablehlo.maximum", ScalarOp::Maximum),
    binary("stablehlo.minimum", ScalarOp::Minimum),
    binary("stablehlo.multiply", ScalarOp::Multiply),
    unary("stablehlo.negate", ScalarOp::Negate),
    unary("stablehlo.not", ScalarOp::Not),
    binary("stablehlo.or", ScalarOp::Or),
    unary("stablehlo.popcnt", ScalarOp::Popcount),
    binary("stablehlo.power", ScalarOp::Power),
    binary("stablehlo.remainder", ScalarOp::Remainder),
    unary("stablehlo.round_nearest_afz", ScalarOp::RoundNearestAway),
    unary("stablehlo.round_nearest_even", ScalarOp::RoundNearestEven),
    unary("stablehlo.rsqrt", ScalarOp::Rsqrt),
    binary("stablehlo.shift_left", ScalarOp::ShiftLeft),
    binary("stablehlo.shift_right_arithmetic", ScalarOp::ShiftRightArithmetic),
    binary("stablehlo.shift_right_logical", ScalarOp::ShiftRightLogical),
    unary("stablehlo.sign", ScalarOp::Sign),
    unary("stablehlo.sine", ScalarOp::Sin),
    unary("stablehlo.sqrt", ScalarOp::Sqrt),
    binary("stablehlo.subtract", ScalarOp::Subtract),
    unary("stablehlo.tan", ScalarOp::Tan),
    unary("stablehlo.tanh", ScalarOp::Tanh),
    binary("stablehlo.xor", ScalarOp::Xor),
    unary("chlo.acos", ScalarOp::Acos),
    unary("chlo.acosh", ScalarOp::Acosh),
    unary("chlo.asin", ScalarOp::Asin),
    unary("chlo.asinh", ScalarOp::Asinh),
    unary("chlo.atan", ScalarOp::Atan),
    unary("chlo.atanh", ScalarOp::Atanh),
    unary("chlo.bessel_i1e", ScalarOp::BesselI1e),
    unary("chlo.cosh", ScalarOp::Cosh),
    unary("chlo.digamma", ScalarOp::Digamma),
    unary("chlo.erf", ScalarOp::Erf),
    unary("chlo.erf_inv", ScalarOp::ErfInv),
    unary("chlo.erfc", ScalarOp::Erfc),
    unary("chlo.lgamma", ScalarOp::Lgamma),
    binary("chlo.mulhi", ScalarOp::MulHi),
    binary("chlo.next_after", ScalarOp::NextAfter),
    binary("chlo.polygamma", ScalarOp::Polygamma),
    unary("chlo.sinh", ScalarOp::Sinh),
    unary("chlo.tan", ScalarOp::Tan),
    binary("chlo.zeta", ScalarOp::Zeta),
});

constexpr std::string_view kOtherStablehloOps =
    " after_all all_gather all_reduce all_to_all async_done async_start batch_norm_grad batch_norm_inference"
    " batch_norm_training cholesky collective_broadcast collective_permute collective_reduce complex composite"
    " convolution create_token cross-replica-sum dynamic_broadcast_in_dim dynamic_conv dynamic_gather dynamic_iota"
    " dynamic_pad dynamic_reshape einsum fft get_tuple_element infeed map outfeed partition_id real_dynamic_slice recv"
    " reduce_scatter reduce_window replica_id rng rng_bit_generator select_and_scatter send set_dimension_size sort"
    " torch_index_select triangular_solve tuple unary_einsum uniform_dequantize uniform_quantize ";

constexpr std::string_view kOtherChloOps = " constant_like is_inf is_neg_inf is_pos_inf ragged_dot scan top_k ";

constexpr std::string_view kOtherDialects = " arith interpreter mhlo quant sdy shape tensor vhlo ";

bool is_listed(std::string_view list, std::string_view word) {
  return word.find(' ') == std::string_view::npos && list.find(fmt::format(" {} ", word)) != std::string_view::npos;
}

/// Whether `name` is an op that producers of StableHLO write, though not one of kOps.
bool is_other_op(std::string_view name) {
  const size_t dot = name.find('.');
  if (dot == std::string_view::npos) return false;
  const std::string_view dialect = name.substr(0, dot);
  const std::string_view op = name.substr(dot + 1);
  if (dialect == "stablehlo") return is_listed(kOtherStablehloOps, op);
  if (dialect == "chlo") return is_listed(kOtherChloOps, op) || op.starts_with("broadcast_");
  return name == "check.expect_serialized_eq" || is_listed(kOtherDialects, dialect);
}

}  // namespace

const OpInfo& find_op(std::string_view name, Location location) {
  static const auto kByName = [] {
    std::unordered_map<std::string_view, const OpInfo*> ops(2 * kOps.size());
    for (const OpInfo& op : kOps) ops.emplace(op.name, &op);
    return ops;
  }();
  if (const auto found = kByName.find(name); found != kByName.end()) return *found->second;
  if (is_other_op(name)) unsupported(location, "the op " + abbreviate(name));
  invalid(location, "unknown op '{}'", abbreviate(name));
}

graph::Check find_custom_call(std::string_view target, Location location) {
  using enum graph::Check::Kind;
  if (target == "check.expect_eq") return {.kind = Equal};
  if (target == "check.expect_close") return {.kind = WithinUlps, .max_ulps = 3};
  if (target == "check.expect_almost_eq") return {.kind = WithinTolerance, .tolerance = 1e-3};
  unsupported(location, "the custom call @" + abbreviate(target));
}

void unsupported(Location location, std::string_view what) {
  throw Error(StatusCode::Unimplemented, fmt::format("{} is not supported", what), location);
}

std::optional<Attribute::Kind> attribute_kind(std::string_view name) {
  using Kind = Attribute::Kind;
  static const auto kKinds = [] {
    std::unordered_map<std::string_view, Kind> kinds;
    const auto add = [&](Kind kind, std::initializer_list<std::string_view> names) {
      for (const std::string_view each : names) kinds.emplace(each, kind);
    };
    add(Kind::Integer, {"dimension", "exponent_bits", "index_vector_dim", "iota_dimension", "mantissa_bits"});
    add(Kind::Unsigned, {"max_ulp_difference", "min_ulp_difference"});
    add(Kind::Float, {"tolerance"});
    add(Kind::Name, {"call_target_name", "callee", "compare_type", "comparison_direction"});
    add(Kind::Dims, {"broadcast_dimensions", "broadcast_sizes", "dimensions", "edge_padding_high", "edge_padding_low",
                     "interior_padding", "limit_indices", "permutation", "slice_sizes", "start_indices", "strides"});
    add(Kind::Dims, {"lhs_batching_dimensions", "lhs_contracting_dimensions", "rhs_batching_dimensions",
                     "rhs_contracting_dimensions"});
    add(Kind::Dims, {"collapsed_slice_dims", "offset_dims", "operand_batching_dims", "start_index_map",
                     "start_indices_batching_dims"});
    add(Kind::Dims, {"input_batching_dims", "inserted_window_dims", "scatter_dims_to_operand_dims",
                     "scatter_indices_batching_dims", "update_window_dims"});
    add(Kind::Elements, {"value"});
    add(Kind::Fields, {"dimension_numbers", "dot_dimension_numbers", "scatter_dimension_numbers"});
    return kinds;
  }();
  const auto found = kKinds.find(name);
  if (found == kKinds.end()) return std::nullopt;
  return found->second;
}

}  // namespace hotstart::import
