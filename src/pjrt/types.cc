#include "pjrt/types.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/check_shape.h"
#include "graph/graph.h"

namespace hotstart::pjrt {
namespace {

using Pair = std::pair<BufferType, ElementType>;

// clang-format off
#define SAME(name) Pair{BufferType::name, ElementType::name}
constexpr Pair kElementTypes[] = {
    SAME(F32), {BufferType::S32, ElementType::I32}, {BufferType::Pred, ElementType::Bool}, SAME(U32),
    SAME(F64), SAME(F16), SAME(BF16), SAME(C64), SAME(C128),
    {BufferType::S2, ElementType::I2}, {BufferType::S4, ElementType::I4}, {BufferType::S8, ElementType::I8},
    {BufferType::S16, ElementType::I16}, {BufferType::S64, ElementType::I64},
    SAME(U2), SAME(U4), SAME(U8), SAME(U16), SAME(U64),
    SAME(F4E2M1FN), SAME(F6E2M3FN), SAME(F6E3M2FN), SAME(F8E3M4), SAME(F8E4M3), SAME(F8E4M3FN), SAME(F8E4M3FNUZ),
    SAME(F8E4M3B11FNUZ), SAME(F8E5M2), SAME(F8E5M2FNUZ), SAME(F8E8M0FNU),
};
#undef SAME
// clang-format on
static_assert(std::size(kElementTypes) == static_cast<size_t>(ElementType::C128) + 1);

}  // namespace

TensorType tensor_type(BufferType element, List<int64_t> shape) {
  if (element == BufferType::Token) return graph::token_type();
  const Pair* found = std::ranges::find(kElementTypes, element, &Pair::first);
  if (found == std::end(kElementTypes)) {
    const bool is_one_bit = element == BufferType::S1 || element == BufferType::U1;
    throw Error(StatusCode::Unimplemented,
                is_one_bit ? "1-bit integers are not supported"
                           : fmt::format("PJRT's element type {} is not supported", static_cast<int>(element)));
  }
  TensorType type{found->second, Dims(shape.data, shape.data + shape.size)};
  check_shape(type);
  return type;
}

BufferType buffer_type(ElementType element) { return std::ranges::find(kElementTypes, element, &Pair::second)->first; }

const Layout* row_major_layout(size_t rank) {
  static const auto* const layouts = [] {
    auto* all = new std::vector<Layout>;
    std::string minor_to_major;
    for (int next = 0; next <= kMaxRank; ++next) {
      all->push_back({"{" + minor_to_major + "}"});
      minor_to_major.insert(0, fmt::format("{}{}", next, next == 0 ? "" : ","));
    }
    return all;
  }();
  if (rank > kMaxRank) invalid({}, "an array has at most {} dimensions, not {}", kMaxRank, rank);
  return &(*layouts)[rank];
}

bool is_row_major(const MemoryLayout* layout, const TensorType& type) {
  if (layout == nullptr || type.elements() == 0) return true;
  if (layout->type != MemoryLayout::Type::Tiled || layout->tile_count != 0) return false;
  int64_t previous = type.rank();
  for (const int64_t dimension : layout->minor_to_major.span()) {
    if (type.shape.at(dimension) == 1) continue;
    if (dimension >= previous) return false;
    previous = dimension;
  }
  return true;
}

}  // namespace hotstart::pjrt
