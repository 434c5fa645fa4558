#include "import/text/text.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>

#include "base/source.h"
#include "import/text/body_reader.h"
#include "import/text/parser.h"
#include "import/text/shardings.h"

namespace hotstart::import {
namespace text {
namespace {

/// A function while it is being read.
struct Definition {
  syntax::Function function;
  std::optional<std::string_view> name;
  bool has_body = false;
  std::vector<Argument> arguments;
  Types argument_types;  // As declared.
  Location return_location;
};

void check_types(const syntax::Function& function, std::string_view what, const syntax::Values& values,
                 const Types& declared, Location location) {
  if (values.size() != declared.size()) {
    invalid(location, "expected the function's {} {}s, found {}", declared.size(), what, values.size());
  }
  for (size_t i = 0; i < values.size(); ++i) {
    const Type* found = function.types[values[i].index];
    if (found == declared[i]) continue;
    invalid(location, "expected the function's {} {} to be {}, found {}", what, i, spell(*declared[i]), spell(*found));
  }
}

/// Reads what surrounds the bodies of functions.
class ModuleReader {
 public:
  ModuleReader(std::string_view text, uint32_t first_line) : in_(text, first_line, module_) {
    module_.bytes = text.size();
  }

  syntax::Module read() && {
    in_.definitions();
    module_.location = in_.location();
    if (in_.accept("module") || in_.accept("builtin.module")) {
      pretty_module();
    } else if (in_.accept("\"builtin.module\"")) {
      generic_module();
    } else {
      for (; !in_.at_end(); in_.definitions()) member();
    }
    in_.definitions();
    if (!in_.at_end()) in_.fail("the end of the file");

    in_.resolve_resources();
    auto origin = parameter_origins_.begin();
    for (syntax::Function& function : module_.functions) {
      for (syntax::Parameter& parameter : function.parameters) parameter.name = in_.name_from(*origin++);
    }
    return std::move(module_);
  }

 private:
  void pretty_module() {
    if (in_.peek() == '@') module_.name = in_.symbol_value();
    if (in_.accept("attributes")) module_.attributes = in_.dictionary();
    members();
    in_.origin();
  }

  void generic_module() {
    const auto attribute = [&](std::string_view key) {
      if (key == "sym_name") {
        module_.name = in_.string_value();
      } else {
        module_.attributes.push_back({key, in_.attribute()});
      }
    };
    generic_op(attribute, [&] { members(); });
  }

  /// `() <{attributes}> (region) {attributes} : () -> ()`
  template <class ReadAttribute, class ReadRegion>
  void generic_op(const ReadAttribute& attribute, const ReadRegion& region) {
    const auto attributes = [&] { in_.entries(attribute, [](std::string_view /*flag*/) {}); };
    in_.expect('(');
    in_.expect(')');
    if (in_.accept('<')) {
      attributes();
      in_.expect('>');
    }
    if (in_.accept('(')) {
      region();
      in_.expect(')');
    }
    if (in_.peek() == '{') attributes();
    for (const std::string_view token : {":", "(", ")", "->", "(", ")"}) in_.expect(token);
    in_.origin();
  }

  void members() {
    in_.expect('{');
    if (in_.peek() == '^') {
      in_.name('^', "a label");
      in_.expect(':');
    }
    while (!in_.accept('}')) member();
  }

  void member() {
    Definition definition{.function = {.location = in_.location()}};
    if (in_.accept("func.func")) {
      pretty_function(definition);
    } else if (in_.accept("\"func.func\"")) {
      generic_op([&](std::string_view key) { function_attribute(key, definition); }, [&] { generic_body(definition); });
    } else {
      return mesh();
    }
    if (!definition.name) invalid(definition.function.location, "func.func: expected the attribute 'sym_name'");
    definition.function.name = *definition.name;
    if (definition.has_body) define(std::move(definition));
  }

  void mesh() {
    const Scanner start = in_;
    const bool is_generic = in_.peek() == '"';
    const std::string_view name = is_generic ? in_.string() : in_.word("'func.func'");
    if (name == "module" || name == "builtin.module") unsupported(start.location(), "a module inside another");
    if (name != "sdy.mesh") start.fail("'func.func'");
    syntax::NamedAttribute& mesh = module_.meshes.emplace_back(syntax::NamedAttribute{{}, in_.opaque()});
    const auto attribute = [&](std::string_view key) {
      if (key == "sym_name") return void(mesh.name = in_.string_value());
      const Attribute* value = in_.attribute();
      if (key == "mesh") mesh.value = value;
    };
    if (is_generic) return generic_op(attribute, [] {});
    mesh.name = in_.symbol_value();
    in_.expect('=');
    mesh.value = read_mesh(in_);
    if (in_.peek() == '{') in_.skip_group();
    in_.origin();
  }

  Dictionary optional_dictionary() { return in_.peek() == '{' ? in_.dictionary() : Dictionary(); }

