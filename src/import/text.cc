#include "import/text.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>

#include "base/source.h"
#include "import/body_reader.h"
#include "import/module_builder.h"
#include "import/parser.h"

namespace hotstart::import {
namespace {

/// A function while it is being read.
struct Definition {
  graph::Function function;
  std::optional<std::string_view> name;
  bool is_public = true;
  std::vector<Argument> arguments;
  Types argument_types, result_types;  // As declared.
  Location return_location;
};

void check_types(const Definition& definition, std::string_view what, const graph::Values& values,
                 const Types& declared, Location location) {
  if (values.size() != declared.size()) {
    invalid(location, "expected the function's {} {}s, found {}", declared.size(), what, values.size());
  }
  for (size_t i = 0; i < values.size(); ++i) {
    const TensorType& found = definition.function.type(values[i]);
    if (found == *declared[i]) continue;
    invalid(location, "expected the function's {} {} to be {}, found {}", what, i, to_string(*declared[i]),
            to_string(found));
  }
}

/// Reads what surrounds the bodies of functions.
class ModuleReader {
 public:
  ModuleReader(std::string_view text, uint32_t first_line) : in_(text, first_line) {}

  graph::Module read() && {
    aliases();
    const Location start = in_.location();
    if (in_.accept("module") || in_.accept("builtin.module")) {
      pretty_module();
    } else if (in_.accept("\"builtin.module\"")) {
      generic_module();
    } else {
      for (; !in_.at_end(); aliases()) function();
    }
    aliases();
    if (!in_.at_end()) in_.fail("the end of the file");

    for (const AliasedName& use : aliased_names_) {
      module_.function(use.function).parameters[use.parameter].name = unescape(names_by_alias_[use.alias]);
    }
    return std::move(module_).finish(start);
  }

 private:
  /// A parameter whose location is an alias, which may be defined further down.
  struct AliasedName {
    uint32_t function;
    size_t parameter;
    std::string_view alias;
  };

  static bool skip(std::string_view /*key*/) { return false; }

  /// `#name = attribute`, and the `{-# metadata #-}` of a file.
  void aliases() {
    while (in_.peek() == '#') {
      const std::string_view alias = in_.name('#', "an alias");
      in_.expect('=');
      if (in_.rest().starts_with("loc(")) {
        if (const std::string_view name = in_.origin().name; !name.empty()) names_by_alias_[alias] = name;
      } else {
        in_.skip_attribute();
      }
    }
    if (in_.peek() == '!') unsupported(in_.location(), "a type alias");
    if (in_.rest().starts_with("{-#")) in_.skip_group();
  }

  void pretty_module() {
    if (in_.peek() == '@') in_.symbol();
    if (in_.accept("attributes")) in_.dictionary(skip);
    functions();
    in_.origin();
  }

  void generic_module() {
    generic_op(skip, [&] { functions(); });
  }

  /// `() <{attributes}> (region) {attributes} : () -> ()`
  template <class ReadAttribute, class ReadRegion>
  void generic_op(const ReadAttribute& attribute, const ReadRegion& region) {
    in_.expect('(');
    in_.expect(')');
    in_.properties(attribute);
    in_.expect('(');
    region();
    in_.expect(')');
    if (in_.peek() == '{') in_.dictionary(attribute);
    for (const std::string_view token : {":", "(", ")", "->", "(", ")"}) in_.expect(token);
    in_.origin();
  }

  void functions() {
    in_.expect('{');
    if (in_.peek() == '^') {
      in_.name('^', "a label");
      in_.expect(':');
    }
    while (!in_.accept('}')) function();
  }

  void function() {
    Definition definition{.function = {.location = in_.location()}};
    if (in_.accept("func.func")) {
      pretty_function(definition);
    } else if (in_.accept("\"func.func\"")) {
      generic_op([&](std::string_view key) { return function_attribute(key, definition); }, [&] { body(definition); });
    } else {
      refuse_other_op();
    }
    define(std::move(definition));
  }

  [[noreturn]] void refuse_other_op() {
    const Scanner start = in_;
    const std::string_view name = in_.peek() == '"' ? in_.string() : in_.word("'func.func'");
    if (name == "module" || name == "builtin.module") unsupported(start.location(), "a module inside another");
    if (name == "sdy.mesh") unsupported(start.location(), "the op sdy.mesh");
    start.fail("'func.func'");
  }

  void pretty_function(Definition& definition) {
    definition.is_public = in_.accept("public") || !(in_.accept("private") || in_.accept("nested"));
    definition.name = in_.symbol();
    in_.list('(', ')', [&] {
      if (in_.rest().starts_with("tensor")) unsupported(definition.function.location, "a function without a body");
      Argument argument = read_argument(in_);
      definition.function.parameters.push_back(in_.peek() == '{' ? parameter_attributes() : graph::Parameter{});
      argument.origin = in_.origin();
      definition.argument_types.push_back(argument.type);
      definition.arguments.push_back(argument);
    });
    if (in_.accept("->")) result_types(definition.result_types);
    if (in_.accept("attributes")) in_.dictionary(skip);
    body(definition);
    in_.origin();
  }

