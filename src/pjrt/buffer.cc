#include "pjrt/buffer.h"

#include <memory>
#include <utility>

#include "api/state.h"
#include "api/strided_copy.h"
#include "api/transfer.h"
#include "base/types.h"
#include "pjrt/boundary.h"
#include "pjrt/client.h"
#include "pjrt/effects.h"
#include "pjrt/event.h"
#include "pjrt/process.h"
#include "pjrt/releases.h"
#include "pjrt/types.h"

namespace hotstart::pjrt {
namespace {

/// Below this, a copy costs less than telling the owner when its memory is free.
constexpr int64_t kMinBorrowedBytes = 16 << 10;

[[noreturn]] void refuse_deleted() { invalid({}, "Buffer has been deleted or donated."); }

Memory& memory_for(Memory* memory, const DeviceEntry* device) {
  if (memory == nullptr && device == nullptr) invalid({}, "a buffer needs a device or a memory");
  return memory != nullptr ? *memory : *device->memories[0];
}

/// Another library cannot order its work with ours on a GPU, and would take a host's copy for the GPU's memory.
void require_host(const Memory& memory) {
  if (memory.is_on_host()) return;
  throw Error(StatusCode::Unimplemented,
              fmt::format("the memory of {} is not shared by its address; copy the array", memory.device->debug_name));
}

void require_row_major(const MemoryLayout* layout, const TensorType& type) {
  // With this code, jaxlib's DLPack import falls back on a copy.
  if (!is_row_major(layout, type)) invalid({}, "Hotstart keeps {} only in row-major order", to_string(type));
}

Dims row_major_byte_strides(const TensorType& type) {
  Dims strides = row_major_strides(type.shape);
  for (int64_t& stride : strides) stride *= size_of(type.element);
  return strides;
}

/// Only memory that is aligned as ours is: kernels are fastest on that, and programs that change a NumPy array after
/// passing it get away with it just as often as on XLA:CPU.
bool may_borrow(const FromHostArgs& args, const TensorType& type) {
  if (args.semantics < HostSemantics::ImmutableZeroCopy) return false;
  if (type.bytes() < kMinBorrowedBytes || bit_width(type.element) < 8) return false;
  if (reinterpret_cast<uintptr_t>(args.data) % hal::kBufferAlignment != 0) return false;
  if (args.byte_strides.size == 0) return true;
  return args.byte_strides.size == type.shape.size() && api::is_dense(type, args.byte_strides.span());
}

void from_host(FromHostArgs& args) {
  const TensorType type = tensor_type(args.type, args.shape);
  require_row_major(args.device_layout, type);
  Memory& memory = memory_for(args.memory, args.device);
  const Device& device = memory.holder();
  hal::Timepoint released;
  const auto make_array = [&] {
    if (may_borrow(args, type)) {
      released = {std::make_shared<hal::Semaphore>()};
      return Array::borrow(device, type, {args.data, static_cast<size_t>(type.bytes())},
                           [released] { std::ignore = released.semaphore->signal(released.value); });
    }
    if (args.byte_strides.size == 0) {
      return Array::from_strided(device, type, args.data, row_major_byte_strides(type));
    }
    return Array::from_strided(device, type, args.data, args.byte_strides.span());
  };
  auto buffer = std::make_unique<Buffer>(require(make_array()), memory);
  args.done_with_data = new_event(released);
  args.buffer = buffer.release();
}

void create_view(CreateViewArgs& args) {
  const TensorType type = tensor_type(args.type, args.shape);
  require_row_major(args.layout, type);
  Memory& memory = memory_for(args.memory, args.device);
  require_host(memory);
  const auto release = [on_delete = args.on_delete, data = args.data, context = args.context] {
    if (on_delete != nullptr) defer_release([=] { on_delete(data, context); });
  };
  const std::span bytes(args.data, type.bytes());
  args.buffer = new Buffer(require(Array::borrow(memory.holder(), type, bytes, release)), memory);
}

void to_host(ToHostArgs& args) {
  const size_t size = args.buffer->type.bytes();
  if (args.target == nullptr) {
    args.size = size;
    return;
  }
  if (args.size < size) invalid({}, "{} takes {} bytes, not {}", to_string(args.buffer->type), size, args.size);
  require_row_major(args.host_layout, args.buffer->type);
  const Array array = args.buffer->array();
  note_read(array);
  args.done = new_event(api::start_download(*detail::Access::state(array), {args.target, size}));
}

Buffer* copy_of(const Buffer& buffer, Memory& target) {
  return new Buffer(require(buffer.array().copy_to(target.holder())), target);
}

/// An array that is not ready may have no memory yet, so this waits. jaxlib's own wait in the buffer protocol would not
/// notice Ctrl-C.
const std::byte* address_of(const Array& array) {
  note_read(array);
  if (!wait_interruptibly(array)) throw Error(StatusCode::Cancelled, "the wait was interrupted by a signal");
  return require(array.view()).data();
}

void begin_export(Subject<Buffer>& args) {
  require_host(*args.object->memory);
  Array array = args.object->array();
  address_of(array);
  args.object->begin_export(std::move(array));
}

}  // namespace

Array Buffer::array() const {
  const std::scoped_lock lock(mutex_);
  if (is_deleted_) refuse_deleted();
  return *array_;
}

bool Buffer::is_deleted() const {
  const std::scoped_lock lock(mutex_);
  return is_deleted_;
}

void Buffer::remove() {
  std::optional<Array> dropped;  // Dies outside the lock, since that may call the memory's owner.
  const std::scoped_lock lock(mutex_);
  is_deleted_ = true;
  if (exports_ == 0) dropped.swap(array_);
}

bool Buffer::donate() {
  const std::scoped_lock lock(mutex_);
  if (is_deleted_ || exports_ != 0) return false;
  is_deleted_ = true;
  array_.reset();
  return true;
}

void Buffer::restore(Array array) {
  const std::scoped_lock lock(mutex_);
  is_deleted_ = false;
  array_ = std::move(array);
}

void Buffer::begin_export(Array array) {
  const std::scoped_lock lock(mutex_);
  ++exports_;
  if (!array_) array_ = std::move(array);
}

void Buffer::end_export() {
  std::optional<Array> dropped;
  const std::scoped_lock lock(mutex_);
  if (exports_ == 0) invalid({}, "the buffer has no external reference to give up");
  --exports_;
  if (exports_ == 0 && is_deleted_) dropped.swap(array_);
}

Array Buffer::exported_array() const {
  const std::scoped_lock lock(mutex_);
  if (!array_) refuse_deleted();
  return *array_;
}

void add_buffer_functions(Api& api) {
  api[Slot::ClientBufferFromHostBuffer] = serve<from_host>;
  api[Slot::ClientCreateViewOfDeviceBuffer] = serve<create_view>;
  api[Slot::BufferToHostBuffer] = serve<to_host>;
  api[Slot::BufferCopyToMemory] =
      serve<[](CopyArgs<Memory>& args) { args.copy = copy_of(*args.buffer, *args.target); }>;
  api[Slot::BufferCopyToDevice] =
      serve<[](CopyArgs<DeviceEntry>& args) { args.copy = copy_of(*args.buffer, *args.target->memories[0]); }>;

  api[Slot::BufferDestroy] = serve<[](Subject<Buffer>& args) {
    delete args.object;
    run_releases();
  }>;
  api[Slot::BufferDelete] = serve<[](Subject<Buffer>& args) { args.object->remove(); }>;
  api[Slot::BufferIsDeleted] = answer<[](Buffer& buffer) { return buffer.is_deleted(); }>;
  api[Slot::BufferReadyEvent] = answer<[](Buffer& buffer) {
    try {
      const Array array = buffer.array();
      note_read(array);
      return new_event(detail::Access::state(array)->ready);
    } catch (const Error&) {
      // Another thread has just deleted it. jaxlib would abort on an error from here.
      const hal::Timepoint failed{std::make_shared<hal::Semaphore>()};
      failed.semaphore->fail(current_exception_status());
      return new_event(failed);
    }
  }>;

  api[Slot::BufferElementType] = answer<[](Buffer& buffer) { return buffer_type(buffer.type.element); }>;
  api[Slot::BufferDimensions] = answer<[](Buffer& buffer) -> List<int64_t> { return buffer.type.shape; }>;
  api[Slot::BufferUnpaddedDimensions] = api[Slot::BufferDimensions];
  api[Slot::BufferDynamicDimensionIndices] = answer<[](Buffer&) { return List<size_t>(); }>;
  api[Slot::BufferOnDeviceSize] = answer<[](Buffer& buffer) -> size_t { return buffer.type.bytes(); }>;
  api[Slot::BufferDevice] = answer<[](Buffer& buffer) { return buffer.memory->device; }>;
  api[Slot::BufferMemory] = answer<[](Buffer& buffer) { return buffer.memory; }>;

  api[Slot::BufferIsOnCpu] = answer<[](Buffer& buffer) { return buffer.memory->is_on_host(); }>;
  api[Slot::BufferIncreaseExternalReferenceCount] = serve<begin_export>;
  api[Slot::BufferDecreaseExternalReferenceCount] = serve<[](Subject<Buffer>& args) { args.object->end_export(); }>;
  api[Slot::BufferOpaquePointer] = answer<[](Buffer& buffer) {
    require_host(*buffer.memory);
    return address_of(buffer.exported_array());
  }>;
  api[Slot::BufferUnsafePointer] = api[Slot::BufferOpaquePointer];
}

}  // namespace hotstart::pjrt
