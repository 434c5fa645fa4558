// Each lanewise instruction, compiled and folded, against plain C++.

#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "codegen/run_kernel.h"
#include "kernel/builder.h"
#include "kernel/opcode.h"

namespace hotstart::codegen {
namespace {

using kernel::Builder;
using kernel::Opcode;
using kernel::Type;
using kernel::Value;
using enum kernel::Opcode;

// A whole register and a padded tail, of 32-bit elements at the middle level.
constexpr int kLanes = 11;
constexpr int kCount = 9 * kLanes;

template <class T>
std::vector<T> samples(std::mt19937_64& random) {
  using Limits = std::numeric_limits<T>;
  std::vector<T> special = {0, 1, 2, 7, static_cast<T>(-1), Limits::max(), Limits::lowest()};
  if constexpr (std::is_floating_point_v<T>)
    special.insert(special.end(), {-0.0, 2.5, Limits::infinity(), Limits::quiet_NaN()});
  std::vector<T> values(kCount);
  for (T& value : values) {
    value = static_cast<T>(static_cast<int64_t>(random()) >> (random() % 64));
    if constexpr (std::is_floating_point_v<T>) value /= 1024;
    if (random() % 2 == 0) value = special[random() % special.size()];
  }
  return values;
}

template <class T>
std::optional<T> float_reference(Opcode opcode, T a, T b) {
  switch (opcode) {
    case Add: return a + b;
    case Sub: return a - b;
    case Mul: return a * b;
    case Div: return a / b;
    case Fma: return std::fma(a, b, a);
    case Neg: return -a;
    case Abs: return std::abs(a);
    case Sqrt: return std::sqrt(a);
    case Floor: return std::floor(a);
    case Ceil: return std::ceil(a);
    case Trunc: return std::trunc(a);
    default: return std::nearbyint(a);
  }
}

template <class T>
std::optional<T> integer_reference(Opcode opcode, T a, T b) {
  using Bits = std::make_unsigned_t<T>;
  constexpr int kWidth = 8 * sizeof(T);
  const __int128_t x = a;
  const __int128_t y = b;
  const __uint128_t product = static_cast<__uint128_t>(x) * static_cast<__uint128_t>(y);
  if ((opcode == Shl || opcode == Shr) && (y < 0 || y >= kWidth)) return std::nullopt;
  switch (opcode) {
    case Add: return static_cast<T>(x + y);
    case Sub: return static_cast<T>(x - y);
    case Mul: return static_cast<T>(product);
    case MulHi: return static_cast<T>(product >> kWidth);
    case Div: return static_cast<T>(x / y);
    case Rem: return static_cast<T>(x % y);
    case Neg: return static_cast<T>(-x);
    case Abs: return static_cast<T>(x < 0 ? -x : x);
    case And: return static_cast<T>(x & y);
    case Or: return static_cast<T>(x | y);
    case Xor: return static_cast<T>(x ^ y);
    case Not: return static_cast<T>(~x);
    case Shl: return static_cast<T>(x << y);
    case Shr: return static_cast<T>(x >> y);
    case Popcount: return static_cast<T>(std::popcount(static_cast<Bits>(a)));
    default: return static_cast<T>(std::countl_zero(static_cast<Bits>(a)));
  }
}

/// Nothing, where any value will do. A comparison gives 0 or 1.
template <class T>
std::optional<T> reference(Opcode opcode, T a, T b) {
  switch (opcode) {
    case Min: return a < b ? a : b;
    case Max: return a > b ? a : b;
    case Eq: return static_cast<T>(a == b);
    case Ne: return static_cast<T>(a != b);
    case Lt: return static_cast<T>(a < b);
    case Le: return static_cast<T>(a <= b);
    case Select: return a == 0 ? b : a;
    default:
      if constexpr (std::is_floating_point_v<T>) {
        return float_reference(opcode, a, b);
      } else {
        return integer_reference(opcode, a, b);
      }
  }
}

bool same(Scalar a, Scalar b) { return a == b || (std::isnan(a.to_double()) && std::isnan(b.to_double())); }

Value build(Builder& builder, Opcode opcode, Value a, Value b) {
  const ElementType element = builder.type(a).element;
  if (opcode == Select) return builder.op(Select, {builder.convert(a, ElementType::Bool), a, b});
  if (opcode == Fma) return builder.op(Fma, {a, b, a});
  return builder.convert(info(opcode).operands == 1 ? builder.op(opcode, {a}) : builder.op(opcode, {a, b}), element);
}

class ArithmeticTest : public IsaTest {
 protected:
  template <class T>
  void check_ops() {
    constexpr ElementType kElement = element_type_of<T>();
    std::vector<Opcode> opcodes;
    for (Opcode opcode = Add; opcode <= Select; opcode = static_cast<Opcode>(static_cast<int>(opcode) + 1)) {
      if (has_type(info(opcode).types, kElement)) opcodes.push_back(opcode);
    }
    std::vector<T> a = samples<T>(random_);
    std::vector<T> b = samples<T>(random_);
    if constexpr (std::is_integral_v<T>) {
      for (size_t i = 0; i < kCount; ++i) {
        if (b[i] == 0 || (b[i] == static_cast<T>(-1) && a[i] == std::numeric_limits<T>::min())) b[i] = 3;
      }
    }

    kernel::Module module{.functions = {{.name = "main"}}};
    Builder builder(module.functions[0]);
    const Value first = builder.parameter(Type::pointer_to(kElement));
    const Value second = builder.parameter(Type::pointer_to(kElement));
    const Value output = builder.parameter(Type::pointer_to(kElement));
    builder.for_loop(builder.index(0), builder.index(kCount), kLanes, {}, [&](Value i, const kernel::Values&) {
      const Value x = builder.load(first, i, kLanes);
      const Value y = builder.load(second, i, kLanes);
      for (const Opcode opcode : opcodes) {
        builder.store(output, i, build(builder, opcode, x, y));
        i = builder.op(Add, {i, builder.index(kCount)});
      }
      return kernel::Values();
    });
    std::vector<T> results(opcodes.size() * kCount);
    if (!run(module, {a.data(), b.data(), results.data()})) return;

    for (size_t i = 0; i < results.size(); ++i) {
      const Opcode opcode = opcodes[i / kCount];
      const Scalar x = Scalar::of(a[i % kCount]);
      const Scalar y = Scalar::of(b[i % kCount]);
      const std::optional<T> expected = reference(opcode, x.as<T>(), y.as<T>());
      if (!expected) continue;
      ASSERT_TRUE(same(Scalar::of(results[i]), Scalar::of(*expected)))
          << info(opcode).name << ' ' << name_of(kElement) << ' ' << x.bits << ' ' << y.bits;
      if (is_float(kElement)) continue;
      ASSERT_EQ(builder.known(build(builder, opcode, builder.constant(x), builder.constant(y))), Scalar::of(*expected))
          << info(opcode).name << ' ' << name_of(kElement) << ' ' << x.bits << ' ' << y.bits;
    }
  }

