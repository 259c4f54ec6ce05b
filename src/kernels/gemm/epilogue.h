#pragma once

// Gathers what the epilogue needs from a product's operands, and runs it on sums that are in
// memory.

#include "kernels/gemm/tile_epilogue.h"

namespace quant8::inline kernels {

inline bool has_row_scales(const LeftOperand& left, const GemmOutput& output) {
  return left.affine.scales.varies() || output.affine.scales.varies();
}

// Whether rows differ in what is added to their sums.
inline bool has_row_offsets(const LeftOperand& left, const GemmOutput& output) {
  return left.affine.zero_points.varies() || !output.row_bias.values.empty();
}

inline bool has_row_parameters(const LeftOperand& left, const GemmOutput& output) {
  return has_row_scales(left, output) || has_row_offsets(left, output) ||
         output.affine.zero_points.varies();
}

// The epilogue's part of a context. The caller sets the segments, and says if rows have offsets.
TileContext finish_context(const LeftOperand& left, const GemmOutput& output);

// How one row is scaled and rounded. The caller sets what is added to its sums.
RowTerms row_scaling(const TileContext& context, const LeftOperand& left, const GemmOutput& output,
                     size_t row);

// One for each panel, with whatever all rows share folded in. `left_zero_point` is that of the
// elements as the microkernel reads them.
const ColumnTerms* column_terms(const LeftOperand& left, int32_t left_zero_point,
                                const PackedMatrix& right, const PackedMatrix::Plane& plane,
                                const GemmOutput& output, Scratch::Frame& frame);

// Of one row with one panel.
using PanelSums = std::array<simd::U32x4, 2>;

// Adds the panel's start to the sums. `rows` point at column 0 of the output, and are whole tiles.
// `row_terms` is null, or has the terms of each.
void finish_sums(const TileContext& context, const ColumnTerms& columns, const PanelSums* sums,
                 std::span<std::byte* const> rows, const RowTerms* row_terms);

// The same for sums that have their start, and have been rounded to floats.
void finish_totals(const TileContext& context, const ColumnTerms& columns,
                   const simd::Floats* totals, std::span<std::byte* const> rows,
                   const RowTerms* row_terms);

// To the columns of whole, neighbouring panels. `target` is column 0 of the first row.
void apply_post_ops(const GemmOutput& output, std::span<const ColumnTerms> panels,
                    std::byte* target, size_t rows);

}  // namespace quant8::inline kernels
