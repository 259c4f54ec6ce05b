#include "kernels/gemm/epilogue.h"

namespace quant8::inline kernels {
namespace {

using namespace simd;

// Reads a term of four columns with no branch. Those past the last column are never used.
template <class T>
class ByColumn {
 public:
  explicit ByColumn(std::span<const T> terms) {
    if (terms.size() >= kPanelColumns) {
      values_ = terms.data();
      return;
    }
    for (size_t i = 0; i < kPanelColumns && !terms.empty(); ++i)
      few_[i] = terms[std::min(i, terms.size() - 1)];
    if (terms.size() <= 1) column_mask_ = 0;
  }
  ByColumn(const ByColumn&) = delete;
  ByColumn& operator=(const ByColumn&) = delete;
  ~ByColumn() = default;

  template <class Vector>
  Vector four(size_t first) const {
    return load<Vector>(values_ + (first & column_mask_));
  }

 private:
  T few_[kPanelColumns] = {};
  const T* values_ = few_;
  size_t column_mask_ = ~size_t{0};
};

// `sums_of` gives the two vectors of a row.
template <class Sum>
[[gnu::always_inline]] inline void finish_rows(const TileContext& context,
                                               const ColumnTerms& columns,
                                               std::span<std::byte* const> rows,
                                               const RowTerms* row_terms, const auto& sums_of) {
  for (size_t first = 0; first < rows.size(); first += kTileRows) {
    Sum low[kTileRows];
    Sum high[kTileRows];
    microkernel::unroll(std::integral_constant<size_t, kTileRows>(),
                        [&](size_t r) { std::tie(low[r], high[r]) = sums_of(first + r); });
    microkernel::finish_tile(context, columns, row_terms != nullptr ? row_terms + first : nullptr,
                             low, high, [&](size_t r) { return rows[first + r]; });
  }
}

Store store_for(const GemmOutput& output) {
  if (output.dtype == DType::kInt32) return Store::kSums;
  if (output.dtype == DType::kFloat32) return Store::kFloats;
  return is_8_bit(output.dtype) && !output.affine.zero_points.varies() ? Store::kBytes
                                                                       : Store::kCodes;
}

}  // namespace

TileContext finish_context(const LeftOperand& left, const GemmOutput& output) {
  const Clamp sums = within_dtype(output.clamp, DType::kInt32);
  const Saturator saturator = saturator_for_row(output, 0);
  return {.saturator = saturator,
          .bytes = ByteSaturator::make(saturator, output.dtype),
          .lowest_sum = splat(static_cast<int32_t>(sums.lowest)),
          .highest_sum = splat(static_cast<int32_t>(sums.highest)),
          .ones = I16x8{} + 1,
          .output_size = size_of(output.dtype),
          .store = store_for(output),
          .has_real_bias = !output.real_bias.values.empty(),
          .has_row_scales = has_row_scales(left, output)};
}

RowTerms row_scaling(const TileContext& context, const LeftOperand& left, const GemmOutput& output,
                     size_t row) {
  const bool by_row = has_row_scales(left, output);
  const float output_scale = output.affine.scale(row);
  return {.saturator = output.affine.zero_points.varies() ? saturator_for_row(output, row)
                                                          : context.saturator,
          .scale = by_row ? left.affine.scale(row) / output_scale : 1,
          .bias_scale = by_row ? 1 / output_scale : 1};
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
  const ByColumn biases(output.bias.values);
  const ByColumn real_biases(output.real_bias.values);
  const ByColumn<uint32_t> sums(plane.column_sums);
  const ByColumn<int32_t> zero_points(plane.zero_points);
  const ByColumn<float> scales(right.scales);
  const size_t columns = right.columns;
  const bool is_scaled = output.dtype != DType::kInt32;
  // Only 8-bit outputs gain from a bound.
  const bool may_be_bounded = is_8_bit(output.dtype) && has_integer_sums && !by_row &&
                              is_8_bit(left.dtype) && right.planes.size() == 1;
  const auto largest_sum = static_cast<float>(may_be_bounded ? largest_sum_of(right, output) : 0);
  const ExcessStep* excess = plane.excess.data();
  for (size_t panel = 0; panel < panels; ++panel) {
    ColumnTerms& terms = all[panel];
    terms.excess[0] = excess;
    const size_t first_column = terms.first_column = first_column_of(panel, columns);
    for (size_t half = 0; half < 2; ++half) {
      const size_t first = first_column + 4 * half;
      if (!plane.excess.empty()) excess = plane.excess.data() + plane.excess_ends[2 * panel + half];
      terms.excess[half + 1] = excess;
      const auto bias = biases.four<I32x4>(first);
      const auto sum = terms.sum[half] = sums.four<U32x4>(first);
      terms.zero_point[half] = zero_points.four<U32x4>(first);
      terms.start[half] =
          has_integer_sums ? as<U32x4>(bias) - zero_point * sum : as<U32x4>(to_float(bias));
      if (!is_scaled) continue;
      const auto scale = scales.four<F32x4>(first);
      terms.scale[half] =
          is_float_factor ? scale * static_cast<float>(factor) : times(scale, factor);
      terms.bias[half] = real_biases.four<F32x4>(first) / static_cast<float>(output_scale);
    }
    terms.is_bounded = may_be_bounded && is_bounded(terms, largest_sum);
  }
  return all;
}

void finish_sums(const TileContext& context, const ColumnTerms& columns, const PanelSums* sums,
                 std::span<std::byte* const> rows, const RowTerms* row_terms) {
  finish_rows<U32x4>(context, columns, rows, row_terms, [&](size_t row) {
    return std::pair(sums[row][0] + columns.start[0], sums[row][1] + columns.start[1]);
  });
}

void finish_totals(const TileContext& context, const ColumnTerms& columns, const Floats* totals,
                   std::span<std::byte* const> rows, const RowTerms* row_terms) {
  finish_rows<F32x4>(context, columns, rows, row_terms,
                     [&](size_t row) { return std::pair(totals[row].low, totals[row].high); });
}

void apply_post_ops(const GemmOutput& output, std::span<const ColumnTerms> panels,
                    std::byte* target, size_t rows) {
  const size_t first = panels.front().first_column;
  const size_t last = panels.back().first_column + kPanelColumns;
  const size_t size = size_of(output.dtype);
  output.post_ops.apply(target + first * size, rows, (last - first) * size,
                        output.row_stride * size);
}

}  // namespace quant8::inline kernels
