// The families that compute, against graph::evaluate.

#include <set>

#include "dispatch/functions_support.h"

namespace hotstart::dispatch {
namespace {

using graph::ScalarOp;

TEST(FunctionTable, IdsKeysAndNamesCorrespond) {
  std::set<std::string> names;
  for (size_t i = 0; i < function_count(); ++i) {
    const auto id = static_cast<FunctionId>(i);
    EXPECT_EQ(id_of(key_of(id)), id);
    EXPECT_TRUE(names.insert(name_of(id)).second) << name_of(id);
  }
  for (const char* name : {"multiply.f32", "fold.maximum.f64", "convert.i32.f32", "load.ui32"}) {
    EXPECT_TRUE(names.contains(name)) << name;
  }
  EXPECT_THROW(id_of({Family::Apply, ElementType::I32, ScalarOp::Exp}), InternalError);
}

TEST(FunctionTable, HasEveryOpAndMonoid) {
  for (const graph::ScalarOpInfo& op : graph::scalar_ops()) {
    for (const ElementType type : graph::kElementTypes) {
      if (op.typing == graph::Typing::Cast || !has_type(op.types, type)) continue;
      EXPECT_NO_THROW(id_of({Family::Apply, type, op.op}));
      if (!identity_of(op.op, type)) continue;
      EXPECT_NO_THROW(id_of({Family::Fold, type, op.op}));
      EXPECT_NO_THROW(id_of({Family::Halve, type, op.op}));
      EXPECT_NO_THROW(id_of({Family::Update, type, op.op, ElementType::I32}));
    }
  }
}

/// An Apply or a Convert, with a column of samples for each operand.
struct Elementwise {
  FunctionKey key;
  ScalarOp op;
  ElementType result;
  std::vector<Elements> columns;

  explicit Elementwise(FunctionKey function)
      : key(function),
        op(key.family == Family::Convert ? ScalarOp::Convert : key.op),
        result(key.type),
        columns(info(op).operands) {
    if (op == ScalarOp::Convert) result = key.to;
    if (info(op).typing == graph::Typing::Predicate) result = ElementType::Bool;
    with_type(key.type, [&]<class T>(T) {
      for (const std::array<T, 3>& sample : graph::sample_operands<T>(info(op).operands, 600)) {
        for (size_t k = 0; k < columns.size(); ++k) columns[k].push_back(Scalar::of(sample[k]));
      }
    });
    std::mt19937_64 random(2);
    if (op == ScalarOp::Select) columns[0] = random_elements(ElementType::Bool, size(), random);
  }

  int size() const { return static_cast<int>(columns[0].size()); }

