#include <algorithm>
#include <utility>

#include "base/float_format.h"
#include "graph/combiners.h"
#include "passes/passes.h"
#include "passes/regroup_bits.h"
#include "passes/types/lower_types.h"
#include "passes/types/narrow_numbers.h"

namespace hotstart::passes {

using namespace graph;

namespace {

/// A value stays in the form that made it until an op needs the other, so a chain of arithmetic never packs its bits,
/// and data that is only moved is never widened.
enum class Form : uint8_t { Stored, Wide };

TensorType type_in(Form form, TensorType type) {
  type.element = form == Form::Stored ? stored_type(type.element) : wide_type(type.element);
  return type;
}

class Widener {
 public:
  Widener(Rewriter& r, const Function& function) : r_(r), old_(function), values_(function.types.size()) {}

  Values inline_region(const Region& region, const Values& arguments, Form form) {
    define(region.parameters, arguments, form);
    for (const Op& op : region.ops) {
      const Rewriter::At at(r_, op.location);
      std::visit([&](const auto& kind) { widen_op(op, kind); }, op.kind);
    }
    return all_in(form, region.results);
  }

 private:
  struct Made {
    Value value;
    Form form = Form::Stored;
  };

  ElementType element(Value old) const { return old_.type(old).element; }

  Expr in(Form form, Value old) const {
    const Made made = values_[old.index];
    const Expr value{&r_, made.value};
    if (made.form == form || is_native(element(old))) return value;
    return form == Form::Wide ? widen(element(old), value) : pack(element(old), value);
  }
  Values all_in(Form form, Values olds) const {
    for (Value& old : olds) old = in(form, old).value;
    return olds;
  }
  std::vector<TensorType> types_in(Form form, const Values& olds) const {
    std::vector<TensorType> types;
    types.reserve(olds.size());
    for (const Value old : olds) types.push_back(type_in(form, old_.type(old)));
    return types;
  }
  void define(const Values& olds, const Values& values, Form form) {
    for (size_t i = 0; i < olds.size(); ++i) values_[olds[i].index] = {values[i], form};
  }
  /// Makes `old` the value of `numbers` in its own type.
  void define_rounded(Value old, Expr numbers) {
    values_[old.index] = {(is_native(element(old)) ? numbers.to(element(old)) : round_to(element(old), numbers)).value,
                          Form::Wide};
  }

  /// The same op, with all its operands, results and regions in one form.
  void copy_in(Form form, const Op& op) {
    std::vector<Region> regions;
    regions.reserve(op.regions.size());
    for (const Region& region : op.regions) {
      regions.push_back(r_.region(types_in(form, region.parameters),
                                  [&](const Values& arguments) { return inline_region(region, arguments, form); }));
    }
    define(op.results, r_.make(op.kind, all_in(form, op.operands), types_in(form, op.results), std::move(regions)),
           form);
  }

  /// An index needs its value, and not just its bits.
  bool may_have_narrow_indices(const Op& op) const {
    return std::ranges::any_of(op.operands,
                               [&](Value old) { return is_narrow(element(old)) && is_integer(element(old)); });
  }

  void move_elements(const Op& op) {
    const auto is_wide = [&](Value old) { return is_narrow(element(old)) && values_[old.index].form == Form::Wide; };
    copy_in(std::ranges::any_of(op.operands, is_wide) || may_have_narrow_indices(op) ? Form::Wide : Form::Stored, op);
  }

  /// Computes in the wide type throughout, and rounds once.
  void compute_wide(const Op& op, OpKind kind) {
    define_rounded(op.results[0], {&r_, r_.make(std::move(kind), all_in(Form::Wide, op.operands),
                                                types_in(Form::Wide, op.results), {})[0]});
  }

