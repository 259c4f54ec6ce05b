#pragma once

// The multiply-add instructions, as the inner loops take them.

#include "kernels/gemm/folded_weights.h"
#include "kernels/gemm/tile_epilogue.h"

namespace quant8::inline kernels::microkernel {

// Two uint8 * int8 products can sum to -65280, which 16 bits can't hold, so both sides are
// widened and the dot product adds each pair in 32 bits.
struct WideningDot {
  using Sum = U32x4;
  static constexpr size_t kDepthStep = 2;
  static constexpr size_t kWeightBytes = folded::kStepBytes / 2;

  static Sum accumulate(Sum sum, I32x4 left, I16x8 weights, const TileContext& /*context*/) {
    return sum + as<U32x4>(dot(as<I16x8>(left), weights));
  }
};

struct WidenedDot : WideningDot {
  static constexpr size_t kWeightBytes = 16;

  static I16x8 load_weights(const std::byte* weights) { return load<I16x8>(weights); }
};

// Over an instruction that adds pairs of products in 16 bits, with unsigned bytes on the left.
template <I16x8 (*Instruction)(I8x16 weights, I8x16 left)>
struct PairDot {
  using Sum = U32x4;
  static constexpr size_t kDepthStep = 4;
  static constexpr size_t kWeightBytes = 16;

  static I8x16 load_weights(const std::byte* weights) { return load<I8x16>(weights); }
  static Sum accumulate(Sum sum, I32x4 left, I8x16 weights, const TileContext& context) {
    return sum + as<U32x4>(dot(Instruction(weights, as<I8x16>(left)), context.ones));
  }
};

// Widening a pair takes a multiplier too, so adding two pairs first saves one multiplication in
// four.
template <I16x8 (*Instruction)(I8x16 weights, I8x16 left)>
struct TwoStepPairDot : PairDot<Instruction> {
  static constexpr bool kAddsTwoSteps = true;

  [[gnu::always_inline]] static void add_two_steps(U32x4* low, U32x4* high,
                                                   const std::byte* const* rows, size_t offset,
                                                   const std::byte* weights,
                                                   const TileContext& context) {
    const I8x16 w[] = {load<I8x16>(weights), load<I8x16>(weights + 16), load<I8x16>(weights + 32),
                       load<I8x16>(weights + 48)};
    unroll(std::integral_constant<size_t, kTileRows>(), [&](size_t r) {
      const auto first = as<I8x16>(load_splat_32(rows[r] + offset));
      const auto second = as<I8x16>(load_splat_32(rows[r] + offset + 4));
      low[r] += as<U32x4>(dot(Instruction(w[0], first) + Instruction(w[2], second), context.ones));
      high[r] += as<U32x4>(dot(Instruction(w[1], first) + Instruction(w[3], second), context.ones));
    });
  }
};

// Over an instruction that adds four products of a weight and a left byte to each lane.
template <I32x4 (*Instruction)(I8x16 weights, I8x16 left, I32x4 sum)>
struct ByteDot {
  using Sum = U32x4;
  static constexpr size_t kDepthStep = 4;
  static constexpr size_t kWeightBytes = 16;

  static I8x16 load_weights(const std::byte* weights) { return load<I8x16>(weights); }
  static Sum accumulate(Sum sum, I32x4 left, I8x16 weights, const TileContext& /*context*/) {
    return as<U32x4>(Instruction(weights, as<I8x16>(left), as<I32x4>(sum)));
  }
};

template <F32x4 (*MultiplyAdd)(F32x4 a, F32x4 b, F32x4 sum)>
struct FloatDot {
  using Sum = F32x4;
  static constexpr size_t kDepthStep = 1;
  static constexpr size_t kWeightBytes = 16;

  static F32x4 load_weights(const std::byte* weights) { return load<F32x4>(weights); }
  static Sum accumulate(Sum sum, I32x4 left, F32x4 weights, const TileContext& /*context*/) {
    return MultiplyAdd(as<F32x4>(left), weights, sum);
  }
};

}  // namespace quant8::inline kernels::microkernel
