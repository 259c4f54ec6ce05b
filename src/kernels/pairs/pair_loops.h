#pragma once

// The inner loops of pair_gemm.h, as a template over the instruction that adds pairs of products of
// a signed and an unsigned byte.

#include "kernels/gemm/epilogue.h"
#include "kernels/pairs/pair_staging.h"

namespace quant8::inline kernels {

// Engines switch to optimized code only between calls, so a first run needs short ones.
inline constexpr size_t kPassRows = 8 * kTileRows;

// Up to kPassRows rows against a block of narrowed panels.
struct PairPass {
  const StagedTile* tiles;
  size_t rows;
  bool has_starts;  // whether any may not be 0
  const std::byte* panels;
  size_t panel_bytes;
  std::span<const ColumnTerms> columns;
  std::byte* output;  // at the first row's column 0
  size_t output_stride;
  const RowTerms* row_terms;  // null if the rows need no terms of their own
};

struct PairLoops {
  using Function = void (*)(const TileContext& context, const PairPass& pass);

  Function unsigned_left;  // on signed weights
  Function signed_left;    // on weights plus 128
};

namespace microkernel {

using PairInstruction = I16x8 (*)(I8x16 signed_bytes, I8x16 unsigned_bytes);

template <PairInstruction Instruction, bool IsLeftSigned, size_t Steps>
[[gnu::always_inline]] inline void add_steps(const StagedStep<Steps>* steps,
                                             const StagedStep<Steps>* end, const std::byte* panel,
                                             I16x8 ones, U32x4* low, U32x4* high) {
#pragma GCC unroll 1
  for (; steps != end; ++steps) {
    const auto* source = reinterpret_cast<const I8x16*>(panel + steps->weights);
    I8x16 weights[2 * Steps];
    unroll(std::integral_constant<size_t, 2 * Steps>(), [&](size_t i) { weights[i] = source[i]; });
    unroll(std::integral_constant<size_t, kTileRows>(), [&](size_t r) {
      I16x8 pairs[2] = {};
      unroll(std::integral_constant<size_t, Steps>(), [&](size_t step) {
        const auto left = as<I8x16>(load_splat_32(&steps->codes[step][r]));
        unroll(std::integral_constant<size_t, 2>(), [&](size_t half) {
          const I8x16 right = weights[2 * step + half];
          pairs[half] += IsLeftSigned ? Instruction(left, right) : Instruction(right, left);
        });
      });
      low[r] += as<U32x4>(dot(pairs[0], ones));
      high[r] += as<U32x4>(dot(pairs[1], ones));
    });
  }
}

template <bool IsLeftSigned>
[[gnu::always_inline]] inline void add_wide_steps(const WideStep* steps, const WideStep* end,
                                                  const std::byte* panel, U32x4* low, U32x4* high) {
  using Weights = std::conditional_t<IsLeftSigned, U16x8, I16x8>;
  const auto odd = [](U16x8 bytes) { return as<I16x8>(as<Weights>(bytes) >> 8); };
#pragma GCC unroll 1
  for (; steps != end; ++steps) {
    const auto* source = reinterpret_cast<const U16x8*>(panel + steps->weights);
    const U16x8 first = source[0];
    const U16x8 second = source[1];
    unroll(std::integral_constant<size_t, 2>(), [&](size_t parity) {
      const I16x8 low_weights = odd(parity == 0 ? first << 8 : first);
      const I16x8 high_weights = odd(parity == 0 ? second << 8 : second);
      unroll(std::integral_constant<size_t, kTileRows>(), [&](size_t r) {
        const auto left = as<I16x8>(load_splat_32(&steps->codes[parity][r]));
        low[r] += as<U32x4>(dot(left, low_weights));
        high[r] += as<U32x4>(dot(left, high_weights));
      });
    });
  }
}

template <PairInstruction Instruction, bool IsLeftSigned>
void multiply_pairs(const TileContext& context, const PairPass& pass) {
  constexpr std::integral_constant<size_t, kTileRows> kRows;
  const StagedTile* tile = pass.tiles;
  std::byte* target = pass.output;
  std::byte* const last_target = target + (pass.rows - 1) * pass.output_stride;
  for (size_t first = 0; first < pass.rows; first += kRows, ++tile) {
    // A short tile repeats its last row.
    std::byte* targets[kRows];
    unroll(kRows, [&](size_t r) {
      targets[r] = target;
      target = std::min(target + pass.output_stride, last_target);
    });
    const std::byte* panel = pass.panels;
    const RowTerms* row_terms = pass.row_terms != nullptr ? pass.row_terms + first : nullptr;
    for (const ColumnTerms& columns : pass.columns) {
      U32x4 low[kRows];
      U32x4 high[kRows];
      unroll(kRows, [&](size_t r) {
        low[r] = columns.start[0];
        high[r] = columns.start[1];
      });
      if (IsLeftSigned || pass.has_starts) {
        unroll(kRows, [&](size_t r) {
          const auto start = as<U32x4>(load_splat_32(&tile->starts[r]));
          low[r] += start;
          high[r] += start;
        });
      }
      const I16x8 ones = context.ones;
      add_steps<Instruction, IsLeftSigned>(tile[0].steps.doubles, tile[1].steps.doubles, panel,
                                           ones, low, high);
      add_steps<Instruction, IsLeftSigned>(tile[0].steps.singles, tile[1].steps.singles, panel,
                                           ones, low, high);
      add_wide_steps<IsLeftSigned>(tile[0].steps.wides, tile[1].steps.wides, panel, low, high);
      panel += pass.panel_bytes;
      finish_tile(context, columns, row_terms, low, high, [&](size_t r) { return targets[r]; });
    }
  }
}

template <PairInstruction Instruction>
inline constexpr PairLoops kPairLoops = {multiply_pairs<Instruction, false>,
                                         multiply_pairs<Instruction, true>};

}  // namespace microkernel

// Null unless the engine has such an instruction and no exact dot product.
const PairLoops* pair_loops();

}  // namespace quant8::inline kernels
