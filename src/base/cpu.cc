#include "base/cpu.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <xmmintrin.h>
#elif !defined(__aarch64__)
#error "Hotstart runs on x86-64 and AArch64"
#endif

namespace hotstart {
namespace {

#if defined(__x86_64__)

constexpr uint64_t kFlushBits = 0x8040;   // MXCSR: flush to zero, and denormals are zero.
constexpr uint64_t kStrictBits = 0x1f80;  // All exceptions masked, rounding to nearest.
constexpr uint64_t kStickyBits = 0x003f;  // The exception flags, which no result depends on.

uint64_t read_control() { return _mm_getcsr(); }
void write_control(uint64_t bits) { _mm_setcsr(static_cast<unsigned>(bits)); }

struct Leaf {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

Leaf cpuid(unsigned number) {
  Leaf leaf;
  __get_cpuid_count(number, 0, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
  return leaf;
}

bool has_all(unsigned word, unsigned bits) { return (word & bits) == bits; }

Isa detect_isa() {
  constexpr unsigned kBasicV3 = bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_CMPXCHG16B | bit_AVX |
                                bit_FMA | bit_F16C | bit_MOVBE | bit_OSXSAVE;
  constexpr unsigned kStructuredV4 = bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL;
  constexpr unsigned kYmmState = 0x06;
  constexpr unsigned kZmmState = 0xe6;

  const unsigned structured = cpuid(7).ebx;
  if (!has_all(cpuid(1).ecx, kBasicV3) || !has_all(structured, bit_AVX2 | bit_BMI | bit_BMI2) ||
      !has_all(cpuid(0x80000001).ecx, bit_LAHF_LM | bit_LZCNT)) {
    return Isa::Baseline;
  }
  unsigned saved_state = 0;  // The registers that the operating system preserves.
  asm volatile("xgetbv" : "=a"(saved_state) : "c"(0) : "edx");
  if (has_all(structured, kStructuredV4) && has_all(saved_state, kZmmState)) return Isa::Avx512;
  return has_all(saved_state, kYmmState) ? Isa::Avx2 : Isa::Baseline;
}

#else

constexpr uint64_t kFlushBits = uint64_t{1} << 24;  // FPCR.FZ.
constexpr uint64_t kStrictBits = 0;
constexpr uint64_t kStickyBits = 0;

uint64_t read_control() {
  uint64_t bits = 0;
  asm volatile("mrs %0, fpcr" : "=r"(bits));
  return bits;
}

void write_control(uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits)); }

Isa detect_isa() { return Isa::Baseline; }

#endif

/// A write stalls the pipeline, so it is left out when it would change nothing.
void change_control(uint64_t from, uint64_t to) {
  if (((from ^ to) & ~kStickyBits) != 0) write_control(to);
}

}  // namespace

Isa host_isa() {
  static const Isa isa = detect_isa();
  return isa;
}

Subnormals current_subnormals() { return (read_control() & kFlushBits) != 0 ? Subnormals::Flush : Subnormals::Keep; }

ScopedSubnormals::ScopedSubnormals(Subnormals mode) : saved_(read_control()) {
  change_control(saved_, kStrictBits | (mode == Subnormals::Flush ? kFlushBits : 0));
}

ScopedSubnormals::~ScopedSubnormals() { change_control(read_control(), saved_); }

}  // namespace hotstart
