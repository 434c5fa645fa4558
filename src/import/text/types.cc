#include <algorithm>
#include <array>
#include <utility>

#include "base/check_shape.h"
#include "import/text/parser.h"

namespace hotstart::import::text {
namespace {

using Kind = Type::Kind;

/// Whether `name` is spelled like one of MLIR's scalar types: f80, tf32, i3, si128.
bool is_scalar_type(std::string_view name) {
  const size_t width = name.find_first_of("0123456789");
  if (width == std::string_view::npos) return false;
  return contains(std::initializer_list<std::string_view>{"f", "bf", "tf", "i", "ui", "si"}, name.substr(0, width));
}

std::optional<ElementType> real_type_named(std::string_view name) {
  if (name == "index") return ElementType::I64;
  return element_type_named(name.starts_with("si") ? name.substr(1) : name);
}

/// `text` up to the '>' that closes its first '<', or nothing if a line ends first or that is far off.
std::string_view bracketed_prefix(std::string_view text) {
  constexpr size_t kMaxLength = 256;  // A '<' in a string has no partner, and the line may be the whole program.
  text = text.substr(0, kMaxLength);
  int open = 0;
  for (size_t i = 0; i < text.size() && text[i] != '\n'; ++i) {
    if (text[i] == '<') ++open;
    if (text[i] != '>') continue;
    --open;
    if (open <= 0) return text.substr(0, i + 1);
  }
  return {};
}

template <class T>
void append_bytes(std::string& key, const T& value) {
  key.append(reinterpret_cast<const char*>(&value), sizeof(T));  // NOLINT(bugprone-sizeof-expression)
}

template <class T>
void append_bytes(std::string& key, const std::vector<T>& values) {
  append_bytes(key, values.size());
  for (const T& value : values) append_bytes(key, value);
}

/// Equal for equal types, given that their members are interned.
std::string key_of(const Type& type) {
  std::string key{static_cast<char>(type.kind), static_cast<char>(type.tensor.element), type.quantization ? 'q' : ' '};
  append_bytes(key, type.tensor.shape);
  append_bytes(key, type.members);
  if (const auto& quantization = type.quantization) {
    append_bytes(key, quantization->expressed);
    append_bytes(key, std::array{quantization->min, quantization->max, quantization->dimension.value_or(-1)});
    append_bytes(key, quantization->scales);
    append_bytes(key, quantization->zero_points);
  }
  return key.append(type.name);
}

std::string spell_element(const Type& type) {
  const std::string_view stored = name_of(type.tensor.element);
  const auto& quantization = type.quantization;
  if (!quantization) return std::string(type.name.empty() ? stored : type.name);
  const std::string first = fmt::format("{}:{}", quantization->scales[0], quantization->zero_points[0]);
  const std::string parameters =
      quantization->dimension ? fmt::format(":{}, {{{}, ...}}", *quantization->dimension, first) : ", " + first;
  return fmt::format("!quant.uniform<{}:{}{}>", stored, name_of(quantization->expressed), parameters);
}

void spell(const Type& type, std::string& out) {
  constexpr size_t kEnough = 200;
  switch (type.kind) {
    case Kind::Tensor:
    case Kind::Unranked:
      out += type.kind == Kind::Tensor ? "tensor<" : "tensor<*x";
      for (const int64_t extent : type.tensor.shape)
        out += extent == kDynamicExtent ? "?x" : fmt::format("{}x", extent);
      out += spell_element(type) + '>';
      return;
    case Kind::Element: out += spell_element(type); return;
    case Kind::Token: out += "!stablehlo.token"; return;
    case Kind::Other: out += abbreviate(type.name); return;
    case Kind::Tuple:
    case Kind::Future:
      out += type.kind == Kind::Tuple ? "tuple<" : "!stablehlo.future<";
      for (size_t i = 0; i < type.members.size(); ++i) {
        if (i > 0) out += ", ";
        if (out.size() > kEnough) {
          out += "...";
          break;
        }
        spell(*type.members[i], out);
      }
      out += '>';
  }
}

}  // namespace

std::string spell(const Type& type) {
  std::string text;
  spell(type, text);
  return text;
}

const Type* Parser::intern(Type type) {
  const Type*& slot = types_by_contents_[key_of(type)];
  if (!slot) slot = &module_.type_pool.emplace_back(std::move(type));
  return slot;
}

const Type* Parser::type() {
  if (!rest().starts_with("tensor<")) return uncached_type();
  const std::string_view spelling = bracketed_prefix(rest());
  if (const auto found = types_by_spelling_.find(spelling); found != types_by_spelling_.end()) {
    advance(spelling.size());
    return found->second;
  }
  const Scanner start = *this;
  const Type* parsed = uncached_type();
  if (since(start) == spelling) types_by_spelling_.emplace(spelling, parsed);
  return parsed;
}

const Type* Parser::uncached_type() {
  const Scanner start = *this;
  if (peek() == '!') return dialect_type();
  if (accept("tuple")) return aggregate_type(Kind::Tuple);
  if (accept("none") || accept("vector")) return other_type(start);
  if (accept("tf32")) return intern({.kind = Kind::Element, .name = "tf32"});

  Type result;
  if (accept("tensor") || accept("memref")) {
    const Scanner brackets = *this;
    if (tensor_type(result)) return intern(std::move(result));
    static_cast<Scanner&>(*this) = brackets;
    return other_type(start);
  }
  const std::string_view spelling = Scanner(start).word("a tensor type");
  if (spelling != "complex" && spelling != "index" && !is_scalar_type(spelling)) fail("a tensor type");
  result.kind = Kind::Element;
  return element_type(result) ? intern(std::move(result)) : other_type(start);
}

/// A type that began at `start`, of which only the brackets, if it has any, are left to pass.
const Type* Parser::other_type(const Scanner& start) {
  if (peek() == '<') skip_group();
  return intern({.kind = Kind::Other, .name = since(start)});
}

const Type* Parser::dialect_type() {
  const Scanner start = *this;
  const std::string_view spelling = name('!', "a type");
  if (spelling == "!stablehlo.token") return intern({.kind = Kind::Token});
  if (spelling == "!stablehlo.future") return aggregate_type(Kind::Future);
  if (spelling == "!quant.uniform") {
    const Scanner brackets = *this;
    if (Type result{.kind = Kind::Element}; quantized_type(result)) return intern(std::move(result));
    static_cast<Scanner&>(*this) = brackets;
  }
  if (peek() == '<' || spelling.find('.') != std::string_view::npos) return other_type(start);
  return use_alias(type_aliases_, spelling, start.location());
}

const Type* Parser::aggregate_type(Kind kind) {
  const Nested nested(*this);
  Type result{.kind = kind};
  list('<', '>', [&] { result.members.push_back(type()); });
  return intern(std::move(result));
}

/// Reads the `<...>`. Stops short, and returns false, if the elements are of a type that has no ElementType.
bool Parser::tensor_type(Type& out) {
  const Location start = location();
  expect('<');
  shape(out, start);
  if (!element_type(out)) return false;
  if (accept(',')) {  // An encoding, such as the bounds of dynamic extents, says nothing about values.
    const Nested nested(*this);
    attribute();
  }
  expect('>');
  return true;
}

void Parser::shape(Type& out, Location start) {
  if (accept('*')) {
    out.kind = Kind::Unranked;
    return expect('x');
  }
  while (is_digit(peek()) || peek() == '?') {
    const int64_t extent = accept('?') ? kDynamicExtent : integer();
    if (out.tensor.rank() == kMaxRank) invalid(start, "this tensor has more dimensions than the limit of {}", kMaxRank);
    out.tensor.shape.push_back(extent);
    expect('x');
  }
  if (has_too_many_elements(out.tensor.shape)) {
    invalid(start, "this tensor has more elements than the limit of {}", kMaxElements);
  }
}

/// False if the type is valid but has no ElementType.
bool Parser::element_type(Type& out) {
  const Scanner start = *this;
  // Each tensor around it would read its members again.
  if (rest().starts_with("!stablehlo.future")) return false;
  if (peek() == '!') {
    const Nested nested(*this);
    const Type& element = *dialect_type();
    out.tensor.element = element.tensor.element;
    out.quantization = element.quantization;
    return element.kind == Kind::Element && element.name.empty();
  }
  const bool is_complex = accept("complex");
  if (is_complex) expect('<');
  const std::string_view spelling = word("a dimension or an element type");
  const std::optional<ElementType> real = real_type_named(spelling);
  // A name that runs into the end of the file is cut short, not foreign.
  if (!real && (!is_scalar_type(spelling) || at_end())) start.fail("an element type");
  if (is_complex) expect('>');
  if (!real || (is_complex && real != ElementType::F32 && real != ElementType::F64)) return false;
  out.tensor.element = is_complex ? complex_type(*real) : *real;
  return true;
}

/// `<i8<-127:127>:f32, scale:zero>` or `<u8:f32:dimension, {scale:zero, ...}>`. Stops short, and returns false, at
/// other storage types and at scales for each block.
bool Parser::quantized_type(Type& out) {
  expect('<');
  const std::string_view storage = word("an integer type");
  const bool is_short = storage.size() > 1 && storage[0] == 'u' && is_digit(storage[1]);
  const auto stored = is_short ? element_type_named(fmt::format("ui{}", storage.substr(1))) : real_type_named(storage);
  if (!stored || !is_integer(*stored) || bit_width(*stored) > 32) return false;
  out.tensor.element = *stored;

  const int64_t values = int64_t{1} << bit_width(*stored);
  const int64_t lowest = is_signed(*stored) ? -values / 2 : 0;
  syntax::Quantization quantization{.min = lowest, .max = lowest + values - 1};
  const auto stored_value = [&] {
    const Scanner start = *this;
    const int64_t value = integer();
    if (value < lowest || value >= lowest + values) start.fail(fmt::format("a value of type {}", name_of(*stored)));
    return value;
  };
  if (accept('<')) {
    quantization.min = stored_value();
    expect(':');
    const Scanner start = *this;
    quantization.max = stored_value();
    if (quantization.max <= quantization.min) start.fail("a maximum above the minimum");
    expect('>');
  }

  expect(':');
  const Scanner expressed_start = *this;
  const auto expressed = element_type_named(word("a float type"));
  if (!expressed || !is_float(*expressed)) expressed_start.fail("a float type");
  quantization.expressed = *expressed;
  if (accept(':')) {
    if (peek() == '{') return false;
    if (!is_digit(peek())) fail("a dimension");
    quantization.dimension = integer();
  }

  expect(',');
  const auto scale_and_zero = [&] {
    quantization.scales.push_back(read_scalar(*this, ElementType::F64).as<double>());
    quantization.zero_points.push_back(accept(':') ? integer() : 0);
  };
  if (quantization.dimension) {
    expect('{');
    do {
      scale_and_zero();
    } while (accept(','));
    expect('}');
  } else {
    scale_and_zero();
  }
  expect('>');
  out.quantization = std::move(quantization);
  return true;
}

void Parser::types(Types& out) {
  do {
    out.push_back(type());
  } while (accept(','));
}

void Parser::function_type(Types& operands, Types& results) {
  list('(', ')', [&] { operands.push_back(type()); });
  expect("->");
  result_types(results);
}

void Parser::result_types(Types& out) {
  if (peek() != '(') return out.push_back(type());
  list('(', ')', [&] { out.push_back(type()); });
}

}  // namespace hotstart::import::text
