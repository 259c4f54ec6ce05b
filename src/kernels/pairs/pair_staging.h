#pragma once

// Lays out a tile of 8-bit codes so that no sum of their products with any weights overflows 16
// bits.
//
// Two depth steps go together where the four codes that meet in a lane are small enough. Otherwise
// each goes alone, and where even a pair is too large, further steps take its excess. So each
// carries the place of its weights.

#include "kernels/gemm/microkernel.h"

namespace quant8::inline kernels {

inline constexpr size_t kStepDepth = 4;
inline constexpr size_t kStepWeightBytes = kStepDepth * kPanelColumns;

template <size_t Steps>
struct StagedSteps {
  std::array<std::array<uint32_t, kTileRows>, Steps> codes;
  uint32_t weights;  // how far into a panel they are, in bytes
};

using SingleStep = StagedSteps<1>;
using DoubleStep = StagedSteps<2>;

// Two codes that are 255 from their center fill five signed steps.
inline constexpr size_t kMostSinglesPerStep = 5;

// A tile's steps end where the next tile's start.
struct StagedTile {
  DoubleStep* doubles;
  SingleStep* singles;
  std::array<uint32_t, kTileRows> starts;  // of each row's sums
  std::array<uint32_t, kTileRows> sums;    // of each row's staged codes
};

// Rows before staging.
struct StepSource {
  std::span<const std::byte* const> rows;  // whole tiles
  std::span<const size_t> segment_offsets;
  size_t segment_length;  // each is padded to double steps
  uint8_t flip;           // turns codes into digits
  bool is_signed;
  // Of signed codes, the digit that becomes 0: one for each row, or four for every tile.
  std::span<const uint32_t> centers;
  int32_t weight_offset;  // what the starts take off every weight
};

// The first of `tiles` says where the steps go, and one more than are staged is written. Returns
// the number of rows staged, which is less than all if the single steps pass `full`.
size_t stage_steps(const StepSource& source, StagedTile* tiles, const SingleStep* full);

}  // namespace quant8::inline kernels
