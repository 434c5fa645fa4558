// The syntax that each op has of its own. Each form yields the attributes that the generic form would.

#include <array>
#include <utility>

#include "import/body_reader.h"
#include "import/literal.h"
#include "import/translate.h"

namespace hotstart::import {
namespace {

/// `keyword = value` after an op's operands.
struct Keyword {
  enum class Syntax : uint8_t { Integer, Unsigned, Float, Dims, DimsPair, Format, Skipped };

  Opcode op;
  std::string_view keyword;
  Syntax syntax;
  std::string_view attribute, second_attribute;
};

using Syntax = Keyword::Syntax;
constexpr auto kKeywords = std::to_array<Keyword>({
    {Opcode::BroadcastInDim, "dims", Syntax::Dims, "broadcast_dimensions"},
    {Opcode::Broadcast, "sizes", Syntax::Dims, "broadcast_sizes"},
    {Opcode::Concatenate, "dim", Syntax::Integer, "dimension"},
    {Opcode::Dot, "precision", Syntax::Skipped},
    {Opcode::DotGeneral, "batching_dims", Syntax::DimsPair, "lhs_batching_dimensions", "rhs_batching_dimensions"},
    {Opcode::DotGeneral, "contracting_dims", Syntax::DimsPair, "lhs_contracting_dimensions",
     "rhs_contracting_dimensions"},
    {Opcode::DotGeneral, "precision", Syntax::Skipped},
    {Opcode::DotGeneral, "algorithm", Syntax::Skipped},
    {Opcode::DynamicSlice, "sizes", Syntax::Dims, "slice_sizes"},
    {Opcode::ExpectAlmostEqual, "tolerance", Syntax::Float, "tolerance"},
    {Opcode::ExpectAlmostEqualConstant, "tolerance", Syntax::Float, "tolerance"},
    {Opcode::ExpectClose, "max_ulp_difference", Syntax::Unsigned, "max_ulp_difference"},
    {Opcode::ExpectClose, "min_ulp_difference", Syntax::Unsigned, "min_ulp_difference"},
    {Opcode::GetDimensionSize, "dim", Syntax::Integer, "dimension"},
    {Opcode::Iota, "dim", Syntax::Integer, "iota_dimension"},
    {Opcode::Pad, "low", Syntax::Dims, "edge_padding_low"},
    {Opcode::Pad, "high", Syntax::Dims, "edge_padding_high"},
    {Opcode::Pad, "interior", Syntax::Dims, "interior_padding"},
    {Opcode::ReducePrecision, "format", Syntax::Format},
    {Opcode::Reverse, "dims", Syntax::Dims, "dimensions"},
    {Opcode::Transpose, "dims", Syntax::Dims, "permutation"},
});

const Keyword& read_keyword(Parser& in, Opcode op) {
  for (const Keyword& keyword : kKeywords) {
    if (keyword.op == op && in.accept(keyword.keyword)) return keyword;
  }
  std::string expected = "an operand";
  for (const Keyword& keyword : kKeywords) {
    if (keyword.op == op) expected += fmt::format(" or '{}'", keyword.keyword);
  }
  in.fail(expected);
}

}  // namespace

void BodyReader::pretty_form(Statement& op) {
  switch (op.info->code) {
    case Opcode::Call:
    case Opcode::CustomCall:
      op.attributes.push_back({op.info->code == Opcode::Call ? "callee" : "call_target_name", in_.symbol()});
      operand_list(op);
      return attributes_and_signature(op);
    case Opcode::Compare: return compare_form(op);
    case Opcode::Constant:
    case Opcode::ExpectAlmostEqualConstant:
    case Opcode::ExpectEqualConstant: return constant_form(op);
    case Opcode::OptimizationBarrier:
    case Opcode::Return: return pairwise_form(op);
    case Opcode::Reduce: return reduce_form(op);
    case Opcode::While: return while_form(op);
    case Opcode::Case:
    case Opcode::Gather:
    case Opcode::If:
    case Opcode::Scatter: invalid(op.location, "expected the generic form, \"{}\"(...)", op.info->name);
    default: return usual_form(op);
  }
}

/// `%a, %b, keyword = value {attributes} : types`
void BodyReader::usual_form(Statement& op) {
  do {
    if (in_.peek() == '%') {
      operand(op);
    } else {
      keyword_attribute(op);
    }
  } while (in_.accept(','));
  if (op.info->code == Opcode::Slice) slice_ranges(op);
  optional_attributes(op);
  in_.expect(':');
  if (in_.peek() == '(') {
    in_.function_type(op.operand_types, op.result_types);
  } else {
    short_signature(op);
  }
}

void BodyReader::keyword_attribute(Statement& op) {
  const Keyword& keyword = read_keyword(in_, op.info->code);
  in_.expect('=');
  switch (keyword.syntax) {
    case Syntax::Integer: return op.attributes.push_back({keyword.attribute, in_.integer()});
    case Syntax::Unsigned: return op.attributes.push_back({keyword.attribute, read_scalar(in_, ElementType::U64).bits});
    case Syntax::Float:
      return op.attributes.push_back({keyword.attribute, read_scalar(in_, ElementType::F64).as<double>()});
    case Syntax::Dims: return op.attributes.push_back({keyword.attribute, in_.dims()});
    case Syntax::DimsPair:
      op.attributes.push_back({keyword.attribute, in_.dims()});
      in_.expect('x');
      return op.attributes.push_back({keyword.second_attribute, in_.dims()});
    case Syntax::Format: return precision_format(op);
    case Syntax::Skipped: return in_.skip_group();
  }
}

/// `e5m10`
void BodyReader::precision_format(Statement& op) {
  in_.expect('e');
  op.attributes.push_back({"exponent_bits", in_.integer()});
  in_.expect('m');
  op.attributes.push_back({"mantissa_bits", in_.integer()});
}

/// `[start:limit, start:limit:stride]`
void BodyReader::slice_ranges(Statement& op) {
  Dims start;
  Dims limit;
  Dims strides;
  in_.list('[', ']', [&] {
    start.push_back(in_.integer());
    in_.expect(':');
    limit.push_back(in_.integer());
    strides.push_back(in_.accept(':') ? in_.integer() : 1);
  });
  op.attributes.push_back({"start_indices", std::move(start)});
  op.attributes.push_back({"limit_indices", std::move(limit)});
  op.attributes.push_back({"strides", std::move(strides)});
}

/// CHLO's `a, b -> result`, or types of which the last stands for the remaining operands and the result.
void BodyReader::short_signature(Statement& op) {
  in_.types(op.operand_types);
  if (in_.accept("->")) return op.result_types.push_back(in_.type());
  const TensorType* last = op.operand_types.back();
  if (op.info->results == 1) op.result_types.push_back(last);
  if (op.operand_types.size() == 1 || op.operand_types.size() < op.operands.size()) {
    op.operand_types.resize(op.operands.size(), last);
  }
}

/// `%a, %b : a, b`, or no operands and no types.
void BodyReader::pairwise_form(Statement& op) {
  optional_attributes(op);
  if (in_.peek() == '%') {
    do {
      operand(op);
    } while (in_.accept(','));
    optional_attributes(op);
    in_.expect(':');
    in_.types(op.operand_types);
  } else if (in_.accept('(')) {
    in_.expect(')');
  }
  if (op.info->code != Opcode::Return) op.result_types = op.operand_types;
}

/// `LT, %a, %b, FLOAT : signature`
void BodyReader::compare_form(Statement& op) {
  op.attributes.push_back({"comparison_direction", in_.word("a direction such as LT")});
  for (int i = 0; i < 2; ++i) {
    in_.expect(',');
    operand(op);
  }
  if (in_.accept(',')) op.attributes.push_back({"compare_type", in_.word("a comparison type such as FLOAT")});
  attributes_and_signature(op);
}

/// `dense<...> : type`, after the operand that an assertion compares with it.
void BodyReader::constant_form(Statement& op) {
  if (in_.peek() == '(') return generic_form(op);
  const bool is_assertion = op.info->code != Opcode::Constant;
  if (is_assertion) {
    operand(op);
    in_.expect(',');
  }
  optional_attributes(op);
  Elements elements = in_.elements();
  (is_assertion ? op.operand_types : op.result_types).push_back(elements.type);
  op.attributes.push_back({"value", std::move(elements)});
  if (in_.accept(',')) keyword_attribute(op);
  optional_attributes(op);
}

/// `(%a init: %x), (%b init: %y) across dimensions = [0] : signature reducer(%a0: t, %a1: t) (%b0: t, %b1: t) {...}`,
/// or `applies stablehlo.add` before `across` in place of the region.
void BodyReader::reduce_form(Statement& op) {
  Statement initial;
  do {
    in_.expect('(');
    operand(op);
    in_.expect("init");
    in_.expect(':');
    operand(initial);
    in_.expect(')');
  } while (in_.accept(','));
  const size_t inputs = op.operands.size();
  for (size_t i = 0; i < inputs; ++i) {
    op.operands.push_back(initial.operands[i]);
    op.operand_locations.push_back(initial.operand_locations[i]);
  }

  if (in_.accept("applies")) {
    const Location location = in_.location();
    const std::string_view name = in_.word("an op");
    if (in_.at_end()) in_.fail("'across'");
    op.regions.push_back(applied_region(find_op(name, location), op));
  }
  in_.expect("across");
  in_.expect("dimensions");
  in_.expect('=');
  op.attributes.push_back({"dimensions", in_.dims()});
  attributes_and_signature(op);
  if (!op.regions.empty()) return;

  in_.expect("reducer");
  std::vector<Argument> arguments(2 * inputs);
  for (size_t i = 0; i < inputs; ++i) {
    in_.expect('(');
    arguments[i] = read_argument(in_);
    in_.origin();
    in_.expect(',');
    arguments[inputs + i] = read_argument(in_);
    in_.origin();
    in_.expect(')');
  }
  op.regions.push_back(region(arguments));
}

graph::Region BodyReader::applied_region(const OpInfo& applied, const Statement& op) {
  const TensorType scalar{function_.type(op.operands[0]).element};
  graph::Region body{.parameters = {function_.add_value(scalar), function_.add_value(scalar)}};
  Operation inner{.info = &applied, .location = op.location, .operands = body.parameters, .result_types = {&scalar}};
  translate(inner, module_, function_, body, body.results);
  return body;
}

/// `(%state = %initial) : types cond {...} do {...}`
void BodyReader::while_form(Statement& op) {
  std::vector<Argument> arguments;
  in_.list('(', ')', [&] {
    const Location location = in_.location();
    arguments.push_back({in_.name('%', "the name of a loop variable"), location});
    in_.expect('=');
    operand(op);
  });
  if (!arguments.empty()) {
    in_.expect(':');
    in_.types(op.operand_types);
  }
  check_operand_types(op);
  op.result_types = op.operand_types;
  for (size_t i = 0; i < arguments.size(); ++i) arguments[i].type = op.operand_types[i];
  if (in_.accept("attributes")) optional_attributes(op);
  in_.expect("cond");
  op.regions.push_back(region(arguments));
  in_.expect("do");
  op.regions.push_back(region(arguments));
}

}  // namespace hotstart::import
