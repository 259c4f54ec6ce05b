#include "kernels/gemm/gemm.h"

#include "gemm_problem.h"

namespace quant8::test {
namespace {

void check_finish(Random& random, const Problem& problem, const Microkernel& kernel) {
  CAPTURE(name_of(kernel));
  test::check_finish(random, problem, is_integer(kernel) ? 20000 : 2,
                     [&](const GemmOutput& output) { return problem.run(kernel, output); });
}

}  // namespace

TEST_CASE("accumulators are exact below, at and above each tile size") {
  Random random(1);
  for (const size_t rows : {1, 3, 4, 5, 6, 7, 8, 23, 24, 25, 26, 35}) {
    for (const size_t depth : {1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33}) {
      for (const size_t columns : {1, 7, 8, 9, 15, 16, 17}) {
        for (const DType left : {DType::kUint8, DType::kInt8}) {
          for (const DType right : {DType::kUint8, DType::kInt8}) {
            random_problem(random, Window::of_matrix(rows, depth), columns, left, right)
                .check_accumulators();
          }
        }
      }
    }
  }
}

TEST_CASE("accumulators are exact across bands of rows and blocks of weights") {
  Random random(2);
  random_problem(random, Window::of_matrix(5, 4200), 83, DType::kUint8, DType::kInt8)
      .check_accumulators();
  random_problem(random, Window::of_matrix(210, 1100), 3, DType::kInt8, DType::kUint8)
      .check_accumulators();
  const WindowAxis axis = {.input = 45, .output = 45, .taps = 3, .pad_before = 1, .pad_after = 1};
  random_problem(random, {axis, axis, 60, 60}, 1, DType::kUint8, DType::kInt8).check_accumulators();
}

TEST_CASE("accumulators are exact through padded, strided, dilated and grouped windows") {
  Random random(3);
  for (int i = 0; i < 300; ++i) {
    random_problem(random, random_window(random), 1 + random.index(18), random_byte_dtype(random),
                   random_byte_dtype(random))
        .check_accumulators();
  }
}

TEST_CASE("pairs of products don't saturate at 16 bits") {
  const Problem problem = {Window::of_matrix(1, 3),
                           1,
                           Tensor::of<uint8_t>({3}, std::array<uint8_t, 3>{210, 198, 234}),
                           Tensor::of<int8_t>({3}, std::array<int8_t, 3>{-81, -80, 127}),
                           {DType::kUint8},
                           {DType::kInt8}};
  for (const Microkernel* kernel : integer_microkernels())
    CHECK(problem.run(*kernel, {.dtype = DType::kInt32}).number(0) == -3132);
}

TEST_CASE("the pair microkernel is exact on small weights, and on any with excess steps") {
  Random random(6);
  for (int i = 0; i < 200; ++i) {
    const Problem problem = random_problem(random, random_window(random), 1 + random.index(18),
                                           random_byte_dtype(random), DType::kInt8);
    problem.check_accumulators(pair_microkernels());
    for (int8_t& weight : problem.filters.values<int8_t>())
      weight = std::clamp<int8_t>(weight, -64, 64);
    problem.check_accumulators(pair_microkernels());
  }
}

TEST_CASE("the pair microkernel is exact on any weights when it adds two steps at once") {
  Random random(9);
  for (int i = 0; i < 200; ++i) {
    Window window = random_window(random);
    window.pixel_stride = window.channels = 8 * (1 + random.index(4)) - random.index(2);
    const Problem problem = random_problem(random, window, 1 + random.index(18),
                                           random_byte_dtype(random), DType::kInt8);
    const int limit = random.pick({32, 33, 64, 127});
    for (int8_t& weight : problem.filters.values<int8_t>())
      weight = static_cast<int8_t>(std::clamp<int>(weight, -limit, limit));
    for (const Microkernel* kernel : pair_microkernels()) {
      PackedMatrix packed;
      const float most_excess = limit == 32 ? 0 : 2;
      const bool is_packed =
          pack(problem.right_operand(), *kernel->with_two_steps, packed, most_excess);
      REQUIRE(is_packed == (round_up(packed.segment_length, 4) % 8 == 0));
      if (is_packed)
        REQUIRE(numbers(problem.run(packed, {.dtype = DType::kInt32})) == problem.sums());
    }
  }
}

TEST_CASE("accumulators are exact where both operands hold runs of their lowest code") {
  Random random(7);
  for (int i = 0; i < 100; ++i) {
    const Problem problem = random_problem(random, random_window(random), 1 + random.index(42),
                                           random_byte_dtype(random), random_byte_dtype(random));
    for (const Tensor& codes : {problem.image, problem.filters}) {
      for (size_t j = 0; j < codes.size(); ++j) {
        if (!random.one_in(4)) codes.data[j] = static_cast<std::byte>(lowest_code(codes.dtype));
      }
    }
    problem.check_accumulators();
  }
}

TEST_CASE("16-bit codes give the same floats by digits and by slices as their exact sums do") {
  Random random(8);
  const WindowAxis axis = {.input = 3, .output = 3, .taps = 3, .pad_before = 1, .pad_after = 1};
  for (const Window& window : {Window::of_matrix(5, 2501), Window{axis, axis, 251, 251}}) {
    for (const DType left : {DType::kUint16, DType::kInt16}) {
      Problem problem = random_problem(random, window, 11, left, random_byte_dtype(random));
      problem.left.scales.assign(problem.left.scales.size(), 1);
      problem.right.scales.assign(problem.right.scales.size(), 1);
      std::vector<double> expected = problem.sums();
      for (double& sum : expected) sum = static_cast<float>(sum);
      for (const Microkernel* kernel : integer_microkernels())
        CHECK(numbers(problem.run(*kernel, {})) == expected);
      PackedMatrix packed;
      pack_codes(left, problem.right_operand(), packed);
      CHECK((packed.slices.size() > 1) == packed.kernel->takes_whole_codes());
      CHECK(numbers(problem.run(packed, {})) == expected);
    }
  }
}

TEST_CASE("packing needs no excess step for just the pairs of weights that can't saturate") {
  const Microkernel& kernel = *pair_microkernels()[0];
  PackedMatrix packed;
  std::array<int8_t, 9 * 6> weights{};
  size_t wrong = 0;
  for (int first = -128; first < 128; ++first) {
    for (int second = -128; second < 128; ++second) {
      weights[weights.size() - 2] = static_cast<int8_t>(first);
      weights.back() = static_cast<int8_t>(second);
      const bool fits = 255 * (std::max(first, 0) + std::max(second, 0)) <= 32767 &&
                        255 * (std::min(first, 0) + std::min(second, 0)) >= -32768;
      wrong += pack(RightOperand::of_matrix(weights.data(), DType::kInt8, 6, 9, true), kernel,
                    packed, 0) != fits
                   ? 1
                   : 0;
    }
  }
  CHECK(wrong == 0);
}

TEST_CASE("the finish stage scales, adds biases, clamps and rounds, for 8 and 16 bits") {
  Random random(4);
  for (const Microkernel* kernel : integer_microkernels()) {
    for (int i = 0; i < 300; ++i) {
      const auto dtype = [&] {
        return random.one_in(2) ? random_byte_dtype(random) : kCodeDTypes[random.index(4)];
      };
      check_finish(
          random,
          random_problem(random, random_window(random), 1 + random.index(18), dtype(), dtype()),
          *kernel);
    }
  }
}

TEST_CASE("8-bit outputs round ties to even, and saturate values of any size") {
  const std::array<int8_t, 8> weights = {-128, -5, -3, -1, 1, 3, 5, 127};
  const std::array<uint8_t, 4> ones = {1, 1, 1, 1};
  for (const DType dtype : {DType::kUint8, DType::kInt8}) {
    const QType qtype = {dtype, {1}, {lowest_code(dtype) + 101}};
    for (const float scale : {0.5F, 3e4F, 1e6F, 5e6F, 1e7F, 1e9F, 3e38F}) {
      const Problem problem = {Window::of_matrix(4, 1),
                               8,
                               Tensor::of<uint8_t>({4}, ones),
                               Tensor::of<int8_t>({8}, weights),
                               {DType::kUint8},
                               {DType::kInt8, {scale}, {0}}};
      std::vector<double> expected;
      for (size_t i = 0; i < 32; ++i) {
        expected.push_back(saturated(
            std::nearbyint(double{scale} * weights[i % 8]) + qtype.zero_points[0], dtype));
      }
      CAPTURE(scale);
      for (const Microkernel* kernel : {&integer_microkernel(), &float_microkernel()})
        CHECK(numbers(problem.run(*kernel, {.dtype = dtype, .affine = Affine::of(qtype)})) ==
              expected);
    }
  }
}

TEST_CASE("the float microkernels take floats and codes") {
  Random random(5);
  for (const Microkernel* kernel : {&plain_float_microkernel(), &float_microkernel()}) {
    for (int i = 0; i < 300; ++i) {
      const auto dtype = [&] {
        return random.pick({DType::kFloat32, DType::kFloat32, DType::kInt8});
      };
      check_finish(
          random,
          random_problem(random, random_window(random), 1 + random.index(18), dtype(), dtype()),
          *kernel);
    }
  }
}

TEST_CASE("sums of 16-bit codes that are far past 32 bits are right") {
  constexpr int64_t kDepth = 5000;
  const Problem problem = {Window::of_matrix(1, kDepth),
                           1,
                           Tensor::of<uint16_t>({kDepth}, std::vector<uint16_t>(kDepth, 65535)),
                           Tensor::of<int16_t>({kDepth}, std::vector<int16_t>(kDepth, -32768)),
                           {DType::kUint16},
                           {DType::kInt16}};
  for (const Microkernel* kernel : integer_microkernels()) {
    CHECK(problem.run(*kernel, {}).number(0) == static_cast<float>(65535.0 * -32768 * kDepth));
  }
}

TEST_CASE("a product too deep for 32-bit sums is packed for floats") {
  const auto kernel_for = [](size_t depth) {
    const std::vector<int8_t> weights(depth, -128);
    PackedMatrix packed;
    pack_for(DType::kUint8, RightOperand::of_matrix(weights.data(), DType::kInt8, depth, 1, false),
             packed);
    return packed.kernel;
  };
  // 255 * 128 * 65794 is the first past 2^31.
  CHECK(is_integer(*kernel_for(65793)));
  CHECK_FALSE(is_integer(*kernel_for(65794)));
}

}  // namespace quant8::test
