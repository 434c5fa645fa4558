#include "import/translate/leaves.h"

#include <algorithm>

#include "import/abbreviate.h"

namespace hotstart::import::translation {
namespace {

using Kind = syntax::Type::Kind;

/// Tuples share their members, so a few bytes can describe a huge one.
constexpr int kMaxMembers = 1 << 16;

const syntax::Type& token_leaf() {
  static const syntax::Type kLeaf{.tensor = graph::token_type()};
  return kLeaf;
}

void walk(const syntax::Type& type, Location location, int depth, int& members, Leaves& leaves) {
  switch (type.kind) {
    case Kind::Tensor:
    case Kind::Unranked: return leaves.push_back(&type);
    case Kind::Token: return leaves.push_back(&token_leaf());
    case Kind::Tuple:
    case Kind::Future:
      if (depth == graph::kMaxNesting) invalid(location, "tuples nest deeper than the limit of {}", graph::kMaxNesting);
      for (const syntax::Type* member : type.members) {
        if (members == kMaxMembers) invalid(location, "a tuple has more members than the limit of {}", kMaxMembers);
        ++members;
        walk(*member, location, depth + 1, members, leaves);
      }
      return;
    case Kind::Element:
    case Kind::Other: break;
  }
  const std::string_view name = type.name.empty() ? name_of(type.tensor.element) : type.name;
  throw Error(StatusCode::Unimplemented, fmt::format("a value of the type {} is not supported", abbreviate(name)),
              location);
}

}  // namespace

int append_leaves(const syntax::Type& type, Location location, Leaves& leaves) {
  int members = 0;
  walk(type, location, 0, members, leaves);
  return members;
}

bool is_token(const syntax::Type& leaf) { return &leaf == &token_leaf(); }

bool is_static(const syntax::Type& leaf) {
  return leaf.kind == Kind::Tensor && !contains(leaf.tensor.shape, kDynamicExtent);
}

bool admits(const syntax::Type& leaf, const TensorType& type) {
  const auto matches = [](int64_t declared, int64_t found) { return declared == found || declared == kDynamicExtent; };
  return leaf.tensor.element == type.element &&
         (leaf.kind == Kind::Unranked || std::ranges::equal(leaf.tensor.shape, type.shape, matches));
}

std::string describe(const syntax::Type& leaf) {
  if (leaf.kind == Kind::Unranked) return fmt::format("tensor<*x{}>", name_of(leaf.tensor.element));
  return to_string(leaf.tensor);
}

}  // namespace hotstart::import::translation
