#include "collective/call.h"

#include "collective/digest.h"

namespace hotstart::collective {
namespace {

constexpr size_t kMaxDescriptionBytes = 1000;

}  // namespace

Call::Call(std::shared_ptr<const graph::CollectiveSpec> what, std::vector<int64_t> operands,
           std::vector<int64_t> results, std::function<std::string()> where)
    : spec(std::move(what)),
      operand_bytes(std::move(operands)),
      result_bytes(std::move(results)),
      place(std::move(where)) {
  using Kind = graph::Exchange::Kind;
  std::string agreed;
  for (size_t i = 0; i < exchanges().size(); ++i) {
    graph::Exchange exchange = exchanges()[i];
    const int64_t bytes = operand_bytes.empty() ? result_bytes[i] : operand_bytes[i];
    const std::string size = fmt::format(" of {} x {}", bytes / size_of(exchange.element), name_of(exchange.element));
    if (description.size() < kMaxDescriptionBytes) description += (i == 0 ? "" : ", ") + to_string(exchange) + size;
    // The two ends of a transfer need agree only on what it carries.
    if (exchange.kind == Kind::Send || exchange.kind == Kind::Receive) exchange = {.element = exchange.element};
    agreed += to_string(exchange) + size;
  }
  if (exchanges()[0].kind == Kind::RaggedAllToAll) {
    const int64_t row = exchanges()[0].row_elements;
    description += fmt::format(" in {} runs of rows of {}, into {} bytes", operand_bytes[2] / 8, row, result_bytes[0]);
    agreed = description;
  }
  fingerprint = digest_of(agreed);

  for (const Dims& group : spec->groups) {
    group_ids.push_back(digest_of(group));
    for (const int64_t rank : group) {
      if (rank >= std::ssize(group_by_rank)) group_by_rank.resize(rank + 1, -1);
      group_by_rank[rank] = static_cast<int>(group_ids.size() - 1);
    }
  }
  stage_offsets.push_back(0);
  for (const int64_t bytes : operand_bytes) {
    stage_offsets.push_back(stage_offsets.back() + round_up(bytes, bytes < 64 ? 16 : 64));
  }
}

std::string describe(const Call& call) {
  const std::string place = call.place ? call.place() : "";
  return place.empty() ? call.description : fmt::format("{} at {}", call.description, place);
}

}  // namespace hotstart::collective
