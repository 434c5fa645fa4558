#include <cmath>
#include <optional>

#include "passes/passes.h"
#include "passes/rewriter.h"

namespace hotstart::passes {

using namespace graph;

namespace {

/// A product with other users stays as it is, so that they and the sum see one and the same value.
const Op* private_product(const Rewriter& r, Value value) {
  const Op* op = r.producer(value);
  return op != nullptr && op->is(ScalarOp::Multiply) && r.has_one_use(value) ? op : nullptr;
}

std::optional<Value> form_fma(Rewriter& r, const Op& op) {
  const bool subtracts = op.is(ScalarOp::Subtract);
  const auto negated_if = [&](Value value) {
    if (!subtracts) return value;
    const std::optional<Scalar> constant = r.splat_of(value);
    if (!constant) return r.apply(ScalarOp::Negate, {value});
    return r.splat(evaluate(ScalarOp::Negate, constant->type, std::array{*constant}), r.shape(value));
  };
  // The second operand is tried first: in a running sum, that leaves the earlier terms as the addend.
  if (const Op* product = private_product(r, op.operands[1])) {
    return r.apply(ScalarOp::Fma, {product->operands[0], negated_if(product->operands[1]), op.operands[0]});
  }
  if (const Op* product = private_product(r, op.operands[0])) {
    return r.apply(ScalarOp::Fma, {product->operands[0], product->operands[1], negated_if(op.operands[1])});
  }
  return std::nullopt;
}

/// A fractional power of a norm needs no square root. That of -inf is a NaN, which its power is not.
Value power_of_root(Rewriter& r, Value square, Scalar exponent) {
  using enum ScalarOp;
  const auto splat = [&](double value) { return r.splat(Scalar::from_float(exponent.type, value), r.shape(square)); };
  const Value power = r.apply(Power, {square, splat(exponent.to_double() / 2)});
  return r.apply(Select, {r.apply(Less, {square, splat(0)}), splat(NAN), power});
}

/// Only exponents whose cheaper form agrees with pow on zeros, infinities and negative bases.
std::optional<Value> expand_power(Rewriter& r, const Op& op) {
  const Value base = op.operands[0];
  const std::optional<Scalar> exponent = r.splat_of(op.operands[1]);
  if (!exponent) return std::nullopt;
  const double n = exponent->to_double();
  if (const Op* root = r.producer(base);
      root != nullptr && root->is(ScalarOp::Sqrt) && std::isnormal(static_cast<float>(n / 2)) && n != std::trunc(n))
    return power_of_root(r, root->operands[0], *exponent);
  if (n == 1) return base;
  if (n == -1) return r.apply(ScalarOp::Divide, {r.splat(Scalar::from_int(exponent->type, 1), r.shape(base)), base});
  if (n != 2 && n != 3) return std::nullopt;
  const Value square = r.apply(ScalarOp::Multiply, {base, base});
  return n == 2 ? square : r.apply(ScalarOp::Multiply, {square, base});
}

}  // namespace

void contract(Function& function) {
  Rewriter::run(function, [](Rewriter& r, Op& op) -> Rewriter::Replacement {
    if (!op.is<Elementwise>() || !is_float(r.type(op.results[0]).element)) return std::nullopt;
    std::optional<Value> result;
    if (op.is(ScalarOp::Add) || op.is(ScalarOp::Subtract)) result = form_fma(r, op);
    if (op.is(ScalarOp::Power)) result = expand_power(r, op);
    return Rewriter::replacement(result);
  });
}

}  // namespace hotstart::passes
