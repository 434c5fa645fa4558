#include <algorithm>
#include <cctype>
#include <charconv>
#include <unordered_map>
#include <utility>

#include "base/source.h"
#include "kernel/opcode.h"
#include "kernel/program.h"
#include "kernel/text.h"
#include "kernel/verify.h"

namespace hotstart::kernel {
namespace {

/// The source for a GPU repeats a function's name at each call.
constexpr size_t kMaxWordBytes = 1024;

template <class T, class... Options>
std::optional<T> number(std::string_view word, Options... options) {
  T value{};
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value, options...);
  if (error != std::errc() || end != word.data() + word.size()) return std::nullopt;
  return value;
}

std::optional<uint64_t> literal_bits(std::string_view word, ElementType element) {
  if (word.starts_with("0x")) return number<uint64_t>(word.substr(2), 16);
  return with_type(element, [&]<class T>(T) -> std::optional<uint64_t> {
    const auto value = number<std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>>(word);
    if (!value) return std::nullopt;
    return Scalar::of(*value).bits;
  });
}

/// Tokens are words, single marks, the end of a line and, as an empty one, the end of the text.
class Lexer {
 public:
  Lexer(std::string_view text, uint32_t first_line) : rest_(without_byte_order_mark(text)), location_{first_line, 1} {
    next();
  }

  std::string_view peek() const { return token_; }
  Location location() const { return location_; }

  std::string_view next() {
    const std::string_view taken = token_;
    if (taken == "\n") {
      location_ = {location_.line + 1, 1};
    } else {
      location_.column += static_cast<uint32_t>(taken.size());
    }
    skip(rest_.find_first_not_of(" \t\r"));
    if (rest_.starts_with("//")) skip(rest_.find('\n'));
    size_t length = rest_.empty() ? 0 : 1;
    if (length > 0 && (is_word(rest_[0]) || rest_[0] == '%' || rest_[0] == '@')) {
      while (length < rest_.size() && is_word(rest_[length])) ++length;
    }
    if (length > kMaxWordBytes) invalid(location_, "this word is longer than the limit of {} bytes", kMaxWordBytes);
    token_ = rest_.substr(0, length);
    rest_.remove_prefix(length);
    return taken;
  }

  bool accept(std::string_view token) {
    if (token_ != token) return false;
    next();
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) expected(describe(token));
  }

  [[noreturn]] void expected(std::string_view what) const {
    invalid(location_, "expected {}, found {}", what, describe(token_));
  }

  void skip_lines() {
    while (accept("\n")) continue;
  }

 private:
  static bool is_word(char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '.' || c == '-' || c == '+';
  }

  static std::string describe(std::string_view token) {
    if (token.empty()) return "the end of the text";
    if (token == "\n") return "the end of the line";
    const auto first = static_cast<unsigned char>(token[0]);
    return std::isprint(first) != 0 ? fmt::format("'{}'", token) : fmt::format("the byte {:#04x}", first);
  }

  void skip(size_t count) {
    count = std::min(count, rest_.size());
    location_.column += static_cast<uint32_t>(count);
    rest_.remove_prefix(count);
  }

  std::string_view rest_;
  std::string_view token_;
  Location location_;
};

class Parser {
 public:
  Parser(std::string_view text, uint32_t first_line) : lexer_(text, first_line) {}

  Module parse(bool is_program) && {
    std::optional<uint32_t> entry;
    for (lexer_.skip_lines(); !lexer_.peek().empty(); lexer_.skip_lines()) {
      locations_.push_back(lexer_.location());
      const bool is_entry = lexer_.accept("entry");
      if (is_entry) {
        if (entry) invalid(locations_.back(), "a module has one entry, and @{} is it", module_.functions[*entry].name);
        entry = static_cast<uint32_t>(module_.functions.size());
      }
      parse_function(is_entry);
    }
    if (!entry) invalid(lexer_.location(), "no function is marked as the entry");
    module_.entry = *entry;
    resolve_callees();
    verify(module_, locations_);
    if (is_program) check_program(module_, locations_);
    return std::move(module_);
  }

 private:
  struct Name {
    std::string_view text;
    Location location;
  };
  using Definitions = std::vector<std::pair<Name, Value>>;

  Function& function() { return module_.functions.back(); }

  /// A list may go on in the next line.
  bool accept_comma() {
    if (!lexer_.accept(",")) return false;
    lexer_.skip_lines();
    return true;
  }

  Name name(char sigil, std::string_view what) {
    if (lexer_.peek().size() < 2 || lexer_.peek()[0] != sigil) lexer_.expected(what);
    const Location location = lexer_.location();
    return {lexer_.next().substr(1), location};
  }

  void parse_function(bool is_entry) {
    FunctionKind kind = FunctionKind::Host;
    if (lexer_.accept("kernel")) {
      kind = FunctionKind::Kernel;
    } else if (lexer_.accept("device")) {
      kind = FunctionKind::Device;
    } else if (!lexer_.accept("host")) {
      lexer_.expected("'host', 'kernel' or 'device'");
    }
    module_.functions.push_back({.name = std::string(name('@', "a function's name").text), .kind = kind});
    function().body = parse_block(0, is_entry);
  }

  Type parse_type() {
    const std::string_view word = lexer_.peek();
    const size_t cross = word.find('x');
    const std::optional<ElementType> element = element_type_named(word.substr(0, cross));
    const std::optional<uint16_t> lanes =
        cross == std::string_view::npos ? 1 : number<uint16_t>(word.substr(cross + 1));
    if (!element || !is_native(*element) || !lanes) lexer_.expected("a type");
    lexer_.next();
    return {*element, *lanes, lexer_.accept("*")};
  }

