#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "import/bytecode/file.h"
#include "import/syntax.h"

namespace hotstart::import::bytecode {

/// Decodes a file's attributes and types into a module's pools, each when it is first asked for. Each time that
/// one is asked for, it counts as a copy.
class Decoder {
 public:
  Decoder(const File& file, syntax::Module& module);

  const syntax::Attribute* attribute(uint64_t index);
  /// A function type is an Other whose two members are tuples: its inputs and its results.
  const syntax::Type* type(uint64_t index);

  /// VHLO's ops have no optional attributes. This is what the values that stand for a missing one decode to.
  bool is_placeholder(const syntax::Attribute* attribute) const { return attribute == placeholder_; }

  /// Shardy's attributes have no stable form, so they stay opaque unless they matter.
  bool reads_shardings = false;

  /// Accounts for a copy of `items` items of something shared, and throws once the copies dwarf the file.
  void count_copy(size_t items);

 private:
  /// The size of an attribute or a type as a tree, which is how others will walk it.
  struct Extent {
    uint64_t nodes = 1;
    int height = 0;
  };
  template <class T>
  struct Slot {
    const T* value = nullptr;
    Extent extent;
    bool is_started = false;
  };

  template <class T>
  const T* decode_once(Slot<T>& slot, const Entry& entry, const T* (Decoder::*decode)(const Entry&));

  // In attributes.cc.
  const syntax::Attribute* decode_attribute(const Entry& entry);
  const syntax::Attribute* vhlo_attribute(uint64_t code, Cursor& in);
  const syntax::Attribute* stablehlo_attribute(Cursor& in);
  /// `kinds` has a letter for each field: `i`nteger, `l`ist of integers, `t`ype or `b`oolean.
  const syntax::Attribute* structure(Cursor& in, std::span<const std::string_view> names, std::string_view kinds);
  const syntax::Attribute* builtin_attribute(Cursor& in);
  const syntax::Attribute* shardy_attribute(Cursor& in);
  const syntax::Attribute* list(Cursor& in);
  const syntax::Attribute* dictionary(Cursor& in);
  const syntax::Attribute* number(Cursor& in);
  const syntax::Attribute* elements(const syntax::Type* tensor, std::string_view data);
  const syntax::Attribute* dense_array(Cursor& in);
  const syntax::Attribute* dense_resource(Cursor& in);
  const syntax::Attribute* result_accuracy(Cursor& in);
  const syntax::Attribute* operand_alias(Cursor& in);
  template <class T>
  const syntax::Attribute* keep(T value) {
    return &module_.attribute_pool.emplace_back(syntax::Attribute{std::move(value)});
  }

  // In types.cc.
  const syntax::Type* decode_type(const Entry& entry);
  syntax::Type vhlo_type(Cursor& in);
  syntax::Type builtin_type(Cursor& in);
  syntax::Type complex(Cursor& in);
  syntax::Type function(Cursor& in);
  syntax::Type group(syntax::Type::Kind kind, Cursor& in);
  syntax::Type tensor(syntax::Type::Kind kind, Dims shape, const syntax::Type& element);
  syntax::Type ranked_tensor(Cursor& in, bool has_encoding);
  syntax::Type quantized(Cursor& in, bool per_axis);

  const File& file_;
  syntax::Module& module_;
  std::vector<Slot<syntax::Attribute>> attributes_;
  std::vector<Slot<syntax::Type>> types_;
  const syntax::Attribute* opaque_;
  const syntax::Attribute* placeholder_;
  Extent* enclosing_ = nullptr;  // Of the entry being decoded.
  int depth_ = 0;
  size_t copies_left_;
};

/// A count, and then that many signed integers.
Dims read_integers(Cursor& in);
double read_double(Cursor& in);

/// Throws for a shape past kMaxRank or kMaxElements.
void check_limits(const Dims& shape);

}  // namespace hotstart::import::bytecode
