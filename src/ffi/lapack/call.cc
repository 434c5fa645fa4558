#include "ffi/lapack/call.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <latch>
#include <limits>
#include <memory>
#include <system_error>

#include "base/error.h"
#include "ffi/encoding.h"
#include "ffi/host.h"
#include "ffi/task_threads.h"

namespace hotstart::ffi::lapack {
namespace {

// In multiply-adds.
constexpr double kMinWorkPerThread = 200e3;
constexpr double kWorkPerItem = 1000;

constexpr int64_t kAlignment = 64;

int64_t aligned(int64_t bytes) { return ceil_div(bytes + 1, kAlignment) * kAlignment; }

/// Calls f(0), ..., f(count - 1) side by side, the last on this thread.
void run_together(int count, const std::function<void(int)>& f) {
  if (count == 1) return f(0);
  struct Team {
    const std::function<void(int)>& f;
    std::atomic<int> next;
    std::latch done;
  };
  // Each member holds a share, since the latch must outlast the last call on it.
  using Share = std::shared_ptr<Team>;
  const Share team(new Team{f, 0, std::latch(count)});  // NOLINT(modernize-make-shared): a latch cannot be moved.
  const auto member = [](void* data) {
    const std::unique_ptr<Share> share(static_cast<Share*>(data));
    (*share)->f((*share)->next++);
    (*share)->done.count_down();
  };
  for (int i = 1; i < count; ++i) {
    auto* const share = new Share(team);
    try {
      start_task(member, share, count);
    } catch (const std::system_error&) {
      member(share);
    }
  }
  member(new Share(team));
  team->done.wait();
}

}  // namespace

int32_t narrowed(int64_t value) {
  if (value > std::numeric_limits<int32_t>::max()) {
    throw Error(StatusCode::OutOfRange, fmt::format("a size of {} is too large for LAPACK's 32-bit integers", value));
  }
  return static_cast<int32_t>(value);
}

std::array<int32_t, 2> Call::expect(int operands, int results, int matrices) {
  if (frame_.operands.size != operands || frame_.results.size != results) {
    invalid({}, "expected {} operands and {} results, found {} and {}", operands, results, frame_.operands.size,
            frame_.results.size);
  }
  const std::array extents{extent(matrices, 1), extent(matrices, 0)};
  const c::Buffer& buffer = *frame_.operands.buffers[matrices];
  batch_ = {buffer.dims, static_cast<size_t>(buffer.rank - 2)};
  return extents;
}

int32_t Call::expect_square(int operands, int results) {
  const auto [rows, columns] = expect(operands, results);
  if (rows != columns) invalid({}, "expected square matrices, found {} rows and {} columns", rows, columns);
  return rows;
}

int32_t Call::extent(int operand, int from_last) const {
  const c::Buffer& buffer = *frame_.operands.buffers[operand];
  if (buffer.rank <= from_last)
    invalid({}, "expected operand {} to have {} dimensions or more", operand, from_last + 1);
  return narrowed(buffer.dims[buffer.rank - 1 - from_last]);
}

Items Call::checked(std::string_view what, int i, const c::Buffer& buffer, ElementType element, Extents extents) const {
  const std::span dims(buffer.dims, buffer.rank);
  if (buffer.type != data_type_of(element) || dims.size() != batch_.size() + extents.size() ||
      !std::ranges::equal(dims.first(batch_.size()), batch_) ||
      !std::ranges::equal(dims.last(extents.size()), extents)) {
    TensorType expected{element, {batch_.begin(), batch_.end()}};
    expected.shape.insert(expected.shape.end(), extents);
    invalid({}, "expected {} {} to be {}", what, i, to_string(expected));
  }
  return {static_cast<std::byte*>(buffer.data), product(dims.last(extents.size())) * size_of(element)};
}

Items Call::operand(int i, ElementType element, Extents extents) const {
  return checked("operand", i, *frame_.operands.buffers[i], element, extents);
}

Items Call::result(int i, ElementType element, Extents extents) const {
  return checked("result", i, *frame_.results.buffers[i], element, extents);
}

Items Call::in_place(int from, int to, ElementType element, Extents extents) const {
  const Items source = operand(from, element, extents);
  const Items target = result(to, element, extents);
  if (source.data != target.data) std::copy_n(source.data, product(batch_) * source.bytes, target.data);
  return target;
}

const void* Call::scalar(std::string_view attribute, ElementType element) const {
  const c::Attributes& all = frame_.attributes;
  for (int64_t i = 0; i < all.size; ++i) {
    if (all.kinds[i] != c::AttributeKind::Scalar) continue;
    const auto* value = static_cast<const c::Scalar*>(all.values[i]);
    const std::string_view name(all.names[i]->data, all.names[i]->size);
    if (name == attribute && value->type == data_type_of(element)) return value->value;
  }
  invalid({}, "expected an attribute {} of type {}", attribute, name_of(element));
}

char Call::letter(std::string_view attribute, std::string_view allowed) const {
  const char value = *static_cast<const char*>(scalar(attribute, ElementType::U8));
  if (allowed.find(value) == allowed.npos) invalid({}, "expected {} to be one of the letters {}", attribute, allowed);
  return value;
}

bool Call::flag(std::string_view attribute) const {
  return *static_cast<const bool*>(scalar(attribute, ElementType::Bool));
}

int32_t Call::integer(std::string_view attribute, int32_t least, int32_t most) const {
  const int32_t value = *static_cast<const int32_t*>(scalar(attribute, ElementType::I32));
  if (value < least || value > most) invalid({}, "expected {} from {} to {}, found {}", attribute, least, most, value);
  return value;
}

int32_t Call::asked_size(const std::function<void(int64_t, const Scratch&)>& body) const {
  alignas(kAlignment) std::array<std::byte, 3 * kAlignment> answers{};
  body(0, {answers.data(), Needs::kAsk, &answers[kAlignment], &answers[2 * kAlignment]});
  // A large size may have been rounded down to a float.
  const double size = Scalar::load(real(), answers.data(), 0).to_double() * (1 + 0x1p-23);
  return narrowed(static_cast<int64_t>(std::clamp(size, 1.0, 0x1p62)));
}

void Call::for_each(double work, Needs needs, const std::function<void(int64_t, const Scratch&)>& body) const {
  const int64_t count = product(batch_);
  if (count == 0) return;
  const double worth = static_cast<double>(count) * (work + kWorkPerItem) / kMinWorkPerThread;
  const auto most = static_cast<double>(std::min<int64_t>(count, frame_.context->run->threads));
  const auto threads = static_cast<int>(std::clamp(worth, 1.0, most));

  const int32_t work_size = needs.work == Needs::kAsk ? asked_size(body) : narrowed(needs.work);
  const int64_t reals_at = aligned(int64_t{work_size} * size_of(element_));
  const int64_t integers_at = reals_at + aligned(needs.reals * size_of(real()));
  const int64_t bytes = integers_at + aligned(needs.integers * size_of(ElementType::I32));
  const auto memory = std::make_unique_for_overwrite<std::byte[]>(threads * bytes);

  run_together(threads, [&](int thread) {
    std::byte* const own = memory.get() + thread * bytes;
    const Scratch scratch{own, work_size, own + reals_at, own + integers_at};
    for (int64_t item = count * thread / threads; item < count * (thread + 1) / threads; ++item) body(item, scratch);
  });
}

}  // namespace hotstart::ffi::lapack