  template <class From, class To>
  void check_conversion() {
    std::vector<From> input = samples<From>(random_);
    std::vector<To> output(kCount);
    const std::string text =
        fmt::format(R"(
      entry host @main(%input: {0}*, %output: {1}*) {{
        %zero: i64 = constant [0]
        %count: i64 = constant [{3}]
        for %zero, %count [{2}] (%i: i64) {{
          %x: {0}x{2} = load %input, %i [1]
          %y: {1}x{2} = convert %x
          store %output, %i, %y [1]
        }}
      }})",
                    name_of(element_type_of<From>()), name_of(element_type_of<To>()), kLanes, kCount);
    if (!run(parse_and_split(text), {input.data(), output.data()})) return;
    for (size_t i = 0; i < kCount; ++i) {
      if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
        using Limits = std::numeric_limits<To>;
        if (!(input[i] > static_cast<From>(Limits::min()) && input[i] < static_cast<From>(Limits::max()))) continue;
      }
      ASSERT_TRUE(same(Scalar::of(output[i]), Scalar::of(static_cast<To>(input[i])))) << text << +input[i];
    }
  }

 private:
  std::mt19937_64 random_{1};
};

TEST_P(ArithmeticTest, Floats) {
  check_ops<float>();
  check_ops<double>();
}

