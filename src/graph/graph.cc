#include "graph/graph.h"

#include <array>
#include <cstring>

namespace hotstart::graph {

Constant Constant::splat(Scalar value) {
  const auto* first = reinterpret_cast<const std::byte*>(&value.bits);
  return {std::make_shared<const std::vector<std::byte>>(first, first + size_of(value.type))};
}

std::optional<Scalar> Constant::as_splat(ElementType type) const {
  if (std::ssize(*bytes) != size_of(type)) return std::nullopt;
  Scalar value{type};
  std::memcpy(&value.bits, bytes->data(), bytes->size());
  return value;
}

bool Constant::operator==(const Constant& other) const { return bytes == other.bytes || *bytes == *other.bytes; }

std::string_view name_of(const OpKind& kind) {
  if (const auto* elementwise = std::get_if<Elementwise>(&kind)) return info(elementwise->op).name;
  static constexpr auto kNames = std::to_array<std::string_view>({"constant",
                                                                  "",
                                                                  "iota",
                                                                  "broadcast_in_dim",
                                                                  "reshape",
                                                                  "transpose",
                                                                  "reverse",
                                                                  "slice",
                                                                  "pad",
                                                                  "concatenate",
                                                                  "dynamic_slice",
                                                                  "dynamic_update_slice",
                                                                  "gather",
                                                                  "scatter",
                                                                  "reduce",
                                                                  "dot_general",
                                                                  "bitcast_convert",
                                                                  "reduce_precision",
                                                                  "while",
                                                                  "case",
                                                                  "call",
                                                                  "check",
                                                                  "matmul",
                                                                  "fusion"});
  static_assert(kNames.size() == std::variant_size_v<OpKind>);
  return kNames[kind.index()];
}

}  // namespace hotstart::graph
