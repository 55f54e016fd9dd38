#include <cmath>

#include "checks.h"

namespace released {
namespace {

using namespace meshwright::optim;
using meshwright::Error;
using meshwright::kernels::InstructionSet;
using Six = std::array<float, 6>;
using Sizes = std::vector<int64_t>;

Buffer matrix(Six& values) {
  return Buffer::dense(values.data(), ElementType::float32, {2, 3});
}

TEST(ReleasedOptim, FieldsAndEnumerators) {
  expect_enumerators({ElementType::float32, ElementType::bfloat16, ElementType::float16},
                     "float32 bfloat16 float16");
  expect_enumerators({InstructionSet::portable, InstructionSet::avx2, InstructionSet::avx512_bf16},
                     "portable avx2 avx512-bf16");
  expect_enumerators({Products::triangles, Products::full}, "Products");
  std::array<Six, 5> memory{};
  const auto [a, b, c, d, e] = std::array{matrix(memory[0]), matrix(memory[1]), matrix(memory[2]),
                                          matrix(memory[3]), matrix(memory[4])};
  EXPECT_FIELDS(Buffer, (data, &memory), (type, ElementType::float16), (rank, 2), (shape, {2, 3}),
                (strides, {3, 1}));
  EXPECT_FIELDS(MuonOptions, (lr, 0.1), (weight_decay, 0.2), (momentum, 0.3), (nesterov, false),
                (iteration, Iteration(1)), (scale, nullptr), (extra_scale_factor, 0.4),
                (split, Sizes{1, 1}), (flatten, true));
  EXPECT_FIELDS(AdamWOptions, (lr, 0.1), (beta1, 0.2), (beta2, 0.3), (eps, 0.4),
                (weight_decay, 0.5));
  EXPECT_FIELDS(Stack, (count, 2), (rows, 3), (columns, 4));
  EXPECT_FIELDS(MuonParameter, (weight, a), (gradient, b), (momentum, c), (master, d),
                (lr_ratio, 0.5));
  EXPECT_FIELDS(AdamWParameter, (weight, a), (gradient, b), (exp_avg, c), (exp_avg_sq, d),
                (master, e), (lr_ratio, 0.5), (steps_taken, 2));
  EXPECT_FIELDS(MuonGroup, (options, MuonOptions{0.1}),
                (parameters, std::vector<MuonParameter>(2)));
  EXPECT_FIELDS(AdamWGroup, (options, AdamWOptions{0.1}),
                (parameters, std::vector<AdamWParameter>(2)));
}

TEST(ReleasedOptim, StepsAndSkips) {
  Six gradient{3, 0, 0, 0, 4, 0};
  Six weight{}, momentum{}, other{}, exp_avg{}, exp_avg_sq{};
  const std::vector<MuonGroup> muon{
      {{.lr = 1}, {{matrix(weight), matrix(gradient), matrix(momentum)}}}};
  std::vector<AdamWGroup> adamw{
      {{.lr = 0.5}, {{matrix(other), matrix(gradient), matrix(exp_avg), matrix(exp_avg_sq)}}}};
  EXPECT_NO_THROW(require_valid(muon, adamw));
  meshwright::optim::Optimizer optimizer;
  optimizer = meshwright::optim::Optimizer(2, InstructionSet::portable);
  EXPECT_TRUE(optimizer.step(muon, adamw));
  // Newton-Schulz takes the singular values 0.6 and 0.8 to these.
  EXPECT_NEAR(weight[0], -0.72, 0.05);
  EXPECT_NEAR(weight[4], -1.12, 0.05);
  EXPECT_NEAR(other[0], -0.5, 1e-6);
  EXPECT_EQ(adamw[0].parameters[0].steps_taken, 1);

  const Six before = weight;
  gradient[1] = NAN;
  EXPECT_FALSE(optimizer.step(muon));
  EXPECT_TRUE(weight == before && optimizer.skipped_steps() == 1);
}

TEST(ReleasedOptim, BuffersAndOptions) {
  using namespace meshwright::kernels;
  Six values{};
  const Buffer buffer = matrix(values);
  EXPECT_TRUE(buffer.is_dense() && buffer.elements() == 6 && Buffer::kMaxRank >= 8);
  EXPECT_EQ(shape_text(buffer.sizes()), "2x3");
  EXPECT_EQ(bytes_of(buffer.type), 4);
  EXPECT_THROW(
      require_like(buffer, Buffer::dense(values.data(), buffer.type, Sizes{6}), "gradient", false),
      Error);
  EXPECT_EQ(best_instruction_set(), available_instruction_sets().back());

  const ShapeScale scale = named_scale("match_rms_adamw");
  const MuonOptions options{.scale = scale, .extra_scale_factor = 2, .split = {4, 2}};
  const Stack stack = as_stack(Sizes{3, 6, 25}, options);
  EXPECT_TRUE(stack.count == 3 && stack.elements() == 450);
  EXPECT_EQ(row_counts(stack, options), (Sizes{4, 2}));
  EXPECT_DOUBLE_EQ(shape_factor(options, 6, 25), 2 * 0.2 * 5);
  EXPECT_THROW(require_valid(MuonOptions{.lr = -1}), Error);
  EXPECT_THROW(require_valid(AdamWOptions{.beta1 = 2}), Error);
  EXPECT_THROW(require_non_negative("lr", -1), Error);
}

TEST(ReleasedOptim, IterationsAndTheirCosts) {
  const Iteration usual = named_iteration("simple");
  EXPECT_EQ(usual, custom_iteration(Iteration{{3.4445, -4.775, 2.0315}}, kDefaultSteps));
  EXPECT_THROW(require_valid(Iteration(1, Coefficients{NAN, 0, 0})), Error);
  EXPECT_EQ(steps_per_segment(usual, 256, 1024, Products::full), kStepsPerSegment);
  static_assert(iteration_flops(2, 3, 1, 1, Products::full) == 4 * 2 * 2 * 3 + 2 * 2 * 2 * 2);
  static_assert(gram_segments(5) == 3 &&
                gram_form_pays(kLeastFullGramEdge, 1024, 5, Products::full));
  static_assert(least_flops(256, 1024, 5, Products::full) == tensor_flops(256, 1024));
  static_assert(native_flops(256, 1024) < tensor_flops(256, 1024));
  static_assert(tensor_flops(256, 1024) < standard_flops(256, 1024));
}

}  // namespace
}  // namespace released
