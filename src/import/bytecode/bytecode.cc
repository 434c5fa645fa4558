#include "import/bytecode/bytecode.h"

#include <optional>
#include <unordered_map>
#include <utility>

#include "import/bytecode/decoder.h"
#include "import/bytecode/file.h"
#include "import/bytecode/locations.h"
#include "import/bytecode/ops.h"
#include "import/text/structures.h"

namespace hotstart::import {
namespace bytecode {
namespace {

using syntax::Attribute;
using syntax::Dictionary;
using syntax::Operation;
using syntax::Region;
using syntax::Value;
using Role = OpSchema::Role;

/// The bits that say which parts an op has.
enum Part : uint8_t {
  kHasAttributes = 1,
  kHasResults = 2,
  kHasOperands = 4,
  kHasSuccessors = 8,
  kHasRegions = 16,
  kHasUseLists = 32,
  kHasProperties = 64,
};

/// Null if it is missing or of another kind.
template <class T>
const T* find_as(const Dictionary& attributes, std::string_view name) {
  const Attribute* attribute = syntax::find(attributes, name);
  return attribute == nullptr ? nullptr : std::get_if<T>(&attribute->value);
}

/// They record the order in which MLIR chains the uses of each of `values` values, which means nothing here.
void skip_use_lists(Cursor& in, size_t values) {
  for (size_t lists = values > 1 ? in.count() : 1; lists > 0; --lists) {
    if (values > 1) in.varint();
    for (uint64_t left = in.flagged().value; left > 0; --left) in.varint();
  }
}

class IrReader {
 public:
  IrReader(const File& file, Locations& locations, syntax::Module& module)
      : file_(file),
        locations_(locations),
        module_(module),
        decoder_(file, module),
        schemas_(file.op_names.size()),
        in_(file.ir),
        unclaimed_(file.ir.size()) {}

  void read() {
    const auto [ops, has_parameters] = in_.flagged();
    if (ops != 1 || has_parameters) damaged("it does not hold exactly one module");
    Operation top;
    read_op(top, Level::Top);
    if (!in_.done()) damaged("there is more after the module");
    link_callers();
  }

 private:
  enum class Level : uint8_t { Top, Module, Body };

  /// Where the values of a region go in `slots_`.
  struct Scope {
    size_t next = 0, end = 0;
  };

  /// Accounts for `count` things of `bytes` bytes at least, which are about to be allocated for.
  size_t claim(uint64_t count, size_t bytes = 1) {
    if (count > unclaimed_ / bytes) damaged("it declares more ops, regions or values than it has room for");
    unclaimed_ -= count * bytes;
    return count;
  }

  const OpSchema& schema(uint64_t index) {
    std::optional<OpSchema>& schema = schemas_[index];
    if (schema) return *schema;
    const OpName& op = file_.op_names[index];
    schema = schema_of(op, file_);
    if (schema->name.empty()) {
      decoder_.count_copy(op.dialect_name.size() + op.name.size());
      schema->name = module_.string_pool.emplace_back(fmt::format("{}.{}", op.dialect_name, op.name));
    }
    return *schema;
  }

  Role read_op(Operation& op, Level level) {
    const uint64_t name = in_.varint();
    const OpName& stored = at(file_.op_names, name, "op name");
    const uint8_t parts = in_.byte();
    const uint64_t location = in_.varint();
    at(file_.attributes, location, "attribute");
    op.location = Locations::encode(static_cast<uint32_t>(location), function_number_);
    try {
      const OpSchema& found = schema(name);
      op.name = found.name;
      check_level(found, stored, level);
      read_attributes(op, found, parts);
      read_values(op, parts);
      if (found.role == Role::Module) {
        read_module(op, parts);
      } else if (found.role == Role::Function) {
        read_function(op, parts);
      } else {
        read_regions(op, parts);
      }
      // Only now, since an op's regions cannot see its results.
      for (const Value result : op.results) define(result);
      if (found.role == Role::Call) note_call(op);
      return found.role;
    } catch (const Error& error) {
      if (error.location().line != 0) throw;
      const std::string context = op.name.empty() ? "" : fmt::format("cannot read {}: ", op.name);
      throw Error(error.code(), context + error.what(), op.location);
    }
  }