  void pretty_function(Definition& definition) {
    syntax::Function& function = definition.function;
    function.is_public = in_.accept("public") || !(in_.accept("private") || in_.accept("nested"));
    definition.name = in_.symbol_value();
    bool has_names = true;  // A function without a body gives only the types of its arguments.
    in_.list('(', ')', [&] {
      if (definition.arguments.empty()) has_names = function.is_public || in_.peek() == '%';
      Argument argument = has_names ? read_argument(in_) : Argument{.type = in_.type()};
      function.parameters.push_back({.attributes = optional_dictionary()});
      argument.origin = in_.origin();
      definition.argument_types.push_back(argument.type);
      definition.arguments.push_back(argument);
    });
    if (in_.accept("->")) results(function);
    if (in_.accept("attributes")) in_.dictionary();
    if (has_names && (in_.peek() == '{' || function.is_public || !definition.arguments.empty())) body(definition);
    in_.origin();
  }

  void results(syntax::Function& function) {
    if (in_.peek() != '(') return function.result_types.push_back(in_.type());
    in_.list('(', ')', [&] {
      function.result_types.push_back(in_.type());
      function.result_attributes.push_back(optional_dictionary());
    });
  }

  void function_attribute(std::string_view key, Definition& definition) {
    syntax::Function& function = definition.function;
    if (key == "sym_name") {
      definition.name = in_.string_value();
    } else if (key == "sym_visibility") {
      function.is_public = in_.string() == "public";
    } else if (key == "function_type") {
      in_.function_type(definition.argument_types, function.result_types);
    } else if (key == "arg_attrs") {
      in_.list('[', ']', [&] { function.parameters.push_back({.attributes = in_.dictionary()}); });
    } else if (key == "res_attrs") {
      in_.list('[', ']', [&] { function.result_attributes.push_back(in_.dictionary()); });
    } else {
      in_.attribute();
    }
  }

  void generic_body(Definition& definition) {
    if (Scanner ahead = in_; ahead.accept('{') && ahead.accept('}')) return in_.skip_group();
    body(definition);
  }

  void body(Definition& definition) {
    BodyReader reader(in_, definition.function);
    definition.function.body = reader.region(definition.arguments);
    definition.return_location = reader.return_location();
    definition.has_body = true;
  }

  void define(Definition definition) {
    syntax::Function& function = definition.function;
    check_types(function, "argument", function.body.parameters, definition.argument_types, function.location);
    check_types(function, "result", function.body.results, function.result_types, definition.return_location);
    if (function.parameters.empty()) function.parameters.resize(definition.arguments.size());
    if (function.parameters.size() != definition.arguments.size()) {
      invalid(function.location, "expected attributes for the function's {} arguments, found {}",
              definition.arguments.size(), function.parameters.size());
    }
    if (!function.result_attributes.empty() && function.result_attributes.size() != function.result_types.size()) {
      invalid(function.location, "expected attributes for the function's {} results, found {}",
              function.result_types.size(), function.result_attributes.size());
    }
    if (const auto [first, is_new] = lines_by_name_.try_emplace(function.name, function.location.line); !is_new) {
      invalid(function.location, "the function @{} is already defined on line {}", abbreviate(function.name),
              first->second);
    }
    for (const Argument& argument : definition.arguments) parameter_origins_.push_back(argument.origin);
    module_.functions.push_back(std::move(function));
  }

  syntax::Module module_;
  Parser in_;
  std::unordered_map<std::string_view, uint32_t> lines_by_name_;
  std::vector<Parser::Origin> parameter_origins_;  // For all functions, in order.
};

bool is_separator(std::string_view line) {
  constexpr std::string_view kBlanks = " \t\r\n";
  line.remove_prefix(std::min(line.find_first_not_of(kBlanks), line.size()));
  return line.starts_with("//") && line.substr(0, line.find_last_not_of(kBlanks) + 1).ends_with("// -----");
}

}  // namespace
}  // namespace text

syntax::Module read_text(std::string_view text, uint32_t first_line) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    invalid({first_line, 1}, "expected text in UTF-8, found UTF-16");
  }
  return text::ModuleReader(without_byte_order_mark(text), first_line).read();
}

std::vector<TextPart> split_text(std::string_view text) {
  const std::string_view content = without_byte_order_mark(text);
  std::vector<TextPart> parts;
  size_t part_start = 0;
  uint32_t first_line = 1;
  const auto end_part = [&](size_t end) {
    const std::string_view part = content.substr(part_start, end - part_start);
    if (!text::Scanner(part, first_line).at_end()) parts.push_back({part, first_line});
  };
  uint32_t line = 1;
  for (size_t start = 0; start < content.size(); ++line) {
    const size_t next = std::min(content.find('\n', start), content.size() - 1) + 1;
    if (text::is_separator(content.substr(start, next - start))) {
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
