#include "import/text/shardings.h"

namespace hotstart::import::text {
namespace {

template <class Read>
const Attribute* read_list(Parser& in, char open, char close, const Read& read) {
  syntax::List members;
  in.list(open, close, [&] { members.push_back(read(in)); });
  return in.make({std::move(members)});
}

/// `(2)4`
const Attribute* read_part(Parser& in) {
  in.expect('(');
  const int64_t before = in.integer();
  in.expect(')');
  return in.attribute_of(Dims{before, in.integer()});
}

/// `"x"` or `"x":(2)4`
const Attribute* read_axis(Parser& in) {
  Dictionary axis{{"name", in.attribute_of(in.string_value())}};
  if (in.accept(':')) axis.push_back({"part", read_part(in)});
  return in.make({std::move(axis)});
}

/// `{"x", ?}p1`
const Attribute* read_dimension(Parser& in) {
  syntax::List axes;
  bool is_closed = true;
  in.list('{', '}', [&] { in.accept('?') ? void(is_closed = false) : axes.push_back(read_axis(in)); });
  if (in.peek() == 'p') in.word("a priority");
  return in.make(
      {Dictionary{{"axes", in.make({std::move(axes)})}, {"is_closed", in.attribute_of(Scalar::of(is_closed))}}});
}

/// StableHLO's own meshes, their axes and the groups along those, as `<key = value, ...>`, in the form of Shardy's.
const Attribute* read_keyed(Parser& in, bool is_axis) {
  Dictionary fields;
  in.list('<', '>', [&] {
    const std::string_view key = in.word("a key");
    in.expect('=');
    if (key == "sub_axis_info") return fields.push_back({"part", read_part(in)});
    const auto read_member = [](Parser& axis) {
      return axis.peek() == '#' ? axis.attribute() : read_keyed(axis, true);
    };
    if (key == "axes" && !is_axis) return fields.push_back({key, read_list(in, '[', ']', read_member)});
    if (key == "size") return fields.push_back({key, in.attribute_of(in.integer())});
    fields.push_back({key, in.peek() == '@' ? in.attribute_of(in.symbol_value()) : in.attribute()});
  });
  return in.make({std::move(fields)});
}

}  // namespace

const Attribute* read_mesh(Parser& in) {
  in.expect('<');
  Dictionary mesh{{"axes", read_list(in, '[', ']', [](Parser& axis) {
                     const Attribute* name = axis.attribute_of(axis.string_value());
                     axis.expect('=');
                     return axis.make({Dictionary{{"name", name}, {"size", axis.attribute_of(axis.integer())}}});
                   })}};
  if (in.accept(',')) {
    in.expect("device_ids");
    in.expect('=');
    mesh.push_back({"device_ids", in.dims()});
  }
  in.expect('>');
  return in.make({std::move(mesh)});
}

const Attribute* read_sharding(Parser& in) {
  in.expect('<');
  Dictionary sharding{{"mesh", in.accept("mesh") ? read_mesh(in) : in.attribute_of(in.symbol_value())}};
  in.expect(',');
  sharding.push_back({"dimensions", read_list(in, '[', ']', read_dimension)});
  while (in.accept(',')) {
    const std::string_view key = in.word("'replicated' or 'unreduced'");
    in.expect('=');
    if (is_letter(in.peek())) sharding.push_back({"reduction", in.attribute_of(in.word("a reduction"))});
    sharding.push_back({key, read_list(in, '{', '}', read_axis)});
  }
  in.expect('>');
  return in.make({std::move(sharding)});
}

const Attribute* read_shardings(Parser& in) { return read_list(in, '[', ']', read_sharding); }

const Attribute* read_manual_axes(Parser& in) {
  return read_list(in, '{', '}', [](Parser& name) { return name.attribute_of(name.string_value()); });
}

const Attribute* read_if_mesh_or_sharding(Parser& in, std::string_view spelling) {
  if (spelling == "#stablehlo.replica_group_mesh_axes" || spelling == "#stablehlo.mesh") return read_keyed(in, false);
  if (spelling == "#stablehlo.mesh_axis" || spelling == "#stablehlo.axis_ref") return read_keyed(in, true);
  if (spelling == "#sdy.mesh") return read_mesh(in);
  if (spelling == "#sdy.sharding") return read_sharding(in);
  const bool is_list = spelling == "#sdy.sharding_per_value";
  if (!is_list && (spelling != "#sdy" || !in.rest().starts_with("<manual_axes"))) return nullptr;
  in.expect('<');
  if (!is_list) in.expect("manual_axes");
  const Attribute* inner = is_list ? read_shardings(in) : read_manual_axes(in);
  in.expect('>');
  return inner;
}

}  // namespace hotstart::import::text
