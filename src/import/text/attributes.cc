#include <algorithm>
#include <utility>

#include "import/text/parser.h"
#include "import/text/shardings.h"
#include "import/text/structures.h"

namespace hotstart::import::text {
namespace {

std::string_view bytes_of(const Dims& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(int64_t)};
}

/// The length of the number that `text` starts with.
size_t number_length(std::string_view text) {
  size_t length = 1;
  for (; length < text.size(); ++length) {
    const bool is_sign_of_exponent = (text[length] == '+' || text[length] == '-') && (text[length - 1] | 0x20) == 'e';
    if (!is_word_character(text[length]) && !is_sign_of_exponent) break;
  }
  return length;
}

bool is_real_element(const Type& type) {
  return type.kind == Type::Kind::Element && !type.quantization && !is_complex(type.tensor.element);
}

}  // namespace

const Attribute* Parser::attribute_of(Scalar value) {
  if (value.type != ElementType::I64) return make({value});
  const Attribute*& slot = integers_[value.as<int64_t>()];
  if (!slot) slot = make({value});
  return slot;
}

const Attribute* Parser::attribute_of(std::string_view value) {
  const Attribute*& slot = strings_[value];
  if (!slot) slot = make({value});
  return slot;
}

const Attribute* Parser::attribute_of(const Dims& values) {
  if (const auto found = dims_.find(bytes_of(values)); found != dims_.end()) return found->second;
  const Attribute* made = make({values});
  dims_.emplace(bytes_of(std::get<Dims>(made->value)), made);
  return made;
}

const Attribute* Parser::attribute_of(const TensorType& type, Bytes bytes) {
  return make({syntax::Elements{intern({.tensor = type}), {std::make_shared<const Bytes>(std::move(bytes))}}});
}

const Attribute* Parser::opaque() {
  if (!opaque_) opaque_ = make({});
  return opaque_;
}

const Attribute* Parser::attribute() {
  switch (peek()) {
    case '"': return attribute_of(string_value());
    case '@': {
      std::string_view innermost = symbol_value();
      while (accept("::")) innermost = symbol_value();
      return attribute_of(innermost);
    }
    case '[': {
      const Nested nested(*this);
      syntax::List members;
      list('[', ']', [&] { members.push_back(attribute()); });
      return make({std::move(members)});
    }
    case '{': {
      const Nested nested(*this);
      return make({dictionary()});
    }
    case '(':  // The type of a function.
      skip_group();
      expect("->");
      peek() == '(' ? skip_group() : static_cast<void>(type());
      return opaque();
    case '#': return dialect_attribute();
    case '!': return make({type()});
    default: return is_digit(peek()) || peek() == '-' ? number() : keyword_attribute();
  }
}

const Attribute* Parser::keyword_attribute() {
  if (accept("true")) return attribute_of(Scalar::of(true));
  if (accept("false")) return attribute_of(Scalar::of(false));
  if (accept("unit")) return opaque();
  if (accept("array")) return array();
  if (rest().starts_with("dense") || rest().starts_with("sparse")) return literal().attribute;
  if (accept("loc") || accept("affine_map") || accept("strided")) {
    skip_group();
    return opaque();
  }
  if (!is_letter(peek())) fail("an attribute");
  return make({type()});
}

const Attribute* Parser::number() {
  // The type, which says how to read the digits, comes after them.
  Scanner digits = *this;
  const std::string_view spelling = rest().substr(0, number_length(rest()));
  advance(spelling.size());
  const char* const end = rest().data();
  ElementType element = spelling.find('.') == std::string_view::npos ? ElementType::I64 : ElementType::F64;
  if (accept(':')) {
    Type given{.kind = Type::Kind::Element};
    if (peek() == '!') fail("an integer or a float type");
    if (!element_type(given) || !is_real_element(given)) return opaque();
    element = given.tensor.element;
  }
  const Scanner start = digits;
  const Scalar value = read_scalar(digits, element);
  if (digits.rest().data() != end) start.fail(fmt::format("a value of type {}", name_of(element)));
  return attribute_of(value);
}