  static void check_level(const OpSchema& schema, const OpName& stored, Level level) {
    if (level == Level::Top) {
      if (schema.role != Role::Module) invalid({}, "the outermost op must be a module");
    } else if (schema.role == Role::Module) {
      throw Error(StatusCode::Unimplemented, "a module inside a module is not supported");
    } else if (level == Level::Body) {
      if (schema.role == Role::Function) invalid({}, "it is inside another function");
    } else if (schema.role != Role::Function && stored.dialect == Dialect::Vhlo) {
      invalid({}, "it is outside every function");
    }
  }

  void read_attributes(Operation& op, const OpSchema& schema, uint8_t parts) {
    const auto add = [&](std::string_view name, const Attribute* value) {
      if (is_left_out(schema, name, value)) return;
      if (op.attributes.empty()) op.attributes.reserve(schema.attributes.size());
      op.attributes.push_back({name, value});
    };
    if ((parts & kHasAttributes) != 0) {
      const auto* dictionary = std::get_if<Dictionary>(&decoder_.attribute(in_.varint())->value);
      if (dictionary == nullptr) damaged("its attributes are no dictionary");
      for (const auto& [name, value] : *dictionary) {
        if (schema.properties != OpSchema::Properties::Unknown || !text::is_flattened(name)) {
          add(name, value);
          continue;
        }
        const auto* fields = std::get_if<Dictionary>(&value->value);
        if (fields == nullptr)
          throw Error(StatusCode::Unimplemented, fmt::format("its {} has no stable bytecode", name));
        op.attributes.insert(op.attributes.end(), fields->begin(), fields->end());
      }
    }
    if ((parts & kHasProperties) == 0) return;

    using enum OpSchema::Properties;
    Cursor in(at(file_.properties, in_.varint(), "list of properties"));
    if (schema.properties == Shardy && !decoder_.reads_shardings) return;
    if (schema.properties == Unknown) throw Error(StatusCode::Unimplemented, "its dialect has no stable bytecode");
    for (const std::string_view name : schema.attributes) {
      const auto [index, is_there] = schema.properties == Optional ? in.flagged() : Cursor::Flagged{in.varint(), true};
      if (is_there) add(name, decoder_.attribute(index));
    }
    if (!in.done() && schema.properties != Shardy) damaged("it has too many properties");
  }

  /// Whether the op in StableHLO has no such attribute, for which VHLO had to write something.
  bool is_left_out(const OpSchema& schema, std::string_view name, const Attribute* value) const {
    if (const auto* scalar = std::get_if<Scalar>(&value->value))
      return scalar->bits == 0 && (name == "use_global_device_ids" || name == "has_dynamic_root");
    const auto* list = std::get_if<syntax::List>(&value->value);
    if (decoder_.is_placeholder(value) && schema.properties == OpSchema::Properties::Unknown) return true;
    if (decoder_.is_placeholder(value) || (list != nullptr && list->empty())) return contains(schema.attributes, name);
    // Its first version has the padding twice, and the operand counts.
    return name == "padding" && schema.name == "stablehlo.dynamic_conv";
  }

  void read_values(Operation& op, uint8_t parts) {
    if ((parts & kHasResults) != 0) {
      op.results.resize(in_.count());
      for (Value& result : op.results) result = new_value(in_.varint());
    }
    if ((parts & kHasOperands) != 0) {
      op.operands.resize(in_.count());
      for (Value& operand : op.operands) operand = use(in_.varint());
    }
    if ((parts & kHasSuccessors) != 0) invalid({}, "it branches to another block");
    if ((parts & kHasUseLists) != 0) skip_use_lists(in_, op.results.size());
  }

  Value new_value(uint64_t type) {
    if (function_ == nullptr) invalid({}, "it defines a value outside every function");
    function_->types.push_back(decoder_.type(type));
    return Value(function_->types.size() - 1);
  }

  void define(Value value) {
    if (scope_.next == scope_.end) damaged("a region has more values than it declares");
    slots_[scope_.next++] = value;
  }

  Value use(uint64_t number) const {
    if (number >= slots_.size() - first_visible_ || !slots_[first_visible_ + number].valid())
      damaged("an operand is not defined before its use");
    return slots_[first_visible_ + number];
  }

