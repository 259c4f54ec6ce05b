#pragma once

// The GEMM's inner loop and epilogue, as a template over the multiply-add instruction.

#include <array>

#include "kernels/gemm/folded_weights.h"
#include "kernels/gemm/gemm.h"
#include "kernels/simd/codes.h"

namespace quant8::inline kernels {

// Eight accumulators, two weight vectors and a broadcast fill the registers that V8 hands out on
// x86-64. A fifth row spills. With ARM64's 32 registers, a tile spans two panels.
inline constexpr size_t kTileRows = 4;
inline constexpr size_t kPanelColumns = simd::kGroup;

// A single row takes as many panels at once, for as many accumulators.
inline constexpr size_t kRowPanels = kTileRows;

// How many of the last rows to take singly. A tile that overlaps the one before costs less than
// two.
inline size_t single_row_count(size_t rows) {
  return rows < kTileRows ? rows : rows % kTileRows == 1 ? 1 : 0;
}

inline size_t panel_count(size_t columns) { return (columns + kPanelColumns - 1) / kPanelColumns; }

// The last panel overlaps the one before it, so that the microkernel always writes whole panels.
inline size_t first_column_of(size_t panel, size_t columns) {
  return std::min(panel * kPanelColumns, std::max(columns, kPanelColumns) - kPanelColumns);
}

inline simd::Saturator saturator_for_row(const GemmOutput& output, size_t row) {
  const Clamp clamp = within_dtype(output.clamp, output.dtype);
  return simd::Saturator::make(static_cast<float>(clamp.lowest), static_cast<float>(clamp.highest),
                               output.affine.zero_point(row));
}

// What the microkernel needs for the columns of one panel, besides their weights.
struct ColumnTerms {
  simd::U32x4 start[2];  // the bits of floats, for a float microkernel
  simd::F32x4 scale[2];
  simd::F32x4 bias[2];
  simd::U32x4 zero_point[2];
  simd::U32x4 sum[2];
  size_t first_column;
  bool is_bounded;              // see `is_bounded`
  const ExcessStep* excess[3];  // the bounds of the steps of each half
};

// Whether sums of up to that magnitude give values that ByteSaturator takes as they are.
inline bool is_bounded(const ColumnTerms& columns, float largest_sum) {
  const auto is_small = [&](size_t half) {
    return __builtin_elementwise_abs(columns.scale[half]) * largest_sum +
               __builtin_elementwise_abs(columns.bias[half]) <
           -simd::ByteSaturator::kLeast / 2;
  };
  return !simd::is_any_set(simd::as<simd::I16x8>(~(is_small(0) & is_small(1))));
}

struct RowTerms {
  simd::Saturator saturator;
  uint32_t sum;
  uint32_t zero_point;
  uint32_t bias;
  float scale;
  float bias_scale;
};

// How the epilogue writes.
enum class Store : uint8_t {
  kBytes,  // 8-bit codes with one zero point
  kFloats,
  kCodes,  // any others
  kSums,
};

// What all tiles of a product share.
struct TileContext {
  simd::Saturator saturator;
  simd::ByteSaturator bytes;  // for an 8-bit output
  simd::I32x4 lowest_sum;
  simd::I32x4 highest_sum;
  simd::I16x8 ones;               // V8 would rebuild a constant vector at each use
  const size_t* segment_offsets;  // in bytes
  size_t segments;
  size_t segment_bytes;  // a whole number of depth steps
  size_t output_size;    // of an element
  Store store;
  bool has_real_bias;
  bool has_row_scales;
  bool has_row_offsets;  // whether row terms change the sums
};

// Some rows against a run of panels.
struct Tiles {
  const std::byte* const* rows = nullptr;
  size_t row_count = 0;
  const RowTerms* row_terms = nullptr;  // null if the rows need no terms of their own
  simd::U32x4* workspace = nullptr;     // with folded panels, for `interleave_rows`
  const std::byte* panels = nullptr;
  const ColumnTerms* column_terms = nullptr;
  size_t panel_count = 0;
  std::byte* output = nullptr;  // at the first row's column 0
  size_t output_stride = 0;     // in bytes

  Tiles some_rows(size_t first, size_t count) const {
    Tiles some = *this;
    some.rows += first;
    some.row_count = count;
    if (row_terms != nullptr) some.row_terms += first;
    some.output += first * output_stride;
    return some;
  }
};

struct FilterRow;

// What two neighbouring weights may add up to, if an instruction is to be exact on them.
struct PairSums {
  int16_t lowest = -256;
  int16_t highest = 254;

  bool operator==(const PairSums&) const = default;
};

// x86 without VNNI saturates the sum of two products with unsigned bytes at 16 bits.
inline constexpr PairSums kUnsaturatedPairs = {-128, 128};
// ARM64 engines at first wrap the sum of two signed products, which only four times -128 overflows.
inline constexpr PairSums kUnwrappedPairs = {-255, 254};

struct Microkernel {
  using Function = void (*)(const TileContext&, const Tiles&);

  std::string_view name;
  DType left_dtype;   // what the left operand is staged as
  size_t depth_step;  // how much depth one 32-bit lane holds
  PairSums exact_pairs;
  Function full_tiles;   // for no rows, or for at least a tile's
  Function single_rows;  // for fewer
  // For a microkernel whose panels are folded: `full_tiles` on panels widened to 16 bits.
  Function widened_tiles = nullptr;
  void (*filter_row)(const TileContext&, const FilterRow&) = nullptr;  // for a depthwise Conv
  bool adds_two_steps = false;                  // in 16 bits, so `exact_pairs` bounds four weights
  const Microkernel* with_two_steps = nullptr;  // the variant that does