  /// "in f32[4, 8]"
  Type parse_binding() {
    Binding& binding = module_.bindings.emplace_back(Binding{.is_output = lexer_.next() == "out"});
    const std::optional<ElementType> element = element_type_named(lexer_.peek());
    if (!element || !is_native(*element)) lexer_.expected("an element type");
    lexer_.next();
    lexer_.expect("[");
    while (!lexer_.accept("]")) {
      if (!binding.dims.empty() && !lexer_.accept(",")) lexer_.expected("',' or ']'");
      binding.dims.push_back(parse_immediate(std::nullopt));
    }
    return Type::pointer_to(*element);
  }

  Definitions parse_definitions(bool may_bind = false) {
    Definitions definitions;
    if (!lexer_.peek().starts_with('%')) return definitions;
    do {
      const Name defined = name('%', "a value");
      lexer_.expect(":");
      const bool binds = may_bind && (lexer_.peek() == "in" || lexer_.peek() == "out");
      definitions.emplace_back(defined, function().add_value(binds ? parse_binding() : parse_type()));
    } while (accept_comma());
    return definitions;
  }

  Values bring_into_scope(const Definitions& definitions) {
    Values values;
    for (const auto& [defined, value] : definitions) {
      if (!values_.emplace(defined.text, value).second)
        invalid(defined.location, "%{} is already defined", defined.text);
      in_scope_.push_back(defined.text);
      values.push_back(value);
    }
    return values;
  }

  Values parse_uses() {
    Values values;
    if (!lexer_.peek().starts_with('%')) return values;
    do {
      const Name used = name('%', "a value");
      const auto found = values_.find(used.text);
      if (found == values_.end()) invalid(used.location, "%{} is not defined here", used.text);
      values.push_back(found->second);
    } while (accept_comma());
    return values;
  }

  Block parse_block(int depth, bool may_bind = false) {
    if (depth > kMaxTextNesting) invalid(lexer_.location(), "blocks nest deeper than {}", kMaxTextNesting);
    const size_t outer = in_scope_.size();
    Block block;
    if (lexer_.accept("(")) {
      block.parameters = bring_into_scope(parse_definitions(may_bind));
      lexer_.expect(")");
    }
    lexer_.expect("{");
    for (lexer_.skip_lines(); lexer_.peek() != "}" && lexer_.peek() != "yield"; lexer_.skip_lines()) {
      block.instructions.push_back(parse_instruction(depth));
      if (lexer_.peek() != "}") lexer_.expect("\n");
    }
    if (lexer_.accept("yield")) block.yields = parse_uses();
    lexer_.skip_lines();
    lexer_.expect("}");
    for (; in_scope_.size() > outer; in_scope_.pop_back()) values_.erase(in_scope_.back());
    return block;
  }

  int64_t parse_immediate(std::optional<ElementType> element) {
    if (!element) {
      const std::optional<int64_t> value = number<int64_t>(lexer_.peek());
      if (!value) lexer_.expected("an integer");
      lexer_.next();
      return *value;
    }
    const std::optional<uint64_t> bits = literal_bits(lexer_.peek(), *element);
    if (!bits) lexer_.expected(fmt::format("a value of type {}", name_of(*element)));
    lexer_.next();
    return static_cast<int64_t>(*bits);
  }

  Instruction parse_instruction(int depth) {
    locations_.push_back(lexer_.location());
    const Definitions results = parse_definitions();
    if (!results.empty()) lexer_.expect("=");
    const std::optional<Opcode> opcode = opcode_named(lexer_.peek());
    if (!opcode) lexer_.expected("an instruction");
    lexer_.next();
    Instruction instruction{.opcode = *opcode};
    if (opcode == Opcode::Call || opcode == Opcode::Launch) {
      instruction.immediates = {std::ssize(callees_)};
      callees_.push_back(name('@', "a function's name"));
    }
    instruction.operands = parse_uses();
    if (lexer_.accept("[")) {
      std::optional<ElementType> element;
      if (opcode == Opcode::Constant && !results.empty()) element = function().type(results[0].second).element;
      do {
        instruction.immediates.push_back(parse_immediate(element));
      } while (accept_comma());
      lexer_.expect("]");
    }
    while (lexer_.peek() == "(" || lexer_.peek() == "{") instruction.blocks.push_back(parse_block(depth + 1));
    instruction.results = bring_into_scope(results);
    return instruction;
  }

  void resolve_callees() {
    std::unordered_map<std::string_view, int64_t> indices;
    for (int64_t index = 0; const Function& each : module_.functions) indices.emplace(each.name, index++);
    for (Function& each : module_.functions) {
      walk(each.body, [&](Instruction& instruction) {
        if (instruction.opcode != Opcode::Call && instruction.opcode != Opcode::Launch) return;
        const Name callee = callees_[static_cast<size_t>(instruction.immediates[0])];
        const auto found = indices.find(callee.text);
        if (found == indices.end()) invalid(callee.location, "there is no function @{}", callee.text);
        instruction.immediates[0] = found->second;
      });
    }
  }

  Lexer lexer_;
  Module module_;
  std::vector<Location> locations_;
  std::vector<Name> callees_;  // A Call or a Launch holds an index into this until all functions are read.
  std::unordered_map<std::string_view, Value> values_;
  std::vector<std::string_view> in_scope_;
};

}  // namespace

Module parse(std::string_view text) { return Parser(text, 1).parse(false); }

Module parse_program(std::string_view text, uint32_t first_line) { return Parser(text, first_line).parse(true); }

bool looks_like_module(std::string_view text) {
  Lexer lexer(text, 1);
  lexer.skip_lines();
  return contains(std::initializer_list<std::string_view>{"entry", "host", "kernel", "device"}, lexer.peek());
}

}  // namespace hotstart::kernel
