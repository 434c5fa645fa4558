#include "import/bytecode/decoder.h"

#include <algorithm>
#include <utility>

namespace hotstart::import::bytecode {
namespace {

constexpr int kMaxHeight = 100;

// Sharing lets a small file describe something huge. These are far above what sharing saves in real programs.
constexpr uint64_t kFreeItems = 1 << 16;
constexpr uint64_t kItemsPerByte = 32;

[[noreturn]] void too_deep() { invalid({}, "attributes or types are nested more than {} deep", kMaxHeight); }

[[noreturn]] void too_repetitive() {
  invalid({}, "the program repeats attributes or types out of all proportion to its size");
}

}  // namespace

Decoder::Decoder(const File& file, syntax::Module& module)
    : file_(file),
      module_(module),
      attributes_(file.attributes.size()),
      types_(file.types.size()),
      opaque_(keep(syntax::Opaque{})),
      placeholder_(keep(syntax::Opaque{})),
      copies_left_(kFreeItems + kItemsPerByte * file.bytes.size()) {}

template <class T>
const T* Decoder::decode_once(Slot<T>& slot, const Entry& entry, const T* (Decoder::*decode)(const Entry&)) {
  if (slot.value == nullptr) {
    if (std::exchange(slot.is_started, true)) damaged("an attribute or a type contains itself");
    if (depth_ > kMaxHeight) too_deep();
    Extent* const outer = std::exchange(enclosing_, &slot.extent);
    ++depth_;
    slot.value = (this->*decode)(entry);
    --depth_;
    enclosing_ = outer;
    if (slot.extent.height > kMaxHeight) too_deep();
  }
  if (enclosing_ == nullptr) {
    count_copy(slot.extent.nodes);
  } else {
    enclosing_->nodes += slot.extent.nodes;
    if (enclosing_->nodes > copies_left_) too_repetitive();
    enclosing_->height = std::max(enclosing_->height, slot.extent.height + 1);
  }
  return slot.value;
}

const syntax::Attribute* Decoder::attribute(uint64_t index) {
  Slot<syntax::Attribute>& slot = at(attributes_, index, "attribute");
  return decode_once(slot, file_.attributes[index], &Decoder::decode_attribute);
}

const syntax::Type* Decoder::type(uint64_t index) {
  Slot<syntax::Type>& slot = at(types_, index, "type");
  return decode_once(slot, file_.types[index], &Decoder::decode_type);
}

void Decoder::count_copy(size_t items) {
  if (items > copies_left_) too_repetitive();
  copies_left_ -= items;
}

Dims read_integers(Cursor& in) {
  Dims integers(in.count());
  for (int64_t& integer : integers) integer = in.signed_varint();
  return integers;
}

double read_double(Cursor& in) { return std::bit_cast<double>(in.signed_varint()); }

}  // namespace hotstart::import::bytecode
