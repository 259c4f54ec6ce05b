#pragma once

// What a microkernel is given, and what one consists of.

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
  bool is_vnni() const { return left_dtype == DType::kUint8 && exact_pairs == PairSums{}; }
  bool takes_whole_codes() const { return left_dtype == DType::kInt16; }  // of 16 bits
};

// Exact on every engine.
const Microkernel& widening_microkernel();
const Microkernel& plain_float_microkernel();

}  // namespace quant8::inline kernels