/// `<i64: 1, 2>`. Only i64 becomes Dims, so that a custom call gets the type that it was given.
const Attribute* Parser::array() {
  expect('<');
  const Scanner start = *this;
  if (accept("i64")) {
    scratch_.clear();
    if (!accept('>')) list(':', '>', [&] { scratch_.push_back(integer()); });
    return attribute_of(scratch_);
  }
  Type element{.kind = Type::Kind::Element};
  if (peek() == '!' || !element_type(element) || !is_real_element(element)) start.fail("an integer or a float type");
  const ElementType stored = element.tensor.element;
  Bytes bytes;
  if (!accept('>')) list(':', '>', [&] { read_element(*this, stored, bytes); });
  const TensorType tensor{stored, {std::ssize(bytes) / size_of(stored)}};
  return attribute_of(tensor, std::move(bytes));
}

const Attribute* Parser::dialect_attribute() {
  const Location start = location();
  const std::string_view spelling = name('#', "an attribute");
  const bool has_mnemonic = spelling.find('.') != std::string_view::npos;
  if (peek() != '<') {
    if (has_mnemonic || spelling.starts_with("#loc")) return opaque();
    return use_alias(attribute_aliases_, spelling, start);
  }
  if (spelling == "#stablehlo" || spelling == "#chlo" || spelling == "#stablehlo.result_accuracy_mode") {
    expect('<');
    if (!has_mnemonic) word("the kind of an enumerator");
    const std::string_view enumerator = word("an enumerator");
    expect('>');
    return attribute_of(enumerator);
  }
  const Nested nested(*this);
  if (const Structure* structure = find_structure(spelling)) {
    Dictionary fields;
    read_fields(*this, *structure, fields);
    check_distinct(fields, start);
    return make({std::move(fields)});
  }
  if (const Attribute* sharding = read_if_mesh_or_sharding(*this, spelling)) return sharding;
  skip_group();
  return opaque();
}

const Attribute* Parser::dims() {
  if (accept("array")) return array();
  if (rest().starts_with("dense")) return literal().attribute;
  scratch_.clear();
  list('[', ']', [&] { scratch_.push_back(integer()); });
  return attribute_of(scratch_);
}

Parser::Literal Parser::literal() {
  const Location start = location();
  if (accept("sparse")) unsupported(start, "a sparse constant");
  const bool is_resource = accept("dense_resource");
  if (!is_resource) expect("dense");
  // The type, which says how to read the elements, comes after them.
  Scanner contents = *this;
  skip_group();
  expect(':');
  const Location type_start = location();
  const Type* given = type();
  if (given->kind == Type::Kind::Other) return {opaque(), given};
  if (given->kind != Type::Kind::Tensor || contains(given->tensor.shape, kDynamicExtent)) {
    invalid(type_start, "expected a tensor type with a static shape, found {}", spell(*given));
  }
  if (!is_resource) return {make({syntax::Elements{given, read_literal(contents, given->tensor)}}), given};

  contents.expect('<');
  const std::string_view resource = contents.peek() == '"' ? contents.string() : contents.word("a resource");
  contents.expect('>');
  Attribute& unresolved = module_.attribute_pool.emplace_back(Attribute{syntax::Elements{given}});
  resource_uses_.push_back({resource, start, &std::get<syntax::Elements>(unresolved.value)});
  return {&unresolved, given};
}

Dictionary Parser::dictionary() {
  const Location start = location();
  Dictionary result;
  entries([&](std::string_view key) { result.push_back({key, attribute()}); },
          [&](std::string_view key) { result.push_back({key, opaque()}); });
  check_distinct(result, start);
  return result;
}

void Parser::op_attributes(Dictionary& out) {
  const auto read = [&](std::string_view key) {
    const Attribute* value = attribute();
    if (const auto* fields = std::get_if<Dictionary>(&value->value); fields && is_flattened(key)) {
      out.insert(out.end(), fields->begin(), fields->end());
    } else {
      out.push_back({key, value});
    }
  };
  entries(read, [&](std::string_view key) { out.push_back({key, opaque()}); });
}

void check_distinct(const Dictionary& attributes, Location location) {
  const auto refuse = [&](std::string_view name) {
    invalid(location, "the attribute '{}' is given twice", abbreviate(name));
  };
  constexpr size_t kFew = 24;
  if (attributes.size() <= kFew) {
    for (size_t i = 1; i < attributes.size(); ++i) {
      for (size_t j = 0; j < i; ++j) {
        if (attributes[i].name == attributes[j].name) refuse(attributes[i].name);
      }
    }
    return;
  }
  std::vector<std::string_view> names(attributes.size());
  std::ranges::transform(attributes, names.begin(), &syntax::NamedAttribute::name);
  std::ranges::sort(names);
  if (const auto twice = std::ranges::adjacent_find(names); twice != names.end()) refuse(*twice);
}

}  // namespace hotstart::import::text
