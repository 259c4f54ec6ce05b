#pragma once

// How the widening microkernel's weights are stored. A depth step has 16, of which each 16-bit lane
// holds two: one of the last four columns times 256, plus one of the first four plus 128.
//
// A shift gets the former. The lanes are also multiplied as they are, and what that added too much
// is taken from the sums at the end. So widening 16 weights takes one instruction and not two.

#include "kernels/simd.h"

namespace quant8::folded {

inline constexpr size_t kStepBytes = 16;
inline constexpr int16_t kLowOffset = 128;

// In place, from the weights in order.
inline void fold(int8_t* step) {
  using namespace simd;
  store(step, as<U16x8>(load_widen(step + kStepBytes / 2)) << 8 |
                  as<U16x8>(load_widen(step) + kLowOffset));
}

// Plus kLowOffset.
inline simd::I16x8 low_columns(simd::I16x8 step) { return step & simd::constant_16<255>; }
inline simd::I16x8 high_columns(simd::I16x8 step) { return step >> 8; }

// The sums of the first four columns, from those of the whole lanes, of the last four columns, and
// of the left operand's row.
inline simd::U32x4 low_sums(simd::U32x4 whole, simd::U32x4 high, uint32_t row_sum) {
  return whole - (high << 8) - row_sum * kLowOffset;
}

}  // namespace quant8::folded
