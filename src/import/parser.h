#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "import/operation.h"
#include "import/scanner.h"

namespace hotstart::import {

using Types = std::vector<const TensorType*>;

/// A scanner that also reads types, attributes and locations. The types that it returns last as long as it does.
class Parser : public Scanner {
 public:
  using Scanner::Scanner;

  const TensorType* type();
  /// Appends one or more types, separated by commas.
  void types(Types& out);
  /// Appends the types of `(operands) -> results`.
  void function_type(Types& operands, Types& results);

  /// `[1, 2]`, `array<i64: 1, 2>` or `dense<[1, 2]> : tensor<2xi64>`.
  Dims dims();
  /// `dense<...> : type`.
  Elements elements();
  /// Passes the `: i64` that may follow a number in a dictionary.
  void skip_number_type();

  /// Reads `{name = value, flag}`. `read(name)` is called at each value, and returns false to have it skipped.
  template <class F>
  void dictionary(const F& read) {
    list('{', '}', [&] {
      const std::string_view key = peek() == '"' ? string() : word("the name of an attribute");
      if (accept('=') && !read(key)) skip_attribute();
    });
  }
  /// The same for the `<{...}>` of the generic form, if there is one.
  template <class F>
  void properties(const F& read) {
    if (!accept('<')) return;
    dictionary(read);
    expect('>');
  }
  /// Appends the value of the op attribute `key`, or returns false if it is one to skip.
  bool attribute(std::string_view key, std::vector<Attribute>& out);

  /// Passes a `loc(...)` if there is one. Returns the name that it gives, or the `#alias` that it consists of, or
  /// nothing.
  struct Origin {
    std::string_view name, alias;
  };
  Origin origin();

 private:
  [[noreturn]] void refuse_type();
  TensorType tensor_type();
  ElementType element_type();
  std::string_view name_attribute();
  void fields(std::vector<Attribute>& out);

  // A program spells few types many times.
  std::unordered_map<std::string_view, TensorType> types_by_spelling_;
};

}  // namespace hotstart::import
