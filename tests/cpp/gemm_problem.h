#pragma once

#include <cmath>

#include "emulated_kernels.h"
#include "kernels/gemm/gemm.h"
#include "support.h"

namespace quant8::test {

// The zeros that follow a tensor show a write past its end.
inline void require_no_overrun(const Tensor& result) {
  REQUIRE(std::all_of(result.at(result.size()), result.at(result.size()) + kReadSlack,
                      [](std::byte x) { return x == std::byte{0}; }));
}

// An axis that has no input yet.
inline WindowAxis random_sliding(Random& random, size_t most_taps, size_t most_padding) {
  return {.taps = 1 + random.index(most_taps),
          .stride = 1 + random.index(3),
          .dilation = 1 + random.index(2),
          .pad_before = random.index(most_padding + 1),
          .pad_after = random.index(most_padding + 1)};
}

inline WindowAxis with_input(WindowAxis axis, size_t input) {
  axis.input = input;
  axis.output = (axis.pad_before + input + axis.pad_after - axis.span(1)) / axis.stride + 1;
  return axis;
}

// A convolution of one image, of which a matrix product is the simplest case.
struct Problem {
  Window window;
  size_t columns;
  Tensor image;
  Tensor filters;  // columns by channels by taps
  QType left;
  QType right;

  size_t rows() const { return window.y.output * window.x.output; }

  double sum(size_t row, size_t column) const {
    double total = 0;
    for (size_t tap = 0; tap < window.taps(); ++tap) {
      const size_t y = row / window.x.output * window.y.stride +
                       tap / window.x.taps * window.y.dilation - window.y.pad_before;
      const size_t x = row % window.x.output * window.x.stride +
                       tap % window.x.taps * window.x.dilation - window.x.pad_before;
      if (y >= window.y.input || x >= window.x.input) continue;
      for (size_t channel = 0; channel < window.channels; ++channel) {
        total += (image.number((y * window.x.input + x) * window.pixel_stride + channel) -
                  left.at(row).zero_point) *
                 (filters.number((column * window.channels + channel) * window.taps() + tap) -
                  right.at(column).zero_point);
      }
    }
    return total;
  }

  std::vector<double> sums() const {
    std::vector<double> all(rows() * columns);
    for (size_t i = 0; i < all.size(); ++i) all[i] = sum(i / columns, i % columns);
    return all;
  }

  LeftOperand left_operand() const { return {image.data, image.dtype, window, Affine::of(left)}; }

  RightOperand right_operand() const {
    return {.data = filters.data,
            .dtype = filters.dtype,
            .columns = columns,
            .column_stride = window.channels * window.taps(),
            .channels = window.channels,
            .channel_stride = window.taps(),
            .taps = window.taps(),
            .segment_taps = taps_per_segment(window.x),
            .affine = Affine::of(right)};
  }

  PackedMatrix packed_for(const Microkernel& kernel) const {
    PackedMatrix packed;
    REQUIRE(pack(right_operand(), kernel, packed));
    return packed;
  }

  Tensor run(const Microkernel& kernel, const GemmOutput& output) const {
    return run(packed_for(kernel), output);
  }

  Tensor run(const PackedMatrix& packed, const GemmOutput& output) const {
    return run_with(output, [&](const GemmOutput& placed, Scratch& scratch) {
      gemm(left_operand(), packed, placed, scratch);
    });
  }

  Tensor run_with(GemmOutput output, const auto& multiply) const {
    const Tensor result = Tensor::allocate(output.dtype, {static_cast<int64_t>(rows() * columns)});
    output.data = result.data;
    output.row_stride = columns;
    Scratch scratch;
    multiply(output, scratch);
    require_no_overrun(result);
    return result;
  }

