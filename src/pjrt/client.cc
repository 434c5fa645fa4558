#include "pjrt/client.h"

#include <algorithm>
#include <memory>
#include <numeric>

#include "api/settings.h"
#include "pjrt/boundary.h"
#include "pjrt/process.h"
#include "pjrt/store.h"

namespace hotstart::pjrt {
namespace {

constexpr const char* kCpu = "cpu";

/// Without `gpu`, the CPU.
void add_local_device(Client& client, const DeviceInfo* gpu) {
  DeviceEntry& device = client.owned_devices.emplace_back();
  device.local_id = static_cast<int>(client.local_devices.size());
  device.is_gpu = gpu != nullptr;
  device.hardware = gpu ? gpu->name : kCpu;
  device.kind = gpu ? gpu->description : "cpu";  // JAX tests for this very word.
  client.local_devices.push_back(&device);
}

/// Another process's devices are taken to be of the same kind.
DeviceEntry& add_remote_device(Client& client) {
  DeviceEntry& device = client.owned_devices.emplace_back();
  device.kind = client.local_devices[0]->kind;
  return device;
}

void list_device(Client& client, DeviceEntry& device, int process) {
  device.id = static_cast<int>(client.devices.size());
  device.process = process;
  device.name = fmt::format("HotstartDevice(id={}{})", device.id, device.is_gpu ? ", " + device.hardware : "");
  device.debug_name = fmt::format("{}:{}", client.platform_name, device.id);
  client.devices.push_back(&device);
  for (int kind = 0; kind < std::ssize(kMemoryKinds); ++kind) {
    const auto id = static_cast<int>(client.owned_memories.size());
    device.memories[kind] = &client.owned_memories.emplace_back(
        Memory{.id = id,
               .kind = kind,
               .device = &device,
               .name = fmt::format("HotstartMemory(id={}, kind={})", id, kMemoryKinds[kind])});
    if (device.is_local()) client.memories.push_back(device.memories[kind]);
  }
}

struct ClientOptions {
  std::span<const NamedValue> all;

