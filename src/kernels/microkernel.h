#pragma once

// The GEMM's inner loop and finish stage, as a template over the multiply-add instruction.

#include <array>

#include "kernels/codes.h"
#include "kernels/gemm.h"

namespace quant8 {

// Eight accumulators, two weight vectors and a broadcast fill the registers that V8 hands out on
// x86-64. A fifth row spills.
inline constexpr size_t kTileRows = 4;
inline constexpr size_t kPanelColumns = simd::kGroup;

inline simd::Saturator saturator_for_row(const GemmOutput& output, size_t row) {
  const Clamp clamp = within_dtype(output.clamp, output.dtype);
  return simd::Saturator::make(static_cast<float>(clamp.lowest), static_cast<float>(clamp.highest),
                               output.affine.zero_point(row));
}

// The finish stage's constants for the columns of one panel.
struct ColumnTerms {
  simd::U32x4 start[2];  // the bits of floats, for a float microkernel
  simd::F32x4 scale[2];
  simd::F32x4 bias[2];
  simd::U32x4 zero_point[2];
  simd::U32x4 sum[2];
};

struct RowTerms {
  simd::Saturator saturator;
  uint32_t sum;
  uint32_t zero_point;
  uint32_t bias;
  float scale;
  float bias_scale;
};

// What all tiles of a product share.
struct TileContext {
  simd::Saturator saturator;
  simd::I32x4 lowest_sum;
  simd::I32x4 highest_sum;
  const size_t* segment_offsets;  // in bytes
  size_t segments;
  size_t segment_bytes;  // a whole number of depth steps
  DType output_dtype;
  bool has_real_bias;
};

// Some rows against a run of whole panels.
struct Tile {
  std::array<const std::byte*, kTileRows> rows;
  const RowTerms* row_terms;  // null if the rows need no terms of their own
  const std::byte* panels;
  const ColumnTerms* column_terms;
  size_t panel_count;
  std::byte* output;
  size_t output_stride;  // in bytes
};

struct Microkernel {
  using Function = void (*)(const TileContext&, const Tile&);

