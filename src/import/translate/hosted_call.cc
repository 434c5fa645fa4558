#include "import/translate/hosted_call.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "graph/custom_call.h"
#include "import/abbreviate.h"
#include "import/translate/ffi_attributes.h"
#include "import/translate/lapack_calls.h"

namespace hotstart::import::translation {
namespace {

constexpr int64_t kFfiVersion = 4;

const syntax::List& list_named(const Site& site, std::string_view name) {
  static const syntax::List kEmpty;
  const syntax::Attribute* attribute = site.attributes().find(name);
  if (attribute == nullptr) return kEmpty;
  const auto* list = std::get_if<syntax::List>(&attribute->value);
  if (list == nullptr) site.origin.fail("expected {} to be a list", name);
  return *list;
}

/// For each buffer, its dimensions in the order of its memory, from the outermost.
std::vector<Dims> layouts_of(const Site& site, std::string_view name, const std::vector<ffi::BufferType>& buffers) {
  const syntax::List& given = list_named(site, name);
  if (!given.empty() && given.size() < buffers.size()) site.origin.expect_count(name, given.size(), buffers.size());
  std::vector<Dims> layouts(buffers.size());
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Dims usual = range(0, buffers[i].tensor.rank());
    layouts[i] = usual;
    if (given.empty() || buffers[i].is_token) continue;
    const syntax::Dictionary entry{{name, given[i]}};
    layouts[i] = Attributes(entry, site.origin).dims(name);
    std::ranges::reverse(layouts[i]);
    if (!std::ranges::is_permutation(layouts[i], usual)) {
      site.origin.fail("expected entry {} of {} to order the dimensions of {}", i, name, to_string(buffers[i].tensor));
    }
  }
  return layouts;
}

/// The position among the leaves of `types` that a path through them and their tuples reaches.
uint32_t leaf_at(const Site& site, std::vector<const syntax::Type*> types, const Dims& path) {
  Leaves before;
  for (const int64_t step : path) {
    if (step < 0 || step >= std::ssize(types)) site.origin.fail("an alias names member {} of {}", step, types.size());
    for (int64_t i = 0; i < step; ++i) append_leaves(*types[i], site.origin.location, before);
    const syntax::Type* chosen = types[step];
    types = chosen->members;
  }
  if (!types.empty()) site.origin.fail("an alias names a whole tuple");
  return before.size();
}

std::vector<const syntax::Type*> types_of(const Site& site, const syntax::Values& values) {
  std::vector<const syntax::Type*> types(values.size());
  for (size_t i = 0; i < types.size(); ++i) types[i] = site.function.source.types[values[i].index];
  return types;
}

std::vector<graph::CustomCallSpec::Alias> aliases_of(const Site& site) {
  std::vector<graph::CustomCallSpec::Alias> aliases;
  for (const syntax::Attribute* entry : list_named(site, "output_operand_aliases")) {
    const auto* fields = std::get_if<syntax::Dictionary>(&entry->value);
    if (fields == nullptr) site.origin.fail("expected output_operand_aliases to hold aliases");
    const Attributes alias(*fields, site.origin);
    site.b.budget.spend_items((site.op->operands.size() + site.op->results.size()) / 16, site.origin.location);
    const Dims operand = joined({alias.integer("operand_index")}, alias.dims("operand_tuple_indices", {}));
    const Dims result = joined(Dims(site.op->results.size() == 1 ? 1 : 0), alias.dims("output_tuple_indices", {}));
    aliases.push_back({leaf_at(site, types_of(site, site.op->operands), operand),
                       leaf_at(site, types_of(site, site.op->results), result)});
  }
  return aliases;
}

/// XLA packs the elements of 2 and 4 bits, with the first one lowest.
int64_t per_byte(ElementType element) { return element == ElementType::Bool ? 1 : std::max(8 / bit_width(element), 1); }

TensorType stored_type(const TensorType& type, const Dims& layout) {
  const int64_t count = per_byte(type.element);
  if (count > 1) return {ElementType::U8, {ceil_div(type.elements(), count)}};
  TensorType stored = type;
  for (size_t i = 0; i < layout.size(); ++i) stored.shape[i] = type.shape[layout[i]];
  return stored;
}

Value to_stored(Builder& b, Value value, const Dims& layout) {
  const TensorType type = b.type(value);
  const int64_t count = per_byte(type.element);
  value = b.transpose(value, layout);
  if (count == 1) return value;
  const TensorType bytes = stored_type(type, layout);
  const Value spare = b.integer({type.element, {bytes.elements() * count - type.elements()}}, 0);
  const Value whole = b.concatenate({b.reshape(value, {type.elements()}), spare}, 0);
  return b.add_one(graph::Rebitcast{}, {b.reshape(whole, {bytes.elements(), count})}, bytes);
}

Value from_stored(Builder& b, Value value, const TensorType& type, const Dims& layout) {
  if (const int64_t count = per_byte(type.element); count > 1) {
    const int64_t bytes = b.extent(value, 0);
    value = b.reshape(b.add_one(graph::Rebitcast{}, {value}, {type.element, {bytes, count}}), {bytes * count});
    value = b.reshape(b.slice(value, 0, 0, type.elements()), stored_type({ElementType::U8, type.shape}, layout).shape);
  }
  Dims back(layout.size());
  for (size_t i = 0; i < layout.size(); ++i) back[layout[i]] = static_cast<int64_t>(i);
  return b.transpose(value, std::move(back));
}

ffi::CallSpec buffers_of(const Site& site) {
  ffi::CallSpec spec;
  spec.operands.resize(site.operands.size());
  spec.results.resize(site.result_types.size());
  for (size_t i = 0; i < spec.operands.size(); ++i) {
    spec.operands[i] = {site.b.type(site.operands[i]), is_token(*site.operand_types[i])};
  }
  for (size_t i = 0; i < spec.results.size(); ++i) {
    spec.results[i] = {site.static_result(i), is_token(*site.result_types[i])};
  }
  return spec;
}

/// What JAX says in `num_batch_dims`, if those dimensions are the same and the outermost in every buffer.
int64_t batch_rank_of(const Site& site, const ffi::CallSpec& spec, const std::vector<Dims>& operand_layouts,
                      const std::vector<Dims>& result_layouts) {
  const syntax::Attribute* notes = site.attributes().find("mhlo.frontend_attributes");
  const auto* fields = notes != nullptr ? std::get_if<syntax::Dictionary>(&notes->value) : nullptr;
  if (fields == nullptr || spec.operands.empty() || spec.results.empty()) return 0;
  const std::string_view text = Attributes(*fields, site.origin).word("num_batch_dims", "");
  int64_t rank = 0;
  std::from_chars(text.data(), text.data() + text.size(), rank);
  const auto all_fit = [&](const std::vector<ffi::BufferType>& buffers, const std::vector<Dims>& layouts) {
    for (size_t i = 0; i < buffers.size(); ++i) {
      const TensorType& type = buffers[i].tensor;
      if (buffers[i].is_token || per_byte(type.element) > 1 || type.rank() < rank) return false;
      for (int64_t d = 0; d < rank; ++d) {
        if (layouts[i][d] != d || type.shape[d] != spec.operands[0].tensor.shape[d]) return false;
      }
    }
    return true;
  };
  return rank > 0 && all_fit(spec.operands, operand_layouts) && all_fit(spec.results, result_layouts) ? rank : 0;
}

ffi::legacy::CallSpec legacy_spec(const Site& site, int64_t version) {
  if (version < 1 || version >= kFfiVersion) site.origin.fail("expected an api_version from 1 to 4, found {}", version);
  const syntax::Attribute* config = site.attributes().find("backend_config");
  if (config != nullptr && std::holds_alternative<syntax::Dictionary>(config->value)) {
    site.origin.fail("a dictionary in backend_config needs api_version = 4");
  }
  const std::vector<const syntax::Type*> results = types_of(site, site.op->results);
  return {static_cast<ffi::legacy::Convention>(version), std::string(site.attributes().word("backend_config", "")),
          results.size() != 1 || results[0]->kind == syntax::Type::Kind::Tuple};
}

}  // namespace

