// Locations, aliases and resources: what one part of a file defines and another refers to.

#include "import/text/parser.h"

#include <algorithm>
#include <map>
#include <utility>

namespace hotstart::import::text {

std::string_view Parser::resolve_escapes(std::string_view contents) {
  if (contents.find('\\') == std::string_view::npos) return contents;
  return module_.string_pool.emplace_back(unescape(contents));
}

Parser::Origin Parser::origin() {
  if (!accept("loc")) return {};
  Scanner inside = *this;
  skip_group();
  inside.expect('(');
  if (inside.peek() == '#') return {.alias = inside.name('#', "a location")};
  if (inside.peek() != '"') return {};
  const std::string_view text = inside.string();
  // With a line number, it is the name of a file.
  return inside.peek() == ':' ? Origin{} : Origin{.name = text.substr(0, syntax::kMaxNameBytes)};
}

std::string_view Parser::name_from(Origin origin) {
  if (origin.alias.empty()) return resolve_escapes(origin.name);
  const auto found = location_names_.find(origin.alias);
  return found == location_names_.end() ? std::string_view() : resolve_escapes(found->second);
}

void Parser::reach(size_t depth, Location location) {
  if (depth_ + depth > kMaxBrackets) invalid(location, "brackets nest deeper than the limit of {}", kMaxBrackets);
  deepest_ = std::max(deepest_, depth_ + depth);
}

void Parser::write_out(size_t bytes, Location location) {
  alias_bytes_ += bytes;
  if (alias_bytes_ <= max_alias_bytes_) return;
  invalid(location, "written out, the aliases take more than the limit of {} bytes", max_alias_bytes_);
}

void Parser::definitions() {
  while (peek() == '#' || peek() == '!' || rest().starts_with("{-#")) {
    peek() == '{' ? resources() : alias_definition();
  }
}

void Parser::alias_definition() {
  const Location start = location();
  const char sigil = peek();
  const std::string_view alias = name(sigil, "an alias");
  expect('=');
  if (sigil == '#' && rest().starts_with("loc(")) {
    if (const std::string_view given = origin().name; !given.empty()) location_names_[alias] = given;
    return;
  }
  deepest_ = 0;
  const Scanner first = *this;
  const size_t before = alias_bytes_;
  const auto define = [&](auto& aliases, const auto* value) {
    const size_t bytes = since(first).size() + alias_bytes_ - before;
    if (!aliases.insert({alias, {value, deepest_, bytes}}).second)
      invalid(start, "{} is already defined", abbreviate(alias));
  };
  sigil == '#' ? define(attribute_aliases_, attribute()) : define(type_aliases_, type());
}

/// `{-# dialect_resources: {builtin: {name: "0x..."}}, external_resources: {...} #-}`
void Parser::resources() {
  const auto key = [&] {
    const std::string_view name = peek() == '"' ? string() : word("the name of a resource");
    expect(':');
    return name;
  };
  expect("{-#");
  if (accept("#-}")) return;
  do {
    if (key() != "dialect_resources") {
      skip_group();
      continue;
    }
    list('{', '}', [&] {
      if (key() != "builtin") return skip_group();
      list('{', '}', [&] {
        const std::string_view name = key();
        resources_.insert_or_assign(name, static_cast<const Scanner&>(*this));
        string();
      });
    });
  } while (accept(','));
  expect("#-}");
}

void Parser::resolve_resources() {
  std::map<std::pair<std::string_view, ElementType>, graph::Constant> decoded;
  for (const ResourceUse& use : resource_uses_) {
    const auto found = resources_.find(use.name);
    if (found == resources_.end()) {
      invalid(use.location, "the elements of the resource '{}' are not in this file", abbreviate(use.name));
    }
    const TensorType& type = use.elements->type->tensor;
    graph::Constant& constant = decoded[{use.name, type.element}];
    if (!constant.bytes) {
      Scanner contents = found->second;
      constant = read_resource(contents, type);
    }
    if (std::ssize(*constant.bytes) != type.bytes()) {
      invalid(use.location, "expected {} bytes for {}, found {} in the resource '{}'", type.bytes(), to_string(type),
              constant.bytes->size(), abbreviate(use.name));
    }
    use.elements->constant = constant;
  }
}

}  // namespace hotstart::import::text
