#pragma once

#include <memory_resource>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "import/syntax.h"
#include "import/text/literal.h"
#include "import/text/scanner.h"

namespace hotstart::import::text {

using syntax::Attribute;
using syntax::Dictionary;
using syntax::Type;
using Types = std::vector<const Type*>;

/// Written out wherever they are used, a text's aliases take no more than this, and so many times the text's size.
constexpr size_t kFreeAliasBytes = size_t{1} << 22;
constexpr size_t kAliasBytesPerByte = 32;

/// As in the text, for messages.
std::string spell(const Type& type);

/// A scanner that also reads types, attributes and locations. What it makes belongs to the module.
class Parser : public Scanner {
 public:
  Parser(std::string_view text, uint32_t first_line, syntax::Module& module)
      : Scanner(text, first_line),
        module_(module),
        max_alias_bytes_(kFreeAliasBytes + kAliasBytesPerByte * text.size()) {}

  // In parser.cc.

  /// These two resolve escapes.
  std::string_view string_value() { return resolve_escapes(string()); }
  std::string_view symbol_value() { return resolve_escapes(symbol()); }

  /// Passes a `loc(...)` if there is one. Returns the name that it gives, or the `#alias` that it consists of, or
  /// nothing.
  struct Origin {
    std::string_view name, alias;
  };
  Origin origin();
  /// An alias of a location may be defined after its use, so this is for when the whole text has been read.
  std::string_view name_from(Origin origin);

  /// Reads what may stand around a module: `#name = attribute`, `!name = type` and `{-# resources #-}`.
  void definitions();
  /// Gives each `dense_resource` its elements, when the whole text has been read.
  void resolve_resources();

  // In types.cc.

  /// Equal types are one object.
  const Type* type();
  const Type* intern(Type type);
  /// Appends one or more types, separated by commas.
  void types(Types& out);
  /// Appends the types of `(operands) -> results`.
  void function_type(Types& operands, Types& results);
  /// Appends one type, or any number in parentheses.
  void result_types(Types& out);

  // In attributes.cc.

  const Attribute* attribute();
  const Attribute* attribute_of(Scalar value);
  const Attribute* attribute_of(int64_t value) { return attribute_of(Scalar::of(value)); }
  const Attribute* attribute_of(std::string_view value);
  const Attribute* attribute_of(const Dims& values);
  const Attribute* attribute_of(const TensorType& type, Bytes bytes);
  const Attribute* make(Attribute attribute) { return &module_.attribute_pool.emplace_back(std::move(attribute)); }
  const Attribute* opaque();

  /// `[1, 2]`, `array<i64: 1, 2>` or `dense<[1, 2]> : tensor<2xi64>`.
  const Attribute* dims();
  /// `dense<...> : type` or `dense_resource<name> : type`.
  struct Literal {
    const Attribute* attribute;
    const Type* type;
  };
  Literal literal();

  /// Reads `{name = value, flag}`. `read(name)` is called at each value, and `flag(name)` where there is none.
  template <class Read, class Flag>
  void entries(const Read& read, const Flag& flag) {
    list('{', '}', [&] {
      const std::string_view key = peek() == '"' ? string_value() : word("the name of an attribute");
      accept('=') ? read(key) : flag(key);
    });
  }
  Dictionary dictionary();
  /// Appends the entries of an op's dictionary, with its structures flat.
  void op_attributes(Dictionary& out);

 private:
  template <class T>
  struct Alias {
    const T* value;
    size_t depth, bytes;  // With the aliases inside it written out.
  };
  template <class T>
  using ByName = std::pmr::unordered_map<std::string_view, T>;

  /// Counts one more bracket around what is read while it lives.
  class Nested {
   public:
    explicit Nested(Parser& parser) : parser_(parser) {
      parser_.reach(1, parser_.location());
      ++parser_.depth_;
    }
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested() { --parser_.depth_; }

   private:
    Parser& parser_;
  };

  struct ResourceUse {
    std::string_view name;
    Location location;
    syntax::Elements* elements;
  };

  std::string_view resolve_escapes(std::string_view contents);
  /// Notes something `depth` brackets deeper than the scanner is.
  void reach(size_t depth, Location location);
  void write_out(size_t bytes, Location location);
  template <class T>
  const T* use_alias(const ByName<Alias<T>>& aliases, std::string_view name, Location location) {
    const auto found = aliases.find(name);
    if (found == aliases.end()) invalid(location, "the alias {} is not defined", abbreviate(name));
    reach(found->second.depth, location);
    write_out(found->second.bytes, location);
    return found->second.value;
  }
  void alias_definition();
  void resources();

  const Type* uncached_type();
  const Type* dialect_type();
  const Type* aggregate_type(Type::Kind kind);
  const Type* other_type(const Scanner& start);
  bool tensor_type(Type& out);
  void shape(Type& out, Location start);
  bool element_type(Type& out);
  bool quantized_type(Type& out);

  const Attribute* number();
  const Attribute* array();
  const Attribute* dialect_attribute();
  const Attribute* keyword_attribute();

  syntax::Module& module_;
  size_t depth_ = 0;
  size_t deepest_ = 0;  // Since the last alias began.
  size_t alias_bytes_ = 0;
  size_t max_alias_bytes_;

  std::pmr::monotonic_buffer_resource arena_;
  // A program spells few types and attributes many times.
  ByName<const Type*> types_by_spelling_{&arena_};
  std::unordered_map<std::string, const Type*> types_by_contents_;
  ByName<const Attribute*> strings_{&arena_}, dims_{&arena_};
  std::pmr::unordered_map<int64_t, const Attribute*> integers_{&arena_};
  const Attribute* opaque_ = nullptr;
  Dims scratch_;

  ByName<Alias<Type>> type_aliases_{&arena_};
  ByName<Alias<Attribute>> attribute_aliases_{&arena_};
  ByName<std::string_view> location_names_{&arena_};
  ByName<Scanner> resources_{&arena_};
  std::vector<ResourceUse> resource_uses_;
};

/// Throws if two of `attributes` have one name.
void check_distinct(const Dictionary& attributes, Location location);

}  // namespace hotstart::import::text
