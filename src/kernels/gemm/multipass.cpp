#include "kernels/gemm/multipass.h"

#include <memory>

#include "kernels/gemm/band_product.h"
#include "kernels/gemm/digits.h"
#include "kernels/gemm/epilogue.h"

namespace quant8::inline kernels {
namespace {

using namespace simd;
using F64x4 = double __attribute__((vector_size(32)));

struct Pass {
  LeftOperand left;
  BandProduct product;
  PerThread<int32_t> sums;
  double weight;

  Pass(const LeftOperand& channels, size_t digit, const PackedMatrix& right, size_t plane,
       const GemmOutput& raw, Scratch::Frame& frame, size_t band_height)
      : left(channels),
        product(left, digit, right, right.planes[plane], raw, frame, band_height),
        sums(frame, uint64_t{band_height} * left.window.x.output * right.columns),
        weight(1 << (8 * (digit % kWholeCode + plane))) {}
};

// They live in the frame, which runs no destructor.
std::span<const Pass> make_passes(LeftOperand left, const PackedMatrix& right,
                                  const GemmOutput& raw, Scratch::Frame& frame,
                                  size_t band_height) {
  static_assert(std::is_trivially_destructible_v<Pass>);
  const std::span slices = right.slices.empty() ? std::span(&right, 1) : std::span(right.slices);
  auto* passes = frame.take<Pass>(slices.size() * digit_count(left.dtype) * right.planes.size());
  size_t count = 0;
  for (const PackedMatrix& slice : slices) {
    left.window.channels = slice.channels;
    const bool is_whole =
        !is_8_bit(left.dtype) && slice.kernel->takes_whole_codes() && sums_fit(slice, {}, 16);
    for (size_t digit = 0; digit < (is_whole ? 1 : digit_count(left.dtype)); ++digit) {
      for (size_t plane = 0; plane < slice.planes.size(); ++plane) {
        std::construct_at(passes + count++, left, is_whole ? kWholeCode : digit, slice, plane, raw,
                          frame, band_height);
      }
    }
    left.data = static_cast<const std::byte*>(left.data) + slice.channels * size_of(left.dtype);
  }
  return {passes, count};
}

// Rounds the totals of one row to floats, two vectors for each panel. The row starts at `first` in
// the passes' sums.
[[gnu::noinline]] void join(std::span<const Pass> passes, size_t thread, size_t first,
                            std::span<const ColumnTerms> panels, double row_bias, F32x4* totals) {
  for (const ColumnTerms& columns : panels) {
    F64x4 low = __builtin_convertvector(as<I32x4>(columns.start[0]), F64x4) + row_bias;
    F64x4 high = __builtin_convertvector(as<I32x4>(columns.start[1]), F64x4) + row_bias;
#pragma GCC unroll 1
    for (const Pass& pass : passes) {
      const int32_t* sums = pass.sums[thread] + first + columns.first_column;
      low += __builtin_convertvector(load<I32x4>(sums), F64x4) * pass.weight;
      high += __builtin_convertvector(load<I32x4>(sums + 4), F64x4) * pass.weight;
    }
    *totals++ = __builtin_convertvector(low, F32x4);
    *totals++ = __builtin_convertvector(high, F32x4);
  }
}

// The same for two passes whose totals fit 32 bits, in which sums may wrap on the way.
[[gnu::noinline]] void join_in_32_bits(const int32_t* low, const int32_t* high,
                                       std::span<const ColumnTerms> panels, uint32_t row_bias,
                                       F32x4* totals) {
#pragma GCC unroll 1
  for (const ColumnTerms& columns : panels) {
    for (size_t half = 0; half < 2; ++half) {
      const size_t at = columns.first_column + 4 * half;
      const U32x4 sums = load<U32x4>(low + at) + (load<U32x4>(high + at) << 8);
      *totals++ = to_float(as<I32x4>(sums + columns.start[half] + row_bias));
    }
  }
}

}  // namespace

void multipass_gemm(const LeftOperand& left, const PackedMatrix& right, const GemmOutput& output,
                    Scratch& scratch) {
  // A band's sums should stay in the cache, but each band reads all the weights again.
  constexpr size_t kBandSums = 16 * 1024;
  constexpr size_t kLeastBandRows = 64;
  const size_t width = left.window.x.output;
  const size_t band_rows = round_up(std::max(kBandSums / right.columns, kLeastBandRows), kTileRows);
  const size_t band_height =
      std::min(Staging::band_height(left.window, 1), divide_up(band_rows, width));
  const size_t panels = panel_count(right.columns);

  Scratch::Frame frame(scratch);
  const GemmOutput raw = {.dtype = DType::kInt32, .row_stride = right.columns};
  const std::span passes = make_passes(left, right, raw, frame, band_height);
  const TileContext context = finish_context(left, output);
  // With no zero point to correct for, the sums start at the bias alone.
  const ColumnTerms* columns = column_terms(left, 0, right, right.planes[0], output, frame);
  const PerThread<F32x4> totals(frame, 2 * panels);
  const size_t row_bytes = right.columns * size_of(output.dtype);

  // 8-bit codes by two digits reach as far as 16-bit codes by one.
  const bool fits = is_8_bit(left.dtype) && passes.size() == 2 && sums_fit(right, output, 16);
  const bool has_row_terms = has_row_parameters(left, output);
  const size_t row_stride = output.row_stride * size_of(output.dtype);

  parallel_for(divide_up(left.window.y.output, band_height), [&](size_t band, size_t thread) {
    const size_t top = band * band_height;
    const size_t height = std::min(band_height, left.window.y.output - top);
    for (const Pass& pass : passes) {
      pass.product.multiply({top, height, 0, panels},
                            reinterpret_cast<std::byte*>(pass.sums[thread]), thread);
    }
    for (size_t i = 0; i < height * width; ++i) {
      const size_t row = top * width + i;
      const size_t first = i * right.columns;
      const int32_t row_bias = output.row_bias.at(row, 0);
      if (fits) {
        join_in_32_bits(passes[0].sums[thread] + first, passes[1].sums[thread] + first,
                        {columns, panels}, static_cast<uint32_t>(row_bias), totals[thread]);
      } else {
        join(passes, thread, first, {columns, panels}, row_bias, totals[thread]);
      }
      const RowTerms terms = has_row_terms ? row_scaling(context, left, output, row) : RowTerms{};
      std::byte* target = static_cast<std::byte*>(output.data) + row * row_stride;
      // The epilogue writes whole panels.
      std::byte narrow[kPanelColumns * sizeof(float)];
      const bool is_narrow = right.columns < kPanelColumns;
      microkernel::finish_row(context,
                              {.row_terms = has_row_terms ? &terms : nullptr,
                               .column_terms = columns,
                               .panel_count = panels,
                               .output = is_narrow ? narrow : target},
                              totals[thread]);
      if (is_narrow) copy_few(target, narrow, row_bytes);
    }
    output.post_ops.apply(static_cast<std::byte*>(output.data) + top * width * row_stride,
                          height * width, row_bytes, row_stride);
  });
}

}  // namespace quant8::inline kernels
