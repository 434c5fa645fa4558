#include "kernel/builder.h"

#include <gtest/gtest.h>

#include <array>

#include "kernel/prune.h"
#include "kernel/text.h"
#include "kernel/verify.h"

namespace hotstart::kernel {
namespace {

using enum Opcode;
using enum ElementType;

class BuilderTest : public testing::Test {
 protected:
  /// The verified function, without what is unused.
  std::string text() {
    prune(module.functions[0]);
    verify(module);
    return '\n' + to_string(module);
  }

  Value integer(int64_t at = 0) { return b.load(integers, b.index(at)); }
  Value vector(int lanes, int64_t at = 0) { return b.load(floats, b.index(at), lanes); }
  Value shuffle(const Values& parts, const std::vector<int64_t>& lanes) { return b.shuffle(parts, lanes); }

  void loop(Value end, const std::function<void(Value)>& body) {
    b.for_loop(b.index(0), end, 1, {}, [&](Value i, const Values&) {
      body(i);
      return Values();
    });
  }

  Module module{.functions = {{.name = "main"}}};
  Builder b{module.functions[0]};
  Value floats = b.parameter(Type::pointer_to(F32));
  Value integers = b.parameter(Type::pointer_to(I64));
};

TEST_F(BuilderTest, NumbersValuesWithinTheirScope) {
  const Value x = integer();
  const Value y = integer(1);
  EXPECT_NE(integer(), x);
  const Value sum = b.op(Add, {x, y});
  EXPECT_EQ(b.op(Add, {y, x}), sum);
  Values products;
  const auto arm = [&] {
    EXPECT_EQ(b.op(Add, {x, y}), sum);
    products.push_back(b.op(Mul, {x, y}));
    return Values();
  };
  b.if_else(b.op(Lt, {x, y}), arm, arm);
  EXPECT_NE(products[0], products[1]);
  EXPECT_FALSE(contains(products, b.op(Mul, {x, y})));
}

TEST_F(BuilderTest, AppliesIntegerIdentities) {
  const Value x = integer();
  const Value flag = b.op(Lt, {x, b.index(3)});
  const Value yes = b.constant(Scalar::of(true));
  EXPECT_EQ(b.op(Add, {b.index(0), x}), x);
  EXPECT_EQ(b.op(Mul, {x, b.index(1)}), x);
  EXPECT_EQ(b.op(Mul, {x, b.index(0)}), b.index(0));
  EXPECT_EQ(b.op(Sub, {x, x}), b.index(0));
  EXPECT_EQ(b.op(And, {yes, flag}), flag);
  EXPECT_EQ(b.op(Or, {flag, yes}), yes);
  EXPECT_EQ(b.op(Not, {b.op(Xor, {flag, yes})}), flag);
  EXPECT_EQ(b.op(Select, {yes, x, b.index(2)}), x);
  EXPECT_EQ(b.op(Sub, {b.op(Add, {x, b.index(5)}), b.index(2)}), b.op(Add, {x, b.index(3)}));
  EXPECT_EQ(b.op(Mul, {b.op(Add, {x, b.index(5)}), b.index(2)}), b.op(Add, {b.op(Mul, {x, b.index(2)}), b.index(10)}));
  EXPECT_FALSE(b.known(b.op(Div, {b.index(1), b.index(0)})));
}

TEST_F(BuilderTest, NeverFoldsFloats) {
  const Value x = vector(1);
  const Value one = b.constant(Scalar::of(1.0F));
  EXPECT_NE(b.op(Mul, {x, one}), x);
  EXPECT_FALSE(b.known(b.op(Add, {one, one})));
  EXPECT_FALSE(b.known(b.op(Eq, {x, x})));
  EXPECT_FALSE(b.known(b.data(Scalar::of(1.0F))));
  EXPECT_EQ(b.convert(b.index(1), F32), b.data(Scalar::of(1.0F)));
  EXPECT_EQ(b.convert(b.ramp(I32, 4, 2), F32), b.ramp(F32, 4, 2));
}

TEST_F(BuilderTest, ComposesShufflesOfFewSources) {
  const Value x = vector(4);
  const Value y = vector(4, 4);
  const Value both = b.concat(std::array{x, y});
  EXPECT_EQ(b.slice(both, 4, 4), y);
  EXPECT_EQ(shuffle({shuffle({x}, {3, 2, 1, 0})}, {3, 2, 1, 0}), x);
  EXPECT_EQ(shuffle({both}, {0, 4}), shuffle({x, y}, {0, 4}));
  EXPECT_EQ(b.slice(b.ramp(I64, 8, 3), 5, 1), b.index(15));
  const Value scalar = vector(1);
  EXPECT_EQ(b.slice(b.splat(scalar, 8), 2, 3), b.splat(scalar, 3));
  EXPECT_EQ(b.op(Mul, {b.splat(scalar, 8), scalar}), b.splat(b.op(Mul, {scalar, scalar}), 8));
}

TEST_F(BuilderTest, FoldsConstantMasks) {
  const auto below = [&](int64_t limit) { return b.op(Lt, {b.ramp(I64, 4, 1), b.index(limit)}); };
  const Value zero = b.index(0);
  const Value x = b.load(floats, zero, 4, 1, below(4));
  b.store(floats, zero, x, 1, below(0));
  b.store(floats, zero, x, 2, below(3));
  EXPECT_EQ(b.known(b.any(below(1))), Scalar::of(true));
  EXPECT_EQ(text(), R"(
entry host @main(%0: f32*, %1: i64*) {
  %2: i64 = constant [0]
  %3: f32x4 = load %0, %2 [1]
  %4: i1x4 = constant [1, 1, 1, 0]
  store %0, %2, %3, %4 [2]
}
)");
}

TEST_F(BuilderTest, HoistsWhatCannotTrapUpToTheDeviceRegion) {
  const Value n = integer();
  b.device(n, [&](Value) {
    loop(n, [&](Value i) {
      loop(n, [&](Value j) {
        const Value square = b.op(Mul, {n, n});
        const Value row = b.op(Mul, {i, square});
        const Value quotient = b.op(Div, {row, n});
        const auto arm = [&] {
          const Value half = b.data(Scalar::of(0.5F));
          b.store(floats, b.op(Neg, {n}), half);
          return Values();
        };
        b.if_else(b.op(Lt, {j, quotient}), arm, [] { return Values(); });
      });
    });
  });
  EXPECT_EQ(text(), R"(
entry host @main(%0: f32*, %1: i64*) {
  %2: i64 = constant [0]
  %3: i64 = load %1, %2 [1]
  %4: f32 = constant [0.5]
  device %3 (%5: i64) {
    %6: i64 = mul %3, %3
    %7: f32 = opaque %4
    for %2, %3 [1] (%8: i64) {
      %9: i64 = mul %8, %6
      for %2, %3 [1] (%10: i64) {
        %11: i64 = div %9, %3
        %12: i1 = lt %10, %11
        if %12 [0] {
          %13: i64 = neg %3
          store %0, %13, %7 [1]
        } {
        }
      }
    }
  }
}
)");
}

TEST_F(BuilderTest, LoopsOfOneTripOrNoneAreNotMade) {
  loop(b.index(0), [](Value) { ADD_FAILURE(); });
  loop(b.index(1), [&](Value i) { b.store(integers, i, i); });
  EXPECT_EQ(text(), R"(
entry host @main(%0: f32*, %1: i64*) {
  %2: i64 = constant [0]
  store %1, %2, %2 [1]
}
)");
}

TEST_F(BuilderTest, MisuseIsAnInternalError) {
  EXPECT_THROW(b.op(Add, {integer(), vector(1)}), InternalError);
  EXPECT_THROW(b.op(Add, {vector(2), vector(3)}), InternalError);
  Value inner;
  loop(integer(), [&](Value i) { inner = i; });
  EXPECT_THROW(b.op(Neg, {inner}), InternalError);
}

}  // namespace
}  // namespace hotstart::kernel
