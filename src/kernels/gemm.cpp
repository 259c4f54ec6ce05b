#include "kernels/gemm.h"

#include <numeric>

#include "kernels/digits.h"
#include "kernels/microkernel.h"
#include "kernels/staging.h"

namespace quant8 {
namespace {

using namespace simd;

// A block of weights this large stays in the L2 cache while a band of rows passes over it.
constexpr size_t kBlockBytes = 160 * 1024;

// One digit of the left operand times one plane of the right.
class Product {
 public:
  Product(const LeftOperand& left, size_t digit, const PackedMatrix& right,
          const PackedMatrix::Plane& plane, const GemmOutput& output, Scratch& scratch,
          size_t band_height)
      : left_(left),
        right_(right),
        plane_(plane),
        output_(output),
        kernel_(*right.kernel),
        frame_(scratch),
        staging_(left, kernel_.left_dtype, digit, frame_, band_height),
        has_row_scales_(left.affine.scales.varies() || output.affine.scales.varies()) {
    const size_t band_rows = band_height * left.window.x.output;
    rows_ = frame_.take<const std::byte*>(band_rows);
    if (has_row_scales_ || plane.has_zero_points || left.affine.zero_points.varies() ||
        output.affine.zero_points.varies() || !output.row_bias.values.empty()) {
      row_terms_ = frame_.take<RowTerms>(band_rows);
    }
    prepare_context();
    prepare_columns();
  }

  // Writes output rows [first, first + height) of the image, starting at `target`.
  void multiply_band(size_t first, size_t height, std::byte* target) {
    const Window& window = left_.window;
    const std::byte* band = staging_.stage(first, height);
    size_t count = 0;
    for (size_t y = 0; y < height; ++y) {
      const std::byte* corner = band + y * window.y.stride * staging_.row_bytes();
      const size_t step = window.x.stride * staging_.pixel_bytes();
      for (size_t x = 0; x < window.x.output; ++x) rows_[count++] = corner + x * step;
    }
    if (row_terms_ != nullptr) {
      for (size_t i = 0; i < count; ++i)
        row_terms_[i] = row_terms(first * window.x.output + i, rows_[i]);
    }

    const size_t whole_panels = right_.columns / kPanelColumns;
    const size_t block = kBlockBytes / std::max<size_t>(panel_bytes(), 1) + 1;
    for (size_t panel = 0; panel < whole_panels; panel += block) {
      multiply_rows(count, panel, std::min(block, whole_panels - panel), target);
    }
    if (right_.columns % kPanelColumns != 0) multiply_rows(count, whole_panels, 1, target);
  }

 private:
  size_t panel_bytes() const {
    const size_t weight_size = is_integer(kernel_) ? 1 : sizeof(float);
    return right_.segments * round_up(right_.segment_length, kernel_.depth_step) * kPanelColumns *
           weight_size;
  }

  void prepare_context() {
    const Window& window = left_.window;
    const size_t per_row = window.x.taps / taps_per_segment(window.x);
    auto* offsets = frame_.take<size_t>(right_.segments);
    for (size_t i = 0; i < right_.segments; ++i)
      offsets[i] = staging_.tap_offset(i / per_row, i % per_row);
    const Clamp sums = within_dtype(output_.clamp, DType::kInt32);
    context_ = {
        .saturator = saturator_for_row(output_, 0),
        .lowest_sum = splat(static_cast<int32_t>(sums.lowest)),
        .highest_sum = splat(static_cast<int32_t>(sums.highest)),
        .segment_offsets = offsets,
        .segments = right_.segments,
        .segment_bytes =
            round_up(right_.segment_length, kernel_.depth_step) * size_of(kernel_.left_dtype),
        .output_dtype = output_.dtype,
        .has_real_bias = !output_.real_bias.values.empty(),
    };
  }

