#include "kernels/pairs/pair_gemm.h"

#include "gemm_problem.h"
#include "kernels/winograd/winograd_strassen.h"

namespace quant8::test {
namespace {

const PairLoops& kEmulated = microkernel::kPairLoops<emulated_pair_dot<uint8_t>>;

Tensor run_by(const PairPlan& plan, const Problem& problem, GemmOutput output) {
  return problem.run_with(output, [&](const GemmOutput& placed, Scratch& scratch) {
    pair_gemm(plan, problem.left_operand(), problem.packed_for(widening_microkernel()), placed,
              scratch);
  });
}

void check_sums(const Problem& problem, std::optional<uint8_t> center) {
  CAPTURE(problem.rows(), problem.window.channels, problem.columns, center.value_or(-1));
  const std::vector<double> expected = problem.sums();
  for (const PairLoops* loops : {&kEmulated, pair_loops()}) {
    if (loops == nullptr) continue;
    for (const bool expects_doubles : {false, true})
      REQUIRE(numbers(run_by({loops, center, expects_doubles}, problem,
                             {.dtype = DType::kInt32})) == expected);
  }
}

void set_digits(const Tensor& codes, const auto& digit_at) {
  for (size_t i = 0; i < codes.size(); ++i)
    codes.data[i] =
        static_cast<std::byte>(std::clamp(digit_at(i), 0, 255) + lowest_code(codes.dtype));
}

Problem random_byte_problem(Random& random, const Window& window, size_t columns) {
  return random_problem(random, window, columns, random_byte_dtype(random),
                        random_byte_dtype(random));
}

std::optional<uint8_t> random_center(Random& random) {
  if (random.one_in(2)) return std::nullopt;
  return static_cast<uint8_t>(random.code(DType::kUint8));
}

std::optional<PairPlan> plan_for(const Problem& problem) {
  const PackedMatrix packed = problem.packed_for(widening_microkernel());
  const LeftOperand left = problem.left_operand();
  return plan_pairs(&kEmulated, left, packed, choose_winograd_or_strassen(left, packed, {}).cycles);
}

TEST_CASE("pairs judged by the left operand are exact for codes of any spread, in any window") {
  Random random(1);
  for (int i = 0; i < 400; ++i) {
    const Problem problem =
        random_byte_problem(random, random_window(random), 8 + random.index(18));
    const std::optional<uint8_t> center = random_center(random);
    if (const int spread = random.pick({0, 30, 70, 140}); spread > 0)
      set_digits(problem.image,
                 [&](size_t) { return center.value_or(0) + random.integer(-spread, spread); });
    check_sums(problem, center);
  }
}

TEST_CASE("they are exact just under and over what 16 bits hold, beside the largest weights") {
  Random random(2);
  Problem problem = random_problem(random, Window::of_matrix(4, 8), 8, DType::kUint8, DType::kInt8);
  problem.left = {DType::kUint8};
  set_digits(problem.filters, [](size_t i) { return i / 8 % 2 == 1 ? 255 : 0; });
  for (const auto [center, sign] : {std::pair(0, 1), std::pair(128, 1), std::pair(128, -1)}) {
    for (int total = 120; total <= 264; ++total) {
      // The codes that meet in a lane are the first two of each step.
      for (const int parts : {1, 2, 4}) {
        set_digits(problem.image, [&](size_t i) {
          const auto part = static_cast<int>(i % 8 / 4 * 2 + i % 2);
          return center + (i % 4 < 2 && part < parts ? sign * ((total + part) / parts) : 0);
        });
        check_sums(problem, center == 0 ? std::nullopt : std::optional<uint8_t>(center));
      }
    }
  }
}

TEST_CASE("they are exact across shares of rows and blocks of weights, however large the codes") {
  Random random(3);
  for (const std::optional<uint8_t> center : {std::optional<uint8_t>(), {0}, {128}}) {
    const Problem tall = random_byte_problem(random, Window::of_matrix(1101, 20), 9);
    check_sums(tall, center);
    set_digits(tall.image, [](size_t) { return 255; });
    check_sums(tall, center);
    check_sums(random_byte_problem(random, Window::of_matrix(9, 2100), 43), center);
  }
}

TEST_CASE("they go through the whole epilogue") {
  Random random(4);
  for (int i = 0; i < 300; ++i) {
    const Problem problem =
        random_byte_problem(random, random_window(random), 8 + random.index(18));
    const PairPlan plan = {&kEmulated, random_center(random)};
    check_finish(random, problem, 20000,
                 [&](const GemmOutput& output) { return run_by(plan, problem, output); });
  }
}

TEST_CASE("pairs are planned around where the codes gather, and not if those fill their range") {
  Random random(5);
  Problem problem =
      random_problem(random, Window::of_matrix(128, 256), 128, DType::kUint8, DType::kInt8);
  const auto plan_with = [&](int32_t zero_point, int lowest, int highest) {
    problem.left = {DType::kUint8, {1}, {zero_point}};
    set_digits(problem.image, [&](size_t) { return random.integer(lowest, highest); });
    return plan_for(problem);
  };
  CHECK(plan_with(0, -60, 60).value().center == std::nullopt);
  CHECK(plan_with(100, 70, 130).value().center == 100);
  CHECK(plan_with(0, 150, 190).value().center.value() == Approx(170).margin(2));
  CHECK_FALSE(plan_with(0, 0, 255));
  CHECK_FALSE(plan_with(128, 0, 255));
}

}  // namespace
}  // namespace quant8::test