  bool is_folded() const { return widened_tiles != nullptr; }
  bool takes_whole_codes() const { return left_dtype == DType::kInt16; }  // of 16 bits
};

namespace microkernel {

using namespace simd;

template <class Body>
[[gnu::always_inline]] inline void unroll(std::integral_constant<size_t, 1> /*rows*/,
                                          const Body& body) {
  body(0);
}

template <class Body>
[[gnu::always_inline]] inline void unroll(std::integral_constant<size_t, 2> /*panels*/,
                                          const Body& body) {
  body(0), body(1);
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

// `target_of` gives a row's address. The kinds of output are branches and not variants of each
// loop, since a branch that never changes costs nothing beside the code that those would take.
template <size_t Rows>
[[gnu::always_inline]] inline void write_tile(const TileContext& context,
                                              const ColumnTerms& columns, const RowTerms* row_terms,
                                              Floats (&x)[Rows], const auto& target_of) {
  constexpr std::integral_constant<size_t, Rows> kRows;
  if (context.store == Store::kBytes) {
    if (!columns.is_bounded) unroll(kRows, [&](size_t r) { x[r] = ByteSaturator::raised(x[r]); });
    const ByteSaturator saturator = context.bytes;
    if constexpr (Rows == 1) {
      store_low_half(target_of(0), saturator.to_codes(x[0], x[0]));
    } else {
      store_halves(target_of(0), target_of(1), saturator.to_codes(x[0], x[1]));
      store_halves(target_of(2), target_of(3), saturator.to_codes(x[2], x[3]));
    }
  } else if (context.store == Store::kFloats) {
    const Saturator saturator = context.saturator;
    unroll(kRows, [&](size_t r) { saturator.write<float>(target_of(r), x[r]); });
  } else {
    I16x8 codes[Rows];
    unroll(kRows, [&](size_t r) {
      codes[r] = (row_terms != nullptr ? row_terms[r].saturator : context.saturator).to_bits(x[r]);
    });
    if (context.output_size == 2)
      return unroll(kRows, [&](size_t r) { store(target_of(r), codes[r]); });
    unroll(kRows, [&](size_t r) {
      const I16x8 bits = codes[r] & constant_16<255>;
      store_low_half(target_of(r), narrow_to_uint8(bits, bits));
    });
  }
}

// `row_of` gives the address of a row's column 0.
template <size_t Rows, class Sum>
[[gnu::always_inline]] inline void finish_tile(const TileContext& context,
                                               const ColumnTerms& columns,
                                               const RowTerms* row_terms, Sum (&low)[Rows],
                                               Sum (&high)[Rows], const auto& row_of) {
  constexpr std::integral_constant<size_t, Rows> kRows;
  const size_t offset = columns.first_column * context.output_size;
  const auto target_of = [&](size_t r) { return row_of(r) + offset; };
  if (context.has_row_offsets) {
    unroll(kRows, [&](size_t r) {
      low[r] = with_row_terms(low[r], row_terms[r], columns, 0);
      high[r] = with_row_terms(high[r], row_terms[r], columns, 1);
    });
  }
  if constexpr (std::is_same_v<Sum, U32x4>) {
    if (context.store == Store::kSums) {
      return unroll(kRows, [&](size_t r) {
        store(target_of(r), clamped_sum(low[r], context));
        store(target_of(r) + sizeof(I32x4), clamped_sum(high[r], context));
      });
    }
  }
  Floats x[Rows];
  unroll(kRows, [&](size_t r) { x[r] = scaled(low[r], high[r], columns); });
  if (context.has_row_scales) {
    unroll(kRows, [&](size_t r) {
      const RowTerms& row = row_terms[r];
      x[r] = {x[r].low * row.scale + columns.bias[0] * row.bias_scale,
              x[r].high * row.scale + columns.bias[1] * row.bias_scale};
    });
  } else if (context.has_real_bias) {
    unroll(kRows,
           [&](size_t r) { x[r] = {x[r].low + columns.bias[0], x[r].high + columns.bias[1]}; });
  }
  write_tile(context, columns, row_terms, x, target_of);
}

struct WideningDot;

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
      unroll(kPanels, [&](size_t p) __attribute__((always_inline)) {
        add_excess<Dot, kRows>(context, columns[p], 0, tile.rows, low[p]);
        add_excess<Dot, kRows>(context, columns[p], 1, tile.rows, high[p]);
        finish_tile(context, columns[p], tile.row_terms, low[p], high[p],
                    [&](size_t r) { return tile.output + r * tile.output_stride; });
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

// `sums` has two vectors for each of the row's panels.
template <class Sum>
[[gnu::noinline]] void finish_row(const TileContext& context, const Tiles& row, const Sum* sums) {
  for (const ColumnTerms& columns : std::span(row.column_terms, row.panel_count)) {
    Sum low[] = {*sums++};
    Sum high[] = {*sums++};
    finish_tile(context, columns, row.row_terms, low, high, [&](size_t) { return row.output; });
  }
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
#pragma GCC unroll 1
      for (size_t i = 0; i < 2 * row.panel_count; ++i)
        add_excess<Dot, 1>(context, row.column_terms[i / 2], i % 2, row.rows, sums + i);
      finish_row(context, row, sums);
    }
  }
}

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

}  // namespace microkernel

// Exact on every engine.
const Microkernel& widening_microkernel();
const Microkernel& plain_float_microkernel();

}  // namespace quant8::inline kernels
