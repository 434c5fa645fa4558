#include <algorithm>

#include "api/state.h"
#include "api/strided_copy.h"
#include "api/transfer.h"
#include "base/check_shape.h"
#include "base/spare_bits.h"
#include "base/trace.h"
#include "runtime/executable.h"

namespace hotstart {
namespace {

template <Element T>
constexpr ElementType element_of() {
  if constexpr (std::is_arithmetic_v<T>) {
    return element_type_of<T>();
  } else {
    return complex_type(element_type_of<typename T::value_type>());
  }
}

void check_size(const TensorType& type, size_t bytes) {
  if (std::cmp_not_equal(bytes, type.bytes()))
    invalid({}, "{} takes {} bytes, not {}", to_string(type), type.bytes(), bytes);
}

void check_spare_bits(const TensorType& type, std::span<const std::byte> bytes) {
  const int bits = bit_width(type.element);
  if (bits >= 8 || std::ranges::none_of(bytes, [&](std::byte b) { return (b >> bits) != std::byte{0}; })) return;
  if (bits == 1) invalid({}, "each byte of {} must be 0 or 1", to_string(type));
  invalid({}, "each byte of {} must be below {}", to_string(type), 1 << bits);
}

/// With no buffer yet.
std::shared_ptr<detail::ArrayState> new_array(const std::shared_ptr<const detail::DeviceState>& device,
                                              const TensorType& type) {
  auto state = std::make_shared<detail::ArrayState>();
  state->device = device;
  state->type = type;
  return state;
}

bool is_aligned(const TensorType& type, std::span<const std::byte> bytes) {
  return reinterpret_cast<uintptr_t>(bytes.data()) % size_of(type.element) == 0;
}

}  // namespace

std::shared_ptr<detail::ArrayState> detail::copied_array(const std::shared_ptr<const DeviceState>& device,
                                                         const TensorType& type, std::span<const std::byte> bytes) {
  auto state = new_array(device, type);
  state->buffer = api::upload(*device, bytes);
  return state;
}

std::shared_ptr<detail::ArrayState> detail::borrowed_array(const std::shared_ptr<const DeviceState>& device,
                                                           const TensorType& type, std::span<const std::byte> bytes,
                                                           std::function<void()> release) {
  const bool is_unaligned = !is_aligned(type, bytes);
  if (device->is_gpu || (is_unaligned && !runtime::kKernelsReadUnaligned)) {
    auto copy = copied_array(device, type, bytes);
    if (release) release();
    return copy;
  }
  auto state = new_array(device, type);
  state->is_borrowed = true;
  state->is_unaligned = is_unaligned;
  state->buffer = device->hal->import_host({const_cast<std::byte*>(bytes.data()), bytes.size()}, std::move(release));
  return state;
}

void detail::when_reached(const hal::Timepoint& timepoint, ReadyCallback callback) {
  if (timepoint.is_reached()) return callback({});
  timepoint.semaphore->when_reached(timepoint.value, std::move(callback));
}

Status detail::wait_for(const hal::Timepoint& timepoint, std::optional<std::chrono::nanoseconds> timeout) try {
  const trace::Span span("wait", "wait");
  if (!timepoint.semaphore) return {};
  hal::Deadline deadline = hal::kNoDeadline;
  if (timeout) {
    const hal::Deadline now = std::chrono::steady_clock::now();
    deadline = now + std::clamp<std::chrono::nanoseconds>(*timeout, {}, hal::kNoDeadline - now);
  }
  return timepoint.semaphore->wait(timepoint.value, deadline);
} catch (...) {
  return current_exception_status();
}

Result<Array> Array::from_bytes(const Device& device, const TensorType& type, std::span<const std::byte> bytes) try {
  check_shape(type);
  check_size(type, bytes.size());
  check_spare_bits(type, bytes);
  return Array(detail::copied_array(device.state_, type, bytes));
} catch (...) {
  return current_exception_status();
}

Result<Array> Array::from_strided(const Device& device, const TensorType& type, const std::byte* first,
                                  std::span<const int64_t> byte_strides) try {
  check_shape(type);
  if (byte_strides.size() != type.shape.size())
    invalid({}, "{} takes {} strides, not {}", to_string(type), type.rank(), byte_strides.size());
  if (device.state_->is_gpu && bit_width(type.element) >= 8 && api::is_dense(type, byte_strides))
    return Array(detail::copied_array(device.state_, type, {first, static_cast<size_t>(type.bytes())}));
  hal::Buffer staged = device.state_->hal->allocate(type.bytes(), hal::Placement::Host);
  api::copy_strided(*device.state_->pool, type, first, byte_strides, staged.map().data());
  clear_spare_bits(type.element, staged.map());
  auto state = new_array(device.state_, type);
  state->buffer = api::upload(*device.state_, std::move(staged));
  return Array(std::move(state));
} catch (...) {
  return current_exception_status();
}

Result<Array> Array::borrow(const Device& device, const TensorType& type, std::span<const std::byte> bytes,
                            std::function<void()> release) try {
  check_shape(type);
  check_size(type, bytes.size());
  if (!is_aligned(type, bytes))
    invalid({}, "the memory of {} is not aligned to {} bytes", to_string(type), size_of(type.element));
  check_spare_bits(type, bytes);
  return Array(detail::borrowed_array(device.state_, type, bytes, std::move(release)));
} catch (...) {
  return current_exception_status();
}

template <class T>
Result<Array> Array::copy_in(const Device& device, const Dims& shape, std::span<const T> values) try {
  return from_bytes(device, {element_of<T>(), shape}, std::as_bytes(values));
} catch (...) {
  return current_exception_status();
}

const TensorType& Array::type() const { return state_->type; }

Status Array::wait(std::optional<std::chrono::nanoseconds> timeout) const {
  return detail::wait_for(state_->ready, timeout);
}

void Array::on_ready(ReadyCallback callback) const { detail::when_reached(state_->ready, std::move(callback)); }

Result<std::span<const std::byte>> Array::view() const try {
  if (Status status = wait(); !status.ok()) return status;
  return state_->is_unaligned ? api::mirror_of(*state_).map() : api::host_view(*state_);
} catch (...) {
  return current_exception_status();
}

Result<Array> Array::copy_to(const Device& device) const try {
  auto copy = new_array(device.state_, type());
  api::start_copy(*state_, *copy);
  return Array(std::move(copy));
} catch (...) {
  return current_exception_status();
}

Status Array::to_bytes(std::span<std::byte> bytes) const try {
  check_size(type(), bytes.size());
  if (Status status = wait(); !status.ok()) return status;
  if (state_->device->is_gpu) return detail::wait_for(api::start_download(*state_, bytes), std::nullopt);
  std::ranges::copy(state_->buffer.map(), bytes.begin());
  return {};
} catch (...) {
  return current_exception_status();
}

template <class T>
Result<std::vector<T>> Array::copy_out() const try {
  if (type().element != element_of<T>())
    invalid({}, "{} cannot be read as {}", to_string(type()), name_of(element_of<T>()));
  if (Status status = wait(); !status.ok()) return status;
  if constexpr (!std::same_as<T, bool>) {  // Whose vector has no bytes to write to.
    if (state_->device->is_gpu || state_->is_unaligned) {
      std::vector<T> values(type().elements());
      if (Status status = to_bytes(std::as_writable_bytes(std::span(values))); !status.ok()) return status;
      return values;
    }
  }
  const auto* first = reinterpret_cast<const T*>(api::host_view(*state_).data());
  return std::vector<T>(first, first + type().elements());
} catch (...) {
  return current_exception_status();
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type.
#define INSTANTIATE(T)                                                                   \
  template Result<Array> Array::copy_in(const Device&, const Dims&, std::span<const T>); \
  template Result<std::vector<T>> Array::copy_out() const
// NOLINTEND(bugprone-macro-parentheses)
INSTANTIATE(bool);
INSTANTIATE(int8_t);
INSTANTIATE(int16_t);
INSTANTIATE(int32_t);
INSTANTIATE(int64_t);
INSTANTIATE(uint8_t);
INSTANTIATE(uint16_t);
INSTANTIATE(uint32_t);
INSTANTIATE(uint64_t);
INSTANTIATE(float);
INSTANTIATE(double);
INSTANTIATE(std::complex<float>);
INSTANTIATE(std::complex<double>);
#undef INSTANTIATE

}  // namespace hotstart
