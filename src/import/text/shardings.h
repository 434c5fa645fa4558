#pragma once

// Shardy's attributes, in the forms that syntax.h gives. Each function starts at the opening bracket.

#include "import/text/parser.h"

namespace hotstart::import::text {

/// `<["x"=2, "y"=4], device_ids=[...]>`
const Attribute* read_mesh(Parser& in);
/// `<@mesh, [{"x"}, {?}], unreduced={"y"}>`
const Attribute* read_sharding(Parser& in);
/// `[<@mesh, [...]>, ...]`
const Attribute* read_shardings(Parser& in);
/// `{"x", "y"}`
const Attribute* read_manual_axes(Parser& in);

/// The attribute that starts with `spelling`, if it is one of those. Otherwise null, and nothing is read.
const Attribute* read_if_mesh_or_sharding(Parser& in, std::string_view spelling);

}  // namespace hotstart::import::text
