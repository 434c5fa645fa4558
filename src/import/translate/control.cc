// Control flow, calls, tuples and tokens.

#include <algorithm>
#include <array>

#include "import/translate/sort.h"

namespace hotstart::import::translation {
namespace {

Values call(Site& site) { return site.call(site.attributes().word("callee"), site.operands); }

/// CHLO's ops travel as composites. Our own versions are faster than their decompositions, and no less accurate.
Values composite(Site& site) {
  const Attributes attributes = site.attributes();
  const std::string_view name = attributes.word("name");
  if (name.starts_with("chlo.") && !site.operands.empty() && !site.operand_types[0]->quantization) {
    const ElementType element = site.b.element(site.operands[0]);
    const Attributes own = attributes.nested("composite_attributes");
    if (name == "chlo.top_k" && own.find("k") != nullptr && !is_complex(element)) return top_k(site, own.integer("k"));
    const Rule* rule = find_rule(name);
    const std::optional<ScalarOp> op =
        rule != nullptr && !name.starts_with("chlo.broadcast_") ? rule->scalar : std::nullopt;
    if (op && (is_complex(element) ? takes_complex(*op) : has_type(info(*op).types, element))) {
      return site.emit(graph::Elementwise{*op});
    }
  }
  return site.call(attributes.word("decomposition"), site.operands);
}

/// What is known of the parts of a loop's state that never change. A dimension may travel there.
KnownValues invariants_of(const Site& site) {
  KnownValues invariants(site.operands.size());
  const syntax::Region& body = site.op->regions[1];
  const auto is_leaf = [&](syntax::Value value) { return site.function.source.types[value.index]->members.empty(); };
  if (!site.function.module.is_polymorphic() || body.parameters.size() != invariants.size() ||
      body.results.size() != invariants.size() || !std::ranges::all_of(body.parameters, is_leaf)) {
    return invariants;
  }
  for (size_t i = 0; i < invariants.size(); ++i) {
    if (body.results[i] == body.parameters[i]) invariants[i] = site.function.known.of(site.operands[i]);
  }
  return invariants;
}

Values loop(Site& site) {
  Builder& b = site.b;
  const KnownValues invariants = invariants_of(site);
  const auto declared_part = [&](Values state) {
    state.resize(invariants.size());
    for (size_t i = 0; i < state.size(); ++i) {
      if (const std::optional<Dims>& elements = invariants[i]) site.function.known.assume(state[i], *elements);
    }
    return state;
  };
  const bool is_counted = site.function.module.draws_random_numbers();
  Values initial = site.operands;
  if (is_counted) initial.push_back(b.integer({ElementType::I64, {}}, 0));
  const Types carried = b.types(initial);
  Regions regions(2);
  for (size_t i = 0; i < 2; ++i) {
    regions[i] = b.region(carried, [&](const Values& state) {
      const Value counter = is_counted ? state.back() : Value();
      Values results = site.function.run_iteration(site.op->regions[i], declared_part(state), counter);
      if (is_counted && i == 1) results.push_back(b.apply(ScalarOp::Add, counter, 1));
      return results;
    });
  }
  return declared_part(b.add(graph::While{}, std::move(initial), carried, std::move(regions)));
}

/// Runs region `order[index]`, or the last in `order`.
Values branch(Site& site, Value index, const Dims& order) {
  Builder& b = site.b;
  if (order.empty()) site.origin.fail("expected at least one branch");
  site.origin.expect_type("operand 0", b.peek(index), {ElementType::I32, {}});
  // The branches that are not taken may be meant for other platforms, or for other shapes.
  if (const std::optional<Dims> known = site.function.known.of(index)) {
    const int64_t taken = known->front();
    return site.inline_region(taken >= 0 && taken < std::ssize(order) ? order[taken] : order.back(), {});
  }
  Regions regions(order.size());
  for (size_t i = 0; i < order.size(); ++i) regions[i] = site.region(order[i]);
  site.origin.expect_count("a branch's results", regions[0].results.size(), site.result_types.size());
  Types results = b.types(regions[0].results);
  return b.add(graph::Case{}, {index}, std::move(results), std::move(regions));
}

Values case_of(Site& site) { return branch(site, site.operands[0], range(0, std::ssize(site.op->regions))); }

Values if_else(Site& site) {
  site.origin.expect_type("the predicate", site.b.peek(site.operands[0]), {ElementType::Bool, {}});
  return branch(site, site.b.convert(site.operands[0], ElementType::I32), {1, 0});
}

Values get_tuple_element(Site& site) {
  site.origin.expect_count("operands", site.op->operands.size(), 1);
  return site.function.member(site.op->operands[0], site.attributes().integer("index"));
}

/// An integer scalar stays in sight, since it may be a shape or the counter of a loop.
Values barrier(Site& site) {
  Values results = site.operands;
  for (Value& value : results) {
    const bool is_index = site.b.rank(value) == 0 && !is_float(part_type(site.b.element(value)));
    if (!is_index) value = site.b.add_one(graph::Barrier{}, {value}, site.b.type(value));
  }
  return results;
}

/// Ops with effects keep their order without it.
Values token(Site& site) { return {site.b.integer(graph::token_type(), 0)}; }

constexpr int kAny = Rule::kAny;
constexpr auto kStored = Rule::Quantized::Stored;

constexpr auto kRules = std::to_array<Rule>({
    {"builtin.unrealized_conversion_cast", identity, kAny, kAny, 0, kStored},
    {"func.call", call, kAny, kAny, 0, kStored},
    {"stablehlo.after_all", token, kAny, 1},
    {"stablehlo.case", case_of, 1, kAny, kAny, kStored},
    {"stablehlo.composite", composite, kAny, kAny, kAny, kStored},
    {"stablehlo.create_token", token, 0, 1},
    {"stablehlo.get_tuple_element", get_tuple_element, Rule::kUnread, kAny, 0, kStored},
    {"stablehlo.if", if_else, 1, kAny, 2, kStored},
    {"stablehlo.optimization_barrier", barrier, kAny, kAny, 0, kStored},
    {"stablehlo.tuple", identity, kAny, kAny, 0, kStored},
    {"stablehlo.while", loop, kAny, kAny, 2, kStored},
});

}  // namespace

std::span<const Rule> control_rules() { return kRules; }

}  // namespace hotstart::import::translation
