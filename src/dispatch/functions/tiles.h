#pragma once

// Load, LoadClipped, Store and Ramp: the families that follow a Layout.

#include "dispatch/functions/control.h"
#include "dispatch/functions/copy.h"

HWY_BEFORE_NAMESPACE();
namespace hotstart::dispatch::HWY_NAMESPACE {
namespace {

/// Outermost first, with axes of extent 1 in front.
using Axes = std::array<Axis, kMaxTileRank>;
static_assert(kMaxTileRank == 4, "the loops below spell out the axes");

/// As for a copy from the layout to a dense tile.
HWY_INLINE Axes axes_of(const int64_t* layout) {
  Axes axes;
  int64_t dense = 1;
  HWY_UNROLL(4)
  for (int back = 0; back < kMaxTileRank; ++back) {
    if (back >= layout[0]) break;
    const int64_t* axis = layout + 2 * (layout[0] - back) - 1;
    axes[kMaxTileRank - 1 - back] = {axis[0], dense, axis[1]};
    dense *= axis[0];
  }
  return axes;
}

HWY_INLINE const int64_t* end_of(const int64_t* layout) { return layout + 1 + 2 * layout[0]; }

HWY_INLINE bool is_empty(const Axes& axes) {
  return axes[0].extent == 0 || axes[1].extent == 0 || axes[2].extent == 0 || axes[3].extent == 0;
}

template <class T>
HWY_INLINE void copy_tile(T* to, const T* from, Axes& axes) {
  if (is_empty(axes)) return;
  // The plane takes the axis that makes it a transpose, if there is one, and otherwise the longest.
  const bool is_strided = std::abs(axes[3].from) > 1 || std::abs(axes[3].to) > 1;
  const auto merit = [&](const Axis& axis) {
    return is_strided && axis.extent >= 4 && (axis.from == 1 || axis.to == 1) ? INT64_MAX : axis.extent;
  };
  for (int i = 0; i < 2; ++i) {
    if (axes[i].extent > 1 && merit(axes[i]) > merit(axes[2])) std::swap(axes[i], axes[2]);
  }
  HOTSTART_ROLLED
  for (int64_t i = 0; i < axes[0].extent; ++i) {
    HOTSTART_ROLLED
    for (int64_t j = 0; j < axes[1].extent; ++j) {
      copy_plane(to + i * axes[0].to + j * axes[1].to, from + i * axes[0].from + j * axes[1].from, axes[2], axes[3]);
    }
  }
}

enum class Direction : uint8_t { ToTile, FromTile, FromElement };

/// `axis` of a copy to a tile, as it is for a copy in `direction`.
HWY_INLINE Axis oriented(Axis axis, Direction direction) {
  if (direction == Direction::ToTile) return axis;
  return {axis.extent, axis.from, direction == Direction::FromTile ? axis.to : 0};
}

template <class T>
HWY_NOINLINE void copy_high_rank(T* to, const T* from, const int64_t* layout, Direction direction) {
  Axes axes = axes_of(layout);
  for (Axis& axis : axes) axis = oriented(axis, direction);
  copy_tile(to, from, axes);
}

template <class T>
HWY_NOINLINE void copy_layout(T* to, const T* from, const int64_t* layout, Direction direction) {
  if (layout[0] == 1) return copy_line(to, from, oriented({layout[1], 1, layout[2]}, direction));
  if (layout[0] > 2) return copy_high_rank(to, from, layout, direction);
  const Axis rows{layout[1], layout[3], layout[2]};
  const Axis columns{layout[3], 1, layout[4]};
  if (rows.extent > 0 && columns.extent > 0)
    copy_plane(to, from, oriented(rows, direction), oriented(columns, direction));
}

template <FunctionKey Key>
  requires(Key.family == Family::Load || Key.family == Family::Store)
const Step* run(const Step* step, std::byte** bases) {
  using T = TypeOf<Key.type>;
  using enum Direction;
  const int64_t* layout = words_of(step, bases);
  T* to = address<T>(step->out, bases);
  const T* from = address<T>(step->in[0], bases);
  const Direction direction = Key.family == Family::Load ? ToTile : (step->flags & 1) != 0 ? FromElement : FromTile;
  if (layout[0] == 1 && layout[1] == 1) [[likely]] {
    write(to, read<T>(from));
  } else if (layout[0] == 1 && layout[2] == 1 && direction != FromElement) {
    copy_run(to, from, layout[1]);
  } else {
    copy_layout(to, from, layout, direction);
  }
  return step + 1;
}

/// Calls `visit(to, from)` with the offsets of each innermost run.
template <class Visit>
HWY_INLINE void for_each_run(const Axes& axes, const Visit& visit) {
  HOTSTART_ROLLED
  for (int64_t i = 0; i < axes[0].extent; ++i) {
    HOTSTART_ROLLED
    for (int64_t j = 0; j < axes[1].extent; ++j) {
      int64_t to = i * axes[0].to + j * axes[1].to;
      // Unsigned, since a ramp wraps.
      uint64_t from = static_cast<uint64_t>(i) * axes[0].from + static_cast<uint64_t>(j) * axes[1].from;
      HOTSTART_ROLLED
      for (int64_t k = 0; k < axes[2].extent; ++k, to += axes[2].to, from += axes[2].from) visit(to, from);
    }
  }
}

/// The run starts at element `first` of the `size` in `buffer`. What lies outside becomes zeros.
template <class T>
HWY_INLINE void load_clipped_run(T* to, const T* buffer, int64_t size, int64_t first, Axis run) {
  const auto is_inside = [&](int64_t i) {
    return static_cast<uint64_t>(first + i * run.from) < static_cast<uint64_t>(size);
  };
  int64_t begin = 0;
  int64_t end = run.extent;
  if (!is_inside(0) || !is_inside(end - 1)) {
    fill_run(to, T{0}, run.extent);
    if (run.from == 0) return;
    // A run that goes backwards is the mirror image of one that goes forwards.
    const int64_t start = run.from > 0 ? first : size - 1 - first;
    const int64_t stride = std::abs(run.from);
    begin = start < 0 ? ceil_div(-start, stride) : 0;
    end = std::min(end, ceil_div(size - start, stride));
    if (begin >= end) return;
  }
  copy_line(to + begin, buffer + (first + begin * run.from), {end - begin, 1, run.from});
}

template <FunctionKey Key>
  requires(Key.family == Family::LoadClipped)
HWY_NOINLINE const Step* run(const Step* step, std::byte** bases) {
  using T = TypeOf<Key.type>;
  constexpr int64_t kBytes = sizeof(T);
  const int64_t* layout = words_of(step, bases);
  T* to = address<T>(step->out, bases);
  const T* buffer = address<T>(step->in[1], bases);
  const int64_t size = *end_of(layout) / kBytes;
  const int64_t first =
      static_cast<int64_t>(position_of(step->in[0], bases) - position_of(step->in[1], bases)) / kBytes;

  int64_t lowest = first;
  int64_t highest = first;
  HOTSTART_ROLLED
  for (const int64_t* axis = layout + 1; axis != end_of(layout); axis += 2) {
    if (axis[0] == 0) return step + 1;
    lowest += (axis[0] - 1) * std::min<int64_t>(axis[1], 0);
    highest += (axis[0] - 1) * std::max<int64_t>(axis[1], 0);
  }
  if (lowest >= 0 && highest < size) {
    copy_layout(to, buffer + first, layout, Direction::ToTile);
  } else {
    const Axes axes = axes_of(layout);
    for_each_run(axes, [&](int64_t at, uint64_t from) {
      load_clipped_run(to + at, buffer, size, static_cast<int64_t>(first + from), axes[3]);
    });
  }
  return step + 1;
}

template <class T, int... I>
HWY_INLINE Lanes<T, sizeof...(I)> lane_numbers(std::integer_sequence<int, I...>) {
  return {{I...}};
}

template <FunctionKey Key>
  requires(Key.family == Family::Ramp)
HWY_NOINLINE const Step* run(const Step* step, std::byte** bases) {
  using T = std::make_unsigned_t<TypeOf<Key.type>>;
  constexpr int kLanes = kRegisterLanes<T>;
  const int64_t* layout = words_of(step, bases);
  T* out = address<T>(step->out, bases);
  const uint64_t offset = sum_of_terms(end_of(layout), bases);
  if (layout[0] == 1 && layout[1] == 1) {
    write(out, static_cast<T>(offset));
    return step + 1;
  }
  const Axes axes = axes_of(layout);
  const int64_t length = axes[3].extent;
  const auto stride = static_cast<T>(axes[3].from);
  const Lanes<T, kLanes> slope{lane_numbers<T>(kIndices<kLanes>).v * stride};
  for_each_run(axes, [&](int64_t at, uint64_t start) {
    Lanes<T, kLanes> values{slope.v + static_cast<T>(offset + start)};
    int64_t i = 0;
    HWY_UNROLL(2)
    for (; i + kLanes <= length; i += kLanes, values.v += stride * kLanes) store(out + at + i, values);
    store_first(out + at + i, values, length);
  });
  return step + 1;
}

}  // namespace
}  // namespace hotstart::dispatch::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
