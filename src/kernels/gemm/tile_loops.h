#pragma once

// The GEMM's inner loops, as templates over the multiply-add instruction.

#include "kernels/gemm/dots.h"

namespace quant8::inline kernels::microkernel {

template <class Dot>
inline constexpr bool kIsFolded = std::is_same_v<Dot, WideningDot>;

// The vectors that multiply the first and the last four columns.
template <class Dot>
[[gnu::always_inline]] inline auto load_step(const std::byte* weights) {
  if constexpr (kIsFolded<Dot>) {
    const auto step = load<I16x8>(weights);
    return std::pair(step, folded::high_columns(step));
  } else {
    return std::pair(Dot::load_weights(weights), Dot::load_weights(weights + Dot::kWeightBytes));
  }
}

// Adds a panel's excess steps for one half of its columns.
template <class Dot, size_t Rows>
[[gnu::always_inline]] inline void add_excess(const TileContext& context,
                                              const ColumnTerms& columns, size_t half,
                                              const std::byte* const* rows,
                                              typename Dot::Sum* sums) {
  if constexpr (Dot::kDepthStep == 4) {
#pragma GCC unroll 1
    for (const ExcessStep* step = columns.excess[half]; step != columns.excess[half + 1]; ++step) {
      const size_t offset = context.segment_offsets[step->segment] + step->offset;
      const auto weights = load<I8x16>(step->weights.data());
      unroll(std::integral_constant<size_t, Rows>(), [&](size_t r) {
        sums[r] = Dot::accumulate(sums[r], load_splat_32(rows[r] + offset), weights, context);
      });
    }
  }
}

template <class Dot>
size_t panel_bytes(const TileContext& context) {
  return context.segments * context.segment_bytes / 4 * 2 * Dot::kWeightBytes;
}

// One depth step of one panel is 8 columns by Dot::kDepthStep weights, column by column. The left
// operand's 32 bits for that step are broadcast against them. The last tile may overlap the one
// before it. The panels must be a multiple of `Panels`.
template <class Dot, size_t Panels = 1>
[[gnu::noinline]] void multiply_tiles(const TileContext& context, const Tiles& tiles) {
  using Sum = typename Dot::Sum;
  constexpr std::integral_constant<size_t, kTileRows> kRows;
  constexpr std::integral_constant<size_t, Panels> kPanels;
  const size_t panel_stride = panel_bytes<Dot>(context);
  for (size_t next = 0; next < tiles.row_count; next += kRows) {
    const Tiles tile = tiles.some_rows(std::min(next, tiles.row_count - kRows), kRows);
    const std::byte* weights = tile.panels;
    U32x4 row_sums{};
    if constexpr (kIsFolded<Dot>)
      row_sums = folded::interleave_rows(context, tile.rows, tile.workspace);
    for (const ColumnTerms *columns = tile.column_terms, *last = columns + tile.panel_count;
         columns != last; columns += Panels, weights += (Panels - 1) * panel_stride) {
      Sum low[Panels][kRows];
      Sum high[Panels][kRows];
      unroll(kPanels, [&](size_t p) {
        unroll(kRows, [&](size_t r) {
          low[p][r] = as<Sum>(columns[p].start[0]);
          high[p][r] = as<Sum>(columns[p].start[1]);
        });
      });
      const auto add_step = [&](const auto& address_of_row) {
        decltype(load_step<Dot>(weights)) steps[Panels];
        unroll(kPanels, [&](size_t p) { steps[p] = load_step<Dot>(weights + p * panel_stride); });
        unroll(kRows, [&](size_t r) {
          const I32x4 left = load_splat_32(address_of_row(r));
          unroll(kPanels, [&](size_t p) {
            low[p][r] = Dot::accumulate(low[p][r], left, steps[p].first, context);
            high[p][r] = Dot::accumulate(high[p][r], left, steps[p].second, context);
          });
        });
        weights += 2 * Dot::kWeightBytes;
      };
      if constexpr (kIsFolded<Dot>) {
        const auto* left = reinterpret_cast<const uint32_t*>(tile.workspace);
#pragma GCC unroll 1
        for (const auto* end = left + context.segments * context.segment_bytes; left != end;
             left += kRows)
          add_step([&](size_t r) { return left + r; });
        unroll(kRows, [&](size_t r) {
          low[0][r] = folded::low_sums(low[0][r], high[0][r] - columns->start[1], row_sums[r]);
        });
      } else {
        for (size_t segment = 0; segment < context.segments; ++segment) {
          size_t offset = context.segment_offsets[segment];
          const size_t end = offset + context.segment_bytes;
          do {
            if constexpr (requires { Dot::kAddsTwoSteps; }) {
              Dot::add_two_steps(low[0], high[0], tile.rows, offset, weights, context);
              weights += 4 * Dot::kWeightBytes;
              offset += 8;
            } else {
              add_step([&](size_t r) { return tile.rows[r] + offset; });
              offset += 4;
            }
          } while (offset != end);
        }
      }
      // Otherwise the compiler works out the epilogue's addresses early, and the loop above spills.
      const RowTerms* row_terms = tile.row_terms;
      std::byte* output = tile.output;
      __asm__ volatile("" : "+r"(row_terms), "+r"(output));
      unroll(kPanels, [&](size_t p) __attribute__((always_inline)) {
        add_excess<Dot, kRows>(context, columns[p], 0, tile.rows, low[p]);
        add_excess<Dot, kRows>(context, columns[p], 1, tile.rows, high[p]);
        finish_tile(context, columns[p], row_terms, low[p], high[p],
                    [&](size_t r) { return output + r * tile.output_stride; });
      });
    }
  }
}

// Sixteen accumulators keep the four pipes of a large ARM64 core busy, and each broadcast serves
// twice as many multiplications.
template <class Dot>
void multiply_tiles_for_32_registers(const TileContext& context, const Tiles& tiles) {
  Tiles some = tiles;
  some.panel_count = tiles.panel_count / 2 * 2;
  multiply_tiles<Dot, 2>(context, some);
  if (some.panel_count == tiles.panel_count) return;
  some.panels += some.panel_count * panel_bytes<Dot>(context);
  some.column_terms += some.panel_count;
  some.panel_count = 1;
  multiply_tiles<Dot>(context, some);
}

// Where panels run out, the last one is repeated.
template <class Dot>
void multiply_rows(const TileContext& context, const Tiles& tiles) {
  using Sum = typename Dot::Sum;
  constexpr std::integral_constant<size_t, kRowPanels> kPanels;
  const size_t panel_stride = panel_bytes<Dot>(context);
  uint32_t row_sums[kTileRows];
  if constexpr (kIsFolded<Dot>) {
    for (size_t i = 0; i < tiles.row_count; ++i)
      row_sums[i] = folded::row_sum(context, tiles.rows[i]);
  }
  for (size_t first = 0; first < tiles.panel_count; first += kPanels) {
    for (size_t index = 0; index < tiles.row_count; ++index) {
      Tiles row = tiles.some_rows(index, 1);
      row.column_terms += first;
      row.panel_count = std::min(kRowPanels, tiles.panel_count - first);
      const std::byte* panels[kPanels];
      Sum low[kPanels];
      Sum high[kPanels];
      unroll(kPanels, [&](size_t p) {
        const size_t panel = std::min(p, row.panel_count - 1);
        panels[p] = tiles.panels + (first + panel) * panel_stride;
        low[p] = as<Sum>(row.column_terms[panel].start[0]);
        high[p] = as<Sum>(row.column_terms[panel].start[1]);
      });
      size_t done = 0;
      for (size_t segment = 0; segment < context.segments; ++segment) {
        const std::byte* source = row.rows[0] + context.segment_offsets[segment];
        const std::byte* end = source + context.segment_bytes;
        do {
          const I32x4 left = load_splat_32(source);
          unroll(kPanels, [&](size_t p) {
            const auto step = load_step<Dot>(panels[p] + done);
            low[p] = Dot::accumulate(low[p], left, step.first, context);
            high[p] = Dot::accumulate(high[p], left, step.second, context);
          });
          done += 2 * Dot::kWeightBytes;
          source += 4;
        } while (source != end);
      }
      if constexpr (kIsFolded<Dot>) {
        unroll(kPanels, [&](size_t p) {
          const ColumnTerms& columns = row.column_terms[std::min(p, row.panel_count - 1)];
          low[p] = folded::low_sums(low[p], high[p] - columns.start[1], row_sums[index]);
        });
      }
      Sum sums[] = {low[0], high[0], low[1], high[1], low[2], high[2], low[3], high[3]};
      const bool has_excess =
          row.column_terms[0].excess[0] != row.column_terms[row.panel_count - 1].excess[2];
#pragma GCC unroll 1
      for (size_t i = 0; has_excess && i < 2 * row.panel_count; ++i)
        add_excess<Dot, 1>(context, row.column_terms[i / 2], i % 2, row.rows, sums + i);
      finish_row(context, row, sums);
    }
  }
}

template <class Dot>
constexpr Microkernel make(std::string_view name, DType left_dtype, PairSums exact_pairs = {}) {
  Microkernel kernel = {name,        left_dtype,          Dot::kDepthStep,
                        exact_pairs, multiply_tiles<Dot>, multiply_rows<Dot>};
  if constexpr (kIsFolded<Dot>) kernel.widened_tiles = multiply_tiles<WidenedDot>;
  return kernel;
}

template <I16x8 (*Instruction)(I8x16 weights, I8x16 left)>
const Microkernel& pairs_over() {
  constexpr Microkernel kPlain =
      make<PairDot<Instruction>>("pairs", DType::kUint8, kUnsaturatedPairs);
  static constexpr Microkernel kTwoSteps = [](Microkernel kernel) {
    kernel.full_tiles = multiply_tiles<TwoStepPairDot<Instruction>>;
    kernel.adds_two_steps = true;
    return kernel;
  }(kPlain);
  static constexpr Microkernel kOneStep = [](Microkernel kernel) {
    kernel.with_two_steps = &kTwoSteps;
    return kernel;
  }(kPlain);
  return kOneStep;
}

template <class Dot>
constexpr Microkernel for_32_registers(Microkernel kernel) {
  kernel.full_tiles = multiply_tiles_for_32_registers<Dot>;
  return kernel;
}

}  // namespace quant8::inline kernels::microkernel