  // Whatever all rows share is folded into the column terms.
  void prepare_columns() {
    const size_t panels = round_up(right_.columns, kPanelColumns) / kPanelColumns;
    column_terms_ = frame_.take<ColumnTerms>(panels);
    if (panels > 0) column_terms_[panels - 1] = {};
    const double left_scale = has_row_scales_ ? 1 : left_.affine.scale(0);
    const double output_scale = has_row_scales_ ? 1 : output_.affine.scale(0);
    const double factor = left_scale * output_.alpha;
    const auto left_zero_point = static_cast<uint32_t>(staging_.zero_point(0));
    for (size_t column = 0; column < right_.columns; ++column) {
      ColumnTerms& terms = column_terms_[column / kPanelColumns];
      const size_t half = column / 4 % 2;
      const size_t lane = column % 4;
      const uint32_t sum = plane_.column_sums[column];
      const int32_t bias = output_.bias.at(column, 0);
      terms.start[half][lane] = is_integer(kernel_)
                                    ? static_cast<uint32_t>(bias) - left_zero_point * sum
                                    : std::bit_cast<uint32_t>(static_cast<float>(bias));
      terms.scale[half][lane] = static_cast<float>(factor * right_.scales[column] / output_scale);
      terms.bias[half][lane] = static_cast<float>(output_.real_bias.at(column, 0) / output_scale);
      terms.zero_point[half][lane] = static_cast<uint32_t>(plane_.zero_points[column]);
      terms.sum[half][lane] = sum;
    }
  }

  uint32_t row_sum(const std::byte* row) const {
    uint32_t sum = 0;
    visit_real_dtype(kernel_.left_dtype, [&]<class T>(T) {
      if constexpr (std::is_integral_v<T>) {
        for (size_t i = 0; i < context_.segments; ++i) {
          const auto* segment = reinterpret_cast<const T*>(row + context_.segment_offsets[i]);
          sum = std::accumulate(segment, segment + right_.segment_length, sum);
        }
      }
    });
    return sum;
  }

  RowTerms row_terms(size_t index, const std::byte* row) const {
    const float output_scale = output_.affine.scale(index);
    return {
        .saturator = output_.affine.zero_points.varies() ? saturator_for_row(output_, index)
                                                         : context_.saturator,
        .sum = plane_.has_zero_points ? row_sum(row) : 0,
        .zero_point = static_cast<uint32_t>(staging_.zero_point(index) - staging_.zero_point(0)),
        .bias = static_cast<uint32_t>(output_.row_bias.at(index, 0)),
        .scale = has_row_scales_ ? left_.affine.scale(index) / output_scale : 1,
        .bias_scale = has_row_scales_ ? 1 / output_scale : 1,
    };
  }

  void multiply_rows(size_t count, size_t first_panel, size_t panel_count,
                     std::byte* target) const {
    const size_t element_size = size_of(output_.dtype);
    const size_t stride = output_.row_stride * element_size;
    const size_t first_column = first_panel * kPanelColumns;
    target += first_column * element_size;
    // The microkernel writes whole panels, so a partial one goes through `spill`.
    const size_t columns_left = right_.columns - first_column;
    const bool is_partial = columns_left < kPanelColumns;
    float spill[kTileRows][kPanelColumns];

    Tile tile = {.rows = {},
                 .row_terms = nullptr,
                 .panels = plane_.panels.data() + first_panel * panel_bytes(),
                 .column_terms = column_terms_ + first_panel,
                 .panel_count = panel_count,
                 .output = reinterpret_cast<std::byte*>(spill),
                 .output_stride = is_partial ? sizeof(spill[0]) : stride};
    for (size_t row = 0; row < count;) {
      const bool is_full = count - row >= kTileRows;
      if (row_terms_ != nullptr) tile.row_terms = row_terms_ + row;
      if (!is_partial) tile.output = target + row * stride;
      if (is_full) {
        std::copy_n(rows_ + row, kTileRows, tile.rows.begin());
        kernel_.full_tile(context_, tile);
      } else {
        tile.rows[0] = rows_[row];
        kernel_.single_row(context_, tile);
      }
      const size_t height = is_full ? kTileRows : 1;
      for (size_t r = 0; is_partial && r < height; ++r) {
        std::memcpy(target + (row + r) * stride, spill[r], columns_left * element_size);
      }
      row += height;
    }
  }

