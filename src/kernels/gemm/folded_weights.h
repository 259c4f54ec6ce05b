#pragma once

// How the widening microkernel's weights are stored. A depth step has 16, of which each 16-bit lane
// holds two: one of the last four columns times 256, plus one of the first four plus 128.
//
// A shift gets the former. The lanes are also multiplied as they are, and what that added too much
// is taken from the sums at the end. So widening 16 weights takes one instruction and not two.

#include "kernels/simd/simd.h"

namespace quant8::inline kernels {
struct TileContext;
}  // namespace quant8::inline kernels

namespace quant8::inline kernels::folded {

inline constexpr size_t kStepBytes = 16;
inline constexpr int16_t kLowOffset = 128;

// In place, from the weights in order.
void fold(int8_t* panel, size_t size);

// From the panel of a dot product, whose steps are four deep.
void fold_dot_panel(const int8_t* panel, size_t size, int8_t* target);

// Back to the weights in order, as 16 bits each.
void widen(const std::byte* panels, size_t size, int16_t* target);

// With the padding of its segments.
uint32_t row_sum(const TileContext& context, const std::byte* row);

// Puts a tile's rows side by side, a vector for each depth step, so that the inner loop has one
// address to compute and not four. Writes up to three vectors more. Returns the rows' sums.
simd::U32x4 interleave_rows(const TileContext& context, const std::byte* const* rows,
                            simd::U32x4* steps);

// Plus kLowOffset.
inline simd::I16x8 low_columns(simd::I16x8 step) { return step & simd::constant_16<255>; }
inline simd::I16x8 high_columns(simd::I16x8 step) { return step >> 8; }

// The sums of the first four columns, from those of the whole lanes, of the last four columns, and
// of the left operand's row.
inline simd::U32x4 low_sums(simd::U32x4 whole, simd::U32x4 high, uint32_t row_sum) {
  return whole - (high << 8) - row_sum * kLowOffset;
}

}  // namespace quant8::inline kernels::folded
