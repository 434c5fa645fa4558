#include "runtime/folds.h"

#include "base/cpu.h"
#include "passes/rewriter.h"
#include "runtime/lowering.h"

namespace hotstart::runtime {

FoldFusion fusion_for(const Fold& fold, const CompileOptions& options) {
  using namespace graph;
  // The thread is in the middle of a run, which may flush subnormals.
  const ScopedSubnormals mode(Subnormals::Keep);
  Function model{.name = "fold", .parameters = std::vector<Parameter>(fold.terms)};
  for (int i = 0; i < fold.terms; ++i)
    model.body.parameters.push_back(model.add_value({fold.element, {fold.elements}}));
  const auto body = [&](passes::Rewriter& r, const Values& terms) {
    const ElementType wide = is_narrow_float(fold.element) ? ElementType::F32 : fold.element;
    Value total = r.cast(ScalarOp::Convert, terms[0], wide);
    for (const Value term : std::span(terms).subspan(1)) {
      total = r.apply(fold.op, {total, r.cast(ScalarOp::Convert, term, wide)});
    }
    return Values{r.cast(ScalarOp::Convert, total, fold.element)};
  };
  Module module;
  module.functions.push_back(passes::Rewriter::rebuild(model, [](const TensorType& type) { return type; }, body));
  const Function function = optimise_and_fuse(std::move(module), options);

  INVARIANT(function.body.ops.size() == 1 && function.body.ops[0].is<Fused>());
  const Op& launch = function.body.ops[0];
  FoldFusion made{launch.as<Fused>()->fusion};
  const Values& parameters = function.body.parameters;
  for (const Value input : launch.operands) {
    made.terms.push_back(static_cast<int>(std::ranges::find(parameters, input) - parameters.begin()));
  }
  return made;
}

}  // namespace hotstart::runtime