  /// Calls `read` with the number of the op's regions, and with `in_` at the first of them.
  template <class Read>
  void enter_regions(uint8_t parts, const Read& read) {
    if ((parts & kHasRegions) == 0) return;
    const auto [count, is_isolated] = in_.flagged();
    const size_t outer_first = std::exchange(first_visible_, is_isolated ? slots_.size() : first_visible_);
    if (is_isolated && file_.version >= kRegionSections) {
      const Cursor inner(file_.ir_section(in_));
      const Cursor outer = std::exchange(in_, inner);
      read(claim(count));
      if (!in_.done()) damaged("there is more after its regions");
      in_ = outer;
    } else {
      read(claim(count));
    }
    first_visible_ = outer_first;
  }

  void read_regions(Operation& op, uint8_t parts) {
    enter_regions(parts, [&](size_t count) {
      if (function_ == nullptr) invalid({}, "it has a region outside every function");
      if (depth_ >= graph::kMaxNesting) invalid({}, "regions are nested more than {} deep", graph::kMaxNesting);
      ++depth_;
      op.regions.resize(count);
      for (Region& region : op.regions) {
        if (!has_block()) invalid({}, "one of its regions is empty");
        read_block(region);
      }
      --depth_;
    });
  }

  bool has_block() {
    const uint64_t blocks = in_.varint();
    if (blocks > 1) invalid({}, "a region must have one block, but one has {}", blocks);
    return blocks == 1;
  }

  /// A region numbers all its own values before those of the regions inside it.
  void read_block(Region& region) {
    const size_t first = slots_.size();
    slots_.resize(first + claim(in_.varint()));
    const Scope outer = std::exchange(scope_, {first, slots_.size()});
    const auto [ops, has_parameters] = in_.flagged();
    if (depth_ == 0) function_->types.reserve(slots_.size() - first);
    if (has_parameters) read_parameters(region);

    if (claim(ops, 3) == 0) invalid({}, "a region does not end in a return");
    region.ops.resize(ops - 1);
    for (Operation& op : region.ops) {
      if (read_op(op, Level::Body) == Role::Return) invalid(op.location, "a return must be the last op of its region");
    }
    Operation last;
    if (read_op(last, Level::Body) != Role::Return) invalid(last.location, "a region does not end in a return");
    region.results = std::move(last.operands);

    slots_.resize(first);
    scope_ = outer;
  }

  void read_parameters(Region& region) {
    region.parameters.resize(in_.count());
    if (depth_ == 0) function_->parameters.reserve(region.parameters.size());
    for (Value& parameter : region.parameters) {
      const auto [type, has_location] =
          file_.version >= kOptionalParameterLocations ? in_.flagged() : Cursor::Flagged{in_.varint(), true};
      parameter = new_value(type);
      define(parameter);
      const uint64_t location = has_location ? in_.varint() : 0;
      if (depth_ > 0) continue;
      const std::string_view name = has_location ? locations_.name(location) : "";
      decoder_.count_copy(name.size() / 16);
      function_->parameters.push_back({name});
    }
    if (file_.version >= kUseListOrders && in_.byte() != 0) skip_use_lists(in_, region.parameters.size());
  }

  void read_module(Operation& op, uint8_t parts) {
    if (const auto* name = find_as<std::string_view>(op.attributes, "sym_name")) module_.name = *name;
    module_.location = op.location;
    module_.attributes = std::move(op.attributes);
    std::erase_if(module_.attributes, [](const auto& item) { return item.name.starts_with("sym_"); });
    const auto* partitions = find_as<Scalar>(module_.attributes, "mhlo.num_partitions");
    decoder_.reads_shardings = partitions != nullptr && partitions->bits > 1;
    enter_regions(parts, [&](size_t count) {
      if (count != 1 || !has_block()) damaged("a module must have one block");
      in_.varint();  // The number of values.
      const auto [ops, has_parameters] = in_.flagged();
      if (has_parameters) damaged("a module has parameters");
      for (size_t left = claim(ops, 3); left > 0; --left) {
        Operation inner;  // A function adds itself to the module.
        read_op(inner, Level::Module);
        const auto* name = find_as<std::string_view>(inner.attributes, "sym_name");
        const Attribute* mesh = syntax::find(inner.attributes, "mesh");
        if (name != nullptr && mesh != nullptr) module_.meshes.push_back({*name, mesh});
      }
    });
  }

