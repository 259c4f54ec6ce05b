#include "kernels/conv/depthwise.h"

#include "gemm_problem.h"

namespace quant8::test {
namespace {

// The input may be shorter than one window.
WindowAxis random_axis(Random& random) {
  const WindowAxis axis = random_sliding(random, 7, 3);
  const size_t padding = axis.pad_before + axis.pad_after;
  return with_input(axis, std::max(axis.span(1), padding + 1) - padding + random.index(12));
}

// With scales of 1, float outputs are the sums themselves.
QType unscaled(Random& random, DType dtype, size_t count) {
  QType qtype = random_qtype(random, dtype, count);
  std::ranges::fill(qtype.scales, 1.0F);
  return qtype;
}

// Each channel is a convolution of its own.
std::vector<double> plain_sums(const Problem& all) {
  std::vector<double> sums(all.rows() * all.columns);
  for (size_t channel = 0; channel < all.columns; ++channel) {
    Problem one = all;
    one.window.channels = 1;
    one.image.data = all.image.at(channel);
    for (size_t row = 0; row < all.rows(); ++row)
      sums[row * all.columns + channel] = one.sum(row, channel);
  }
  return sums;
}

std::vector<double> filtered(const Problem& problem, const Microkernel& kernel, DType dtype) {
  const size_t taps = problem.window.taps();
  const RightOperand filters = {.data = problem.filters.data,
                                .dtype = problem.filters.dtype,
                                .columns = problem.columns,
                                .column_stride = taps,
                                .taps = taps,
                                .affine = Affine::of(problem.right)};
  const Tensor result =
      Tensor::allocate(dtype, {static_cast<int64_t>(problem.rows() * problem.columns)});
  Scratch scratch;
  depthwise(problem.left_operand(),
            pack_depthwise(problem.image.dtype, filters, problem.window.x.taps, kernel),
            {.data = result.data, .dtype = dtype}, scratch);
  require_no_overrun(result);
  return numbers(result);
}

TEST_CASE("a depthwise convolution of 8-bit codes gives a plain loop's sums on every kernel") {
  Random random(31);
  for (int trial = 0; trial < 200; ++trial) {
    const size_t channels = 2 + random.index(35);
    Window window = {random_axis(random), random_axis(random), channels, channels};
    // Three taps across have a loop of their own.
    if (trial % 3 == 0) {
      window.x.taps = 3;
      window.x.stride = 1;
      window.x = with_input(window.x, window.x.span(1) + random.index(14));
    }
    const DType left = random_byte_dtype(random);
    const DType right = random_byte_dtype(random);
    const Problem problem = {
        window,
        channels,
        random.tensor(left, {static_cast<int64_t>(window.y.input * window.x.input * channels)}),
        random.tensor(right, {static_cast<int64_t>(channels * window.taps())}),
        unscaled(random, left, 1),
        unscaled(random, right, channels)};
    const DType output = random.one_in(2) ? DType::kFloat32 : kCodeDTypes[random.index(4)];
    std::vector<double> expected = plain_sums(problem);
    if (is_code(output)) {
      for (double& sum : expected) sum = saturated(sum, output);
    }
    for (const Microkernel* kernel : integer_microkernels()) {
      CAPTURE(trial, name_of(*kernel));
      REQUIRE(filtered(problem, *kernel, output) == expected);
    }
  }
}

}  // namespace
}  // namespace quant8::test
