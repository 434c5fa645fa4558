#pragma once

#include <deque>
#include <map>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "import/syntax.h"
#include "import/translate/builder.h"
#include "import/translate/leaves.h"
#include "import/translate/shape_values.h"

namespace hotstart::import::translation {

/// For each of some tensors, its elements if they are known and may matter to a shape.
using KnownValues = std::vector<std::optional<Dims>>;

/// A shape depends on the elements of an input.
class UnknownShape : public Error {
 public:
  using Error::Error;
};

/// Translates a module's functions as they are called, once for each set of arguments that they need to tell apart.
class ModuleTranslator {
 public:
  struct Arguments {
    Types types;
    KnownValues values;           // One for each type.
    bool has_random_key = false;  // In one more parameter, after the others.
  };
  struct Instance {
    uint32_t index = 0;  // Into the graph's functions.
    int depth = 0;       // Of the regions and calls inside.
    KnownValues results;
  };

  explicit ModuleTranslator(const syntax::Module& source);

  /// Throws an Error at `location` if there is none.
  const syntax::Function& function(std::string_view name, Location location) const;
  /// `function`, as `caller` calls it at the nesting depth `depth`. The reference stays valid.
  const Instance& instantiate(const syntax::Function& function, const Arguments& arguments, const Origin& caller,
                              int depth);
  const syntax::Module& source() const { return source_; }
  const graph::Module& module() const { return module_; }
  graph::Module finish(uint32_t entry) &&;

  Budget budget;
  /// How many regions and function bodies are being translated. One that is inlined leaves no region in the graph.
  int nesting = 0;

  /// Whether some type is dynamic. Otherwise no shape can depend on a function's arguments or results.
  bool is_polymorphic() const { return is_polymorphic_; }
  /// Whether it was written for XLA, whose behaviour it then expects where that differs from the specification.
  bool is_for_xla() const { return is_for_xla_; }
  /// Whether there is an `rng` op, so that calls and iterations must be told apart.
  bool draws_random_numbers() const { return draws_random_numbers_; }

  struct Grid {
    int64_t replicas = 1, partitions = 1;
  };
  /// What the ids of a collective refer to here.
  Grid grid() const { return process ? process->grid : Grid{module_.ranks / module_.partitions, module_.partitions}; }

  /// What `interpreter.run_parallel` provides while its program is translated.
  struct Process {
    struct Channel {
      int64_t sender = -1, receiver = -1;
    };

    std::deque<std::string_view> infeed;  // The functions that give the queue's entries.
    int depth = 0;                        // The program's Builder::callee_depth outside any region.
    Grid grid;
    std::map<int64_t, Channel> channels;
  };
  std::optional<Process> process;

 private:
  const syntax::Module& source_;
  graph::Module module_;
  std::unordered_map<std::string_view, const syntax::Function*> functions_;
  std::map<std::pair<const syntax::Function*, Dims>, Instance> instances_;
  std::unordered_set<const syntax::Function*> in_progress_;
  bool is_polymorphic_ = false;
  bool is_for_xla_ = false;
  bool draws_random_numbers_ = false;
};

/// Translates one instance of a function.
class FunctionTranslator {
 public:
  FunctionTranslator(ModuleTranslator& module, const syntax::Function& source, int depth)
      : module(module),
        source(source),
        builder(module.module(), module.budget, depth),
        known(builder),
        bindings_(source.types.size()) {}

  ModuleTranslator& module;
  const syntax::Function& source;
  Builder builder;
  ShapeValues known;
  /// A U64 scalar that differs for each call and iteration, if the module draws random numbers.
  Value random_key;

  Leaves leaves(const syntax::Values& values) const;
  /// Adds the ops of `region` to the builder's open region, and returns its results.
  Values run(const syntax::Region& region, const Values& arguments);
  /// The same for a region of a loop. `counter` is an integer scalar, which only `random_key` needs.
  Values run_iteration(const syntax::Region& region, const Values& arguments, Value counter);
  /// The leaves of the member `index` of a tuple.
  Values member(syntax::Value tuple, int64_t index);
  /// A key made from `random_key`, and another each time.
  Value fork_random_key();

 private:
  /// A run of `bound_`.
  struct Binding {
    uint32_t first = 0, count = 0;
  };

  /// Checks that `values` have the types of `names`, and makes the names stand for them.
  void bind(const syntax::Values& names, const Values& values, std::string_view what);
  void append_values(const syntax::Values& names, Values& values) const;
  void append_types(const syntax::Type& type, Leaves& types) const;
  void append_types(const syntax::Values& names, Leaves& types) const;
  /// For all that a rule may copy or search in `op`, apart from its types and what lies deeper in its attributes.
  void spend_on(const syntax::Operation& op) const;

  std::vector<Binding> bindings_;  // By syntax::Value.
  Values bound_;
  Leaves scratch_;
  /// For a tuple, how many leaves come before each member, and then how many there are.
  std::unordered_map<const syntax::Type*, std::vector<uint32_t>> member_offsets_;
  uint64_t forks_ = 0;
};

}  // namespace hotstart::import::translation
