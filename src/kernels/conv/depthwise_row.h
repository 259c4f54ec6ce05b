#pragma once

// A depthwise convolution's inner loop, over the same multiply-add instructions as the GEMM's.

#include "kernels/gemm/tile_loops.h"

namespace quant8::inline kernels {

// Windows of one row of output. Each channel of a source pixel is one 32-bit lane: a float, or the
// codes of several taps. Steps and offsets are in bytes.
struct FilterRow {
  const std::byte* source;
  std::span<const size_t> offsets;  // of a window's pixels
  size_t window_step;
  size_t windows;
  size_t channels;
  const uint32_t* weights;   // lanes, by group of channels and then by offset
  const ColumnTerms* terms;  // by group
  std::byte* output;
  size_t output_step;
  // Whether the offsets come in threes that are a window step apart, so that windows share pixels.
  bool slides_by_threes;
};

namespace microkernel {

// `low` and `high` have the sums of each window for a group of channels.
template <class Dot, size_t Windows>
[[gnu::always_inline]] inline void add_taps(const TileContext& context, const FilterRow& row,
                                            const std::byte* corner, const std::byte* weights,
                                            typename Dot::Sum* low, typename Dot::Sum* high) {
#pragma GCC unroll 1
  for (const size_t offset : row.offsets) {
    const auto low_weights = Dot::load_weights(weights);
    const auto high_weights = Dot::load_weights(weights + sizeof(I32x4));
    const std::byte* source = corner + offset;
    unroll(std::integral_constant<size_t, Windows>(), [&](size_t w) {
      const auto* lanes = reinterpret_cast<const I32x4*>(source);
      low[w] = Dot::accumulate(low[w], load<I32x4>(lanes), low_weights, context);
      high[w] = Dot::accumulate(high[w], load<I32x4>(lanes + 1), high_weights, context);
      source += row.window_step;
    });
    weights += 2 * sizeof(I32x4);
  }
}

// The same sums in the same order, from half the loads, for half of a group. Both halves at once
// would spill.
template <class Dot>
[[gnu::always_inline]] inline void add_taps_by_threes(const TileContext& context,
                                                      const FilterRow& row, const std::byte* corner,
                                                      const std::byte* weights,
                                                      typename Dot::Sum* sums) {
  const size_t* offset = row.offsets.data();
  const size_t* const end = offset + row.offsets.size();
#pragma GCC unroll 1
  do {
    const auto tap = [&](size_t i) { return Dot::load_weights(weights + 2 * i * sizeof(I32x4)); };
    const std::array taps = {tap(0), tap(1), tap(2)};
    const std::byte* source = corner + *offset;
#pragma GCC unroll 6
    for (size_t x = 0; x < kTileRows + 2; ++x, source += row.window_step) {
      const auto lanes = load<I32x4>(source);
#pragma GCC unroll 3
      for (size_t i = 0; i < taps.size(); ++i) {
        if (x - i < kTileRows) sums[x - i] = Dot::accumulate(sums[x - i], lanes, taps[i], context);
      }
    }
    weights += 2 * sizeof(taps);
    offset += taps.size();
  } while (offset != end);
}

// Neighbouring windows share each load of the weights. The last few may overlap those before.
template <class Dot, size_t Windows, bool ByThrees = false>
[[gnu::noinline]] void filter_windows(const TileContext& context, const FilterRow& given) {
  using Sum = typename Dot::Sum;
  constexpr std::integral_constant<size_t, Windows> kWindows;
  const FilterRow row = given;
  const size_t size = context.output_size;
  for (size_t next = 0; next < row.windows; next += Windows) {
    const size_t first = std::min(next, row.windows - Windows);
    const std::byte* corner = row.source + first * row.window_step;
    std::byte* target = row.output + first * row.output_step;
    size_t step = row.output_step;
    const auto* weights = reinterpret_cast<const std::byte*>(row.weights);
    // A last group that isn't whole is written here first.
    Floats last_group[Windows];
    for (const ColumnTerms *terms = row.terms, *whole_end = terms + row.channels / kGroup,
                           *end = terms + divide_up(row.channels, kGroup);
         terms != end; ++terms) {
      Sum low[Windows];
      Sum high[Windows];
      unroll(kWindows, [&](size_t w) {
        low[w] = as<Sum>(terms->start[0]);
        high[w] = as<Sum>(terms->start[1]);
      });
      if constexpr (ByThrees) {
        add_taps_by_threes<Dot>(context, row, corner, weights, low);
        add_taps_by_threes<Dot>(context, row, corner + sizeof(I32x4), weights + sizeof(I32x4),
                                high);
      } else {
        add_taps<Dot, Windows>(context, row, corner, weights, low, high);
      }
      Floats x[Windows];
      unroll(kWindows, [&](size_t w) {
        x[w] = scaled(low[w], high[w], *terms);
        x[w] = {x[w].low + terms->bias[0], x[w].high + terms->bias[1]};
      });
      if (terms == whole_end) {
        target = reinterpret_cast<std::byte*>(last_group);
        step = sizeof(Floats);
      }
      write_tile(context, *terms, nullptr, x, [&](size_t w) { return target + w * step; });
      corner += kGroup * sizeof(uint32_t);
      weights += row.offsets.size() * kGroup * sizeof(uint32_t);
      target += kGroup * size;
    }
    const size_t rest = row.channels % kGroup;
#pragma GCC unroll 1
    for (size_t w = 0; rest > 0 && w < Windows; ++w) {
      copy_few(row.output + (first + w) * row.output_step + (row.channels - rest) * size,
               &last_group[w], rest * size);
    }
  }
}

template <class Dot>
void filter_row(const TileContext& context, const FilterRow& row) {
  if (row.windows < kTileRows) return filter_windows<Dot, 1>(context, row);
  if (row.slides_by_threes) return filter_windows<Dot, kTileRows, true>(context, row);
  filter_windows<Dot, kTileRows>(context, row);
}

template <class Dot, class FilterDot = Dot>
constexpr Microkernel make_with_filter(std::string_view name, DType left_dtype,
                                       PairSums exact_pairs = {}) {
  Microkernel kernel = make<Dot>(name, left_dtype, exact_pairs);
  kernel.filter_row = filter_row<FilterDot>;
  return kernel;
}

}  // namespace microkernel
}  // namespace quant8::inline kernels
