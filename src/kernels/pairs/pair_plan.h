#pragma once

// Whether a product goes through pair_gemm.h, and how it is staged there.

#include <optional>

#include "kernels/gemm/digits.h"
#include "kernels/pairs/pair_loops.h"

namespace quant8::inline kernels {

struct PairPlan {
  const PairLoops* loops = nullptr;
  // Codes that mostly lie near their lowest, as after a Relu, are multiplied as unsigned. Others
  // are signed, less this digit. Rows with their own zero points have those taken off instead.
  std::optional<uint8_t> center;
  bool expects_doubles = false;
};

// Samples the left operand. Returns nothing unless pairs should take under `cycles`, which is the
// estimate of `choose_winograd_or_strassen`.
std::optional<PairPlan> plan_pairs(const PairLoops* loops, const LeftOperand& left,
                                   const PackedMatrix& right, double cycles);

inline size_t doubles_per_segment(size_t length) { return divide_up(length, 2 * kStepDepth); }

inline size_t double_count(const PackedMatrix& right) {
  return right.segments * doubles_per_segment(right.segment_length);
}

// How many rows are staged at a time. Each time, all weights are narrowed again.
inline size_t staged_row_count(const PackedMatrix& right) {
  constexpr size_t kStagedBytes = 160 * 1024;
  constexpr size_t kMostRows = 512;
  const size_t rows = kStagedBytes / sizeof(DoubleStep) * kTileRows / double_count(right);
  return std::clamp(rows / kPassRows * kPassRows, 2 * kPassRows, kMostRows);
}

inline uint8_t zero_digit(const LeftOperand& left, size_t row) {
  return static_cast<uint8_t>(digit_of(left.affine.zero_point(row), lowest_code(left.dtype), 0));
}

// The digit that a row's staged codes count from, under a plan's `center`.
inline uint8_t center_of(const LeftOperand& left, std::optional<uint8_t> center, size_t row) {
  return center && left.affine.zero_points.varies() ? zero_digit(left, row) : center.value_or(0);
}

inline uint8_t flip_of(const LeftOperand& left) {
  return static_cast<uint8_t>(lowest_code(left.dtype));
}

}  // namespace quant8::inline kernels