  testing::AssertionResult check(int first, int count, uint16_t flags, bool in_place = false) const {
    Memory memory;
    Step step{.function = id_of(key), .flags = flags, .count = count};
    const auto is_one = [&](size_t k) { return (flags >> k & 1) != 0; };
    for (size_t k = 0; k < columns.size(); ++k) {
      step.in[k] = memory.add(std::span(columns[k]).subspan(first, is_one(k) ? 1 : count));
    }
    step.out = in_place ? step.in[columns.size() - 1] : memory.add(Elements(count, Scalar{result, 0x5a}));
    Elements expected;
    Elements operands(columns.size());
    for (int i = 0; i < count; ++i) {
      for (size_t k = 0; k < columns.size(); ++k) operands[k] = columns[k][is_one(k) ? first : first + i];
      expected.push_back(evaluate(op, result, operands));
    }
    return memory.gives({step}, step.out, expected) << " from sample " << first;
  }
};

std::vector<FunctionKey> elementwise_keys() {
  std::vector<FunctionKey> keys = keys_of(Family::Apply);
  std::ranges::copy(keys_of(Family::Convert), std::back_inserter(keys));
  return keys;
}

class InEitherMode : public testing::TestWithParam<Subnormals> {
 protected:
  std::mt19937_64 random_{3};
};

INSTANTIATE_TEST_SUITE_P(Functions, InEitherMode, testing::Values(Subnormals::Flush, Subnormals::Keep),
                         [](const auto& mode) { return mode.param == Subnormals::Flush ? "Flush" : "Keep"; });

/// Each width of piece has code of its own, which every sample must pass through.
TEST_P(InEitherMode, ElementwiseFunctionsGiveTheEvaluatorsBitsAtEveryWidth) {
  for (const FunctionKey& key : elementwise_keys()) {
    const Elementwise function(key);
    const ScopedSubnormals mode(GetParam());
    EXPECT_TRUE(function.check(0, function.size(), 0));
    if (info(function.op).cost > 20) continue;

    for (const int count : {1, 2, 4, 8, 16}) {
      Memory memory;
      Step step{.function = id_of(key), .count = count};
      Elements expected(function.size() / count * count, Scalar{function.result});
      step.out = memory.add(expected);
      Elements operands;
      for (const Elements& column : function.columns) {
        step.in[operands.size()] = memory.add(column);
        operands.push_back(column[0]);
      }
      std::vector<Step> steps;
      for (size_t i = 0; i < expected.size(); ++i) {
        if (i % count == 0) steps.push_back(step);
        for (size_t k = 0; k < operands.size(); ++k) {
          operands[k] = function.columns[k][i];
          step.in[k].offset += size_of(operands[k].type);
        }
        step.out.offset += size_of(function.result);
        expected[i] = evaluate(function.op, function.result, operands);
      }
      EXPECT_TRUE(memory.gives(steps, step.out, expected));
    }
  }
}

TEST_P(InEitherMode, ElementwiseFunctionsTakeAnyCountAndFlags) {
  for (const FunctionKey& key : elementwise_keys()) {
    const Elementwise function(key);
    const ScopedSubnormals mode(GetParam());
    const int flag_sets = key.family == Family::Convert ? 1 : 1 << function.columns.size();
    for (const int count : {0, 1, 2, 3, 5, 6, 7, 12, 17, 31, 63, 128, 255, 300}) {
      const auto first = static_cast<int>(random_() % (function.size() - count));
      for (int flags = 0; flags < flag_sets; ++flags) ASSERT_TRUE(function.check(first, count, flags));
      if (size_of(function.result) == size_of(key.type)) ASSERT_TRUE(function.check(first, count, 0, true));
    }
  }
}

/// In long chains of arbitrary values a NaN or a zero would soon hide every mistake, so most draws are of tame ones.
Elements chain_terms(const FunctionKey& key, int64_t count, std::mt19937_64& random) {
  Elements terms = random_elements(key.type, count, random);
  if (random() % 4 == 0) return terms;
  for (Scalar& term : terms) {
    if (is_float(key.type)) {
      term = Scalar::from_float(key.type, std::uniform_real_distribution(0.5, 1.6)(random));
    } else if (key.op != ScalarOp::Xor && random() % 4 != 0) {
      term = *identity_of(key.op, key.type);
    }
  }
  return terms;
}

TEST_P(InEitherMode, FoldTakesTermsInOrder) {
  for (const FunctionKey& key : keys_of(Family::Fold)) {
    for (const int width : {1, 2, 3, 4, 8, 16, 31, 32, 96, 383, 500}) {
      for (const int groups : {1, 2, 5}) {
        const int length = static_cast<int>(random_() % 6 * width + random_() % 2 * (random_() % width));
        Elements sums = chain_terms(key, groups * width, random_);
        const Elements x = chain_terms(key, groups * length, random_);
        const Elements y = chain_terms(key, groups * length, random_);
        Memory memory;
        const Step step{
            id_of(key), 0, groups, memory.add(sums), {memory.add(x), memory.add(y)}, memory.add_words({length, width})};
        const ScopedSubnormals mode(GetParam());
        for (int i = 0; i < groups * length; ++i) {
          Scalar& sum = sums[i / length * width + i % length % width];
          sum = key.op == ScalarOp::Fma ? evaluate(key.op, key.type, std::array{x[i], y[i], sum})
                                        : evaluate(key.op, key.type, std::array{sum, x[i]});
        }
        ASSERT_TRUE(memory.gives({step}, step.out, sums)) << " length " << length << " width " << width;
      }
    }
  }
}

TEST_P(InEitherMode, HalveCombinesByHalves) {
  for (const FunctionKey& key : keys_of(Family::Halve)) {
    for (const int lanes : {2, 4, 8, 16, 32}) {
      for (const int groups : {1, 3, 19}) {
        Elements x = chain_terms(key, groups * lanes, random_);
        Elements expected(groups, Scalar{key.type});
        Memory memory;
        const Step step{id_of(key), 0, groups, memory.add(expected), {memory.add(x)}, memory.add_words({lanes})};
        const ScopedSubnormals mode(GetParam());
        for (int g = 0; g < groups; ++g) {
          Scalar* group = &x[g * lanes];
          for (int half = lanes / 2; half > 0; half /= 2) {
            for (int i = 0; i < half; ++i) group[i] = evaluate(key.op, key.type, std::array{group[i], group[i + half]});
          }
          expected[g] = group[0];
        }
        ASSERT_TRUE(memory.gives({step}, step.out, expected, &step.in[0])) << " lanes " << lanes;
      }
    }
  }
}

}  // namespace
}  // namespace hotstart::dispatch
