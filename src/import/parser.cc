#include "import/parser.h"

#include <algorithm>
#include <utility>

#include "import/literal.h"

namespace hotstart::import {
namespace {

/// Whether `name` is spelled like one of MLIR's scalar types: f16, bf16, f8E5M2, i4, ui2, si32, index, complex.
bool is_scalar_type(std::string_view name) {
  const size_t width = name.find_first_of("0123456789");
  if (width == std::string_view::npos) return name == "complex" || name == "index";
  return contains(std::initializer_list<std::string_view>{"f", "bf", "tf", "i", "ui", "si"}, name.substr(0, width));
}

}  // namespace

const TensorType* Parser::type() {
  const std::string_view text = rest();
  if (!text.starts_with("tensor")) refuse_type();
  const std::string_view likely = text.substr(0, text.find('>') + 1);
  if (const auto found = types_by_spelling_.find(likely); found != types_by_spelling_.end()) {
    advance(likely.size());
    return &found->second;
  }
  const uint32_t line = location().line;
  TensorType parsed = tensor_type();
  // Lines are not counted above, so a type that spans several is kept under a key that no lookup begins with.
  const size_t first = location().line == line ? 0 : 1;
  const size_t end = text.size() - rest().size() + 1;
  expect('>');
  return &types_by_spelling_.try_emplace(text.substr(first, end - first), std::move(parsed)).first->second;
}

void Parser::refuse_type() {
  const Location start = location();
  if (peek() == '!') unsupported(start, "the type " + abbreviate(name('!', "a type")));
  if (accept("tuple")) unsupported(start, "the type tuple");
  fail("a tensor type");
}

/// Reads up to the closing '>'.
TensorType Parser::tensor_type() {
  const Location start = location();
  expect("tensor");
  expect('<');
  TensorType result;
  int64_t elements = 1;
  while (is_digit(peek())) {
    const int64_t extent = integer();
    if (result.rank() == kMaxRank) invalid(start, "this tensor has more dimensions than the limit of {}", kMaxRank);
    if (extent > kMaxElements / elements)
      invalid(start, "this tensor has more elements than the limit of {}", kMaxElements);
    elements *= std::max<int64_t>(extent, 1);
    result.shape.push_back(extent);
    expect('x');
  }
  if (peek() == '?' || peek() == '*') unsupported(location(), "a dynamic shape");
  result.element = element_type();
  if (peek() == ',') unsupported(location(), "a tensor type with an encoding");
  return result;
}

ElementType Parser::element_type() {
  const Scanner start = *this;
  if (peek() == '!') unsupported(start.location(), "the element type " + abbreviate(name('!', "an element type")));
  const std::string_view spelling = word("a dimension or an element type");
  if (const auto element = element_type_named(spelling)) return *element;
  // A name that runs into the end of the file is cut short, not foreign.
  if (!is_scalar_type(spelling) || at_end()) start.fail("an element type");
  unsupported(start.location(), "the element type " + abbreviate(spelling));
}

void Parser::types(Types& out) {
  do {
    out.push_back(type());
  } while (accept(','));
}

void Parser::function_type(Types& operands, Types& results) {
  list('(', ')', [&] { operands.push_back(type()); });
  expect("->");
  if (peek() != '(') return results.push_back(type());
  list('(', ')', [&] { results.push_back(type()); });
}

Dims Parser::dims() {
  Dims values;
  if (accept("array")) {
    expect('<');
    expect("i64");
    if (!accept('>')) list(':', '>', [&] { values.push_back(integer()); });
  } else if (rest().starts_with("dense")) {
    const Location start = location();
    const auto [tensor, constant] = elements();
    if (tensor->element != ElementType::I64 || tensor->rank() > 1 || tensor->elements() > kMaxRank) {
      invalid(start, "expected a list of at most {} i64, found {}", kMaxRank, to_string(*tensor));
    }
    values.resize(tensor->elements());
    for (size_t i = 0; i < values.size(); ++i) {
      std::memcpy(&values[i], &(*constant.bytes)[i * sizeof(int64_t) % constant.bytes->size()], sizeof(int64_t));
    }
  } else {
    list('[', ']', [&] { values.push_back(integer()); });
  }
  return values;
}

Elements Parser::elements() {
  const Location start = location();
  if (accept("dense_resource")) unsupported(start, "a dense_resource constant");
  if (accept("sparse")) unsupported(start, "a sparse constant");
  expect("dense");
  // The type, which says how to read the elements, comes after them.
  Scanner literal = *this;
  skip_group();
  expect(':');
  const TensorType* tensor = type();
  return {tensor, read_literal(literal, *tensor)};
}

void Parser::skip_number_type() {
  if (accept(':')) word("the type of the number");
}

/// `"name"`, `@name` or `#stablehlo<kind NAME>`.
std::string_view Parser::name_attribute() {
  if (peek() == '"') return string();
  if (peek() == '@') return symbol();
  name('#', "a string, a symbol or an enumerator");
  expect('<');
  std::string_view value = word("an enumerator");
  if (peek() != '>') value = word("an enumerator");
  expect('>');
  return value;
}

void Parser::fields(std::vector<Attribute>& out) {
  name('#', "dimension numbers");
  list('<', '>', [&] {
    const Scanner start = *this;
    const std::string_view key = word("a field of the dimension numbers");
    expect('=');
    if (attribute_kind(key) == Attribute::Kind::Fields || !attribute(key, out)) {
      start.fail("a field of the dimension numbers");
    }
  });
}

bool Parser::attribute(std::string_view key, std::vector<Attribute>& out) {
  const auto kind = attribute_kind(key);
  if (!kind) return false;
  switch (*kind) {
    case Attribute::Kind::Integer:
      out.push_back({key, integer()});
      skip_number_type();
      break;
    case Attribute::Kind::Unsigned:
      out.push_back({key, read_scalar(*this, ElementType::U64).bits});
      skip_number_type();
      break;
    case Attribute::Kind::Float:
      out.push_back({key, read_scalar(*this, ElementType::F64).as<double>()});
      skip_number_type();
      break;
    case Attribute::Kind::Name: out.push_back({key, name_attribute()}); break;
    case Attribute::Kind::Dims: out.push_back({key, dims()}); break;
    case Attribute::Kind::Elements: out.push_back({key, elements()}); break;
    case Attribute::Kind::Fields: fields(out); break;
  }
  return true;
}

Parser::Origin Parser::origin() {
  if (!accept("loc")) return {};
  Scanner inside = *this;
  skip_group();
  inside.expect('(');
  if (inside.peek() == '#') return {.alias = inside.name('#', "a location")};
  if (inside.peek() != '"') return {};
  const std::string_view text = inside.string();
  return inside.peek() == ':' ? Origin{} : Origin{.name = text};  // With a line number, it is the name of a file.
}

}  // namespace hotstart::import