  void check_accumulators(
      const std::vector<const Microkernel*>& kernels = integer_microkernels()) const {
    const std::vector<double> expected = sums();
    for (const Microkernel* kernel : kernels) {
      CAPTURE(name_of(*kernel), rows(), window.channels, columns, name_of(left.dtype),
              name_of(right.dtype));
      REQUIRE(numbers(run(*kernel, {.dtype = DType::kInt32})) == expected);
    }
  }
};

inline QType random_qtype(Random& random, DType dtype, size_t count) {
  if (dtype == DType::kFloat32) return {};
  QType qtype = {dtype, {}, {}};
  const bool has_zero_points = !random.one_in(3);
  for (size_t i = random.one_in(2) ? 1 : count; i > 0; --i) {
    qtype.scales.push_back(random.real(0.5F, 2) / static_cast<float>(highest_code(dtype)));
    qtype.zero_points.push_back(has_zero_points ? random.code(dtype) : 0);
  }
  if (qtype.scales.size() > 1) qtype.axis = 0;
  return qtype;
}

inline Problem random_problem(Random& random, const Window& window, size_t columns, DType left,
                              DType right) {
  const auto elements = [](size_t count) { return Shape{static_cast<int64_t>(count)}; };
  const bool is_matrix = window.taps() == 1 && window.x.input == 1 && !window.x.reads_padding() &&
                         window.y.input == window.y.output && window.y.stride == 1;
  return {window,
          columns,
          random.tensor(left, elements(window.y.input * window.x.input * window.pixel_stride)),
          random.tensor(right, elements(columns * window.channels * window.taps())),
          random_qtype(random, left, is_matrix ? window.y.output : 1),
          random_qtype(random, right, columns)};
}

inline DType random_byte_dtype(Random& random) {
  return random.pick({DType::kUint8, DType::kInt8});
}

inline Window random_window(Random& random) {
  const auto random_axis = [&] {
    const WindowAxis axis = random_sliding(random, 3, 2);
    return with_input(axis, axis.span(1) + random.index(7));
  };
  const size_t channels = 1 + random.index(9);
  if (random.one_in(2))
    return Window::of_matrix(1 + random.index(11), channels * (1 + random.index(4)));
  return {random_axis(), random_axis(), channels, channels * (1 + random.index(2))};
}

// The result must be the real one, rounded, to within the error of float arithmetic.
void check_finish(Random& random, const Problem& problem, int largest_bias, const auto& run) {
  const DType dtype =
      random.pick({DType::kFloat32, DType::kUint8, DType::kInt8, DType::kUint16, DType::kInt16});
  QType qtype = random_qtype(random, dtype, problem.rows());
  for (float& scale : qtype.scales) scale *= dtype == DType::kFloat32 ? 1 : 8;
  std::vector<int32_t> bias(random.pick<size_t>({0, 1, problem.columns}));
  std::vector<int32_t> row_bias(random.pick<size_t>({0, 1, problem.rows()}));
  std::vector<float> real_bias(random.pick<size_t>({0, 1, problem.columns}));
  for (auto* list : {&bias, &row_bias})
    std::ranges::generate(*list, [&] { return random.integer(-largest_bias, largest_bias); });
  std::ranges::generate(real_bias, [&] { return random.real(-1, 1); });
  const GemmOutput output = {.dtype = dtype,
                             .affine = Affine::of(qtype),
                             .bias = {bias},
                             .row_bias = {row_bias},
                             .real_bias = {real_bias},
                             .alpha = random.pick({1.0F, -0.5F}),
                             .clamp = random.one_in(2) ? Clamp{} : Clamp{1, 100}};
  const Tensor result = run(output);

  for (size_t i = 0; i < result.size(); ++i) {
    const size_t row = i / problem.columns;
    const size_t column = i % problem.columns;
    const double unit =
        double{problem.left.at(row).scale} * problem.right.at(column).scale * output.alpha;
    const double sum =
        problem.sum(row, column) + output.bias.at(column, 0) + output.row_bias.at(row, 0);
    const double real = sum * unit + output.real_bias.at(column, 0);
    const Encoding encoding = qtype.at(row);
    double expected = std::clamp(real / encoding.scale + encoding.zero_point, output.clamp.lowest,
                                 output.clamp.highest);
    if (dtype != DType::kFloat32) expected = saturated(expected, dtype);
    const double tolerance =
        (dtype == DType::kFloat32 ? 0 : 0.5) + (std::abs(real) + 4) * 2e-6 / encoding.scale;
    if (std::abs(result.number(i) - expected) <= tolerance) continue;
    FAIL("wrote " << result.number(i) << " for " << expected << " as " << name_of(dtype));
  }
  SUCCEED();
}

}  // namespace quant8::test
