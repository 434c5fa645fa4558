#include "import/body_reader.h"

#include <charconv>
#include <utility>

#include "import/translate.h"

namespace hotstart::import {

Argument read_argument(Parser& in) {
  Argument argument{.location = in.location()};
  argument.name = in.name('%', "an argument such as %arg0");
  in.expect(':');
  argument.type = in.type();
  return argument;
}

size_t BodyReader::NameHash::operator()(std::string_view name) const {
  const char* const last = name.data() + name.size();
  size_t number = 0;
  const auto [end, error] = std::from_chars(name.data() + 1, last, number);
  return error == std::errc() && end == last ? number : std::hash<std::string_view>()(name);
}

graph::Region BodyReader::region(std::vector<Argument>& arguments) {
  if (depth_ > graph::kMaxNesting) {
    invalid(in_.location(), "regions nest deeper than the limit of {}", graph::kMaxNesting);
  }
  in_.expect('{');
  if (arguments.empty() && in_.peek() == '^') {
    in_.name('^', "a label");
    if (in_.peek() == '(') {
      in_.list('(', ')', [&] {
        arguments.push_back(read_argument(in_));
        arguments.back().origin = in_.origin();
      });
    }
    in_.expect(':');
  }

  graph::Region result;
  const size_t outer_names = names_in_scope_.size();
  for (const Argument& argument : arguments) {
    const graph::Value value = function_.add_value(*argument.type);
    result.parameters.push_back(value);
    bind(argument.name, argument.location, {&value, 1});
  }
  if (++depth_ > statements_.size()) statements_.emplace_back();
  while (!statement(result)) {
  }
  in_.expect('}');
  // Nothing follows a function's body, so its names need not be removed.
  if (--depth_ == 0) return result;
  for (; names_in_scope_.size() > outer_names; names_in_scope_.pop_back()) bindings_.erase(names_in_scope_.back());
  return result;
}

void BodyReader::bind(std::string_view name, Location location, std::span<const graph::Value> values) {
  const Binding binding{static_cast<uint32_t>(named_values_.size()), static_cast<uint32_t>(values.size())};
  if (!bindings_.try_emplace(name, binding).second) invalid(location, "{} is already defined", abbreviate(name));
  names_in_scope_.push_back(name);
  for (const graph::Value value : values) named_values_.push_back(value);
}

void BodyReader::bind_results(const Statement& op) {
  if (op.names.empty()) return;
  int64_t named = 0;
  for (const ResultName& name : op.names) named += name.count;
  if (named != std::ssize(op.results)) {
    invalid(op.names[0].location, "expected names for the {} results of {}, found {}", op.results.size(), op.info->name,
            named);
  }
  std::span<const graph::Value> results = op.results;
  for (const ResultName& name : op.names) {
    bind(name.name, name.location, results.first(name.count));
    results = results.subspan(name.count);
  }
}

void BodyReader::check_operand_types(const Statement& op) const {
  if (op.operand_types.size() != op.operands.size()) {
    invalid(op.location, "{}: expected a type for each of the {} operands, found {}", op.info->name, op.operands.size(),
            op.operand_types.size());
  }
  for (size_t i = 0; i < op.operands.size(); ++i) {
    const TensorType& found = function_.type(op.operands[i]);
    if (found == *op.operand_types[i]) continue;
    invalid(op.operand_locations[i], "{}: expected this operand to be {}, found {}", op.info->name,
            to_string(*op.operand_types[i]), to_string(found));
  }
}

bool BodyReader::statement(graph::Region& region) {
  Statement& op = statements_[depth_ - 1];
  op.names.clear();
  op.operands.clear();
  op.operand_locations.clear();
  op.operand_types.clear();
  op.attributes.clear();
  op.regions.clear();
  op.result_types.clear();

  if (in_.peek() == '%') {
    do {
      const Location location = in_.location();
      const std::string_view name = in_.name('%', "the name of a result");
      const int64_t count = in_.accept(':') ? in_.integer() : 1;
      if (count < 1 || !std::in_range<uint32_t>(count))
        invalid(location, "expected a number of results, found {}", count);
      op.names.push_back({name, location, count});
    } while (in_.accept(','));
    in_.expect('=');
  }

  op.location = in_.location();
  const bool is_generic = in_.peek() == '"';
  const std::string_view name = is_generic ? in_.string() : in_.word(op.names.empty() ? "an op or a return" : "an op");
  if (in_.at_end()) in_.fail("the rest of the op");
  op.info = &find_op(name, op.location);
  if (is_generic) {
    generic_form(op);
  } else {
    pretty_form(op);
  }
  if (in_.accept("loc")) in_.skip_group();

  check_operand_types(op);
  translate(op, module_, function_, region, op.results);
  bind_results(op);
  if (op.info->code != Opcode::Return) return false;
  return_location_ = op.location;
  return true;
}

void BodyReader::operand(Statement& op) {
  const Location location = in_.location();
  const std::string_view name = in_.name('%', "an operand");
  if (in_.at_end()) in_.fail("the rest of the op");
  const auto found = bindings_.find(name);
  if (found == bindings_.end()) invalid(location, "{} is not defined here", abbreviate(name));
  const Binding binding = found->second;
  const int64_t index = in_.accept('#') ? in_.integer() : 0;
  if (index < 0 || index >= binding.count) {
    invalid(location, "expected one of the {} results of {}, found #{}", binding.count, abbreviate(name), index);
  }
  op.operands.push_back(named_values_[binding.first + index]);
  op.operand_locations.push_back(location);
}

void BodyReader::operand_list(Statement& op) {
  in_.list('(', ')', [&] { operand(op); });
}

void BodyReader::optional_attributes(Statement& op) {
  if (in_.peek() == '{') in_.dictionary([&](std::string_view key) { return in_.attribute(key, op.attributes); });
}

void BodyReader::attributes_and_signature(Statement& op) {
  optional_attributes(op);
  in_.expect(':');
  in_.function_type(op.operand_types, op.result_types);
}

void BodyReader::generic_form(Statement& op) {
  operand_list(op);
  in_.properties([&](std::string_view key) { return in_.attribute(key, op.attributes); });
  if (in_.peek() == '(') {
    in_.list('(', ')', [&] {
      std::vector<Argument> arguments;
      op.regions.push_back(region(arguments));
    });
  }
  attributes_and_signature(op);
}

}  // namespace hotstart::import
