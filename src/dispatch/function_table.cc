#include <bit>

#include "dispatch/functions/catalog.h"

namespace hotstart::dispatch {
namespace {

constexpr size_t kSlotCount = std::bit_ceil(4 * kFunctionKeys.size());
constexpr uint16_t kVacant = UINT16_MAX;

constexpr size_t home_slot(const FunctionKey& key) {
  return std::bit_cast<uint32_t>(key) * 0x9e3779b1U >> (32 - std::countr_zero(kSlotCount));
}

/// A hash table of ids, with linear probing.
constexpr auto kSlots = [] {
  std::array<uint16_t, kSlotCount> slots;
  slots.fill(kVacant);
  for (size_t id = 0; id < kFunctionKeys.size(); ++id) {
    size_t slot = home_slot(kFunctionKeys[id]);
    while (slots[slot] != kVacant) slot = (slot + 1) % kSlotCount;
    slots[slot] = id;
  }
  return slots;
}();

}  // namespace

FunctionId id_of(const FunctionKey& key) {
  for (size_t slot = home_slot(key);; slot = (slot + 1) % kSlotCount) {
    INVARIANT(kSlots[slot] != kVacant);
    if (kFunctionKeys[kSlots[slot]] == key) return FunctionId{kSlots[slot]};
  }
}

const FunctionKey& key_of(FunctionId id) {
  INVARIANT(static_cast<size_t>(id) < kFunctionKeys.size());
  return kFunctionKeys[static_cast<size_t>(id)];
}

size_t function_count() { return kFunctionKeys.size(); }

std::string name_of(FunctionId id) {
  const FunctionKey& key = key_of(id);
  const std::string_view op = info(key.op).name;
  const std::string_view type = hotstart::name_of(key.type);
  const std::string_view to = hotstart::name_of(key.to);
  switch (key.family) {
    case Family::Return: return "return";
    case Family::Repeat: return "repeat";
    case Family::Point: return "point";
    case Family::Apply: return fmt::format("{}.{}", op, type);
    case Family::Convert: return fmt::format("convert.{}.{}", type, to);
    case Family::Ramp: return fmt::format("ramp.{}", type);
    case Family::Load: return fmt::format("load.{}", type);
    case Family::LoadClipped: return fmt::format("load_clipped.{}", type);
    case Family::Store: return fmt::format("store.{}", type);
    case Family::Gather: return fmt::format("gather.{}.{}", type, to);
    case Family::Scatter: return fmt::format("scatter.{}.{}", type, to);
    case Family::Update: return fmt::format("update.{}.{}.{}", op, type, to);
    case Family::Fold: return fmt::format("fold.{}.{}", op, type);
    case Family::Halve: return fmt::format("halve.{}.{}", op, type);
    case Family::Plain: return fmt::format("plain.{}", type);
    case Family::Bits: return "bits";
    case Family::Packed: return fmt::format("packed.{}", type);
    case Family::Sequence: return fmt::format("sequence.{}", type);
    case Family::Take: return fmt::format("take.{}", type);
    case Family::Runs: return fmt::format("runs.{}", type);
    case Family::Patch: return fmt::format("patch.{}", type);
  }
  UNREACHABLE();
}

Walker walker_for([[maybe_unused]] Isa isa, Calls calls) {
#if defined(__x86_64__)
  if (isa == Isa::Avx512) return avx512_walker(calls);
  if (isa == Isa::Avx2) return avx2_walker(calls);
#endif
  return baseline_walker(calls);
}

}  // namespace hotstart::dispatch