TEST_P(ArithmeticTest, Integers) {
  check_ops<int8_t>();
  check_ops<uint16_t>();
  check_ops<int32_t>();
  check_ops<uint32_t>();
  check_ops<int64_t>();
  check_ops<uint64_t>();
}

TEST_P(ArithmeticTest, Conversions) {
  check_conversion<float, int32_t>();
  check_conversion<float, uint8_t>();
  check_conversion<double, uint64_t>();
  check_conversion<double, float>();
  check_conversion<float, double>();
  check_conversion<uint32_t, float>();
  check_conversion<uint64_t, float>();
  check_conversion<int64_t, double>();
  check_conversion<int8_t, uint64_t>();
  check_conversion<uint16_t, int32_t>();
  check_conversion<int64_t, int8_t>();
}

TEST_P(ArithmeticTest, NeitherContractsNorFoldsData) {
  const kernel::Module module = parse_and_split(R"(
    entry host @main(%data: f32*) {
      %zero: i64 = constant [0]
      %one: i64 = constant [1]
      %x: f32 = load %data, %zero [1]
      %square: f32 = mul %x, %x
      %literal: f32 = constant [1]
      %error: f32 = sub %square, %literal
      store %data, %zero, %error [1]
      %hidden: f32 = opaque %literal
      %tiny: f32 = load %data, %one [1]
      %flushed: f32 = mul %tiny, %hidden
      store %data, %one, %flushed [1]
    })");
  std::vector<float> data = {1 + 0x1p-13F, 1e-40F};
  {
    const ScopedSubnormals flush(Subnormals::Flush);
    if (!run(module, {data.data()})) return;
  }
  EXPECT_EQ(data, (std::vector<float>{0x1p-12F, 0}));
}

TEST_P(ArithmeticTest, ShufflesAndAnyCrossParts) {
  const kernel::Module module = parse_and_split(R"(
    entry host @main(%data: i32*, %found: i1*) {
      %zero: i64 = constant [0]
      %last: i64 = constant [19]
      %row: i32x19 = load %data, %zero [1]
      %loaded: i32 = load %data, %last [1]
      %extra: i32 = opaque %loaded
      %mixed: i32x13 = shuffle %row, %extra [18, 0, 19, 9, 4, 13, 19, 1, 17, 17, 8, 2, 12]
      store %data, %zero, %mixed [1]
      %limit: i32x19 = constant [118]
      %at: i1x19 = eq %row, %limit
      %above: i1x19 = lt %limit, %row
      %below: i1x19 = not %at
      %small: i32x19 = constant [100]
      %under: i1x19 = lt %row, %small
      %a: i1 = any %at
      %b: i1 = any %above
      %c: i1 = any %below
      %d: i1 = any %under
      %all: i1x4 = shuffle %a, %b, %c, %d [0, 1, 2, 3]
      store %found, %zero, %all [1]
    })");
  std::vector<int32_t> data(20);
  std::iota(data.begin(), data.end(), 100);
  std::vector<uint8_t> found(4, 9);
  if (!run(module, {data.data(), found.data()})) return;
  data.resize(14);
  EXPECT_EQ(data, (std::vector<int32_t>{118, 100, 119, 109, 104, 113, 119, 101, 117, 117, 108, 102, 112, 113}));
  EXPECT_EQ(found, (std::vector<uint8_t>{1, 0, 1, 0}));
}

INSTANTIATE_TEST_SUITE_P(Levels, ArithmeticTest, every_isa(), isa_name);

}  // namespace
}  // namespace hotstart::codegen
