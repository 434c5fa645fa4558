#include "import/translate/decode.h"

#include <memory>
#include <utility>

#include "graph/column.h"

namespace hotstart::import::translation {

Values decode(Site& site) {
  const std::string_view column = site.attributes().nested("mhlo.backend_config").word("column");
  site.b.budget.spend_bytes(column.size(), site.origin.location);
  std::vector<graph::Column> levels = graph::parse_column(column, site.origin.location);
  Values decoded;
  for (; !levels.empty(); levels.pop_back()) {
    const TensorType type{levels.back().type, {levels.back().rows}};
    decoded.insert(decoded.begin(), site.operand(0));
    decoded = site.b.add(graph::Decode{{std::make_shared<const graph::Column>(std::move(levels.back()))}},
                         std::move(decoded), {type});
  }
  return decoded;
}

}  // namespace hotstart::import::translation