  void read_function(const Operation& op, uint8_t parts) {
    const auto* name = find_as<std::string_view>(op.attributes, "sym_name");
    const auto* visibility = find_as<std::string_view>(op.attributes, "sym_visibility");
    const auto* type = find_as<const syntax::Type*>(op.attributes, "function_type");
    if (name == nullptr || type == nullptr || (*type)->kind != syntax::Type::Kind::Other || (*type)->members.empty())
      damaged("it has no name or no function type");

    enter_regions(parts, [&](size_t count) {
      if (count != 1) damaged("a function must have one region");
      if (!has_block()) return;
      function_ = &module_.functions.emplace_back();
      function_number_ = static_cast<uint32_t>(module_.functions.size());
      if (!function_numbers_.emplace(*name, function_number_).second)
        invalid(op.location, "the function @{} is defined twice", *name);
      function_->name = *name;
      function_->location = op.location;
      function_->is_public = visibility == nullptr || visibility->empty() || *visibility == "public";
      read_block(function_->body);
      set_signature(*function_, **type, op.attributes);
      function_ = nullptr;
      function_number_ = 0;
    });
  }

  void set_signature(syntax::Function& function, const syntax::Type& type, const Dictionary& attributes) {
    const std::vector<const syntax::Type*>& inputs = type.members[0]->members;
    const std::vector<const syntax::Type*>& results = type.members[1]->members;
    const auto type_of = [&](Value value) { return function.types[value.index]; };
    if (!std::ranges::equal(inputs, function.body.parameters, {}, {}, type_of))
      invalid({}, "the parameters of @{} are not those of its type", function.name);
    if (results.size() != function.body.results.size())
      invalid({}, "@{} has {} results, but returns {}", function.name, results.size(), function.body.results.size());
    function.result_types = results;

    std::vector<Dictionary> of_parameters = dictionaries(attributes, "arg_attrs", inputs.size());
    for (size_t i = 0; i < of_parameters.size(); ++i) function.parameters[i].attributes = std::move(of_parameters[i]);
    function.result_attributes = dictionaries(attributes, "res_attrs", results.size());
  }

  /// `count` of them, or none.
  std::vector<Dictionary> dictionaries(const Dictionary& attributes, std::string_view name, size_t count) {
    const auto* list = find_as<syntax::List>(attributes, name);
    if (list == nullptr) return {};
    if (list->size() != count) damaged(fmt::format("{} has {} entries instead of {}", name, list->size(), count));
    std::vector<Dictionary> copies;
    copies.reserve(count);
    for (const Attribute* item : *list) {
      const auto* dictionary = std::get_if<Dictionary>(&item->value);
      if (dictionary == nullptr) damaged(fmt::format("an entry of {} is no dictionary", name));
      copies.push_back(*dictionary);
    }
    return copies;
  }

  void note_call(const Operation& op) {
    const auto* callee = find_as<std::string_view>(op.attributes, "callee");
    if (callee == nullptr) return;
    decoder_.count_copy(callee->size() / 16);
    calls_.emplace_back(*callee, op.location);
  }

  void link_callers() {
    std::vector<Location> callers(module_.functions.size() + 1);
    for (const auto& [callee, location] : calls_) {
      const auto found = function_numbers_.find(callee);
      if (found != function_numbers_.end() && callers[found->second].line == 0) callers[found->second] = location;
    }
    locations_.set_callers(std::move(callers));
  }

  const File& file_;
  Locations& locations_;
  syntax::Module& module_;
  Decoder decoder_;
  std::vector<std::optional<OpSchema>> schemas_;  // By op name.
  Cursor in_;
  size_t unclaimed_;

  syntax::Function* function_ = nullptr;
  uint32_t function_number_ = 0;
  int depth_ = 0;             // Of regions inside the function's body.
  std::vector<Value> slots_;  // The values of the open regions, as the file numbers them. Not valid until defined.
  size_t first_visible_ = 0;  // The numbers start again in a region that uses nothing from outside.
  Scope scope_;

  std::unordered_map<std::string_view, uint32_t> function_numbers_;
  std::vector<std::pair<std::string_view, Location>> calls_;
};

}  // namespace
}  // namespace bytecode

bool is_bytecode(std::string_view bytes) { return bytes.starts_with(bytecode::kMagic); }

syntax::Module read_bytecode(std::string_view bytes, Source& source) {
  INVARIANT(is_bytecode(bytes));
  const bytecode::File file = bytecode::read_file(bytes);
  const auto locations = std::make_shared<bytecode::Locations>(file);
  source.origin_of = [locations](Location location) { return locations->origin(location); };
  syntax::Module module;
  module.bytes = bytes.size();
  bytecode::IrReader(file, *locations, module).read();
  return module;
}

}  // namespace hotstart::import