  std::string_view name;
  DType left_dtype;   // what the left operand is staged as
  size_t depth_step;  // how much depth one 32-bit lane holds
  Function full_tile;
  Function single_row;
};

namespace microkernel {

using namespace simd;

template <class Body>
[[gnu::always_inline]] inline void unroll(std::integral_constant<size_t, 1> /*rows*/,
                                          const Body& body) {
  body(0);
}

template <class Body>
[[gnu::always_inline]] inline void unroll(std::integral_constant<size_t, 4> /*rows*/,
                                          const Body& body) {
  body(0), body(1), body(2), body(3);
}

inline Floats scaled(F32x4 low, F32x4 high, const ColumnTerms& columns) {
  return {low * columns.scale[0], high * columns.scale[1]};
}

inline Floats scaled(U32x4 low, U32x4 high, const ColumnTerms& columns) {
  return scaled(to_float(as<I32x4>(low)), to_float(as<I32x4>(high)), columns);
}

inline U32x4 with_row_terms(U32x4 sum, const RowTerms& row, const ColumnTerms& columns,
                            size_t half) {
  return sum + row.bias - row.sum * columns.zero_point[half] - row.zero_point * columns.sum[half];
}

// Staging and packing have subtracted the zero points already.
inline F32x4 with_row_terms(F32x4 sum, const RowTerms& row, const ColumnTerms& /*columns*/,
                            size_t /*half*/) {
  return sum + static_cast<float>(static_cast<int32_t>(row.bias));
}

inline I32x4 clamped_sum(U32x4 sum, const TileContext& context) {
  const auto x = as<I32x4>(sum);
  const I32x4 raised = x < context.lowest_sum ? context.lowest_sum : x;
  return raised > context.highest_sum ? context.highest_sum : raised;
}

// One depth step of one panel is 8 columns by Dot::kDepthStep weights, column by column. The left
// operand's 32 bits for that step are broadcast against them.
template <class Dot, size_t Rows, class Output>
void multiply_tile(const TileContext& context, const Tile& tile) {
  using Sum = typename Dot::Sum;
  constexpr std::integral_constant<size_t, Rows> kRows;
  const std::byte* weights = tile.panels;
  for (size_t panel = 0; panel < tile.panel_count; ++panel) {
    const ColumnTerms& columns = tile.column_terms[panel];
    Sum low[Rows];
    Sum high[Rows];
    unroll(kRows, [&](size_t r) {
      low[r] = as<Sum>(columns.start[0]);
      high[r] = as<Sum>(columns.start[1]);
    });

    for (size_t segment = 0; segment < context.segments; ++segment) {
      size_t offset = context.segment_offsets[segment];
      const size_t end = offset + context.segment_bytes;
      do {
        const auto low_weights = Dot::load_weights(weights);
        const auto high_weights = Dot::load_weights(weights + Dot::kWeightBytes);
        unroll(kRows, [&](size_t r) {
          const I32x4 left = load_splat_32(tile.rows[r] + offset);
          low[r] = Dot::accumulate(low[r], left, low_weights);
          high[r] = Dot::accumulate(high[r], left, high_weights);
        });
        weights += 2 * Dot::kWeightBytes;
        offset += 4;
      } while (offset != end);
    }

    if (tile.row_terms != nullptr) {
      unroll(kRows, [&](size_t r) {
        low[r] = with_row_terms(low[r], tile.row_terms[r], columns, 0);
        high[r] = with_row_terms(high[r], tile.row_terms[r], columns, 1);
      });
    }
    const auto target = [&](size_t r) {
      return tile.output + r * tile.output_stride + panel * kPanelColumns * sizeof(Output);
    };
    if constexpr (std::is_same_v<Output, int32_t>) {
      unroll(kRows, [&](size_t r) {
        store(target(r), clamped_sum(low[r], context));
        store(target(r) + sizeof(I32x4), clamped_sum(high[r], context));
      });
    } else if (tile.row_terms != nullptr) {
      unroll(kRows, [&](size_t r) {
        const RowTerms& row = tile.row_terms[r];
        const Floats x = scaled(low[r], high[r], columns);
        row.saturator.write<Output>(target(r),
                                    {x.low * row.scale + columns.bias[0] * row.bias_scale,
                                     x.high * row.scale + columns.bias[1] * row.bias_scale});
      });
    } else {
      Floats x[Rows];
      unroll(kRows, [&](size_t r) { x[r] = scaled(low[r], high[r], columns); });
      if (context.has_real_bias) {
        unroll(kRows,
               [&](size_t r) { x[r] = {x[r].low + columns.bias[0], x[r].high + columns.bias[1]}; });
      }
      const Saturator saturator = context.saturator;
      unroll(kRows, [&](size_t r) { saturator.write<Output>(target(r), x[r]); });
    }
  }
}

template <class Dot, size_t Rows>
void dispatch_tile(const TileContext& context, const Tile& tile) {
  if constexpr (std::is_same_v<typename Dot::Sum, U32x4>) {
    if (context.output_dtype == DType::kInt32)
      return multiply_tile<Dot, Rows, int32_t>(context, tile);
  }
  visit_real_dtype(context.output_dtype,
                   [&]<class T>(T) { multiply_tile<Dot, Rows, T>(context, tile); });
}

// Two uint8 * int8 products can sum to -65280, which 16 bits can't hold, so both sides are
// widened and the dot product adds each pair in 32 bits.
struct WideningDot {
  using Sum = U32x4;
  static constexpr size_t kDepthStep = 2;
  static constexpr size_t kWeightBytes = 8;

  static I16x8 load_weights(const std::byte* weights) {
    return load_widen(reinterpret_cast<const int8_t*>(weights));
  }
  static Sum accumulate(Sum sum, I32x4 left, I16x8 weights) {
    return sum + as<U32x4>(dot(as<I16x8>(left), weights));
  }
};

// Over an instruction that adds four products of a weight and a left byte to each lane.
template <I32x4 (*Instruction)(I8x16 weights, I8x16 left, I32x4 sum)>
struct ByteDot {
  using Sum = U32x4;
  static constexpr size_t kDepthStep = 4;
  static constexpr size_t kWeightBytes = 16;

  static I8x16 load_weights(const std::byte* weights) { return load<I8x16>(weights); }
  static Sum accumulate(Sum sum, I32x4 left, I8x16 weights) {
    return as<U32x4>(Instruction(weights, as<I8x16>(left), as<I32x4>(sum)));
  }
};

template <F32x4 (*MultiplyAdd)(F32x4 a, F32x4 b, F32x4 sum)>
struct FloatDot {
  using Sum = F32x4;
  static constexpr size_t kDepthStep = 1;
  static constexpr size_t kWeightBytes = 16;

  static F32x4 load_weights(const std::byte* weights) { return load<F32x4>(weights); }
  static Sum accumulate(Sum sum, I32x4 left, F32x4 weights) {
    return MultiplyAdd(as<F32x4>(left), weights, sum);
  }
};

template <class Dot>
constexpr Microkernel make(std::string_view name, DType left_dtype) {
  return {name, left_dtype, Dot::kDepthStep, dispatch_tile<Dot, kTileRows>, dispatch_tile<Dot, 1>};
}

}  // namespace microkernel

// Exact on every engine.
const Microkernel& widening_microkernel();
const Microkernel& plain_float_microkernel();

}  // namespace quant8