Values hosted_call(Site& site, std::string_view target) {
  const Attributes attributes = site.attributes();
  if (!attributes.words("called_computations").empty()) {
    site.origin.unsupported("@{} calls computations, which a registered target cannot do", abbreviate(target));
  }
  const ffi::CallSpec buffers = buffers_of(site);
  auto spec = std::make_shared<graph::CustomCallSpec>(graph::CustomCallSpec{std::string(target), aliases_of(site)});

  // JAX marks a call of the FFI by this attribute alone.
  const syntax::Attribute* config = attributes.find("mhlo.backend_config");
  if (const int64_t version = attributes.integer("api_version", 1); config != nullptr || version == kFfiVersion) {
    spec->convention =
        ffi::CallSpec{buffers.operands, buffers.results,
                      ffi_attributes(config ? config : attributes.find("backend_config"), site.origin, site.b.budget)};
  } else {
    spec->convention = legacy_spec(site, version);
  }

  const std::vector<Dims> operand_layouts = layouts_of(site, "operand_layouts", buffers.operands);
  const std::vector<Dims> result_layouts = layouts_of(site, "result_layouts", buffers.results);
  Values operands = site.operands;
  for (size_t i = 0; i < operands.size(); ++i) operands[i] = to_stored(site.b, operands[i], operand_layouts[i]);
  Types stored(result_layouts.size());
  for (size_t i = 0; i < stored.size(); ++i) stored[i] = stored_type(buffers.results[i].tensor, result_layouts[i]);

  const bool has_effect =
      attributes.flag("has_side_effect") || std::ranges::any_of(buffers.results, &ffi::BufferType::is_token);
  const auto* typed = std::get_if<ffi::CallSpec>(&spec->convention);
  if (typed != nullptr && !has_effect) spec->batch_rank = batch_rank_of(site, *typed, operand_layouts, result_layouts);
  const std::optional<Values> own = typed ? without_lapack(site.b, target, *typed, operands) : std::nullopt;
  Values results = own ? *own : site.b.add(graph::CustomCall{std::move(spec), has_effect}, std::move(operands), stored);
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] =
        from_stored(site.b, site.b.reshape(results[i], stored[i].shape), buffers.results[i].tensor, result_layouts[i]);
  }
  return results;
}

}  // namespace hotstart::import::translation
