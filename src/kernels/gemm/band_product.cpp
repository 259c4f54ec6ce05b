#include "kernels/gemm/band_product.h"

#include <numeric>
#include <utility>

#include "kernels/gemm/epilogue.h"
#include "kernels/gemm/folded_weights.h"

namespace quant8::inline kernels {
namespace {

using namespace simd;

// A block of weights this large stays in the L2 cache while a band of rows passes over it.
constexpr size_t kBlockBytes = 48 * 1024;
// Few rows leave it more room, and memory delivers long stretches faster.
constexpr size_t kBlockBytesForFewRows = 192 * 1024;

// With this many rows, widening a block once costs less than widening it for each tile.
constexpr size_t kRowsWorthWidening = 24;

// Engines switch to optimized code only between calls, so a first run needs short ones.
constexpr size_t kRowsPerCall = 8 * kTileRows;

}  // namespace

BandProduct::BandProduct(const LeftOperand& left, size_t digit, const PackedMatrix& right,
                         const PackedMatrix::Plane& plane, const GemmOutput& output,
                         Scratch::Frame& frame, size_t band_height)
    : left_(left),
      right_(right),
      plane_(plane),
      output_(output),
      kernel_(*right.kernel),
      staging_(left, kernel_.left_dtype, digit, frame, band_height),
      panel_bytes_(right.panel_size() * (is_integer(kernel_) ? 1 : sizeof(float))),
      block_panels_(panel_count(right.columns)) {
  const size_t band_rows = band_height * left.window.x.output;
  const size_t block_bytes = band_rows < kRowsWorthWidening ? kBlockBytesForFewRows : kBlockBytes;
  // A tile for 32 registers takes panels two at a time.
  block_panels_ =
      std::min(round_up(block_bytes / std::max<size_t>(panel_bytes_, 1) + 1, 2), block_panels_);
  rows_ = {frame, band_rows};
  if (plane.has_zero_points || has_row_parameters(left, output)) row_terms_ = {frame, band_rows};
  if (kernel_.is_folded()) workspace_ = {frame, panel_bytes_ / folded::kStepBytes + 3};
  if (kernel_.is_folded() && band_rows >= kRowsWorthWidening)
    widened_ = {frame, block_panels_ * panel_bytes_};
  if (band_rows < kTileRows) block_panels_ = round_up(block_panels_, kRowPanels);
  prepare_context(frame);
  column_terms_ = column_terms(left, staging_.zero_point(0), right, plane, output, frame);
}

void BandProduct::prepare_context(Scratch::Frame& frame) {
  context_ = finish_context(left_, output_);
  context_.has_row_offsets = plane_.has_zero_points || has_row_offsets(left_, output_);
  context_.segment_offsets = staging_.segment_offsets(right_.segments, frame).data();
  context_.segments = right_.segments;
  context_.segment_bytes =
      round_up(right_.segment_length, kernel_.depth_step) * size_of(kernel_.left_dtype);
}

uint32_t BandProduct::row_sum(const std::byte* row) const {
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

RowTerms BandProduct::row_terms(size_t index, const std::byte* row) const {
  RowTerms terms = row_scaling(context_, left_, output_, index);
  if (!context_.has_row_offsets) return terms;
  terms.sum = plane_.has_zero_points ? row_sum(row) : 0;
  terms.zero_point = static_cast<uint32_t>(staging_.zero_point(index) - staging_.zero_point(0));
  terms.bias = static_cast<uint32_t>(output_.row_bias.at(index, 0));
  return terms;
}

void BandProduct::multiply(const Band& band, std::byte* target, size_t thread) const {
  const std::span rows = staging_.stage_windows(band, rows_[thread], thread);
  Tiles tiles = {.rows = rows.data(),
                 .row_count = rows.size(),
                 .workspace = workspace_[thread],
                 .output = target,
                 .output_stride = output_.row_stride * size_of(output_.dtype)};
  if (row_terms_) {
    RowTerms* terms = row_terms_[thread];
    for (size_t i = 0; i < tiles.row_count; ++i)
      terms[i] = row_terms(band.first_row * left_.window.x.output + i, rows[i]);
    tiles.row_terms = terms;
  }
  for (size_t panel = band.first_panel; panel < band.last_panel; panel += block_panels_) {
    tiles.panels = plane_.panels.data() + panel * panel_bytes_;
    tiles.column_terms = column_terms_ + panel;
    tiles.panel_count = std::min(block_panels_, band.last_panel - panel);
    if (right_.columns < kPanelColumns) {
      multiply_narrow(tiles, thread);
    } else {
      multiply_block(tiles, thread);
    }
  }
}

void BandProduct::multiply_block(Tiles tiles, size_t thread) const {
  const size_t count = tiles.row_count;
  const size_t singles = single_row_count(count);
  const auto call = [&](Microkernel::Function function, size_t first, size_t rows) {
    const Tiles some = tiles.some_rows(first, rows);
    function(context_, some);
    if (right_.columns >= kPanelColumns)
      apply_post_ops(output_, {some.column_terms, some.panel_count}, some.output, rows);
  };
  if (singles > 0) call(kernel_.single_rows, count - singles, singles);
  tiles.row_count -= singles;
  Microkernel::Function multiply_tiles = kernel_.full_tiles;
  if (widened_ && count >= kRowsWorthWidening) {
    int16_t* widened = widened_[thread];
    folded::widen(tiles.panels, tiles.panel_count * panel_bytes_, widened);
    tiles.panels = reinterpret_cast<const std::byte*>(widened);
    multiply_tiles = kernel_.widened_tiles;
  }
  size_t done = 0;
  for (; tiles.row_count - done >= 2 * kRowsPerCall; done += kRowsPerCall)
    call(multiply_tiles, done, kRowsPerCall);
  call(multiply_tiles, done, tiles.row_count - done);
}

// The microkernel writes whole panels, so an output with fewer columns goes through a buffer.
void BandProduct::multiply_narrow(const Tiles& tiles, size_t thread) const {
  constexpr size_t kRows = 32;
  float buffer[kRows][kPanelColumns];
  const size_t row_bytes = right_.columns * size_of(output_.dtype);
  for (size_t first = 0; first < tiles.row_count; first += kRows) {
    Tiles some = tiles.some_rows(first, std::min(kRows, tiles.row_count - first));
    std::byte* target = std::exchange(some.output, reinterpret_cast<std::byte*>(buffer));
    some.output_stride = sizeof(buffer[0]);
    multiply_block(some, thread);
    for (size_t i = 0; i < some.row_count; ++i)
      std::memcpy(target + i * tiles.output_stride, buffer[i], row_bytes);
  }
  output_.post_ops.apply(tiles.output, tiles.row_count, row_bytes, tiles.output_stride);
}

}  // namespace quant8::inline kernels