  TileContext context_{};
  const LeftOperand& left_;
  const PackedMatrix& right_;
  const PackedMatrix::Plane& plane_;
  const GemmOutput& output_;
  const Microkernel& kernel_;
  Scratch::Frame frame_;
  Staging staging_;
  bool has_row_scales_;
  const std::byte** rows_ = nullptr;
  RowTerms* row_terms_ = nullptr;
  ColumnTerms* column_terms_ = nullptr;
};

// Turns one row of exact sums into output elements. `reals` has room for a row.
void finish_wide_row(const LeftOperand& left, const PackedMatrix& right, const GemmOutput& output,
                     size_t row, const double* sums, float* reals) {
  const double output_scale = output.affine.scale(row);
  const double factor = double{left.affine.scale(row)} * output.alpha / output_scale;
  const double row_bias = output.row_bias.at(row, 0);
  for (size_t i = 0; i < right.columns; ++i) {
    const double sum = sums[i] + row_bias + output.bias.at(i, 0);
    reals[i] = static_cast<float>(sum * factor * right.scales[i] +
                                  output.real_bias.at(i, 0) / output_scale);
  }
  const Saturator saturator = saturator_for_row(output, row);
  visit_real_dtype(output.dtype, [&]<class T>(T) {
    T* target = static_cast<T*>(output.data) + row * output.row_stride;
    for (size_t i = 0; i < right.columns; i += kGroup) {
      saturator.write_some(target + i, load_centered(reals + i, {}), right.columns - i);
    }
  });
}

// With a 16-bit operand, each pair of digits is an 8-bit product with 32-bit sums. They are
// weighted and added in doubles, which hold the totals exactly. So is a bias too large for 32 bits.
void wide_gemm(const LeftOperand& left, const PackedMatrix& right, const GemmOutput& output,
               Scratch& scratch) {
  const size_t width = left.window.x.output;
  const size_t most_rows = kBlockBytes / (sizeof(double) * width * right.columns) + 1;
  const size_t band_height =
      std::min(Staging::band_height(left.window, 2), round_up(most_rows, kTileRows));
  Scratch::Frame frame(scratch);
  auto* partial = frame.take<int32_t>(uint64_t{band_height} * width * right.columns);
  auto* sums = frame.take<double>(uint64_t{band_height} * width * right.columns);
  auto* reals = frame.take<float>(right.columns);
  const GemmOutput raw = {.data = partial, .dtype = DType::kInt32, .row_stride = right.columns};

  for (size_t first = 0; first < left.window.y.output; first += band_height) {
    const size_t height = std::min(band_height, left.window.y.output - first);
    const size_t count = height * width * right.columns;
    std::fill_n(sums, count, 0);
    for (size_t digit = 0; digit < digit_count(left.dtype); ++digit) {
      for (size_t plane = 0; plane < right.planes.size(); ++plane) {
        Product(left, digit, right, right.planes[plane], raw, scratch, height)
            .multiply_band(first, height, reinterpret_cast<std::byte*>(partial));
        const double weight = 1 << (8 * (digit + plane));
        for (size_t i = 0; i < count; ++i) sums[i] += weight * partial[i];
      }
    }
    for (size_t i = 0; i < height * width; ++i) {
      finish_wide_row(left, right, output, first * width + i, sums + i * right.columns, reals);
    }
  }
}

}  // namespace

void gemm(const LeftOperand& left, const PackedMatrix& right, const GemmOutput& output,
          Scratch& scratch) {
  const Window& window = left.window;
  if (window.y.output == 0 || window.x.output == 0 || right.columns == 0) return;
  if (is_integer(*right.kernel) && output.dtype != DType::kInt32 &&
      (digit_count(left.dtype) * right.planes.size() > 1 || !sums_fit(right, output))) {
    return wide_gemm(left, right, output, scratch);
  }
  const size_t band_height = Staging::band_height(window, size_of(right.kernel->left_dtype));
  const size_t row_bytes = window.x.output * output.row_stride * size_of(output.dtype);
  Product product(left, 0, right, right.planes[0], output, scratch, band_height);
  for (size_t first = 0; first < window.y.output; first += band_height) {
    product.multiply_band(first, std::min(band_height, window.y.output - first),
                          static_cast<std::byte*>(output.data) + first * row_bytes);
  }
}

}  // namespace quant8
