#include "kernels/winograd/winograd_strassen.h"

#include "gemm_problem.h"
#include "kernels/winograd/float_winograd.h"
#include "kernels/winograd/transforms.h"

namespace quant8::test {
namespace {

const BilinearAlgorithm& algorithm_named(std::string_view name) {
  return *std::ranges::find(winograd_and_strassen(), name, &BilinearAlgorithm::name);
}

const BilinearAlgorithm* chosen_for(const Problem& problem) {
  return choose_winograd_or_strassen(problem.left_operand(),
                                     problem.packed_for(widening_microkernel()), {})
      .algorithm;
}

Problem with_one_left_qtype(Random& random, const Window& window, size_t columns) {
  Problem problem =
      random_problem(random, window, columns, random_byte_dtype(random), random_byte_dtype(random));
  problem.left = random_qtype(random, problem.left.dtype, 1);
  return problem;
}

WindowAxis three_taps(size_t input, size_t before, size_t after) {
  return {.input = input,
          .output = before + input + after - 2,
          .taps = 3,
          .pad_before = before,
          .pad_after = after};
}

Window random_square_window(Random& random, size_t least_input) {
  const auto axis = [&] {
    return three_taps(least_input + random.index(6), random.index(3), random.index(3));
  };
  const size_t channels = 2 + 2 * random.index(10);
  return {axis(), axis(), channels, channels * (1 + random.index(2))};
}

Tensor run_by(const BilinearAlgorithm& algorithm, const Problem& problem,
              const GemmOutput& output) {
  return problem.run_with(output, [&](const GemmOutput& placed, Scratch& scratch) {
    winograd_strassen_gemm(algorithm, problem.left_operand(),
                           problem.packed_for(widening_microkernel()), placed, scratch);
  });
}

// The outputs are those of a kernel that multiplies plainly.
void check_outputs(Random& random, const BilinearAlgorithm& algorithm, const Problem& problem) {
  const DType dtype = random.one_in(5) ? DType::kFloat32 : kCodeDTypes[random.index(4)];
  QType qtype = random_qtype(random, dtype, 1);
  for (float& scale : qtype.scales) scale *= 16;
  const Tensor bias = random.tensor(DType::kFloat32, {static_cast<int64_t>(problem.columns)});
  const std::array sum_bias = {random.integer(-20000, 20000)};
  const GemmOutput output = {.dtype = dtype,
                             .affine = Affine::of(qtype),
                             .bias = {sum_bias},
                             .real_bias = {bias.values<const float>()},
                             .clamp = random.one_in(2) ? Clamp{} : Clamp{1, 100}};
  const Microkernel& other = *integer_microkernels()[2];
  REQUIRE(&other != &widening_microkernel());
  REQUIRE(numbers(run_by(algorithm, problem, output)) == numbers(problem.run(other, output)));
}

void check(Random& random, const BilinearAlgorithm& algorithm, const Problem& problem) {
  CAPTURE(problem.rows(), problem.window.channels, problem.columns);
  REQUIRE(numbers(run_by(algorithm, problem, {.dtype = DType::kInt32})) == problem.sums());
  check_outputs(random, algorithm, problem);
}

}  // namespace

TEST_CASE("Winograd's algorithm is exact at every edge of an image") {
  Random random(1);
  for (int i = 0; i < 150; ++i) {
    check(random, algorithm_named("winograd"),
          with_one_left_qtype(random, random_square_window(random, 4), 8 + random.index(18)));
    check(random, algorithm_named("winograd-4x4"),
          with_one_left_qtype(random, random_square_window(random, 6), 8 + random.index(18)));
  }
}

TEST_CASE("it also takes the weights of x86's dot product, where the sums are deep and many") {
  const Microkernel& vnni = *integer_microkernels()[1];
  const Microkernel& arm64 = *integer_microkernels()[2];
  const auto is_taken = [](const Problem& problem, const Microkernel& kernel) {
    const PackedMatrix packed = problem.packed_for(kernel);
    return choose_winograd_or_strassen(problem.left_operand(), packed, {}).algorithm != nullptr;
  };
  Random random(11);
  const auto square = [&](size_t side, size_t channels, DType left_dtype = DType::kUint8) {
    const WindowAxis axis = three_taps(side, 1, 1);
    Problem problem = random_problem(random, {axis, axis, channels, channels}, 24 + random.index(9),
                                     left_dtype, random_byte_dtype(random));
    problem.left = random_qtype(random, left_dtype, 1);
    return problem;
  };
  for (const DType dtype : kCodeDTypes) {
    const Problem problem = square(23 + random.index(2), 60 + 4 * random.index(3), dtype);
    REQUIRE(is_taken(problem, vnni));
    CHECK(!is_taken(problem, arm64));
    if (is_8_bit(dtype)) problem.check_accumulators({&vnni});
    CHECK(numbers(problem.run(vnni, {})) == numbers(problem.run(arm64, {})));
  }
  CHECK(!is_taken(square(5, 64), vnni));
  CHECK(!is_taken(square(24, 8), vnni));
  // Its panels pad such a depth, and folded ones don't.
  CHECK(!is_taken(square(24, 62), vnni));
}

TEST_CASE("on 16-bit codes it gives their exact sums, rounded once") {
  Random random(9);
  for (int i = 0; i < 60; ++i) {
    Problem problem =
        random_problem(random, random_square_window(random, 6), 8 + random.index(18),
                       random.pick({DType::kUint16, DType::kInt16}), random_byte_dtype(random));
    const BilinearAlgorithm& algorithm = algorithm_named(i % 2 == 0 ? "winograd" : "winograd-4x4");
    check_outputs(random, algorithm, problem);
    problem.left.scales.assign(1, 1);
    problem.right.scales.assign(problem.right.scales.size(), 1);
    const std::array bias = {random.integer(INT32_MIN, INT32_MAX)};
    std::vector<double> expected = problem.sums();
    for (double& sum : expected) sum = static_cast<float>(sum + bias[0]);
    REQUIRE(numbers(run_by(algorithm, problem, {.bias = {bias}})) == expected);
  }
}

TEST_CASE(
    "tiles of 4 by 4 hold their largest factors, and are left out where sums could overflow") {
  const auto with_largest_weights = [](size_t channels) {
    const WindowAxis axis = three_taps(18, 0, 0);
    Random random(10);
    Problem problem =
        random_problem(random, {axis, axis, channels, channels}, 32, DType::kUint8, DType::kUint8);
    std::ranges::fill(problem.filters.values<uint8_t>(), 255);
    problem.left = problem.right = {DType::kUint8};
    return problem;
  };
  // 64 * 9 * 255 * 255 * 58 is the first past 2^31.
  const Problem fitting = with_largest_weights(56);
  CHECK(chosen_for(fitting) == &algorithm_named("winograd-4x4"));
  CHECK(chosen_for(with_largest_weights(58)) == &algorithm_named("winograd"));
  // The first factor is 4, -5 and 1 times every other pixel, each way.
  for (const bool is_checkered : {false, true}) {
    for (size_t i = 0; i < fitting.image.size(); ++i) {
      const bool is_high = !is_checkered || (i / 56 % 18 % 4 == 2) == (i / 56 / 18 % 4 == 2);
      fitting.image.values<uint8_t>()[i] = is_high ? 255 : 0;
    }
    CHECK(numbers(run_by(algorithm_named("winograd-4x4"), fitting, {.dtype = DType::kInt32})) ==
          fitting.sums());
  }
}

TEST_CASE("Winograd's algorithm for lines is exact at any length of filter, dilation and padding") {
  Random random(6);
  for (int i = 0; i < 150; ++i) {
    WindowAxis y = {.taps = 1 + random.index(13), .dilation = 1 + random.index(5)};
    y.output = 4 * y.dilation + 6 + random.index(30);
    y.pad_before = random.index(5);
    y.pad_after = random.index(5);
    y.input = y.span(y.output) - y.pad_before - y.pad_after;
    const size_t width = random.pick<size_t>({1, 1, 3});
    const size_t channels = 8 + 8 * random.index(3);
    const Window window = {y, {width, width}, channels, channels * (1 + random.index(2))};
    check(random, algorithm_named("winograd-1d"),
          with_one_left_qtype(random, window, 8 + random.index(18)));
  }
}

TEST_CASE("a line takes Winograd's algorithm, unless eight times a sum could overflow") {
  const auto with_largest_sums = [](size_t channels) {
    Random random(7);
    const Window window = {{.input = 71, .output = 64, .taps = 8}, {}, channels, channels};
    Problem problem = random_problem(random, window, 64, DType::kUint8, DType::kUint8);
    std::ranges::fill(problem.image.values<uint8_t>(), 255);
    std::ranges::fill(problem.filters.values<uint8_t>(), 255);
    problem.left = problem.right = {DType::kUint8};
    return problem;
  };
  // 8 * 8 * 255 * 255 * 517 is the first past 2^31.
  const Problem fitting = with_largest_sums(512);
  CHECK(chosen_for(fitting) == &algorithm_named("winograd-1d"));
  CHECK(fitting.run(widening_microkernel(), {.dtype = DType::kInt32}).number(0) ==
        8 * 255 * 255 * 512);
  CHECK(chosen_for(with_largest_sums(520)) == nullptr);
}

TEST_CASE("Strassen's algorithm is exact below, at and above its tile") {
  Random random(2);
  for (const size_t rows : {1, 3, 4, 15, 16, 17, 37}) {
    for (const size_t depth : {8, 24, 32, 40, 72}) {
      for (const size_t columns : {8, 9, 31, 32, 33, 70}) {
        check(random, algorithm_named("strassen"),
              with_one_left_qtype(random, Window::of_matrix(rows, depth), columns));
      }
    }
  }
}

TEST_CASE("Strassen's algorithm takes a scale for each row") {
  Random random(6);
  Problem problem = with_one_left_qtype(random, Window::of_matrix(37, 24), 33);
  while (problem.left.scales.size() < problem.rows())
    problem.left.scales.push_back(random.real(0.001F, 0.01F));
  for (int i = 0; i < 10; ++i) check(random, algorithm_named("strassen"), problem);
}

TEST_CASE("Winograd's algorithm on floats is exact for small whole numbers, at every edge") {
  Random random(7);
  for (int i = 0; i < 40; ++i) {
    const auto axis = [&] {
      return three_taps(15 + random.index(i < 4 ? 24 : 6), random.index(3), random.index(3));
    };
    const size_t channels = 24 + random.index(9);
    const Problem problem =
        random_problem(random, {axis(), axis(), channels, channels * (1 + random.index(2))},
                       24 + random.index(i % 8 == 7 ? 70 : 9), DType::kFloat32, DType::kFloat32);
    for (const Tensor& floats : {problem.image, problem.filters}) {
      for (float& x : floats.values<float>()) x = static_cast<float>(random.integer(-20, 20));
    }
    const PackedMatrix packed = problem.packed_for(float_microkernel());
    REQUIRE(prefers_float_winograd(problem.left_operand(), packed, {}));
    REQUIRE(numbers(problem.run(packed, {})) == problem.sums());
  }
}

TEST_CASE("a convolution that suits Winograd's algorithm keeps an infinity") {
  Random random(8);
  const WindowAxis axis = three_taps(10, 1, 1);
  const Problem problem =
      random_problem(random, {axis, axis, 32, 32}, 32, DType::kFloat32, DType::kFloat32);
  std::ranges::fill(problem.image.values<float>(), 1);
  std::ranges::fill(problem.filters.values<float>(), 2);
  problem.image.values<float>()[55 * 32] = std::numeric_limits<float>::infinity();
  const PackedMatrix packed = problem.packed_for(float_microkernel());
  REQUIRE(prefers_float_winograd(problem.left_operand(), packed, {}));
  CHECK(numbers(problem.run(packed, {})) == problem.sums());
}

TEST_CASE(
    "large products take Winograd's or Strassen's algorithm, and are exact across its bands") {
  Random random(3);
  const WindowAxis axis = three_taps(25, 1, 1);
  const Problem image = with_one_left_qtype(random, {axis, axis, 64, 64}, 24);
  CHECK(chosen_for(image) == &algorithm_named("winograd-4x4"));
  image.check_accumulators({&widening_microkernel()});
  check(random, algorithm_named("winograd"), image);

  CHECK(chosen_for(with_one_left_qtype(random, Window::of_matrix(128, 384), 384)) ==
        &algorithm_named("strassen"));
  check(random, algorithm_named("strassen"),
        with_one_left_qtype(random, Window::of_matrix(410, 256), 32));
}

TEST_CASE("the engine's own kernel takes Strassen's algorithm if it widens, in either build") {
  Random random(5);
  const Problem problem = with_one_left_qtype(random, Window::of_matrix(128, 384), 384);
  const PackedMatrix packed = problem.packed_for(integer_microkernel());
  const bool widens = name_of(integer_microkernel()) == name_of(widening_microkernel());
  CHECK((choose_winograd_or_strassen(problem.left_operand(), packed, {}).algorithm != nullptr) ==
        widens);
}

TEST_CASE("Winograd's algorithm is left out where four times a sum could overflow") {
  const auto with_largest_sums = [](size_t channels) {
    const WindowAxis axis = three_taps(6, 0, 0);
    Random random(4);
    Problem problem =
        random_problem(random, {axis, axis, channels, channels}, 64, DType::kUint8, DType::kUint8);
    std::ranges::fill(problem.image.values<uint8_t>(), 255);
    std::ranges::fill(problem.filters.values<uint8_t>(), 255);
    problem.left = problem.right = {DType::kUint8};
    return problem;
  };
  // 4 * 9 * 255 * 255 * 918 is the first past 2^31.
  const Problem fitting = with_largest_sums(912);
  CHECK(chosen_for(fitting) != nullptr);
  CHECK(fitting.run(widening_microkernel(), {.dtype = DType::kInt32}).number(0) ==
        9 * 255 * 255 * 912);
  CHECK(chosen_for(with_largest_sums(918)) == nullptr);
}

}  // namespace quant8::test
