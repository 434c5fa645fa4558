#pragma once

#include <cstdint>
#include <deque>
#include <memory_resource>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"
#include "import/module_builder.h"
#include "import/operation.h"
#include "import/parser.h"

namespace hotstart::import {

/// A parameter of a function or a region, as it is written.
struct Argument {
  std::string_view name;
  Location location;
  const TensorType* type = nullptr;
  Parser::Origin origin;
};

/// Reads `%name: type`.
Argument read_argument(Parser& in);

/// Reads the text of one function's ops and regions into `function`.
class BodyReader {
 public:
  BodyReader(Parser& in, ModuleBuilder& module, graph::Function& function)
      : in_(in), module_(module), function_(function) {}

  /// Reads `{ ops }`. If `arguments` is empty, it receives those of the block's label.
  graph::Region region(std::vector<Argument>& arguments);

  /// Where the last return stands.
  Location return_location() const { return return_location_; }

 private:
  /// `%name` or `%name:count`.
  struct ResultName {
    std::string_view name;
    Location location;
    int64_t count;
  };
  /// An op while it is being read.
  struct Statement : Operation {
    std::vector<ResultName> names;
    std::vector<Location> operand_locations;
    Types operand_types;
    graph::Values results;
  };
  /// The values that a name stands for, in `named_values_`.
  struct Binding {
    uint32_t first, count;
  };

  /// Hashes `%12` to 12, so that a long function's names fill the table in order and stay in the cache.
  struct NameHash {
    size_t operator()(std::string_view name) const;
  };

  void bind(std::string_view name, Location location, std::span<const graph::Value> values);
  void bind_results(const Statement& op);
  void check_operand_types(const Statement& op) const;

  /// Returns whether it was the region's return.
  bool statement(graph::Region& region);
  void operand(Statement& op);
  void operand_list(Statement& op);
  void optional_attributes(Statement& op);
  void attributes_and_signature(Statement& op);
  void generic_form(Statement& op);

  // In pretty_forms.cc.
  void pretty_form(Statement& op);
  void usual_form(Statement& op);
  void keyword_attribute(Statement& op);
  void precision_format(Statement& op);
  void slice_ranges(Statement& op);
  void short_signature(Statement& op);
  void pairwise_form(Statement& op);
  void compare_form(Statement& op);
  void constant_form(Statement& op);
  void reduce_form(Statement& op);
  graph::Region applied_region(const OpInfo& applied, const Statement& op);
  void while_form(Statement& op);

  Parser& in_;
  ModuleBuilder& module_;
  graph::Function& function_;
  Location return_location_;

  size_t depth_ = 0;
  std::deque<Statement> statements_;  // One for each depth, reused so that reading an op allocates nothing of its own.

  std::pmr::monotonic_buffer_resource arena_;
  std::pmr::unordered_map<std::string_view, Binding, NameHash> bindings_{&arena_};
  std::vector<std::string_view> names_in_scope_;
  graph::Values named_values_;
};

}  // namespace hotstart::import
