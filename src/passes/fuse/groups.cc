#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "passes/dims.h"
#include "passes/fuse/fuse.h"

namespace hotstart::passes {

using namespace graph;

namespace {

/// A launch this small runs on one thread and stays in the cache, so it needs no rows.
constexpr int64_t kSmallWork = 1 << 16;
/// Bounds the time to compile one kernel.
constexpr int64_t kMaxGroupOps = 1200;

/// Walks a region's ops in order. A group runs at the position of its last unit, so it may take in later units only
/// while it is open: until something outside it has used a result or overwritten an input. A closed group may still
/// take in a unit whose other inputs are ready before it. No cycle can form either way.
class Grouper {
 public:
  Grouper(const Roots& roots, const Region& region) : roots_(roots), region_(region) {}

  std::vector<Group> run() {
    for (position_ = 0; position_ < region_.ops.size(); ++position_) {
      const Op& op = region_.ops[position_];
      const int32_t unit = op.results.empty() ? -1 : roots_[op.results[0]].unit;
      if (unit >= 0) {
        add(unit);
      } else if (is_control_flow(op)) {
        open_from_ = position_;
      } else if (is_call_out(op)) {
        for (const Value operand : op.operands) close(group_of(roots_.base(operand)));
      }
    }
    std::vector<Group> groups;
    for (Candidate& candidate : groups_) {
      if (candidate.units.empty()) continue;
      // Units are numbered from the last op to the first.
      std::sort(candidate.units.rbegin(), candidate.units.rend());
      groups.push_back(
          {std::move(candidate.units), candidate.size.is_small() ? 1 : candidate.size.rows, candidate.position});
    }
    std::sort(groups.begin(), groups.end(), [](const Group& a, const Group& b) { return a.position < b.position; });
    return groups;
  }

 private:
  struct Size {
    int64_t rows = 0;
    int64_t ops = 0;
    int64_t work = 0;
    int64_t bytes = 0;  // Of all results, any of which may become a local.

    bool is_small() const { return work <= kSmallWork && bytes <= kMaxLocalBytes / 2; }
    bool fits() const {
      return ops <= kMaxGroupOps && (is_small() || (rows >= kMinRows && bytes / rows <= kMaxLocalBytes));
    }
    Size operator+(const Size& other) const {
      return {std::gcd(rows, other.rows), ops + other.ops, work + other.work, bytes + other.bytes};
    }
  };
  struct Candidate {
    std::vector<int32_t> units;
    Size size;
    size_t position = 0;
    bool open = true;
    bool in_place = false;  // It takes in nothing.
  };

  bool is_open(int32_t group) const { return groups_[group].open && groups_[group].position >= open_from_; }
  void close(int32_t group) {
    if (group >= 0) groups_[group].open = false;
  }

  /// Negative if no unit of this region computes the value.
  int32_t group_of(Value value) const {
    const auto found = group_of_unit_.find(roots_[value].unit);
    return found != group_of_unit_.end() ? found->second : -1;
  }

  /// The position from which a value that no unit computes is ready, plus one.
  size_t ready_after(Value value) const {
    const Op* op = roots_[value].producer;
    const bool is_here = op != nullptr && std::greater_equal<>()(op, region_.ops.data()) &&
                         std::less<>()(op, region_.ops.data() + region_.ops.size());
    return is_here ? static_cast<size_t>(op - region_.ops.data()) + 1 : 0;
  }

  Size size_of_unit(const Unit& unit) const {
    Size size{unit.rows, unit.ops, unit.work};
    for (const Value result : unit.op->results) size.bytes += roots_.type(result).bytes();
    return size;
  }

  /// The size of `group` as a supplier of `unit`.
  Size size_for(int32_t group, const Unit& unit) const {
    Size size = groups_[group].size;
    for (const Read& read : unit.reads) {
      if (group_of(read.value) != group) continue;
      size.rows = std::gcd(size.rows, read.rows);
      const Op& producer = *roots_[read.value].producer;
      if (is_piecewise(roots_.function, producer)) {
        const int64_t dimension = producer.as<Concatenate>()->dimension;
        size.rows = std::gcd(size.rows, leading_product(roots_.type(read.value).shape, dimension));
      }
    }
    return size;
  }

