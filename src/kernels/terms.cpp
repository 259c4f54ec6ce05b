#include "kernels/terms.h"

namespace quant8 {
namespace {

using namespace simd;

// The terms of four columns. Those past the last column are never used.
template <class Vector, class T>
Vector four_of(const Broadcast<T>& terms, size_t first) {
  if (first + 4 <= terms.values.size()) return load<Vector>(&terms.values[first]);
  if (!terms.varies()) return as<Vector>(splat(terms.at(0, 0)));
  const auto at = [&](size_t i) {
    return terms.at(std::min(first + i, terms.values.size() - 1), 0);
  };
  return as<Vector>(std::array{at(0), at(1), at(2), at(3)});
}

}  // namespace

TileContext finish_context(const GemmOutput& output) {
  const Clamp sums = within_dtype(output.clamp, DType::kInt32);
  return {.saturator = saturator_for_row(output, 0),
          .lowest_sum = splat(static_cast<int32_t>(sums.lowest)),
          .highest_sum = splat(static_cast<int32_t>(sums.highest)),
          .ones = I16x8{} + 1,
          .output_dtype = output.dtype,
          .has_real_bias = !output.real_bias.values.empty()};
}

const ColumnTerms* column_terms(const LeftOperand& left, int32_t left_zero_point,
                                const PackedMatrix& right, const PackedMatrix::Plane& plane,
                                const GemmOutput& output, Scratch::Frame& frame) {
  const size_t panels = panel_count(right.columns);
  auto* all = frame.take<ColumnTerms>(panels);
  const bool has_integer_sums = is_integer(*right.kernel);
  const bool by_row = has_row_scales(left, output);
  const double left_scale = by_row ? 1 : left.affine.scale(0);
  const double output_scale = by_row ? 1 : output.affine.scale(0);
  const double factor = left_scale * output.alpha / output_scale;
  const auto zero_point = static_cast<uint32_t>(left_zero_point);
  // The product of two floats rounds the same either way.
  const bool is_float_factor = static_cast<float>(factor) == factor;
  const auto times = [](F32x4 x, double y) {
    using F64x4 = double __attribute__((vector_size(32)));
    return __builtin_convertvector(__builtin_convertvector(x, F64x4) * y, F32x4);
  };
  for (size_t i = 0; i < 2 * panels; ++i) {
    ColumnTerms& terms = all[i / 2];
    const size_t half = i % 2;
    terms.first_column = first_column_of(i / 2, right.columns);
    const size_t first = terms.first_column + 4 * half;
    const auto bias = four_of<I32x4>(output.bias, first);
    terms.sum[half] = four_of<U32x4, uint32_t>({plane.column_sums}, first);
    terms.zero_point[half] = four_of<U32x4, int32_t>({plane.zero_points}, first);
    terms.start[half] = has_integer_sums ? as<U32x4>(bias) - zero_point * terms.sum[half]
                                         : as<U32x4>(to_float(bias));
    if (output.dtype == DType::kInt32) continue;
    const auto scales = four_of<F32x4, float>({right.scales}, first);
    terms.scale[half] =
        is_float_factor ? scales * static_cast<float>(factor) : times(scales, factor);
    terms.bias[half] = four_of<F32x4>(output.real_bias, first) / static_cast<float>(output_scale);
  }
  return all;
}

}  // namespace quant8
