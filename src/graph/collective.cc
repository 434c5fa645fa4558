#include "graph/collective.h"

#include <fmt/ranges.h>

#include <array>
#include <map>
#include <numeric>

namespace hotstart::graph {

bool Collective::operator==(const Collective& other) const { return *spec == *other.spec; }

bool Collective::involves_others() const { return spec->exchanges[0].kind != Exchange::Kind::Rank; }

Collective collective_of(std::vector<Dims> groups, Exchange exchange) {
  return {std::make_shared<const CollectiveSpec>(CollectiveSpec{std::move(groups), {std::move(exchange)}})};
}

Collective own_rank() { return collective_of({}, {}); }

Collective permutation_of(Dims sources, ElementType element) {
  Dims parents(sources.size());
  std::iota(parents.begin(), parents.end(), 0);
  const auto root_of = [&](int64_t rank) {
    while (parents[rank] != rank) rank = parents[rank] = parents[parents[rank]];
    return rank;
  };
  for (int64_t rank = 0; rank < std::ssize(sources); ++rank) {
    if (sources[rank] >= 0) parents[root_of(rank)] = root_of(sources[rank]);
  }
  std::map<int64_t, Dims> by_root;
  for (int64_t rank = 0; rank < std::ssize(sources); ++rank) by_root[root_of(rank)].push_back(rank);
  std::vector<Dims> groups;
  groups.reserve(by_root.size());
  for (auto& [root, members] : by_root) groups.push_back(std::move(members));
  std::ranges::sort(groups);
  return collective_of(std::move(groups),
                       {.kind = Exchange::Kind::Permute, .element = element, .sources = std::move(sources)});
}

bool can_reduce(ScalarOp op, ElementType element) {
  if (is_complex(element)) return op == ScalarOp::Add;
  return is_monoid(op) && has_type(info(op).types, element);
}

std::string_view name_of(Exchange::Kind kind) {
  static constexpr auto kNames =
      std::to_array<std::string_view>({"all_reduce", "reduce_scatter", "reduce", "all_gather", "all_to_all",
                                       "broadcast", "permute", "ragged_all_to_all", "send", "receive", "rank"});
  return kNames.at(static_cast<size_t>(kind));
}

std::string to_string(const Exchange& exchange) {
  using enum Exchange::Kind;
  std::vector<std::string> details;
  if (exchange.reduces()) details.emplace_back(info(exchange.op).name);
  if (exchange.kind == Reduce || exchange.kind == Broadcast) details.push_back(fmt::format("root {}", exchange.root));
  if (exchange.kind == Send || exchange.kind == Receive) details.push_back(fmt::format("channel {}", exchange.channel));
  if (!exchange.sources.empty()) details.push_back(fmt::format("sources {}", exchange.sources));
  if (details.empty()) return std::string(name_of(exchange.kind));
  return fmt::format("{}({})", name_of(exchange.kind), fmt::join(details, ", "));
}

std::string to_string(const CollectiveSpec& spec) {
  std::string text;
  for (const Exchange& exchange : spec.exchanges) text += (text.empty() ? "" : " ") + to_string(exchange);
  return spec.groups.empty() ? text : fmt::format("{} groups={}", text, spec.groups);
}

}  // namespace hotstart::graph