  /// A plain sum or product accumulates in the wide type. Any other region rounds after each of its ops.
  void fold(const Op& op) {
    const std::optional<ScalarOp> monoid = monoid_of(op.regions[0]);
    if (!monoid || is_native(element(op.results[0]))) return copy_in(Form::Wide, op);
    std::vector<Region> regions = r_.combiner(*monoid, wide_type(element(op.results[0])));
    const Values results =
        r_.make(op.kind, all_in(Form::Wide, op.operands), types_in(Form::Wide, op.results), std::move(regions));
    define_rounded(op.results[0], {&r_, results[0]});
  }

  template <class Kind>
  void widen_op(const Op& op, const Kind& kind) {
    if (op.is<Reduce>() || op.is<ReduceWindow>()) return fold(op);
    if (updates_in_place(op)) return copy_in(may_have_narrow_indices(op) ? Form::Wide : Form::Stored, op);
    if (op.is<Constant>() || is_control_flow(op) || op.is<Sort>() || op.is<CustomCall>() || op.is<Collective>())
      return copy_in(Form::Stored, op);
    if (op.is<SelectAndScatter>() || op.is<TopK>()) return copy_in(Form::Wide, op);
    const bool computes = op.is<DotGeneral>() || op.is<Convolution>() || op.is<Cholesky>() || op.is<TriangularSolve>();
    if (!computes) return move_elements(op);
    is_native(element(op.results[0])) ? copy_in(Form::Wide, op) : compute_wide(op, kind);
  }

  void widen_op(const Op& op, const Iota& iota) {
    const TensorType& type = old_.type(op.results[0]);
    if (is_native(type.element)) return copy_in(Form::Wide, op);
    define_rounded(op.results[0], {&r_, r_.make(iota, {}, {wide_type(type.element), type.shape})});
  }

  void widen_op(const Op& op, const Elementwise& kind) {
    const Value last = op.operands.back();
    const Value result = op.results[0];
    if (is_native(element(last)) && is_native(element(result))) return copy_in(Form::Wide, op);
    if (kind.op == ScalarOp::Select) return move_elements(op);
    if (info(kind.op).typing == Typing::Predicate) return copy_in(Form::Wide, op);
    if (kind.op == ScalarOp::Convert) return define_rounded(result, in(Form::Wide, last));
    if (kind.op == ScalarOp::Bitcast) {
      return define(op.results, {in(Form::Stored, last).bits_as(stored_type(element(result))).value}, Form::Stored);
    }
    std::vector<Expr> operands;
    operands.reserve(op.operands.size());
    for (const Value operand : op.operands) operands.push_back(in(Form::Wide, operand));
    define(op.results, {apply_narrow(kind.op, element(result), operands).value}, Form::Wide);
  }

  void widen_op(const Op& op, const Rebitcast& /*kind*/) {
    const TensorType& result = old_.type(op.results[0]);
    const Value input = in(Form::Stored, op.operands[0]).value;
    const int from_bits = bit_width(element(op.operands[0]));
    define(op.results, {regroup_bits(r_, input, from_bits, type_in(Form::Stored, result), bit_width(result.element))},
           Form::Stored);
  }

  void widen_op(const Op& op, ReducePrecision kind) {
    const ElementType type = element(op.results[0]);
    if (is_native(type)) return copy_in(Form::Wide, op);
    // A range that is no narrower than the type's own leaves its subnormals alone.
    if (kind.exponent_bits >= format_of(type).exponent_bits)
      kind.exponent_bits = format_of(ElementType::F32).exponent_bits;
    compute_wide(op, kind);
  }

  void widen_op(const Op& op, Check check) {
    const ElementType type = element(op.operands[0]);
    if (is_narrow_float(type)) check.bits_of = type;
    r_.make(check, all_in(check.bits_of ? Form::Stored : Form::Wide, op.operands), {}, {});
  }

  Rewriter& r_;
  const Function& old_;
  std::vector<Made> values_;  // By old value.
};

}  // namespace

Function widen_narrow(const Function& function) {
  return Rewriter::rebuild(
      function, [](const TensorType& type) { return type_in(Form::Stored, type); },
      [&](Rewriter& r, const Values& parameters) {
        return Widener(r, function).inline_region(function.body, parameters, Form::Stored);
      });
}

}  // namespace hotstart::passes