  /// Whether the two would share a stage, and so their loads.
  bool are_siblings(const Unit& a, const Unit& b) const {
    if (a.points != b.points) return false;
    const Function& function = roots_.function;
    if (is_loop_reduce(function, *a.op) && is_loop_reduce(function, *b.op)) {
      return a.op->kind == b.op->kind &&
             function.type(a.op->operands[0]).shape == function.type(b.op->operands[0]).shape;
    }
    const auto walks_in_order = [&](const Unit& unit) {
      return is_loop_reduce(function, *unit.op) ? input_rows(function, *unit.op) == unit.rows
                                                : !is_piecewise(function, *unit.op);
    };
    return walks_in_order(a) && walks_in_order(b);
  }

  /// The groups that `unit` would gain from joining: those of its largest inputs first, and then those of its siblings.
  std::vector<int32_t> neighbours(const Unit& unit) const {
    std::vector<Read> reads = unit.reads;
    const auto rank = [&](const Read& read) { return std::pair(-roots_.type(read.value).bytes(), read.value); };
    std::sort(reads.begin(), reads.end(), [&](const Read& a, const Read& b) { return rank(a) < rank(b); });
    std::vector<int32_t> found;
    const auto consider = [&](int32_t group) {
      if (group >= 0 && found.size() < 32 && !groups_[group].in_place && !contains(found, group))
        found.push_back(group);
    };
    for (const Read& read : reads) consider(group_of(read.value));
    for (const Read& read : reads) {
      const auto readers = readers_.find(read.value);
      if (readers == readers_.end() || 2 * roots_.type(read.value).elements() < unit.points) continue;
      const size_t first = readers->second.size() - std::min<size_t>(readers->second.size(), 4);
      for (size_t i = readers->second.size(); i-- > first;) {
        const int32_t other = readers->second[i];
        if (are_siblings(unit, roots_.units[other])) consider(group_of_unit_.at(other));
      }
    }
    return found;
  }

  bool is_ready_at(const Unit& unit, int32_t group) const {
    return std::all_of(unit.reads.begin(), unit.reads.end(), [&](const Read& read) {
      const int32_t supplier = group_of(read.value);
      if (supplier < 0) return ready_after(read.value) <= groups_[group].position;
      return supplier == group || groups_[supplier].position < groups_[group].position;
    });
  }

  void merge(int32_t from, int32_t into) {
    for (const int32_t unit : groups_[from].units) {
      group_of_unit_[unit] = into;
      groups_[into].units.push_back(unit);
    }
    groups_[from].units = {};
  }

  /// Returns the group that the unit has joined.
  int32_t join(const Unit& unit, int32_t own) {
    const std::vector<int32_t> others = neighbours(unit);
    int32_t group = own;
    for (const int32_t other : others) {
      const Size size = groups_[group].size + size_for(other, unit);
      if (!is_open(other) || !size.fits()) continue;
      // The larger list stays where it is.
      const bool keep = groups_[group].units.size() > groups_[other].units.size();
      merge(keep ? other : group, keep ? group : other);
      group = keep ? group : other;
      groups_[group].size = size;
      groups_[group].position = position_;
    }
    if (groups_[group].units.size() > 1) return group;
    for (const int32_t other : others) {
      const Size size = groups_[own].size + size_for(other, unit);
      if (!size.fits() || !is_ready_at(unit, other)) continue;
      merge(own, other);
      groups_[other].size = size;
      return other;
    }
    return own;
  }

  void add(int32_t id) {
    const Unit& unit = roots_.units[id];
    auto group = static_cast<int32_t>(groups_.size());
    const bool in_place = updates_in_place(*unit.op);
    groups_.push_back({.units = {id}, .size = size_of_unit(unit), .position = position_, .in_place = in_place});
    group_of_unit_[id] = group;
    if (in_place) {
      for (size_t i = 0; i < unit.op->results.size(); ++i) {
        const Value target = roots_.base(unit.op->operands[i]);
        close(group_of(target));
        for (const int32_t reader : readers_[target]) close(group_of_unit_.at(reader));
        readers_.erase(target);
      }
    } else {
      group = join(unit, group);
    }
    for (const Read& read : unit.reads) {
      if (group_of(read.value) != group) close(group_of(read.value));
      readers_[read.value].push_back(id);
    }
  }

  const Roots& roots_;
  const Region& region_;
  size_t position_ = 0;
  size_t open_from_ = 0;  // Control flow closes every group before it.
  std::vector<Candidate> groups_;
  std::unordered_map<int32_t, int32_t> group_of_unit_;
  std::unordered_map<Value, std::vector<int32_t>, IdHash> readers_;  // Units, in order.
};

}  // namespace

std::vector<Group> form_groups(const Roots& roots, const Region& region) { return Grouper(roots, region).run(); }

}  // namespace hotstart::passes
