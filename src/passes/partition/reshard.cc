#include "passes/partition/reshard.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "graph/collective.h"
#include "passes/dims.h"
#include "passes/shape_ops.h"

namespace hotstart::passes::partitioning {

using namespace graph;
using Kind = Exchange::Kind;

namespace {

/// What `to` has after `now`, for as long as the atoms are in `wanted`. Nothing unless it starts with `now`.
Atoms next_atoms(const Atoms& now, const Atoms& to, AtomSet wanted) {
  Atoms next;
  for (size_t i = now.size(); starts_with(to, now) && i < to.size() && (wanted & bit(to[i])) != 0; ++i)
    next.push_back(to[i]);
  return next;
}

/// What `now` has after the start that it shares with `to`.
Atoms surplus(const Atoms& now, const Atoms& to) { return {std::ranges::mismatch(now, to).in1, now.end()}; }

void append(Atoms& atoms, const Atoms& more) { atoms.insert(atoms.end(), more.begin(), more.end()); }

/// The atoms that tell a rank's part from all others.
Atoms all_atoms(const Layout& layout, const Grid& grid) {
  Atoms all = grid.atoms_in(layout.partial);
  for (const Atoms& atoms : layout.dimensions) append(all, atoms);
  return all;
}

}  // namespace

Value Resharder::offset(const Atoms& atoms, int64_t step) const {
  const ElementType index = grid_.size(atoms) * step <= INT32_MAX ? ElementType::I32 : ElementType::I64;
  if (atoms.empty()) return r_.splat({index}, {});
  std::vector<std::byte> table(grid_.ranks() * size_of(index));
  for (int64_t rank = 0; rank < grid_.ranks(); ++rank) {
    const Scalar entry = Scalar::from_int(index, grid_.coordinate(atoms, rank) * step);
    std::memcpy(&table[rank * size_of(index)], &entry.bits, size_of(index));
  }
  const Value offsets =
      r_.make(Constant{std::make_shared<const std::vector<std::byte>>(std::move(table))}, {}, {index, {grid_.ranks()}});
  return element_at(r_, offsets, rank_);
}

Value Resharder::zeros(const TensorType& type) const {
  return r_.make(Constant{std::make_shared<const std::vector<std::byte>>(size_of(type.element))}, {}, type);
}

Values Resharder::with_start(Values operands, size_t dimension, const Atoms& atoms, int64_t extent) const {
  const Value start = offset(atoms, extent);
  const size_t first = operands.size();
  operands.resize(first + r_.shape(operands[0]).size(), r_.splat({r_.type(start).element}, {}));
  operands[first + dimension] = start;
  return operands;
}

Value Resharder::slice(Value value, size_t dimension, const Atoms& atoms) const {
  TensorType part = r_.type(value);
  part.shape[dimension] /= grid_.size(atoms);
  return r_.make(DynamicSlice{}, with_start({value}, dimension, atoms, part.shape[dimension]), part);
}

/// Among zeros, the parts add up to the whole.
Value Resharder::pad_to_term(Value value, size_t dimension, const Atoms& atoms) const {
  TensorType term = r_.type(value);
  term.shape[dimension] *= grid_.size(atoms);
  return r_.make(DynamicUpdateSlice{}, with_start({zeros(term), value}, dimension, atoms, r_.shape(value)[dimension]),
                 term);
}

Value Resharder::split(Value value, size_t dimension, int64_t parts) const {
  const auto d = static_cast<int64_t>(dimension);
  const Dims shape = in_blocks(r_.shape(value), d, parts, r_.shape(value)[d] / parts);
  return r_.transpose(r_.reshape(value, shape), join({{d}, other_dims(shape.size(), {d})}));
}

Value Resharder::unsplit(Value stacked, size_t dimension) const {
  Dims shape = pick(r_.shape(stacked), sequence(r_.shape(stacked).size() - 1, 1));
  shape[dimension] *= r_.shape(stacked)[0];
  const Dims order = join({sequence(dimension, 1), {0}, sequence(shape.size() - dimension, dimension + 1)});
  return r_.reshape(r_.transpose(stacked, order), shape);
}

Value Resharder::stack(Value value, const Atoms& atoms) const {
  const ElementType element = r_.type(value).element;
  return r_.make(collective_of(grid_.groups(atoms), {Kind::AllGather, element}), {value},
                 {element, join({{grid_.size(atoms)}, r_.shape(value)})});
}

Value Resharder::all_reduce(Value value, ScalarOp op, const Atoms& atoms) const {
  return r_.make(collective_of(grid_.groups(atoms), {Kind::AllReduce, r_.type(value).element, op}), {value},
                 r_.type(value));
}

/// Each rank keeps its own part if that is the one it needs, and no two others take from the same rank.
Value Resharder::permute(Value value, const Layout& from, const Layout& to) const {
  const Atoms held = all_atoms(from, grid_);
  const Atoms needed = all_atoms(to, grid_);
  Dims sources(grid_.ranks(), -1);
  for (const Dims& group : grid_.groups(grid_.atoms_in(set_of(held) | set_of(needed)))) {
    std::multimap<int64_t, int64_t> holders;
    for (const int64_t rank : group) {
      const int64_t part = grid_.coordinate(held, rank);
      part == grid_.coordinate(needed, rank) ? void(sources[rank] = rank) : void(holders.emplace(part, rank));
    }
    for (const int64_t rank : group) {
      if (sources[rank] < 0) sources[rank] = holders.extract(grid_.coordinate(needed, rank)).mapped();
    }
  }
  return r_.make(permutation_of(std::move(sources), r_.type(value).element), {value}, r_.type(value));
}

Value Resharder::keep_one_term(Value value, const Atoms& atoms) const {
  const TensorType type = r_.type(value);
  const Value number = offset(atoms, 1);
  const Value is_first = r_.apply(ScalarOp::Equal, {number, r_.splat({r_.type(number).element}, {})});
  return r_.apply(ScalarOp::Select, {r_.broadcast(is_first, {}, type.shape), value, zeros(type)});
}

bool Resharder::divide_further(Value& value, Layout& now, const Layout& to) const {
  const ElementType element = r_.type(value).element;
  const size_t rank = to.dimensions.size();
  for (size_t d = 0; d < rank; ++d) {
    const Atoms unused = next_atoms(now.dimensions[d], to.dimensions[d], ~(now.dividing() | now.partial));
    if (unused.empty()) continue;
    value = slice(value, d, unused);
    append(now.dimensions[d], unused);
    return true;
  }
  for (size_t d = 0; d < rank; ++d) {
    const Atoms summed = next_atoms(now.dimensions[d], to.dimensions[d], now.partial);
    if (summed.empty()) continue;
    const Value blocks = split(value, d, grid_.size(summed));
    value = r_.make(collective_of(grid_.groups(summed), {Kind::ReduceScatter, element}), {blocks},
                    {element, pick(r_.shape(blocks), sequence(rank, 1))});
    append(now.dimensions[d], summed);
    now.partial &= ~set_of(summed);
    return true;
  }
  for (size_t source = 0; source < rank; ++source) {
    for (Atoms moved = surplus(now.dimensions[source], to.dimensions[source]); !moved.empty();
         moved.erase(moved.begin())) {
      for (size_t d = 0; d < rank; ++d) {
        if (next_atoms(now.dimensions[d], to.dimensions[d], set_of(moved)) != moved) continue;
        const Value blocks = split(value, d, grid_.size(moved));
        value = unsplit(
            r_.make(collective_of(grid_.groups(moved), {Kind::AllToAll, element}), {blocks}, r_.type(blocks)), source);
        now.dimensions[source].resize(now.dimensions[source].size() - moved.size());
        append(now.dimensions[d], moved);
        return true;
      }
    }
  }
  return false;
}

/// Parts shrink as early as they can, and grow as late.
Value Resharder::reshard(Value value, Layout now, const Layout& to) const {
  while (true) {
    if (divide_further(value, now, to)) continue;
    if (const AtomSet summed = now.partial & ~to.partial; summed != 0) {
      value = all_reduce(value, ScalarOp::Add, grid_.atoms_in(summed));
      now.partial &= ~summed;
      continue;
    }
    if (now.dimensions == to.dimensions) break;
    const auto same_size = [&](const Atoms& a, const Atoms& b) { return grid_.size(a) == grid_.size(b); };
    if (std::ranges::equal(now.dimensions, to.dimensions, same_size)) {
      value = permute(value, now, {to.dimensions, now.partial});
      break;
    }
    size_t d = 0;
    while (starts_with(to.dimensions[d], now.dimensions[d])) ++d;
    const Atoms gathered = surplus(now.dimensions[d], to.dimensions[d]);
    const bool become_terms = (set_of(gathered) & ~to.partial) == 0;
    value = become_terms ? pad_to_term(value, d, gathered) : unsplit(stack(value, gathered), d);
    if (become_terms) now.partial |= set_of(gathered);
    now.dimensions[d].resize(now.dimensions[d].size() - gathered.size());
  }
  const AtomSet spread = to.partial & ~now.partial;
  return spread != 0 ? keep_one_term(value, grid_.atoms_in(spread)) : value;
}

}  // namespace hotstart::passes::partitioning
