#pragma once

// Lays out a tile of 8-bit codes so that no sum of their products with any weights overflows 16
// bits.
//
// Two depth steps go together where the four codes that meet in a lane are small enough. Otherwise
// each goes alone, and where even a pair is too large, it is widened. Each kind has a list, so a
// step carries the place of its weights.

#include "kernels/gemm/microkernel.h"

namespace quant8::inline kernels {

inline constexpr size_t kStepDepth = 4;
inline constexpr size_t kStepWeightBytes = kStepDepth * kPanelColumns;

template <size_t Vectors>
struct StagedStep {
  std::array<std::array<uint32_t, kTileRows>, Vectors> codes;
  uint32_t weights;  // how far into a panel they are, in bytes
};

using SingleStep = StagedStep<1>;
using DoubleStep = StagedStep<2>;
using WideStep = StagedStep<2>;  // the even codes in 16 bits, and then the odd ones

struct StepLists {
  DoubleStep* doubles;
  SingleStep* singles;
  WideStep* wides;
};

struct StagedTile {
  StepLists steps;                         // they end where the next tile's start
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
  bool expects_doubles;   // nearly always. It changes only the time.
};

// The first of `tiles` says where the steps go, and the one after the last where they end. Each
// list has room for all of the steps.
void stage_steps(const StepSource& source, StagedTile* tiles);

}  // namespace quant8::inline kernels