  const NamedValue* find(std::string_view name, NamedValue::Type type) const {
    const auto found = std::ranges::find_if(
        all, [&](const NamedValue& each) { return each.type == type && view_of(each.name) == name; });
    return found != all.end() ? &*found : nullptr;
  }
  std::string text(std::string_view name, std::string_view otherwise) const {
    const NamedValue* found = find(name, NamedValue::Type::String);
    return std::string(found != nullptr ? std::string_view(found->string, found->size) : otherwise);
  }
  int64_t integer(std::string_view name, int64_t otherwise) const {
    const NamedValue* found = find(name, NamedValue::Type::Int64);
    return found != nullptr ? found->integer : otherwise;
  }
};

/// JAX creates a client for every installed plugin, wanted or not. So this ignores what it does not know, and opens
/// nothing unless the option `address` asks it to join the other processes.
void create_client(ClientCreateArgs& args) {
  const ClientOptions options{args.options.span()};
  auto client = std::make_unique<Client>();
  client->platform_name = options.text("platform_name", "hotstart");
  client->platform_version = fmt::format("Hotstart {}", version());
  if (const std::string driver = options.text("driver", kCpu); driver == kCpu) {
    for (int left = api::resolve_devices(options.integer("devices", 1)); left > 0; --left)
      add_local_device(*client, nullptr);
  } else {
    for (const DeviceInfo& gpu : require(Device::list(driver))) add_local_device(*client, &gpu);
  }

  const std::string address = options.text("address", "");
  if (address.empty()) {
    for (DeviceEntry* device : client->local_devices) list_device(*client, *device, 0);
  } else {
    client->process = static_cast<int>(options.integer("node_id", 0));
    const Store store = store_of(args.store, options.text("store_prefix", "hotstart/"));
    const Communicator& first =
        client->communicators({client->process, static_cast<int>(options.integer("num_nodes", 1)), store, address})[0];
    for (int rank = 0; rank < first.size(); ++rank) {
      const int process = first.process_of(rank);
      list_device(*client,
                  process == client->process ? *client->local_devices[rank - first.rank()] : add_remote_device(*client),
                  process);
    }
  }
  args.client = client.release();
}

void assign_devices(DefaultAssignmentArgs& args) {
  const int64_t count = int64_t{args.replicas} * args.partitions;
  if (count < 1 || count > std::ssize(args.client->devices) || std::cmp_greater(count, args.size)) {
    invalid({}, "{} devices were asked for, but there are {}", count, args.client->devices.size());
  }
  std::iota(args.ids, args.ids + count, 0);
}

void add_device_functions(Api& api) {
  api[Slot::DeviceGetDescription] = answer<[](DeviceEntry& device) { return &device; }>;
  api[Slot::DeviceIsAddressable] = answer<[](DeviceEntry& device) { return device.is_local(); }>;
  api[Slot::DeviceAddressableMemories] = answer<[](DeviceEntry& device) -> List<Memory*> { return device.memories; }>;
  api[Slot::DeviceDefaultMemory] = answer<[](DeviceEntry& device) { return device.memories[0]; }>;
  api[Slot::DeviceGetAttributes] = serve<[](DeviceAttributesArgs& args) {
    args.attributes = {};
    args.owner = nullptr;
    args.free = [](void*) {};
  }>;
  api[Slot::DescriptionId] = answer<[](DeviceEntry& device) { return device.id; }>;
  api[Slot::DeviceLocalHardwareId] = answer<[](DeviceEntry& device) { return device.local_id; }>;
  api[Slot::DescriptionProcessIndex] = answer<[](DeviceEntry& device) { return device.process; }>;
  api[Slot::DescriptionAttributes] = answer<[](DeviceEntry&) { return Counted<NamedValue>{}; }>;
  api[Slot::DescriptionKind] = answer<[](DeviceEntry& device) -> Text { return device.kind; }>;
  api[Slot::DescriptionDebugString] = answer<[](DeviceEntry& device) -> Text { return device.debug_name; }>;
  api[Slot::DescriptionToString] = answer<[](DeviceEntry& device) -> Text { return device.name; }>;
}

void add_memory_functions(Api& api) {
  api[Slot::MemoryId] = answer<[](Memory& memory) { return memory.id; }>;
  api[Slot::MemoryKind] = answer<[](Memory& memory) -> Text { return kMemoryKinds[memory.kind]; }>;
  api[Slot::MemoryKindId] = answer<[](Memory& memory) { return memory.kind; }>;
  api[Slot::MemoryToString] = answer<[](Memory& memory) -> Text { return memory.name; }>;
  api[Slot::MemoryDebugString] = api[Slot::MemoryToString];
  api[Slot::MemoryAddressableByDevices] =
      answer<[](Memory& memory) -> List<DeviceEntry*> { return std::span(&memory.device, 1); }>;
}

}  // namespace

bool Memory::is_on_host() const { return !device->is_gpu || kind != 0; }

bool Memory::is_offloaded() const { return device->is_gpu && kind != 0; }

const Device& Memory::holder() const { return is_offloaded() ? shared_device(kCpu) : device->open(); }

const Device& DeviceEntry::open() const {
  const Device* device = opened_.load(std::memory_order_acquire);
  if (device != nullptr) return *device;
  if (!is_local()) invalid({}, "{} belongs to process {}", debug_name, process);
  opened_.store(device = &shared_device(hardware, is_gpu ? 0 : local_id), std::memory_order_release);
  return *device;
}

Memory& DeviceEntry::memory_of_kind(std::string_view kind) const {
  const auto* found = kind.empty() ? kMemoryKinds.begin() : std::ranges::find(kMemoryKinds, kind);
  if (found == kMemoryKinds.end()) invalid({}, "{} has no memory of the kind '{}'", debug_name, kind);
  return *memories[found - kMemoryKinds.begin()];
}

DeviceEntry& Client::device(int64_t id) const {
  if (id < 0 || id >= std::ssize(devices)) invalid({}, "{} has no device {}", platform_name, id);
  return *devices[id];
}

const std::vector<Communicator>& Client::communicators(const Rendezvous& rendezvous) {
  const std::scoped_lock lock(mutex_);
  if (!communicators_.empty()) return communicators_;
  std::vector<Device> opened;
  opened.reserve(local_devices.size());
  for (const DeviceEntry* device : local_devices) opened.push_back(device->open());
  return communicators_ = require(Communicator::create(opened, rendezvous));
}

void add_client_functions(Api& api) {
  api[Slot::ClientCreate] = serve<create_client>;
  api[Slot::ClientDestroy] = destroy<Client>;
  api[Slot::ClientPlatformName] = answer<[](Client& client) -> Text { return client.platform_name; }>;
  api[Slot::ClientPlatformVersion] = answer<[](Client& client) -> Text { return client.platform_version; }>;
  api[Slot::ClientProcessIndex] = answer<[](Client& client) { return client.process; }>;
  api[Slot::ClientDevices] = answer<[](Client& client) -> List<DeviceEntry*> { return client.devices; }>;
  api[Slot::ClientAddressableDevices] =
      answer<[](Client& client) -> List<DeviceEntry*> { return client.local_devices; }>;
  api[Slot::ClientAddressableMemories] = answer<[](Client& client) -> List<Memory*> { return client.memories; }>;
  api[Slot::ClientLookupDevice] = serve<[](LookupDeviceArgs& args) { args.device = &args.client->device(args.id); }>;
  api[Slot::ClientLookupAddressableDevice] = serve<[](LookupDeviceArgs& args) {
    const std::vector<DeviceEntry*>& own = args.client->local_devices;
    if (args.id < 0 || args.id >= std::ssize(own)) invalid({}, "this process has no device {}", args.id);
    args.device = own[args.id];
  }>;
  api[Slot::ClientDefaultDeviceAssignment] = serve<assign_devices>;
  // Under jax.distributed every client is told of the other processes, and an error aborts.
  api[Slot::ClientUpdateGlobalProcessInfo] = do_nothing;
  add_device_functions(api);
  add_memory_functions(api);
}

}  // namespace hotstart::pjrt