  void result_types(Types& types) {
    if (in_.peek() != '(') return types.push_back(in_.type());
    in_.list('(', ')', [&] {
      types.push_back(in_.type());
      if (in_.peek() == '{') in_.dictionary(skip);
    });
  }

  bool function_attribute(std::string_view key, Definition& definition) {
    if (key == "sym_name") {
      definition.name = in_.string();
    } else if (key == "sym_visibility") {
      definition.is_public = in_.string() == "public";
    } else if (key == "function_type") {
      in_.function_type(definition.argument_types, definition.result_types);
    } else if (key == "arg_attrs") {
      in_.list('[', ']', [&] { definition.function.parameters.push_back(parameter_attributes()); });
    } else {
      return false;
    }
    return true;
  }

  graph::Parameter parameter_attributes() {
    graph::Parameter parameter;
    in_.dictionary([&](std::string_view key) {
      if (key == "tf.aliasing_output") {
        const Scanner start = in_;
        const int64_t result = in_.integer();
        if (!std::in_range<uint32_t>(result)) start.fail("the index of a result");
        in_.skip_number_type();
        parameter.aliased_result = result;
        parameter.donated = true;
        return true;
      }
      if (key != "jax.buffer_donor" || !in_.accept("true")) return false;
      parameter.donated = true;
      return true;
    });
    return parameter;
  }

  void body(Definition& definition) {
    BodyReader reader(in_, module_, definition.function);
    definition.function.body = reader.region(definition.arguments);
    definition.return_location = reader.return_location();
  }

  void define(Definition definition) {
    graph::Function& function = definition.function;
    if (!definition.name) invalid(function.location, "func.func: expected the attribute 'sym_name'");
    check_types(definition, "argument", function.body.parameters, definition.argument_types, function.location);
    check_types(definition, "result", function.body.results, definition.result_types, definition.return_location);
    if (function.parameters.empty()) function.parameters.resize(definition.arguments.size());
    if (function.parameters.size() != definition.arguments.size()) {
      invalid(function.location, "expected attributes for the function's {} arguments, found {}",
              definition.arguments.size(), function.parameters.size());
    }
    const uint32_t index = module_.index_of(*definition.name, function.location);
    for (size_t i = 0; i < function.parameters.size(); ++i) {
      const Parser::Origin origin = definition.arguments[i].origin;
      function.parameters[i].name = unescape(origin.name);
      if (!origin.alias.empty()) aliased_names_.push_back({index, i, origin.alias});
    }
    module_.define(*definition.name, std::move(function), definition.is_public);
  }

  Parser in_;
  ModuleBuilder module_;
  std::unordered_map<std::string_view, std::string_view> names_by_alias_;
  std::vector<AliasedName> aliased_names_;
};

bool is_separator(std::string_view line) {
  constexpr std::string_view kBlanks = " \t\r\n";
  line.remove_prefix(std::min(line.find_first_not_of(kBlanks), line.size()));
  return line.substr(0, line.find_last_not_of(kBlanks) + 1) == "// -----";
}

}  // namespace

graph::Module read_text(std::string_view text, uint32_t first_line) {
  if (text.starts_with("ML\xEFR")) {
    throw Error(StatusCode::Unimplemented,
                "this is MLIR bytecode, which is not supported; save the program as text, as JAX's "
                "lower(...).as_text() gives it");
  }
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    invalid({first_line, 1}, "expected text in UTF-8, found UTF-16");
  }
  return ModuleReader(without_byte_order_mark(text), first_line).read();
}

std::vector<TextPart> split_text(std::string_view text) {
  const std::string_view content = without_byte_order_mark(text);
  std::vector<TextPart> parts;
  size_t part_start = 0;
  uint32_t first_line = 1;
  const auto end_part = [&](size_t end) {
    const std::string_view part = content.substr(part_start, end - part_start);
    if (!Scanner(part, first_line).at_end()) parts.push_back({part, first_line});
  };
  uint32_t line = 1;
  for (size_t start = 0; start < content.size(); ++line) {
    const size_t next = std::min(content.find('\n', start), content.size() - 1) + 1;
    if (is_separator(content.substr(start, next - start))) {
      end_part(start);
      part_start = next;
      first_line = line + 1;
    }
    start = next;
  }
  end_part(content.size());
  if (parts.empty()) parts.push_back({text});
  return parts;
}

}  // namespace hotstart::import
