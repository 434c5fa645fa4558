// The inexact ops, against references in long double.

#include "graph/scalar_accuracy.h"

#include <gtest/gtest.h>

#include "base/cpu.h"
#include "graph/scalar_samples.h"

namespace hotstart::graph::accuracy {
namespace {

using enum ScalarOp;

template <class T>
class ScalarAccuracy : public testing::Test {
 protected:
  static constexpr T kInf = std::numeric_limits<T>::infinity();

  static T apply(ScalarOp op, T x, T y = 0) {
    const std::array operands{Scalar::of(x), Scalar::of(y)};
    return evaluate(op, element_type_of<T>(), std::span(operands).first(info(op).operands)).template as<T>();
  }

  static testing::AssertionResult is_accurate(ScalarOp op, T x, T y = 0) {
    const Function& function = *std::ranges::find(kFunctions, op, &Function::op);
    const T result = apply(op, x, y);
    const double error = error_of<T>(function, {x, y}, result);
    if (error <= (sizeof(T) == 4 ? function.f32_bound : function.f64_bound)) return testing::AssertionSuccess();
    return testing::AssertionFailure() << fmt::format("{}({}, {}) = {}: {} ULP", info(op).name, x, y, result, error);
  }

 private:
  ScopedSubnormals mode_{Subnormals::Keep};
};

using FloatTypes = testing::Types<float, double>;
TYPED_TEST_SUITE(ScalarAccuracy, FloatTypes);

bool is_series(ScalarOp op) { return op == Zeta || op == Polygamma; }

TYPED_TEST(ScalarAccuracy, RandomArguments) {
  std::mt19937_64 random(2);
  for (const Function& function : kFunctions) {
    for (int i = 0; i < (is_series(function.op) ? 500 : 10000); ++i) {
      const auto [x, y] = random_arguments<TypeParam>(function.op, random);
      ASSERT_TRUE(this->is_accurate(function.op, x, y));
    }
  }
}

TYPED_TEST(ScalarAccuracy, SpecialArguments) {
  for (const Function& function : kFunctions) {
    if (is_series(function.op)) continue;
    for (const auto& [x, y, unused] : sample_operands<TypeParam>(info(function.op).operands, 0)) {
      EXPECT_TRUE(this->is_accurate(function.op, x, y));
    }
  }
}

TYPED_TEST(ScalarAccuracy, AnglesNearMultiplesOfHalfPi) {
  using T = TypeParam;
  // The first is the number of its type that lies closest to such a multiple.
  std::vector<T> angles{static_cast<T>(sizeof(T) == 4 ? 0x1.f37c8ap95 : 0x1.6ac5b262ca1ffp849)};
  for (int64_t n = 1; n < int64_t{1} << 50; n += 1 + n / 200) angles.push_back(static_cast<T>(n * kPi / 2));
  for (const T x : angles) {
    for (const ScalarOp op : {Sin, Cos, Tan}) ASSERT_TRUE(this->is_accurate(op, x));
  }
}

TYPED_TEST(ScalarAccuracy, RepresentablePowersAndRootsAreExact) {
  using T = TypeParam;
  const T limit = 2 / std::numeric_limits<T>::epsilon();
  for (int whole = 2; whole <= 4000; ++whole) {
    const auto base = static_cast<T>(whole);
    T expected = 1;
    for (int n = 0; expected < limit; ++n, expected *= base) {
      ASSERT_EQ(this->apply(Power, base, n), expected) << base << "^" << n;
      if (n == 2) ASSERT_EQ(this->apply(Power, expected, 0.5), base);
      if (n == 3) ASSERT_EQ(this->apply(Cbrt, -expected), -base);
    }
  }
  for (int n = -1100; n <= 1100; ++n) ASSERT_EQ(this->apply(Power, 2, n), std::ldexp(T{1}, n));
  std::mt19937_64 random(3);
  for (int i = 0; i < 20000; ++i) {
    const T x = random_float<T>(random);
    if (!std::isnan(x)) ASSERT_EQ(this->apply(Power, x, 1), x);
  }
}

TYPED_TEST(ScalarAccuracy, FamiliarValuesAreExact) {
  for (const ScalarOp op : {Exp, Cos, Cosh, Erfc}) EXPECT_EQ(this->apply(op, 0), 1) << info(op).name;
  for (const ScalarOp op : {Tanh, Erf, Logistic}) {
    EXPECT_EQ(this->apply(op, 40), 1) << info(op).name;
    EXPECT_EQ(this->apply(op, this->kInf), 1) << info(op).name;
  }
  EXPECT_EQ(this->apply(Logistic, 0), 0.5);
  EXPECT_EQ(this->apply(Expm1, -this->kInf), -1);
  EXPECT_EQ(this->apply(Erfc, -this->kInf), 2);
  EXPECT_EQ(this->apply(Rsqrt, 4), 0.5);
  EXPECT_EQ(this->apply(Acos, -1), std::numbers::pi_v<TypeParam>);
  EXPECT_EQ(this->apply(Atan2, 0, -1), std::numbers::pi_v<TypeParam>);
  EXPECT_EQ(this->apply(Atan, 1), std::numbers::pi_v<TypeParam> / 4);
}

TYPED_TEST(ScalarAccuracy, BoundedFunctionsStayWithinOne) {
  std::mt19937_64 random(4);
  for (int i = 0; i < 20000; ++i) {
    const auto x = random_value<TypeParam>(random);
    for (const ScalarOp op : {Sin, Cos, Tanh, Erf, Logistic}) {
      ASSERT_FALSE(std::abs(this->apply(op, x)) > 1) << info(op).name << " " << x;
    }
  }
}

TYPED_TEST(ScalarAccuracy, ZetaAndPolygammaAtTheEdgesOfTheirDomains) {
  EXPECT_EQ(this->apply(Zeta, 1, 2), this->kInf);
  EXPECT_EQ(this->apply(Zeta, 2, -3), this->kInf);
  EXPECT_EQ(this->apply(Zeta, 2, this->kInf), 0);
  EXPECT_EQ(this->apply(Zeta, this->kInf, 1), 1);
  EXPECT_EQ(this->apply(Zeta, 2000, 0.5), this->kInf);
  EXPECT_TRUE(std::isnan(this->apply(Zeta, 3, -3)));
  EXPECT_TRUE(std::isnan(this->apply(Zeta, 0.5, 2)));
  EXPECT_TRUE(std::isnan(this->apply(Zeta, 2.5, -0.5)));
  EXPECT_TRUE(std::isnan(this->apply(Polygamma, 1.5, 2)));
  EXPECT_TRUE(std::isnan(this->apply(Polygamma, -1, 2)));
  EXPECT_EQ(this->apply(Polygamma, 0, 2.5), this->apply(Digamma, 2.5));
  for (const TypeParam q : {-0.25, -3.875, -60.125}) {
    for (const TypeParam n : {2, 3, 6}) {
      EXPECT_TRUE(this->is_accurate(Zeta, n, q));
      EXPECT_TRUE(this->is_accurate(Polygamma, n, q));
    }
  }
}

}  // namespace
}  // namespace hotstart::graph::accuracy
